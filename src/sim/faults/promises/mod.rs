//! The checker of the design's seven promises. It judges from the ground truth and from the calls
//! that the controller makes, and shares no code with the planner.

mod buying;
mod reasons;
mod records;
mod standbys;
mod truth;

use std::collections::{BTreeMap, BTreeSet};

pub use self::truth::{SCHEDULE, admits, is_ours, unfinished};
use self::truth::{has_live_job, operator_requests};
use super::ports::{Call, SLOWEST, WATCHDOG};
use super::stage::Stage;
use crate::model::{InstanceId, JobId, Name, OperatorAction, Span, Tag, Time};
use crate::sim::World;
use crate::sim::hosts::ExecHost;
use crate::sim::jobs::Queued;
use crate::sim::machines::Machine;

#[derive(Debug, Default)]
pub struct Checker {
    /// The first.
    breach: Option<String>,
    /// The state was lost or the clock wrong, after which the month's sum is said to be incomplete.
    pub spend_is_unknowable: bool,
    pub clock_has_jumped: bool,
    pub static_has_failed: bool,
    /// A launch has failed or a node was quarantined, after which any pool may be resting.
    pub has_had_setback: bool,
    tokens: BTreeSet<Name>,
    /// Machines that it was told to terminate at an administrator's word, jobs and all.
    forced: BTreeSet<usize>,
    /// Machines that it has begun to close or to retire.
    condemned: BTreeSet<usize>,
    /// Machines that have been seen as whole, reachable hosts.
    joined: BTreeSet<usize>,
    closed_statics: BTreeSet<Name>,
    /// Changes, each with the length that the journal then had.
    unjournalled: Vec<(usize, Call)>,
    tick: TickSoFar,
}

#[derive(Debug, Default)]
struct TickSoFar {
    /// A read has failed.
    blind: bool,
    // When the scheduler was read.
    began: Time,
    clock: Time,
    waiting: Vec<Queued>,
    machines: usize,
    /// Since then.
    restarted: BTreeSet<usize>,
    /// Those that an earlier tick chose to start.
    starting_before: BTreeSet<InstanceId>,
    /// By pool.
    hosts: BTreeMap<Name, u32>,
    unrestricted: BTreeSet<Name>,
    /// Some jobs were dead, and neither the scheduler nor the cloud had to show that yet.
    ghosts: bool,
    requests_are_read: bool,
    /// The operator requests that stood when they were first read, and when the scheduler was read again.
    requests_at_first: Vec<OperatorAction>,
    requests_at_second: Vec<OperatorAction>,
    /// Hosts that were already closed when they were read again.
    rechecked: BTreeSet<Name>,
    /// By machine: a job that then depended on one that ran there, in a pool that keeps nodes for that.
    dependents: BTreeMap<usize, JobId>,
    changed_hosts: BTreeSet<Name>,
    saves: u32,
    journal_has_failed: bool,
    /// For slow calls and hanging commands, leaving out bad luck.
    waited: Span,
}

impl Checker {
    pub fn verdict(&self) -> Result<(), String> {
        self.breach.clone().map_or(Ok(()), Err)
    }

    fn require(&mut self, holds: bool, promise: u8, otherwise: impl FnOnce() -> String) {
        if !holds && self.breach.is_none() {
            self.breach = Some(format!("promise {promise} is broken: {}", otherwise()));
        }
    }

    pub fn tick_begins(&mut self, stage: &Stage) {
        // A launch is chosen when it is recorded, so it may be sent after its need has passed.
        self.tokens.extend(
            stage.world().disk.state.iter().flat_map(|state| &state.inventory.launches).map(|it| it.token.clone()),
        );
        let world = stage.world();
        let standbys = world.disk.state.iter().flat_map(|state| &state.inventory.standbys);
        let starting = standbys.filter(|(_, record)| !record.phase.is_off_duty()).map(|(id, _)| id.clone());
        self.tick = TickSoFar { starting_before: starting.collect(), ..TickSoFar::default() };
    }

    /// How often the latest tick wrote the state.
    pub fn saves(&self) -> u32 {
        self.tick.saves
    }

