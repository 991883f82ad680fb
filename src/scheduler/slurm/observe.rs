//! One reading of the cluster.

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::allocations::Allocations;
use super::backfill::Backfill;
use super::limits::Database;
use super::marks::{self, Role};
use super::node::Node;
use super::offers::Offers;
use super::partition::{self, Members, Partition};
use super::placeholders::{Changes, Wanted};
use super::reservations::{self, Booking};
use super::resources::Resources;
use super::settings::Settings;
use super::text::Gres;
use super::{Slurm, conditions, deletion, details, restriction, rows, text, topology};
use crate::model::{Cluster, Gate, Installation, Name, Shape, Time};

const CACHED_FOR: Duration = Duration::from_secs(60);

pub enum Purpose<'a> {
    Tick(&'a [Shape]),
    /// The reading holds only what a removal depends on.
    Removal(Option<Backfill>),
}

/// What is kept from one reading to the next.
#[derive(Default)]
pub struct Memory {
    settings: Option<(Instant, Settings)>,
    /// These two are read again after the settings are.
    database: Option<Result<Database, String>>,
    members: Members,
    pub details: details::Known,
    pub allocations: Allocations,
}

impl Slurm {
    pub(super) fn settings(&mut self) -> Result<Settings> {
        if let Some((_, settings)) = self.memory.settings.as_ref().filter(|(read, _)| read.elapsed() < CACHED_FOR) {
            return Ok(settings.clone());
        }
        self.fresh_settings()
    }

    pub(super) fn fresh_settings(&mut self) -> Result<Settings> {
        let settings = Settings::read(&self.client)?;
        self.memory.settings = Some((Instant::now(), settings.clone()));
        self.memory.database = None;
        self.memory.members.clear();
        Ok(settings)
    }

    pub(super) fn nodes(&self) -> Result<Vec<Node>> {
        self.client.nodes()
    }

    /// Nodes are read before jobs: once a node is seen drained, all jobs that it will ever get are
    /// in the listing that follows.
    pub(super) fn read(&mut self, purpose: Purpose<'_>) -> Result<Cluster> {
        let shapes = if let Purpose::Tick(shapes) = purpose { Some(shapes) } else { None };
        let settings = self.settings()?;
        let nodes = self.nodes()?;
        let (partitions, reservations) = (self.client.show("partition")?, self.client.show("reservation")?);
        self.look_up_groups(partition::groups_in(&partitions, &reservations))?;
        let partitions = Partition::parse_all(&partitions, &self.memory.members, settings.allocation)?;
        let mut resources = Resources::default();
        let mut cluster = self.jobs(&settings, &partitions, &nodes, shapes.is_some(), &mut resources)?;

        let hosts = nodes.iter().filter(|node| matches!(node.role, Role::Static | Role::Rented { .. }));
        let hosts = hosts.filter(|node| !node.is("FUTURE")).collect_vec();
        let cpus: FxHashMap<&str, f64> = hosts.iter().map(|node| (&*node.name, node.size.cpus)).collect();
        let bookings = Booking::parse_all(&reservations, &self.memory.members, &|host| cpus.get(host).copied())?;
        cluster.reservations = bookings.iter().map(|booking| booking.reservation.clone()).collect();
        cluster.installation = installation(&nodes)?;
        cluster.queues = partitions.iter().map(|partition| partition.name.clone()).collect();
        let config = self.config.clone();
        let mut offers = Offers::new(&partitions, &config.pools, &mut resources);
        cluster.hosts = offers.hosts(&hosts, &cluster, now());
        cluster.slots_in_use = offers.slots_in_use(&hosts, &cluster.running);
        let completing = shapes.is_none() && deletion::wide_job_is_completing(&self.client)?;
        for (host, node) in cluster.hosts.iter_mut().zip(&hosts) {
            reservations::add_windows(&mut host.offer, &node.partitions, &bookings, now());
            if let (Purpose::Removal(backfill), Gate::Closed) = (&purpose, host.gate) {
                // The flag that makes Slurm refuse a deletion outlasts its reservation by some seconds.
                let lagging = node.is("RESERVED") && !bookings.iter().any(|booking| booking.blocks_deletion(now()));
                let shared = completing && now() - node.stopped_at < deletion::LONGEST_COMPLETION;
                if lagging || shared || backfill.as_ref().is_some_and(|backfill| backfill.may_remember(node)) {
                    host.gate = Gate::Ajar;
                }
            }
        }
        let closed = hosts.iter().filter(|node| node.drained_by_us());
        cluster.notes = closed.map(|node| (node.name.clone(), node.note.clone())).collect();
        cluster.conditions = conditions::read(&self.client, &settings, &nodes, &cluster)?;

        if let Some(shapes) = shapes {
            let licences = self.client.show("licenses")?;
            cluster.shared = offers.licences(&licences);
            self.look_ahead(shapes, &settings, &nodes, &bookings, &mut offers, &mut cluster)?;
            reservations::admit_jobs(&mut cluster, &bookings, now());
            reservations::share_licences(&mut cluster, &bookings, &licences, &mut resources, now());
            if settings.enforces_limits {
                self.add_limits(&settings, &partitions, &mut resources, &mut cluster);
            }
        }
        cluster.resources = resources.list;
        cluster.privacy = settings.privacy;
        cluster.quirks.nodes_join_themselves = true;
        cluster.quirks.forgets_met_dependencies = true;
        cluster.quirks.fails_jobs_of_deleted_hosts = true;
        Ok(cluster)
    }

