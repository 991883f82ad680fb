//! Puts the readings together as a [`Cluster`].

use super::client::BATCH;
use super::qstat::Selection;
use std::rc::Rc;

use anyhow::{Context, Result};
use chrono::NaiveDateTime;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::blueprint::Blueprint;
use super::complexes::CHECKPOINT;
use super::jobs::Jobs;
use super::layout::{Layout, Member, pool_group};
use super::marks::{self, HostMark};
use super::object::assignments;
use super::offers::Offers;
use super::placeholders::{self, Design, Placeholders, Planner};
use super::qhost::{ListedHost, Listing, Spellings};
use super::reservations::{self, Booking};
use super::settings::{Settings, show_hosts};
use super::setup_changes::Cell;
use super::usage::Ledger;
use super::{GridEngine, acceptance, details, limits, markets, restriction, sessions};
use crate::config::ConfigError;
use crate::head::Command;
use crate::model::{Block, Cluster, Gate, Host, Name, Pattern, Quirks, Shape};

/// The most jobs in one reading that are looked at only to see whether they use `-ar` or `-ckpt`.
const MOST_SUSPECTS: usize = 5000;

/// What one reading is about.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Everything(&'a [Shape]),
    Hosts { hosts: &'a [Name], dependents: bool },
}

impl Scope<'_> {
    /// qstat selects by queue instance. It cannot select the jobs that have finished predecessors.
    fn selection(self, listing: &Listing) -> Selection {
        match self {
            Self::Hosts { dependents: false, .. } if listing.hosts.is_empty() => Selection::Nothing,
            // A longer listing is the whole one, in which a host's name may no longer resolve.
            Self::Hosts { hosts, dependents: false }
                if listing.hosts.len() <= hosts.len().min(BATCH)
                    && listing.hosts.iter().all(|host| !host.instances.is_empty()) =>
            {
                Selection::Queues(listing.hosts.iter().map(|host| format!("*@{}", host.name)).join(","))
            }
            _ => Selection::All,
        }
    }
}

