//! Reservations and jobs that wait for others, which the plain world lacks.

use super::promises::admits;
use super::stage::{Flaw, Stage};
use crate::model::{
    Access, Block, Cluster, JobId, Name, Predecessor, Principal, Reservation, ReservedSlots, ResourceId, Span, Time,
};
use crate::sim::{JobSpec, World};

/// Whom all reservations are for, and who submits nothing.
const HOLDER: &str = "holder";

/// Of a whole host. No job has a time limit, so none starts there from the moment that it is made.
#[derive(Debug, Clone)]
pub struct Booking {
    start: Time,
    end: Time,
    /// Whose jobs the host takes otherwise.
    pub users: Vec<Name>,
}

impl Stage {
    /// The scheduler refuses unless the host is open and heard from.
    pub fn reserve(&mut self, name: &Name, starts_in: Span, lasts: Span) {
        let sim = self.sim.clone();
        let world = &mut *sim.world();
        let serves =
            world.hosts.get(name).is_some_and(|it| !it.closed && !it.queues.is_empty() && world.is_reachable(it));
        if !serves || self.bookings.contains_key(name) {
            return;
        }
        let users = std::mem::replace(&mut world.hosts[name].users, vec![HOLDER.into()]);
        let start = world.now() + starts_in;
        self.bookings.insert(name.clone(), Booking { start, end: start + lasts, users });
    }

    pub fn submit_after(&mut self, predecessor: JobId, spec: &JobSpec) -> JobId {
        let job = self.world().submit(spec.clone());
        self.world().set_held(job, true);
        self.predecessors.insert(job, predecessor);
        job
    }

    /// A new job that depends on one that ran on the host, if any has.
    pub fn aim_dependent_at(&mut self, host: &Name) {
        let machine = self.world().hosts.get(host).and_then(|host| host.machine);
        let past = self.ran_on.iter().rfind(|(job, it)| Some(*it) == machine && !self.arrays.contains_key(job));
        if let Some(&(predecessor, _)) = past {
            self.submit_after(predecessor, &JobSpec::new(1, Span::minutes(2)));
            self.settle();
        }
    }

    /// A job that could run is left, so that a false alert does not hide that it was never served.
    pub fn cancel_if_it_can_never_run(&mut self, job: JobId) {
        let world = &mut *self.world();
        let chain = std::iter::successors(Some(job), |job| self.predecessors.get(job).copied());
        let has_pool = |spec: &JobSpec| world.config.pools.iter().any(|pool| admits(pool, spec));
        if chain.map_while(|job| world.waiting.get(&job)).any(|it| !has_pool(&it.spec)) {
            world.waiting.remove(&job);
        }
    }

    /// An unfinished job that depends on one that ran on the machine.
    pub fn dependent_of(&self, world: &World, machine: usize) -> Option<JobId> {
        let is_unfinished = |job: &JobId| world.waiting.contains_key(job) || world.running.contains_key(job);
        let mut dependents = self.predecessors.iter().filter(|(_, past)| self.ran_on.contains(&(**past, machine)));
        dependents.find_map(|(job, _)| is_unfinished(job).then_some(*job))
    }

    /// Ends the reservations that are over, and frees the jobs whose predecessors have finished.
    pub(super) fn release_dependents(&mut self, world: &mut World) {
        let now = world.now();
        for (name, booking) in self.bookings.extract_if(.., |_, booking| booking.end <= now) {
            (world.hosts[&name].users, world.unsettled) = (booking.users, true);
        }
        for (&job, &predecessor) in &self.predecessors {
            if world.waiting.get(&job).is_some_and(|it| it.held) && world.record(predecessor).ended.is_some() {
                world.set_held(job, false);
            }
        }
    }

    pub(super) fn note_where_jobs_run(&mut self, world: &World) {
        if world.config.pools.iter().any(|pool| pool.keep_for_dependents) {
            let places = world.running.iter().map(|(&job, run)| (job, world.hosts[&run.shares[0].host].machine));
            self.ran_on.extend(places.filter_map(|(job, machine)| Some((job, machine?))));
        }
    }

    pub(super) fn show_dependents(&self, cluster: &mut Cluster) {
        let now = self.now();
        for host in cluster.hosts.iter_mut().filter(|_| self.flaw != Some(Flaw::HidesReservations)) {
            let Some(booking) = self.bookings.get(&host.name) else { continue };
            let allow = Some([Principal::User(HOLDER.into())].into());
            cluster.reservations.push(Reservation {
                name: format!("on-{}", host.name).into(),
                start: booking.start,
                end: Some(booking.end),
                access: Access { name: HOLDER.into(), allow, deny: Vec::new() },
                queues: Vec::new(),
                automatic: false,
                hosts: vec![ReservedSlots { host: host.name.clone(), slots: host.offer.slots().total as u32 }],
            });
            let slots = host.offer.stock.iter_mut().filter(|stock| stock.resource == ResourceId::SLOTS);
            slots.filter(|_| booking.start <= now).for_each(|stock| stock.free = 0.0);
        }
        let shows_predecessors = self.flaw != Some(Flaw::HidesDependencies);
        for job in &mut cluster.waiting {
            if let Some(&predecessor) = self.predecessors.get(&job.id) {
                let extra = job.extra_mut();
                extra.block = extra.block.take().map(|_| Block::Dependency);
                extra.after.extend(shows_predecessors.then_some(Predecessor::Id(predecessor)));
            }
        }
        for run in cluster.running.iter_mut().filter(|_| shows_predecessors) {
            run.after.extend(self.predecessors.get(&run.job).copied().map(Predecessor::Id));
        }
    }
}