    fn look_up_groups<'a>(&mut self, groups: impl Iterator<Item = &'a str>) -> Result<()> {
        let unknown = groups.filter(|group| !self.memory.members.contains_key(*group)).unique().collect_vec();
        if !unknown.is_empty() {
            // It fails if any one group does not exist, and prints the others all the same.
            let output =
                self.client.command("getent").args(["group", "--"]).args(&unknown).output(&*self.client.head)?;
            self.memory.members.extend(unknown.into_iter().map(|group| (group.into(), Vec::new())));
            self.memory.members.extend(partition::parse_members(&output.stdout));
        }
        Ok(())
    }

    /// Adds the shape_offers and the set-up changes, and warns of whatever would keep new nodes from working.
    fn look_ahead(
        &self,
        shapes: &[Shape],
        settings: &Settings,
        nodes: &[Node],
        bookings: &[Booking],
        offers: &mut Offers<'_>,
        cluster: &mut Cluster,
    ) -> Result<()> {
        let wanted = Wanted::for_shapes(&self.config, shapes)?;
        let changes = Changes::between(nodes, &wanted).sparing(&self.placeholders_in_use(nodes, &wanted)?);
        cluster
            .setup_changes
            .extend(self.has_idle_padding(settings, nodes, &wanted).then(|| "delete the padding nodes".into()));
        cluster.setup_changes.extend(cluster.installation.is_none().then(|| "write the installation's mark".into()));
        cluster.setup_changes.extend(changes.setup_changes());

        let mut warnings = settings.warnings.clone();
        warnings.extend(settings.obstacle.clone());
        let faulty = nodes.iter().filter(|node| node.role != Role::Static && node.has_fault());
        warnings.extend(faulty.map(|node| format!("Slurm has drained {}: {}", node.name, node.excuse())));
        warnings.extend(conditions::ghost_jobs(nodes, &cluster.running));
        let needed = self.nodes_needed(nodes, &wanted);
        let crowding = (needed > settings.max_nodes).then(|| {
            format!("MaxNodeCount is {}, but nodes and placeholders can come to {needed}; raise it in slurm.conf and restart slurmctld", settings.max_nodes)
        });
        let place = topology::place(&self.client, settings);
        let placeless = place.as_ref().err().map(|error| format!("{error:#}"));
        warnings.extend(crowding.iter().chain(&placeless).cloned());
        let full = (nodes.len() - deletion::padding(nodes).count() >= settings.max_nodes).then(|| {
            format!(
                "Slurm has all the {} nodes that MaxNodeCount allows; raise it in slurm.conf and restart slurmctld",
                settings.max_nodes
            )
        });
        let obstacle = settings.obstacle.clone().or(placeless).or(full);
        if matches!(place, Ok(Some(_))) && topology::unplaced(nodes).next().is_some() {
            cluster.setup_changes.push("give nodes and placeholders their place in the topology".into());
        }
        for (shape, wanted) in shapes.iter().zip(&wanted) {
            let mut queues = self.config.pool(&shape.pool).map(|pool| pool.queues.clone()).unwrap_or_default();
            let (pool, example) = (&shape.pool, wanted.example(nodes));
            let joined = example.map_or(&[][..], |node| &node.partitions);
            let breach =
                self.config.pool(pool).and_then(|pool| restriction::breach(pool, joined, offers.partitions, settings));
            cluster.unenforced.extend(breach.map(|breach| (pool.clone(), breach)));
            queues.retain(|queue| {
                let fault = if !cluster.queues.contains(queue) {
                    Some(format!("pool {pool} serves the partition {queue}, which does not exist"))
                } else if example.is_some_and(|node| !node.partitions.contains(queue)) {
                    let feature = marks::pool_feature(pool);
                    Some(format!("nodes of pool {pool} would not be in the partition {queue}; in slurm.conf, add `NodeSet={feature} Feature={feature}` and list {feature} in the partition's Nodes"))
                } else {
                    None
                };
                warnings.extend(fault.clone());
                let Some(fault) = obstacle.clone().or(fault) else { return true };
                cluster.misconfigured.insert(queue.clone(), fault.into());
                false
            });
            for kind in Gres::list(&wanted.size.gres).filter_map(|gres| gres.names().next()) {
                if !settings.gres_types.iter().any(|known| known == kind) {
                    warnings.push(format!(
                        "Slurm will not count the {kind} of {}; add {kind} to GresTypes in slurm.conf",
                        shape.instance_type
                    ));
                }
            }
            let mut offer =
                offers.empty(example.filter(|_| !wanted.is_shared).map_or(&wanted.size, |node| &node.size), &queues);
            let partitions = [joined, &queues].concat();
            reservations::add_windows(&mut offer, &partitions, bookings, now());
            warnings.extend(bookings.iter().filter_map(|booking| booking.warning(&partitions)));
            cluster.shape_offers.push(offer);
        }
        cluster.warnings.extend(warnings.into_iter().unique());
        Ok(())
    }

    /// How many nodes Slurm must have room for once the pools are full.
    pub(super) fn nodes_needed(&self, nodes: &[Node], wanted: &[Wanted]) -> usize {
        let changes = Changes::between(nodes, wanted);
        let rented = nodes.iter().filter(|node| matches!(node.role, Role::Rented { .. })).count();
        let to_come =
            self.config.pools.iter().map(|pool| pool.max_nodes as usize).sum::<usize>().saturating_sub(rented);
        let has_record = nodes.iter().any(|node| node.role == Role::Record);
        let kept = nodes.len() - deletion::padding(nodes).count() - changes.to_delete();
        kept + usize::from(!has_record) + changes.to_create() + to_come
    }

    /// Padding goes once no real node comes after it in the table, or if it would keep nodes from joining.
    pub(super) fn has_idle_padding(&self, settings: &Settings, nodes: &[Node], wanted: &[Wanted]) -> bool {
        let padding = deletion::padding(nodes).count();
        let shields =
            settings.crashes_on_planned_nodes() && nodes.iter().any(|it| it.is("DYNAMIC_NORM") && !it.is("FUTURE"));
        padding > 0
            && !deletion::padding(nodes).any(|node| node.is("RESERVED"))
            && (!shields || self.nodes_needed(nodes, wanted) + padding > settings.max_nodes)
    }

    /// The placeholders that must not go yet: Slurm would refuse, a reservation would lose them for good, or a
    /// waiting job that names one would end as `NODE_FAIL`.
    pub(super) fn placeholders_in_use(&self, nodes: &[Node], wanted: &[Wanted]) -> Result<FxHashSet<Name>> {
        if Changes::between(nodes, wanted).to_delete() == 0 {
            return Ok(FxHashSet::default());
        }
        let mut named: FxHashSet<Name> = reservations::listed_nodes(&self.client.show("reservation")?).collect();
        rows::each(&self.client, &["--states=PENDING"], &["ReqNodes"], |list| {
            named.extend(text::hosts(list).unwrap_or_default());
            Ok(())
        })?;
        let in_use =
            |node: &&Node| node.role == Role::Placeholder && (node.is("RESERVED") || named.contains(&node.name));
        Ok(nodes.iter().filter(in_use).map(|node| node.name.clone()).collect())
    }

    /// Slurm goes on without its database, and so does gridtide.
    fn add_limits(
        &mut self,
        settings: &Settings,
        partitions: &[Partition],
        resources: &mut Resources,
        cluster: &mut Cluster,
    ) {
        let read = || Database::read(&self.client, &settings.cluster).map_err(|error| format!("{error:#}"));
        match self.memory.database.get_or_insert_with(read) {
            Ok(database) => cluster.limits = database.limits(partitions, &cluster.tables.owners.iter().collect_vec(), resources),
            Err(error) => cluster.warnings.push(format!("the limits of associations and QOS are unknown, so a node may be bought for a job that they hold back: {error}")),
        }
    }
}

pub fn installation(nodes: &[Node]) -> Result<Option<Installation>> {
    let record = nodes.iter().find(|node| node.role == Role::Record && !node.comment.is_empty());
    record.map(|node| marks::installation_of(&node.comment)).transpose()
}

pub fn now() -> Time {
    chrono::Utc::now().into()
}