impl GridEngine {
    pub(super) fn read(&mut self, scope: Scope<'_>) -> Result<Cluster> {
        // Hosts come before jobs: a host that is closed here can get no job that is missed there.
        let listing = match scope {
            Scope::Everything(_) => Listing::read_all(&self.client)?,
            Scope::Hosts { hosts, .. } => Listing::read(&self.client, hosts)?,
        };
        let spellings = Spellings::new(&listing);
        let (settings, mut jobs) = self.read_jobs(&listing, &spellings, &scope.selection(&listing))?;
        let layout = match scope {
            Scope::Everything(_) => self.cell.layout(&self.client, &listing)?,
            Scope::Hosts { .. } => Rc::new(self.cell.take_layout(&self.client)?),
        };
        let bookings = reservations::read(&self.client, &spellings)?;
        let clients = sessions::read(&self.client)?;
        let mut cluster = Cluster {
            installation: listing.installation.as_ref().map(|mark| mark.installation.clone()),
            resources: settings.complexes.all.iter().map(|complex| complex.resource.clone()).collect(),
            queues: layout.queues.iter().map(|queue| queue.name.clone()).collect(),
            reservations: bookings.iter().map(|booking| booking.reservation(&settings)).collect(),
            quirks: Quirks {
                accounts_later_start: true,
                reserved_hosts_stay_open: true,
                adds_up_queues: true,
                compares_full_names: self.config.scheduler.hosts_file.is_some() && self.full_names_first(&listing)?,
                ..Quirks::default()
            },
            ..Cluster::default()
        };
        cluster.limits = limits::limits(&settings, &spellings, &mut cluster.warnings);
        for times in
            cluster.limits.iter().flat_map(|set| &set.rules).flat_map(|rule| &rule.caps).filter_map(|cap| cap.times)
        {
            jobs.asked[usize::from(times.0)] = true;
        }
        let observing = matches!(scope, Scope::Everything(_));
        if observing {
            self.add_details(&mut jobs, &settings, &bookings, &mut cluster.warnings)?;
        }
        let mut ledger = Ledger::new(&jobs.tables, &jobs.running, &bookings, &self.details);
        if observing {
            self.settle_totals(&mut ledger, &settings, &listing)?;
        }
        let mut offers =
            Offers::new(&settings, &layout, &listing, &self.config.pools, &jobs.asked, self.local_time(&settings)?);
        cluster.shared = offers.shared(&ledger.cluster);
        let booked: FxHashSet<&Name> = bookings.iter().flat_map(|it| &it.shares).map(|share| &share.host).collect();
        for host in listing.hosts.iter().filter(|host| !host.is_placeholder()) {
            let member = layout.member(&host.name);
            let offer = offers.of_host(host, &member, &ledger);
            let node =
                if let Some(HostMark::Node { instance, pool }) = &host.mark { Some((instance, pool)) } else { None };
            cluster.slots_in_use.push(host.used_slots() as u32);
            cluster.hosts.push(Host {
                name: host.name.clone(),
                instance: node.map(|(instance, _)| instance.clone()),
                reachable: host.is_reachable(),
                gate: gate(&layout, host, &member),
                half_registered: node.is_some_and(|(_, pool)| self.lacks_something(&layout, host, &member, pool)),
                occupied: host.used_slots() > 0.0 || (host.is_reserved() && !booked.contains(&host.name)),
                clients: clients.on(&member.key),
                offer,
            });
        }
        if let Scope::Everything(shapes) = scope {
            let cell = Cell { settings: &settings, layout: &layout, listing: &listing };
            let (designs, wanted) = self.design(&cell, shapes, &mut cluster.warnings)?;
            cluster.warnings.extend(acceptance::gaps(&cell, &designs, &wanted));
            cluster.shape_offers =
                designs.iter().map(|it| offers.of_new_node(it.pool, &it.queues, &it.blueprint)).collect();
            let queues = self.config.pools.iter().flat_map(|pool| layout.queues_of(pool).map(move |it| (pool, it)));
            cluster.queue_openings =
                queues.filter_map(|(pool, queue)| Some((queue.name.clone(), offers.opening(pool, queue)?))).collect();
            cluster.unenforced =
                designs.iter().filter_map(|it| Some((it.pool.name.clone(), restriction::breach(&cell, it)?))).collect();
            let setup_changes = cell.foundations().into_iter().chain(cell.for_pools(&self.config.pools, &wanted));
            cluster.setup_changes = setup_changes.map(|setup_change| setup_change.to_string()).collect();
            if self.config.uses_spot() && !markets::are_defined(&settings.complexes) {
                cluster.setup_changes.push("define the complexes spot and on_demand".into());
            }
            let names = wanted.hosts.iter().map(|host| &host.name).chain(listing.placeholders().map(|(name, _)| name));
            cluster.placeholder_names =
                names.filter(|it| it.starts_with(placeholders::NAME_PREFIX)).unique().cloned().collect();
        }
        (cluster.tables, cluster.waiting, cluster.running) = (jobs.tables, jobs.waiting, jobs.running);
        if observing {
            self.add_next_blocks(&mut cluster);
        }
        Ok(cluster)
    }

    /// Reads both again if the jobs or hosts name something that the cached settings lack.
    fn read_jobs(
        &mut self,
        listing: &Listing,
        spellings: &Spellings,
        which: &Selection,
    ) -> Result<(Rc<Settings>, Jobs)> {
        let mut settings = self.cell.settings(&self.client)?;
        let mut jobs = Jobs::read(&self.client, &settings, spellings, which)?;
        let values = listing.hosts.iter().flat_map(|host| &host.values).chain(&listing.global);
        let mut unknown = std::mem::take(&mut jobs.unknown);
        unknown.extend(values.map(|value| &value.complex).filter(|it| settings.complexes.find(it).is_none()).cloned());
        if listing.installation.is_some() && settings.complexes.find(marks::INSTALLATION).is_none() {
            unknown.insert(marks::INSTALLATION.into());
        }
        if self.cell.is_outdated_by(unknown) {
            drop(jobs);
            settings = self.cell.settings(&self.client)?;
            jobs = Jobs::read(&self.client, &settings, spellings, which)?;
        }
        Ok((settings, jobs))
    }

