//! The checker of the design's seven promises. It judges from the ground truth and from the calls
//! that the controller makes, and shares no code with the planner.

use std::collections::{BTreeMap, BTreeSet};

use super::mishaps::STRANGER;
use super::ports::Call;
use super::stage::Stage;
use crate::control::Tick;
use crate::model::{Market, Name, Order, Reason, Span, Spread, Tag, WishKind};
use crate::sim::World;
use crate::sim::machines::Machine;

#[derive(Debug, Default)]
pub struct Checker {
    /// The first.
    breach: Option<String>,
    /// The state was lost or the clock wrong, after which the month's sum is said to be incomplete.
    pub spend_is_unknowable: bool,
    pub clock_has_jumped: bool,
    tokens: BTreeSet<Name>,
    /// Machines that it was told to terminate at an administrator's word, jobs and all.
    forced: BTreeSet<usize>,
    /// Machines that it has begun to close or to retire.
    condemned: BTreeSet<usize>,
    /// Machines that have been seen as whole, reachable hosts.
    joined: BTreeSet<usize>,
    closed_statics: BTreeSet<Name>,
    tick: TickSoFar,
}

#[derive(Debug, Default)]
struct TickSoFar {
    /// A read has failed.
    blind: bool,
    waiting_tasks: usize,
    /// By pool, as the scheduler was read: the tasks that it could serve, and the widest of them.
    needs: BTreeMap<Name, (u32, u32)>,
    machines: usize,
    /// The wishes that stood when the scheduler was read, and when it was read again.
    wishes_at_first: Vec<WishKind>,
    wishes_at_second: Vec<WishKind>,
    /// Hosts that were already closed when they were read again.
    rechecked: BTreeSet<Name>,
    changed_hosts: BTreeSet<Name>,
}

fn is_ours(machine: &Machine) -> bool {
    machine.instance.tags.installation != STRANGER
}

fn cores(world: &World, machine: &Machine) -> u32 {
    world.catalogue.types[&machine.instance.instance_type].vcpus
}

fn price(world: &World, machine: &Machine) -> f64 {
    let instance = &machine.instance;
    let spot = world.catalogue.spot_prices.get(&instance.instance_type).and_then(|zones| zones.get(&instance.zone));
    let types = &world.config.pool(&instance.tags.pool).unwrap().instance_types;
    let listed = || types.iter().find(|it| it.name == instance.instance_type).unwrap().price;
    spot.copied().filter(|_| instance.market == Market::Spot).or_else(listed).unwrap_or(0.0)
}

/// Jobs that the scheduler lists on the host, and that are not dead.
fn has_live_job(world: &World, host: &Name) -> bool {
    let mut live = world.running.values().filter(|run| run.ends.is_some() || run.suspended_since.is_some());
    live.any(|run| run.shares.iter().any(|share| share.host == *host))
}

