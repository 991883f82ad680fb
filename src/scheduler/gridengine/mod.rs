//! Grid Engine, through its command-line clients. `docs/adapters.md` says what is read and written.

mod acceptance;
mod accounting;
mod activity;
mod advice;
mod averages;
mod blueprint;
mod calendar;
mod cell;
mod changes;
mod client;
mod complexes;
mod details;
mod dialect;
mod eviction;
mod inspect;
mod jobs;
mod layout;
mod limits;
mod markets;
mod marks;
mod membership;
mod node_needs;
mod notice;
mod object;
mod observe;
mod offers;
mod overrides;
mod placeholders;
mod qhost;
mod qstat;
mod registration;
mod reservations;
mod restriction;
mod sessions;
mod settings;
mod setup_changes;
mod terms;
#[cfg(test)]
mod tests;
mod thresholds;
mod unix_groups;
mod upcoming;
mod usage;
mod values;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

pub use accounting::Record;
pub use averages::{Averages, averages};
pub use inspect::{check, refuses_jobs_of, setup_advice, survey};

use self::activity::NewJobs;
use self::cell::CellSettings;
use self::changes::Hosts;
use self::client::Client;
use self::details::DetailCache;
pub(super) use self::dialect::GridEngineDialect;
use self::layout::Layout;
use self::marks::CellMark;
use self::observe::Scope;
use self::placeholders::Placeholders;
use self::qhost::{ListedHost, Listing};
use self::settings::compares_full_names;
use self::setup_changes::Cell;
use super::{Activity, Registration, Scheduler, tail};
use crate::config::{Config, Pool};
use crate::head::Head;
use crate::model::{Cluster, Exit, Installation, JobId, Name, Owner, Shape};

struct GridEngine {
    config: Arc<Config>,
    client: Client,
    cell: CellSettings,
    details: DetailCache,
    new_jobs: NewJobs,
    common_directory: Option<PathBuf>,
}