    fn add_details(
        &mut self,
        jobs: &mut Jobs,
        settings: &Settings,
        bookings: &[Booking],
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let has_group_rule = settings.user_sets.values().flatten().any(|entry| entry.starts_with('@'));
        if has_group_rule || !self.config.budget.groups.is_empty() {
            self.cell.unix_groups.fill(&self.client, &mut jobs.tables)?;
        }
        let Jobs { waiting, running, arrays, tables, .. } = jobs;
        let early = if waiting.is_empty() { FxHashSet::default() } else { details::not_yet_due(&self.client)? };
        self.details.keep_only(waiting.iter().map(|job| job.id).chain(running.iter().map(|run| run.job)));
        // Only a job's details show -ar and -ckpt. A job is younger than its reservation.
        let first = bookings.iter().map(|booking| booking.submitted).min();
        let is_younger = |time| first.is_some_and(|first| time >= first);
        let booked: FxHashSet<&Name> = bookings.iter().flat_map(|it| &it.shares).map(|share| &share.host).collect();
        let runs = running.iter().filter(|run| is_younger(run.started) && booked.contains(&run.shares[0].host));
        let checkpoint = settings.complexes.find(CHECKPOINT);
        let open =
            waiting.iter().filter(|job| (checkpoint.is_some() || is_younger(job.since)) && job.block().is_none());
        let (mut suspects, mut new) = (runs.map(|run| run.job).chain(open.map(|job| job.id)).collect_vec(), 0);
        suspects.retain(|&job| {
            let known = self.details.get(job).is_some();
            new += usize::from(!known);
            known || new <= MOST_SUSPECTS
        });
        if new > MOST_SUSPECTS {
            let jobs = new - MOST_SUSPECTS;
            warnings.push(format!("{jobs} jobs are not yet checked for -ar and -ckpt, and count as ordinary"));
        }
        let open_arrays = arrays.iter().map(|&index| &waiting[index]).filter(|job| job.block().is_none());
        let wanted = open_arrays.map(|job| job.id).chain(early.iter().copied()).chain(suspects);
        warnings.extend(self.details.fetch(&self.client, wanted, self.cell.expiry));
        for &index in arrays.iter() {
            let job = &mut waiting[index];
            // Any array may run one task, and buying for more could be in vain.
            let throttle = self.details.get(job.id).map_or(job.block().is_none().then_some(1), |it| it.throttle);
            job.extra_mut().throttle = throttle.into_iter().chain(settings.tasks_per_array).min();
        }
        for job in waiting.iter_mut().filter(|job| job.block().is_none()) {
            let detail = self.details.get(job.id);
            if early.contains(&job.id) {
                job.extra_mut().block = Some(Block::StartTime(detail.and_then(|detail| detail.start)));
            } else if detail.is_some_and(|detail| detail.reservation.is_some()) {
                job.extra_mut().block = Some(Block::Reservation);
            } else if let Some((complex, name)) = checkpoint.zip(detail.and_then(|it| it.checkpoint.as_ref())) {
                let mut request = tables.requests[job.request.0 as usize].clone();
                let mut terms = tables.terms[request.terms.0 as usize].clone();
                terms.labels.push((complex.id, Pattern::word(name.clone())));
                request.terms = tables.terms(terms);
                job.request = tables.request(request);
            }
        }
        Ok(())
    }

    /// A job that starts or ends between the two listings falsifies its host's totals, so those
    /// hosts are asked for theirs.
    fn settle_totals(&self, ledger: &mut Ledger, settings: &Settings, listing: &Listing) -> Result<()> {
        let unsettled = listing.hosts.iter().filter(|host| host.used_slots() != ledger.host(&host.name).slots);
        let names = unsettled.map(|host| host.name.clone()).collect_vec();
        for host in show_hosts(&self.client, &names)? {
            let totals = assignments(host.get("complex_values")).filter_map(|(name, text)| {
                let complex = settings.complexes.find(name)?;
                Some((complex.id, complex.amount(text)?))
            });
            ledger.hosts.entry(host.name()).or_default().totals = totals.collect();
        }
        Ok(())
    }

