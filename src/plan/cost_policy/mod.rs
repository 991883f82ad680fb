//! The cost policy. Most waste is in large nodes that a few small jobs keep alive, and the rest in
//! boots and idle time. Its levers are few: what is bought, which nodes are open, and when an idle one
//! goes. `docs/cost.md` has the rules and what each is worth.

mod arrivals;
mod closing;
mod growth;
mod guard;
mod idling;
mod immediate_jobs;
mod lengths;
mod pipelines;
mod slot_reuse;
mod spares;
mod standby;
mod switches;
mod tuning;

use std::cell::RefCell;

use rustc_hash::FxHashSet;

pub use self::pipelines::BETWEEN_STEPS;
pub use self::standby::VOLUME_IN_CORES;
pub use self::switches::CostSwitch;
use self::tuning::Tuning;
use crate::config::Pool;
use crate::model::{CostPolicyMemory, Eligibility, HealthMemory, Reason, Span, Stage, Time};
use crate::plan::clock::Movement;
use crate::plan::health::pools;
use crate::plan::inventory::Fleet;
use crate::plan::matching::Outcome;
use crate::plan::matching::demand::Demand;
use crate::plan::tick::Tick;

/// Until so many jobs have ended, no node is guarded, and arrivals keep none warm.
const JOBS_TO_LEARN_FROM: u32 = 20;
/// A node is large if it costs more than so many times its pool's cheapest.
const LARGE: f64 = 1.5;

pub struct CostPolicy<'a> {
    tick: &'a Tick<'a>,
    fleet: &'a Fleet<'a>,
    memory: &'a mut CostPolicyMemory,
    /// Parallel to the snapshot's shapes.
    shapes: Vec<Terms<'a>>,
    has_learnt: bool,
    tuning: &'static Tuning,
    /// The idle nodes that a guard has kept a job off in this tick, as indices into the fleet's nodes.
    withheld: RefCell<FxHashSet<usize>>,
}

/// How the policy treats one shape.
struct Terms<'a> {
    pool: &'a Pool,
    /// For an hour: its price, or else its cores.
    cost: f64,
    /// The cost of its pool's cheapest shape.
    cheapest: f64,
    /// What it is worth that one job of its pool does not wait, in the same unit.
    worth: f64,
    boot: Span,
    /// The same for a standby.
    start: Span,
    /// What a job waits for a node: a start while the shape has standbys, and else a boot.
    wait: Span,
    /// Its pool has a much cheaper shape, to which small jobs are better left.
    guarded: bool,
    /// Its pool buys for any job at once, and pays by the second.
    prompt: bool,
}

/// What the policy wants for one node.
#[derive(Debug, Clone, Default)]
pub struct Advice {
    pub close: Option<Reason>,
    /// In place of the plain idle timer.
    pub idle_until: Option<Time>,
    /// Under `standby: auto`, for how long after its stop it is kept.
    pub standby_for: Option<Span>,
}

impl<'a> CostPolicy<'a> {
    /// Learns from the jobs that have ended.
    pub fn learn(
        tick: &'a Tick<'a>,
        fleet: &'a Fleet<'a>,
        health: &HealthMemory,
        memory: &'a mut CostPolicyMemory,
    ) -> Self {
        if tick.clock != Movement::Steady {
            follow_clock_back(memory, tick.now());
        }
        lengths::learn(tick, &mut memory.experience);
        pipelines::learn(tick, &mut memory.experience.users, memory.experience.newest_job);
        let (config, shapes) = (tick.config, &tick.snapshot.shapes);
        let has_learnt = memory.experience.jobs_ended >= JOBS_TO_LEARN_FROM;
        let tuning = Tuning::of(config.haste);
        let standbys = fleet.nodes.iter().filter(|node| node.stage == Stage::Standby);
        let on_standby: FxHashSet<usize> = standbys.filter_map(|node| node.shape).collect();
        let mut all = Vec::with_capacity(shapes.len());
        for own in shapes.chunk_by(|a, b| a.pool == b.pool) {
            let Some(pool) = config.pool(&own[0].pool) else {
                all.clear();
                break;
            };
            let priced = own.iter().all(|shape| shape.price.is_some_and(|price| price > 0.0));
            let costs = own.iter().map(|shape| shape.price.filter(|_| priced).unwrap_or(shape.hardware.vcpus.into()));
            let cheapest = costs.clone().fold(f64::MAX, f64::min);
            let prompt = switches::is_prompt(config, pool);
            let may_guard = has_learnt && prompt && config.scale_down.consolidate;
            let (boot, start) = (pools::boot_time(health, &pool.name), pools::start_time(health, &pool.name));
            let worth =
                memory.pools.get(&pool.name).map_or(0.0, |it| tuning.worth * arrivals::worth_of_wait(&it.job_sizes));
            let terms = |(cost, shape)| Terms {
                pool,
                cost,
                worth,
                cheapest,
                boot,
                start,
                wait: if on_standby.contains(&shape) && !pool.standby.is_off() { start.min(boot) } else { boot },
                guarded: may_guard && cost > cheapest * LARGE,
                prompt,
            };
            all.extend(costs.zip(all.len()..).map(terms));
        }
        let mut policy = Self { tick, fleet, memory, shapes: all, has_learnt, tuning, withheld: RefCell::default() };
        policy.note_use_of_nodes();
        policy
    }

    /// Takes from the demand the tasks that can follow brief ones, and says how many spare nodes of
    /// each shape should be on their way.
    pub fn shape_demand(&mut self, mut demand: Demand, eligibility: &Eligibility) -> (Demand, Vec<(usize, u64)>) {
        self.note_arrivals(&demand);
        self.reuse_slots(&mut demand, eligibility);
        let spares = self.spares_lacking(&demand.outcome.claims);
        (demand, spares)
    }

    /// Parallel to the fleet's nodes.
    pub fn advise(&self, outcome: &Outcome) -> Vec<Advice> {
        let mut advice = vec![Advice::default(); self.fleet.nodes.len()];
        self.advise_idling(outcome, &mut advice);
        self.advise_closing(outcome, &mut advice);
        self.advise_standby(&mut advice);
        immediate_jobs::keep_last_room_open(self.tick, self.fleet, &mut advice);
        advice
    }

    fn of(&self, shape: Option<usize>) -> Option<&Terms<'a>> {
        self.shapes.get(shape?)
    }

    /// The shape that a task would get on its own. `room` is what one node of each gives it.
    fn home_of(&self, room: &[u32]) -> Option<usize> {
        let fitting = self.shapes.iter().enumerate().filter(|(shape, _)| room[*shape] > 0);
        let best =
            fitting.min_by(|(_, a), (_, b)| b.pool.priority.cmp(&a.pool.priority).then(a.cost.total_cmp(&b.cost)));
        best.map(|(shape, _)| shape)
    }
}

/// What stayed in the future would keep idle nodes until the clock caught up.
fn follow_clock_back(memory: &mut CostPolicyMemory, now: Time) {
    let interests = memory.pools.values_mut().flat_map(|pool| pool.interest.values_mut()).map(|it| &mut it.at);
    let users = memory.experience.users.values_mut().flat_map(|user| user.ended.iter_mut().chain(&mut user.none_since));
    interests.chain(users).for_each(|time| *time = now.min(*time));
}