pub fn connect(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Box<dyn Scheduler>> {
    Ok(Box::new(GridEngine::new(config, head)))
}

impl GridEngine {
    fn new(config: &Arc<Config>, head: &Arc<dyn Head>) -> Self {
        Self {
            config: config.clone(),
            client: Client::new(config, head),
            cell: CellSettings::new(config.interval),
            details: DetailCache::default(),
            new_jobs: NewJobs::default(),
            common_directory: None,
        }
    }

    fn pool(&self, shape: &Shape) -> Result<&Pool> {
        self.config.pool(&shape.pool).with_context(|| format!("there is no pool {}", shape.pool))
    }

    /// Runs `change` on a fresh reading of `hosts`. One that has gone needs no change.
    fn change(
        &mut self,
        hosts: &[Name],
        change: impl FnOnce(&Client, &Layout, Hosts<'_, '_>) -> Result<()>,
    ) -> Vec<Result<()>> {
        self.client.limits.change(hosts, |batch| {
            let listing = Listing::read(&self.client, hosts)?;
            let find = listing.finder();
            let batch = batch.map(|host| Ok(find(host)));
            if batch.is_empty() { Ok(()) } else { change(&self.client, &self.cell.take_layout(&self.client)?, batch) }
        })
    }

    /// Runs `work` on a fresh reading of the whole cell, which is not kept.
    fn with_cell(&mut self, work: impl FnOnce(&Self, &Cell<'_>) -> Result<()>) -> Result<()> {
        self.cell.forget();
        let (settings, layout) = (settings::Settings::read(&self.client)?, Layout::read(&self.client)?);
        work(self, &Cell { settings: &settings, layout: &layout, listing: &Listing::read_all(&self.client)? })
    }

    fn full_names_first(&self, listing: &Listing) -> Result<bool> {
        listing
            .installation
            .as_ref()
            .map_or_else(|| compares_full_names(&self.client), |mark| Ok(mark.full_names_first))
    }

    fn accounting_file(&mut self) -> Result<PathBuf> {
        if let Some(path) = &self.config.scheduler.accounting {
            return Ok(path.clone());
        }
        let directory = match &self.common_directory {
            Some(directory) => directory,
            None => self.common_directory.insert(accounting::usual_directory(&self.client)?),
        };
        let json = directory.join("accounting.jsonl");
        Ok(if self.client.head.read_part(&json, 0, 0)?.is_some() { json } else { directory.join("accounting") })
    }
}

impl Scheduler for GridEngine {
    fn observe(&mut self, shapes: &[Shape]) -> Result<Cluster> {
        let cluster = self.read(Scope::Everything(shapes))?;
        self.new_jobs.queue_length = cluster.waiting.len() + cluster.running.len();
        Ok(cluster)
    }

    fn activity(&mut self) -> Result<Activity> {
        self.new_jobs.read(&self.client)
    }

    fn recheck(&mut self, hosts: &[Name], dependents: bool) -> Result<Cluster> {
        self.read(Scope::Hosts { hosts, dependents })
    }

    fn add_members(&mut self, cluster: &mut Cluster, members: Vec<Owner>) -> Result<()> {
        self.fill_membership(cluster, members)
    }

    fn exits(&mut self, cursor: Option<&str>) -> Result<(Vec<Exit>, String)> {
        let path = self.accounting_file()?;
        let (lines, next) = tail::follow(&*self.client.head, &path, cursor.map(str::parse).transpose()?)?;
        Ok((lines.lines().filter_map(Record::parse).map(Exit::from).collect(), next.to_string()))
    }

    fn set_up(&mut self, installation: &Installation, shapes: &[Shape]) -> Result<()> {
        // First, so that the placeholders can offer them.
        if self.config.uses_spot() {
            markets::define(&self.client)?;
        }
        self.with_cell(|engine, cell| {
            let client = &engine.client;
            let (_, wanted) = engine.design(cell, shapes, &mut Vec::new())?;
            let apply = |setup_changes: Vec<setup_changes::SetupChange>| {
                setup_changes.iter().try_for_each(|setup_change| setup_change.apply(client, cell))
            };
            apply(cell.foundations())?;
            let mark = CellMark {
                installation: installation.clone(),
                full_names_first: engine.full_names_first(cell.listing)?,
            };
            if cell.listing.installation.as_ref() != Some(&mark) {
                let mark = format!("{}={}", marks::INSTALLATION, mark.write());
                client.change(&["-mattr", "exechost", "complex_values", &mark, "global"])?;
            }
            apply(cell.for_pools(&engine.config.pools, &wanted))
        })
    }

    fn tear_down(&mut self) -> Result<()> {
        self.with_cell(|Self { client, .. }, cell| {
            let others = || cell.listing.hosts.iter().filter(|host| !host.is_placeholder());
            let nodes = others().filter(|host| host.mark.is_some()).map(|host| &host.name).join(", ");
            ensure!(nodes.is_empty(), "these nodes are still registered: {nodes:.500}");
            let hosts = others().map(|host| (&host.name, host));
            let opened = client.limits.change_with(hosts, |mut hosts| changes::open(client, cell.layout, &mut hosts));
            opened.into_iter().collect::<Result<()>>()?;
            cell.for_pools(&[], &Placeholders::default())
                .iter()
                .try_for_each(|setup_change| setup_change.apply(client, cell))?;
            // A host that was deleted by hand leaves its calendar behind.
            for queue in &Layout::read(client)?.queues {
                for host in queue.closed_hosts() {
                    client.change(&["-purge", "queue", "calendar", &queue.instance(host)])?;
                }
            }
            if cell.settings.calendars.contains_key(marks::CALENDAR) {
                client.change(&["-dcal", marks::CALENDAR])?;
            }
            markets::undefine(client)?;
            if cell.listing.installation.is_some() {
                client.change(&["-dattr", "exechost", "complex_values", marks::INSTALLATION, "global"])?;
            }
            setup_changes::edit_complexes(client, &[], |name, _| marks::COMPLEXES.contains(&name))
        })
    }

    fn register(&mut self, nodes: &[Registration<'_>]) -> Vec<Result<()>> {
        let explain = |error: anyhow::Error| match error.to_string().contains(settings::UNRESOLVED) {
            true => error.context(
                "its name does not resolve on the head, or its daemon called before it did, which qmaster remembers \
                 for a minute",
            ),
            false => error,
        };
        let nodes = nodes.iter().map(|node| (node.host, node));
        let outcomes = self.client.limits.change_with(nodes, |nodes| self.register_nodes(nodes));
        outcomes.into_iter().map(|outcome| outcome.map_err(explain)).collect()
    }

    fn close(&mut self, hosts: &[Name]) -> Vec<Result<()>> {
        self.change(hosts, |client, layout, mut hosts| changes::close(client, layout, &mut hosts, |_| true))
    }

    fn open(&mut self, hosts: &[Name]) -> Vec<Result<()>> {
        self.change(hosts, |client, layout, mut hosts| changes::open(client, layout, &mut hosts))
    }

    fn deregister(&mut self, hosts: &[Name]) -> Vec<Result<()>> {
        self.change(hosts, |client, layout, mut hosts| {
            hosts.check(|host| {
                ensure!(host.mark.is_some() && !host.is_placeholder(), "{} is not one of gridtide's nodes", host.name);
                Ok(())
            });
            // `qconf -de` would refuse too, but only once the host is out of its queues.
            let is_used = |host: &ListedHost| host.used_slots() > 0.0 || host.is_reserved();
            changes::close(client, layout, &mut hosts, is_used)?;
            let mut names = hosts.map(|host| {
                ensure!(!is_used(host), "{} still has a job or a reservation", host.name);
                Ok(Some(&host.name))
            });
            changes::remove(client, layout, &mut names)
        })
    }

    fn evict(&mut self, hosts: &[Name], rerun_all: bool) -> Vec<Result<()>> {
        self.change(hosts, |client, layout, hosts| eviction::evict(client, layout, hosts, rerun_all))
    }

    fn warn(&mut self, hosts: &[Name], rerun_all: bool) -> Result<()> {
        notice::warn(&self.client, &self.cell.take_layout(&self.client)?, hosts, rerun_all)
    }

    fn requeue(&mut self, hosts: &[Name], rerun_all: bool) -> Result<()> {
        notice::requeue(&self.client, &self.cell.take_layout(&self.client)?, hosts, rerun_all)
    }

    fn cannot_rerun(&mut self, jobs: &[JobId], pool: &Pool) -> Result<Vec<JobId>> {
        self.jobs_that_cannot_rerun(jobs, pool)
    }

    fn send_on_demand(&mut self, jobs: &[JobId]) -> Result<()> {
        markets::send_on_demand(&self.client, jobs)
    }

    fn clear_errors(&mut self, host: &Name) -> Result<()> {
        let listing = Listing::read(&self.client, std::slice::from_ref(host))?;
        let Some(host) = listing.finder()(host) else { return Ok(()) };
        let mut broken = host.instances.iter().filter(|instance| instance.is('E'));
        broken.try_for_each(|it| self.client.text("qmod", &["-cq", &format!("{}@{}", it.queue, host.name)]).map(drop))
    }
}