    /// Calendars run on qmaster's clock, whatever the caller's time zone.
    fn local_time(&self, settings: &Settings) -> Result<Option<NaiveDateTime>> {
        if settings.calendars.keys().all(|name| name == marks::CALENDAR) {
            return Ok(None);
        }
        let date = Command::new("date", self.client.timeout).without_env("TZ").args(["+%Y-%m-%dT%H:%M:%S"]);
        let text = date.text(&*self.client.head)?;
        text.trim().parse().map(Some).with_context(|| format!("`{date}` printed `{:.100}`", text.trim()))
    }

    fn lacks_something(&self, layout: &Layout, host: &ListedHost, member: &Member, pool: &str) -> bool {
        let Some(pool) = self.config.pool(pool) else { return false };
        let slots = host.value("slots").and_then(|free| free.parse::<f64>().ok()).unwrap_or(0.0) + host.used_slots();
        !member.groups.contains(&pool_group(pool))
            || (pool.submit_hosts && !layout.is_submit_host(&host.name))
            || layout.queues_of(pool).any(|queue| queue.needs_slots_override(member, slots as u32))
    }

    /// Each shape in its pool's queues, and the placeholders that stand for them.
    pub(super) fn design<'a>(
        &'a self,
        cell: &Cell<'a>,
        shapes: &[Shape],
        warnings: &mut Vec<String>,
    ) -> Result<(Vec<Design<'a>>, Placeholders)> {
        let Cell { settings, layout, listing } = *cell;
        let faults = self.config.pools.iter().flat_map(|pool| layout.faults(pool)).collect_vec();
        // Once there may be nodes, a queue that has gone must not stop them from being removed.
        if listing.installation.is_none() && !faults.is_empty() {
            return Err(ConfigError(faults.join("\n")).into());
        }
        warnings.extend(faults);
        // Older flavours say lx24 or lx26.
        let real = listing.hosts.iter().filter(|host| !host.is_placeholder()).filter_map(|host| host.value("arch"));
        let system =
            real.filter_map(|arch| arch.split('-').next()).find(|system| system.starts_with("lx")).unwrap_or("lx");
        let design = |shape: &Shape| -> Result<Design<'a>> {
            let pool = self.pool(shape)?;
            let member = layout.newcomer(pool);
            let queues = layout.queues_of(pool).filter(|queue| pool.hostgroup.is_none() || queue.contains(&member));
            Ok(Design {
                pool,
                queues: queues.collect(),
                blueprint: Blueprint::complete(
                    shape,
                    pool,
                    self.config.named_markets(pool.market.markets()),
                    &settings.complexes,
                    system,
                )?,
            })
        };
        let designs: Vec<Design<'a>> = shapes.iter().map(design).try_collect()?;
        let mut wanted = Planner { config: &self.config, settings, layout }.plan(&self.client, listing, &designs)?;
        warnings.append(&mut wanted.warnings);
        Ok((designs, wanted))
    }
}

fn gate(layout: &Layout, host: &ListedHost, member: &Member) -> Gate {
    let has_calendar = |queue: &str| layout.queue(queue).is_some_and(|queue| queue.is_closed(member));
    if host.live_instances().all(|instance| has_calendar(&instance.queue) && instance.is('D')) {
        // One that is in no queue can get no job either, but a static one was not closed by gridtide.
        if host.mark.is_some() || host.live_instances().next().is_some() { Gate::Closed } else { Gate::Open }
    } else if host.live_instances().any(|instance| has_calendar(&instance.queue)) || !host.displaced.is_empty() {
        Gate::Ajar
    } else {
        Gate::Open
    }
}