    /// Progress feeds the watchdog, so only the budget keeps a tick from going on for ever.
    pub fn waited(&mut self, span: Span) {
        let waited = self.tick.waited + span;
        self.tick.waited = waited;
        self.require(waited < WATCHDOG, 4, || format!("the tick has lasted {waited}"));
    }

    pub fn failed(&mut self, call: &Call) {
        if matches!(call, Call::Journal) {
            self.excuse_journal();
        }
        self.tick.blind |= matches!(call, Call::Instances | Call::Observe | Call::Recheck(_) | Call::OperatorRequests);
    }

    /// The controller answers for what it sends, whether or not it arrives.
    pub fn sent(&mut self, stage: &Stage, call: &Call) {
        let world = &*stage.world();
        let condemns = matches!(call, Call::Tag(_, Tag::Retired | Tag::Standby(Some(_))));
        if condemns || matches!(call, Call::Deregister(_) | Call::Evict(_) | Call::Terminate(_) | Call::Stop(_)) {
            self.require(!self.tick.blind, 2, || format!("{call} follows a failed read"));
        }
        if call.host().is_some()
            || matches!(call, Call::Launch(_) | Call::Terminate(_) | Call::Stop(_) | Call::Start(_))
        {
            self.note_change(world, call);
        }
        match call {
            Call::Save => self.tick.saves += 1,
            Call::Observe => self.note_first_read(stage, world),
            Call::Recheck(hosts) => {
                let closed = hosts
                    .iter()
                    .filter(|&host| world.hosts.get(host).is_some_and(|it| it.closed || it.queues.is_empty()));
                (self.tick.rechecked, self.tick.requests_at_second) =
                    (closed.cloned().collect(), operator_requests(world));
                let keeps = |&machine: &usize| {
                    let Machine { instance, ended, .. } = &world.machines[machine];
                    ended.is_none() && world.config.pool(&instance.tags.pool).is_some_and(|it| it.keep_for_dependents)
                };
                let machines = hosts.iter().filter_map(|host| world.hosts.get(host)?.machine).filter(keeps);
                self.tick.dependents = machines.filter_map(|it| Some((it, stage.dependent_of(world, it)?))).collect();
            }
            Call::TearDown => self.require(false, 6, || "the queue's set-up is taken out".into()),
            Call::Launch(request) => self.check_launch(stage, world, request),
            Call::Tag(ids, tag) => {
                for machine in ids.iter().filter_map(|id| world.machine_index(id)) {
                    self.require(is_ours(&world.machines[machine]), 3, || format!("{call} tags a stranger"));
                    self.condemned.extend(condemns.then_some(machine));
                    self.has_had_setback |= matches!(tag, Tag::Quarantined(_));
                }
            }
            Call::Terminate(id) => self.check_terminate(world, world.machine_index(id).unwrap()),
            Call::Stop(id) => self.check_stop(world, world.machine_index(id).unwrap()),
            Call::Start(id) => self.check_start(stage, world, world.machine_index(id).unwrap()),
            Call::Register(host)
            | Call::Close(host)
            | Call::Open(host)
            | Call::Deregister(host)
            | Call::Evict(host)
            | Call::ClearErrors(host) => self.check_change(stage, world, call, host),
            Call::OperatorRequests if !std::mem::replace(&mut self.tick.requests_are_read, true) => {
                self.tick.requests_at_first = operator_requests(world)
            }
            Call::Instances | Call::OperatorRequests | Call::Journal | Call::Other(_) => {}
        }
    }

