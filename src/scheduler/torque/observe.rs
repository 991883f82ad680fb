//! One reading of Torque and its policy engine.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::jobs::Jobs;
use super::marks::Closure;
use super::nodes::Node;
use super::offers::{self, QueueInstances};
use super::request::{self, Requests};
use super::server::Server;
use super::setup::Setup;
use super::suspension::Occupancy;
use super::{Torque, restriction};
use crate::model::{Cluster, Gate, Host, Name, Privacy, Reservation, RunState, Shape, Time};

/// How many members of an array wait at a time, unless the server says otherwise.
const USUAL_IDLE_LIMIT: u32 = 300;

impl Torque {
    /// Nodes are read before jobs, so a host that is shown closed has every job that landed on it.
    pub(super) fn read(&self, shapes: &[Shape]) -> Result<Cluster> {
        let (engine, now) = (self.engine(), Time::from(chrono::Utc::now()));
        let server = self.client.server()?;
        let setup = Setup::new(&server, &self.config.pools)?;
        let nodes = self.client.nodes()?;
        let closed: Vec<&str> =
            nodes.iter().filter(|node| node.closure.is_some()).map(|node| node.name.as_str()).collect();
        let in_use = engine.still_in_use(&closed)?;
        let bookings = engine.bookings(&nodes, now)?;

        let queue_instances = QueueInstances::new(&server, engine.kind);
        let (mut equipment, mut shape_offers, mut unenforced) = (Vec::new(), Vec::new(), BTreeMap::new());
        for shape in shapes {
            let pool = self.pool(&shape.pool)?;
            let own = offers::equip(shape, pool, &server)?;
            shape_offers.push(queue_instances.shape_offer(&own, pool));
            unenforced.extend(
                restriction::breach(pool, &own, &server, engine.kind).map(|breach| (pool.name.clone(), breach)),
            );
            equipment.push(own);
        }

        let mut jobs = Jobs::new(Requests::new(&server, &engine, &nodes, &equipment)?, engine.verdicts()?);
        self.client.jobs(|job| jobs.add(job))?;
        let arrays = jobs.partly_listed(server.settings.number("idle_slot_limit").unwrap_or(USUAL_IDLE_LIMIT));
        if !arrays.is_empty()
            && let Err(error) = self.client.summaries(|summary| jobs.add_unlisted(&arrays, summary))
        {
            jobs.warnings.push(format!("Only the listed members of large arrays count as waiting: {error:#}"));
        }
        let waiting = jobs.take_waiting(engine.window(jobs.shown())?);

        let mut cluster = Cluster {
            setup_changes: setup.setup_changes(),
            installation: setup.mark.map(|mark| mark.installation),
            resources: request::resources(),
            limits: [server.limits(engine.kind), engine.limits()?].concat(),
            queues: server.execution_queues().map(|(name, _)| name.clone()).collect(),
            shape_offers,
            unenforced,
            reservations: bookings.reservations,
            tables: jobs.tables,
            waiting,
            running: jobs.running,
            warnings: [jobs.warnings, self.missing_queues(&server)].concat(),
            ..Cluster::default()
        };
        cluster.quirks.resumes_only_on_open_hosts = true;
        let hidden = !server.settings.is("query_other_jobs");
        cluster.privacy = Privacy { jobs: hidden, usage: hidden, ..Privacy::default() };
        self.fill_groups(&mut cluster);

        let (shares, reserved) = (offers::shares_by_host(&cluster.running), reserved_now(&cluster.reservations, now));
        let host = |node: &Node| {
            let name = node.name.as_str();
            let mut offer = queue_instances.offer(node, node.is_offline() && node.closure != Some(Closure::Ours));
            let shares = shares.get(name).map_or(&[][..], Vec::as_slice);
            offers::deduct(&mut offer, node, shares, reserved.get(name).map_or(&[], Vec::as_slice), &cluster);
            Host {
                name: node.name.clone(),
                instance: node.mark.as_ref().map(|mark| mark.instance.clone()),
                reachable: node.is_reachable(),
                gate: match node.closure {
                    None => Gate::Open,
                    Some(_) if node.is_offline() && !in_use.contains(name) => Gate::Closed,
                    Some(_) => Gate::Ajar,
                },
                half_registered: node
                    .mark
                    .as_ref()
                    .is_some_and(|mark| !self.queues_to_join(&server, name, &mark.pool).is_empty()),
                occupied: node.used_slots > 0 || jobs.also_occupied.contains(name),
                clients: Vec::new(),
                offer,
            }
        };
        let hosts = nodes.iter().map(host).collect();

        let by_name = nodes.iter().map(|node| (node.name.as_str(), node)).collect();
        let occupancy = Occupancy { nodes: by_name, shares: &shares, promised: &bookings.promised };
        let states: Vec<RunState> = (cluster.running.iter().zip(jobs.changed))
            .map(|(run, changed)| match run.state {
                RunState::Running => RunState::Running,
                RunState::Suspended(_) => RunState::Suspended(occupancy.obstacle(run, changed)),
            })
            .collect();
        cluster.running.iter_mut().zip(states).for_each(|(run, state)| run.state = state);
        cluster.hosts = hosts;
        cluster.slots_in_use = nodes.iter().map(|node| node.used_slots).collect();
        Ok(cluster)
    }

    fn missing_queues(&self, server: &Server) -> Vec<String> {
        let of_pools =
            self.config.pools.iter().flat_map(|pool| pool.queues.iter().map(move |queue| (&pool.name, queue)));
        let missing = of_pools.filter(|(_, queue)| server.destinations(queue).is_empty());
        missing
            .map(|(pool, queue)| {
                format!("Pool {pool} serves {queue}, which is no queue that runs or routes jobs here.")
            })
            .collect()
    }

    /// Older servers leave out a job's group.
    fn fill_groups(&self, cluster: &mut Cluster) {
        let primary = |user: &str| match self.client.command("id").args(["-gn", "--", user]).text(&*self.client.head) {
            Ok(group) => Name::from(group.trim()),
            // Maui's word for it. One unknown user must not fail the reading.
            Err(_) => Name::from("NOGROUP"),
        };
        cluster.fill_groups(|user| Some(primary(user)));
    }
}

/// The active reservations of each host, with their slots there.
fn reserved_now(reservations: &[Reservation], now: Time) -> FxHashMap<&str, Vec<(&Reservation, u32)>> {
    let mut reserved = FxHashMap::<_, Vec<_>>::default();
    for reservation in reservations.iter().filter(|reservation| reservation.start <= now) {
        for part in &reservation.hosts {
            reserved.entry(part.host.as_str()).or_default().push((reservation, part.slots));
        }
    }
    reserved
}