fn wishes(world: &World) -> Vec<WishKind> {
    world.disk.wishes.iter().map(|wish| wish.kind.clone()).collect()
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

    pub fn tick_begins(&mut self) {
        self.tick = TickSoFar::default();
    }

    pub fn failed(&mut self, call: &Call) {
        self.tick.blind |= matches!(call, Call::Instances | Call::Observe | Call::Recheck(_) | Call::Wishes);
    }

    /// The controller answers for what it sends, whether or not it arrives.
    pub fn sent(&mut self, stage: &Stage, call: &Call) {
        let world = &*stage.world();
        if matches!(call, Call::Deregister(_) | Call::Evict(_) | Call::Terminate(_) | Call::Tag(_, Tag::Retired)) {
            self.require(!self.tick.blind, 2, || format!("{call:?} follows a failed read"));
        }
        match call {
            Call::Observe => self.note_first_read(stage, world),
            Call::Recheck(hosts) => {
                let closed = hosts.iter().filter(|&host| world.hosts.get(host).is_some_and(|it| it.closed));
                (self.tick.rechecked, self.tick.wishes_at_second) = (closed.cloned().collect(), wishes(world));
            }
            Call::TearDown => self.require(false, 6, || "the queue's set-up is taken out".into()),
            Call::Launch(request) => self.check_launch(stage, world, &request.token, &request.order),
            Call::Tag(ids, tag) => {
                for machine in ids.iter().filter_map(|id| world.machine_index(id)) {
                    self.require(is_ours(&world.machines[machine]), 3, || format!("{call:?} tags a stranger"));
                    self.condemned.extend((*tag == Tag::Retired).then_some(machine));
                }
            }
            Call::Terminate(id) => self.check_terminate(world, world.machine_index(id).unwrap()),
            Call::Register(host)
            | Call::Close(host)
            | Call::Open(host)
            | Call::Deregister(host)
            | Call::Evict(host)
            | Call::ClearErrors(host) => self.check_change(world, call, host),
            Call::Instances | Call::Wishes | Call::Other(_) => {}
        }
    }

    fn note_first_read(&mut self, stage: &Stage, world: &World) {
        let whole = world
            .hosts
            .iter()
            .filter(|(name, host)| world.is_reachable(host) && !stage.half_registered.contains(*name));
        self.joined.extend(whole.filter_map(|(_, host)| host.machine));
        let tick = &mut self.tick;
        (tick.waiting_tasks, tick.machines, tick.wishes_at_first) =
            (world.waiting.len(), world.machines.len(), wishes(world));
        for pool in &world.config.pools {
            let specs = world.waiting.values().map(|job| &job.spec);
            let need = specs.filter(|spec| spec.queue.as_ref().is_none_or(|queue| pool.queues.contains(queue))).fold(
                (0, 1),
                |(tasks, widest), spec| {
                    (tasks + 1, if spec.spread == Spread::OneHost { spec.slots.max(widest) } else { u32::MAX })
                },
            );
            tick.needs.insert(pool.name.clone(), need);
        }
    }

    fn check_change(&mut self, world: &World, call: &Call, name: &Name) {
        self.tick.changed_hosts.insert(name.clone());
        let Some(host) = world.hosts.get(name) else { return };
        match (call, host.machine) {
            (Call::Close(_), None) if world.config.black_hole.close_static_hosts => {
                self.closed_statics.insert(name.clone());
            }
            (Call::Open(_) | Call::ClearErrors(_), None) if self.closed_statics.contains(name) => {}
            (_, None) => self.require(false, 3, || format!("{call:?} touches a static host")),
            (Call::Close(_), Some(machine)) => _ = self.condemned.insert(machine),
            (Call::Deregister(_), _) => {
                self.require(host.is_empty(), 1, || format!("{name} is deregistered with a job on it"));
                self.require(host.closed && self.tick.rechecked.contains(name), 1, || {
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
        self.require(is_ours(&world.machines[machine]), 3, || format!("{id} is a stranger, and is terminated"));
        self.require(instance.tags.retired, 4, || format!("{id} is terminated before it is tagged as retired"));
        if self.tick.wishes_at_first.contains(&WishKind::ForceRemove { instance: id.clone() }) {
            self.forced.insert(machine);
            return;
        }
        let in_queue = world.hosts.values().any(|host| host.machine == Some(machine) && !host.queues.is_empty());
        self.require(!in_queue, 1, || format!("{id} is terminated before it is deregistered"));
        let forbids = |wish: &&WishKind| match wish {
            WishKind::Pin { instance } => instance == id,
            WishKind::PauseRemovals { pool } => pool.as_ref().is_none_or(|pool| *pool == instance.tags.pool),
            _ => false,
        };
        let standing = wishes(world);
        let ignored = self.tick.wishes_at_second.iter().filter(forbids).find(|wish| standing.contains(wish)).cloned();
        self.require(ignored.is_none(), 1, || format!("{id} is terminated in spite of {ignored:?}"));
    }

    /// A terminate has arrived, perhaps long after it was sent.
    pub fn terminated(&mut self, stage: &Stage, machine: usize) {
        let world = &*stage.world();
        let busy =
            world.hosts.keys().find(|host| stage.runner(world, host) == Some(machine) && has_live_job(world, host));
        self.require(busy.is_none() || self.forced.contains(&machine), 1, || format!("a job is lost with {busy:?}"));
    }

    fn check_launch(&mut self, stage: &Stage, world: &World, token: &Name, order: &Order) {
        let recorded = world.disk.state.iter().flat_map(|state| &state.launches).any(|it| it.token == *token);
        self.require(recorded, 4, || format!("{order:?} is launched unrecorded"));
        let pauses = |wish: &WishKind| matches!(wish, WishKind::PauseLaunches { pool } if pool.as_ref().is_none_or(|pool| *pool == order.pool));
        let paused = self.tick.wishes_at_first.iter().any(pauses) && wishes(world).iter().any(pauses);
        self.require(!paused, 5, || format!("{order:?} is launched during a pause"));
        if !self.tokens.insert(token.clone()) {
            return;
        }
        // Nodes of earlier ticks with which nothing is wrong must be counted on, listed or not.
        let pool = world.config.pool(&order.pool).unwrap();
        let of_pool = || {
            world.machines[..self.tick.machines]
                .iter()
                .enumerate()
                .filter(|(_, it)| is_ours(it) && it.instance.tags.pool == pool.name)
        };
        let late = |index, it: &Machine| {
            !self.joined.contains(&index)
                && (stage.skew != 0 || world.now() - it.instance.launched >= pool.boot_timeout)
        };
        let sound = || {
            of_pool().filter(|&(index, it)| {
                !stage.vitals[index].troubled && !self.condemned.contains(&index) && !late(index, it)
            })
        };
        let (tasks, widest) = self.tick.needs[&pool.name];
        let booting = sound().filter(|(index, _)| !self.joined.contains(index));
        let room: u32 = booting.map(|(_, it)| cores(world, it) / widest).sum();
        let recently = |it: &Machine| it.ended.is_none_or(|ended| world.now() - ended < Span::minutes(10));
        let wanted = tasks > room
            || (sound().count() as u32) < pool.min_nodes
            || of_pool().any(|(_, it)| it.instance.interrupted && recently(it));
        self.require(wanted, 4, || {
            format!("{order:?} is launched for {tasks} task(s), with room for {room} on its way")
        });
    }

    /// A launch has arrived, and made new machines.
    pub fn launched(&mut self, stage: &Stage, order: &Order) {
        let world = &*stage.world();
        let ours = || world.machines.iter().filter(|it| is_ours(it));
        let living = || ours().filter(|it| it.ended.is_none());
        let (budget, pool) = (&world.config.budget, world.config.pool(&order.pool).unwrap());
        let hours = |it: &Machine| (it.ended.unwrap_or(world.now()) - it.instance.launched).as_hours();
        let nodes = living().filter(|it| it.instance.tags.pool == pool.name).count();
        let caps = [
            ("max_nodes", Some(pool.max_nodes.into()), nodes as f64),
            ("max_cores", budget.max_cores.map(f64::from), living().map(|it| f64::from(cores(world, it))).sum()),
            ("per_hour", budget.per_hour, living().map(|it| price(world, it)).sum()),
            (
                "per_month",
                budget.per_month.filter(|_| !self.spend_is_unknowable),
                ours().map(|it| hours(it) * price(world, it)).sum(),
            ),
        ];
        for (cap, most, used) in caps {
            self.require(most.is_none_or(|most| used <= most + 1e-6), 5, || format!("{used} passes {cap}"));
        }
    }

    pub fn tick_ended(&mut self, stage: &Stage, tick: &Tick) {
        let plan = &tick.plan;
        self.require(tick.failed() || stage.world().installation.is_some(), 6, || "the queue is not set up".into());
        let unexplained = self
            .tick
            .changed_hosts
            .iter()
            .find(|&host| tick.outcomes.iter().all(|it| it.step.action.host() != Some(host)))
            .cloned();
        self.require(unexplained.is_none(), 7, || format!("{unexplained:?} was changed for no stated reason"));
        if plan.alerts.iter().any(|alert| matches!(alert, Reason::ManyOrphans { .. })) {
            return self.require(tick.outcomes.is_empty(), 2, || "it acts on a view that it calls suspect".into());
        }
        let mute = plan.nodes.iter().find(|node| node.reasons.is_empty());
        self.require(mute.is_none(), 7, || format!("there is no reason for {mute:?}"));
        let (explained, waiting) = (plan.waiting.iter().map(|group| group.tasks).sum::<u64>(), self.tick.waiting_tasks);
        self.require(explained >= waiting as u64, 7, || format!("{explained} of {waiting} waiting tasks have a cause"));
    }
}

/// What keeps the cluster from having finished its work and being back at its minimum.
pub fn unfinished(stage: &Stage) -> Option<String> {
    let world = &*stage.world();
    if let Some(job) = world.waiting.keys().chain(world.running.keys()).next() {
        return Some(format!("job {job} is not done"));
    }
    for (name, host) in &world.hosts {
        let dead = host.machine.is_some_and(|it| stage.runner(world, name) != Some(it));
        if dead || host.closed || stage.ajar.contains(name) || stage.half_registered.contains(name) {
            return Some(format!("{name} is left behind or closed"));
        }
    }
    world.config.pools.iter().find_map(|pool| {
        let of_pool = |it: &Machine| is_ours(it) && it.ended.is_none() && it.instance.tags.pool == pool.name;
        let machines = world.machines.iter().filter(|it| of_pool(it)).count();
        let hosts =
            world.hosts.values().filter(|host| host.machine.is_some_and(|it| of_pool(&world.machines[it]))).count();
        let minimum = pool.min_nodes as usize;
        ((machines, hosts) != (minimum, minimum))
            .then(|| format!("pool {} has {machines} instance(s) and {hosts} host(s), not {minimum}", pool.name))
    })
}