    fn note_first_read(&mut self, stage: &Stage, world: &World) {
        let whole = world
            .hosts
            .iter()
            .filter(|(name, host)| world.is_reachable(host) && !stage.half_registered.contains(*name));
        self.joined.extend(whole.filter_map(|(_, host)| host.machine));
        let tick = &mut self.tick;
        (tick.began, tick.clock, tick.machines) = (world.now(), stage.clock_in(world), world.machines.len());
        tick.waiting = world.waiting.values().cloned().collect();
        let seems_well = |host: &ExecHost| {
            let ended = host.machine.and_then(|machine| world.machines[machine].ended);
            world.is_reachable(host) && ended.is_none_or(|ended| world.now() - ended <= stage.weather.lag + SLOWEST)
        };
        let mut dead = world.running.values().filter(|run| run.ends.is_none());
        tick.ghosts = dead.any(|run| seems_well(&world.hosts[&run.shares[0].host]));
        tick.unrestricted.clone_from(&stage.unrestricted);
        for machine in world.hosts.values().filter_map(|host| host.machine) {
            *tick.hosts.entry(world.machines[machine].instance.tags.pool.clone()).or_default() += 1;
        }
    }

    fn check_change(&mut self, stage: &Stage, world: &World, call: &Call, name: &Name) {
        self.tick.changed_hosts.insert(name.clone());
        let Some(host) = world.hosts.get(name) else { return };
        match (call, host.machine) {
            (Call::Close(_), None) if world.config.black_hole.close_static_hosts => {
                self.closed_statics.insert(name.clone());
            }
            (Call::Open(_) | Call::ClearErrors(_), None) if self.closed_statics.contains(name) => {}
            (_, None) => self.require(false, 3, || format!("{call} touches a static host")),
            (Call::Close(_), Some(machine)) => _ = self.condemned.insert(machine),
            (Call::Deregister(_), Some(machine)) => {
                self.require(!stage.bookings.contains_key(name), 1, || {
                    format!("{name} is deregistered while reserved")
                });
                let dependent = self.tick.dependents.get(&machine).copied();
                self.require(dependent.is_none(), 1, || {
                    format!("{name} is deregistered, and {dependent:?} depends on it")
                });
                self.require(host.is_empty(), 1, || format!("{name} is deregistered with a job on it"));
                // Somebody may delete it meanwhile, and it may come back by itself, in no queue.
                self.require((host.closed || host.queues.is_empty()) && self.tick.rechecked.contains(name), 1, || {
                    format!("{name} is deregistered without being closed and read again")
                });
            }
            (Call::Evict(_), _) => {
                self.require(!has_live_job(world, name), 1, || format!("live jobs are evicted from {name}"))
            }
            _ => {}
        }
    }

    fn check_terminate(&mut self, world: &World, machine: usize) {
        let instance = &world.machines[machine].instance;
        let id = &instance.id;
        self.require(instance.tags.retired, 4, || format!("{id} is terminated before it is tagged as retired"));
        self.check_ending(world, machine);
    }

    /// It is terminated or stopped.
    fn check_ending(&mut self, world: &World, machine: usize) {
        let instance = &world.machines[machine].instance;
        let id = &instance.id;
        self.require(is_ours(&world.machines[machine]), 3, || format!("{id} is a stranger, and is ended"));
        if self.tick.requests_at_first.contains(&OperatorAction::ForceRemove { instance: id.clone() }) {
            self.forced.insert(machine);
            return;
        }
        let in_queue = world.hosts.values().any(|host| host.machine == Some(machine) && !host.queues.is_empty());
        self.require(!in_queue, 1, || format!("{id} is ended before it is deregistered"));
        let forbids = |request: &&OperatorAction| match request {
            OperatorAction::Pin { instance } => instance == id,
            OperatorAction::PauseRemovals { pool } => pool.as_ref().is_none_or(|pool| *pool == instance.tags.pool),
            _ => false,
        };
        let standing = operator_requests(world);
        let ignored =
            self.tick.requests_at_second.iter().filter(forbids).find(|request| standing.contains(request)).cloned();
        self.require(ignored.is_none(), 1, || format!("{id} is ended in spite of {ignored:?}"));
    }

    /// A terminate or a stop has arrived, perhaps long after it was sent.
    pub fn terminated(&mut self, stage: &Stage, machine: usize) {
        let world = &*stage.world();
        let busy =
            world.hosts.keys().find(|host| stage.runner(world, host) == Some(machine) && has_live_job(world, host));
        self.require(busy.is_none() || self.forced.contains(&machine), 1, || format!("a job is lost with {busy:?}"));
    }
}
