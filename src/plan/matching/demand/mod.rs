//! Going through the queue in the scheduler's order: which tasks no node can help, which have room
//! already, and which want a new node.

mod memory;
mod parts;
mod placing;
mod unfit_nodes;
mod wanting;
mod ways;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::fit::Fitter;
use super::kinds::Kinds;
use super::limits::Ledger;
use super::stalls;
use super::supply::{Claims, Supply};
use crate::config::Config;
use crate::model::{
    Action, Ask, Cause, Eligibility, JobId, Name, Offer, OwnerId, Reason, ResourceId, Snapshot, Verdicts,
};
use crate::plan::context::{Context, Timers};
use crate::plan::cost_policy::CostPolicy;
use crate::plan::health::black_holes;
use crate::plan::inventory::fleet::Fleet;
use crate::plan::scale_up::packing::Item;
use crate::plan::scale_up::{caps, offerings};
use placing::SearchPosition;
use wanting::Wanting;
use ways::Kind;

/// What is left for new nodes to serve.
#[derive(Default)]
pub struct Demand {
    /// The resources that an item's size counts, slots first.
    pub dimensions: Vec<ResourceId>,
    /// What an empty node of each shape has of them, and then the slots of each group of shapes that charge more of them.
    pub rooms: Vec<Vec<f64>>,
    /// The distinct one-host requests.
    pub items: Vec<Item>,
    /// In the scheduler's order.
    pub wants: Vec<Want>,
    /// Likewise.
    pub multi_host_jobs: Vec<MultiHostJob>,
    /// The queue and user that each flow stands for. Room under a cap is shared among flows.
    pub flows: Vec<(Name, Name)>,
    pub claims: Claims,
    /// The new nodes that cannot take the jobs that claim them, as indices into the fleet's nodes.
    pub unfit_nodes: Vec<usize>,
}

/// One-host tasks of one job.
#[derive(Debug, Clone, Copy)]
pub struct Want {
    /// An index into the cluster's waiting jobs.
    pub job: u32,
    pub tasks: u32,
    pub item: u32,
    pub flow: u32,
}

/// Multi-host tasks of one job.
#[derive(Debug, Clone)]
pub struct MultiHostJob {
    pub job: usize,
    pub tasks: u32,
    pub flow: u32,
    /// The slots of one task.
    pub slots: u32,
    /// It takes them in multiples of so many.
    pub step: u32,
    pub asks: SmallVec<[Ask; 2]>,
    /// It shares its nodes with nothing.
    pub alone: bool,
    pub choice: Choice,
    /// The slots that each task lacks.
    pub missing: u32,
    /// The slots that one node of each shape gives it.
    pub slots_on: Vec<u32>,
    /// How many steps, each of another task, would fill such a node.
    pub steps_on: Vec<u32>,
    /// The nodes that hold the rest of its slots.
    pub nodes: Vec<usize>,
}

/// How the nodes of a multi-host job are chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Choice {
    pub one_shape: bool,
    /// The job's other parts need room under `max_nodes` too.
    pub fewest_nodes: bool,
}

/// Tasks of one job that are eligible, and have no room on the hosts that exist.
#[derive(Clone, Copy)]
struct Unplaced {
    job: u32,
    kind: u32,
    tasks: u32,
}

/// Free room is given out first, because a job that can start now uses up its limits before an
/// earlier one that has to wait for a node.
pub fn assess(
    tick: &mut Context<'_>,
    fleet: &Fleet<'_>,
    shape_offers: &[Offer],
    cost_policy: &CostPolicy<'_>,
) -> Demand {
    if tick.cluster().waiting.is_empty() {
        tick.memory.stalls.clear();
        return Demand::default();
    }
    let kinds = Kinds::of(tick.cluster(), shape_offers);
    let stalled = stalls::in_force(tick, fleet, &kinds);
    let failing = black_holes::failing_arrays(tick.memory);
    let mut matcher = Matcher::new(tick, fleet, shape_offers);
    cost_policy.guard(tick, fleet, shape_offers, &mut matcher.supply);
    let parts = matcher.parts(|job| stalled.cause(&kinds, job));
    let mut unplaced = Vec::new();
    let mut numbers = FxHashMap::default();
    for (index, job) in tick.cluster().waiting.iter().enumerate() {
        let refusal = job.block().map(Cause::from).or_else(|| {
            stalled.cause(&kinds, job).or_else(|| failing.get(&job.id).map(|&failed| Cause::OnlyFails { failed }))
        });
        let refusal = refusal.or_else(|| {
            let whole =
                (!parts.obstacles.is_empty()).then(|| tick.cluster().terms_of(job.request).part_of).flatten()?;
            parts.obstacles.get(&whole).cloned()
        });
        if let Some(cause) = refusal {
            matcher.verdicts.record(index, job.tasks, &cause);
            continue;
        }
        let kind = *numbers.entry(kinds.key(job)).or_insert_with(|| {
            matcher.kinds.push(Kind::new(
                tick.snapshot,
                tick.config,
                &matcher.fitter,
                shape_offers,
                job.owner,
                kinds.request(job),
            ));
            matcher.kinds.last_mut().into_iter().for_each(|kind| parts.narrow(job.request, kind));
            matcher.kinds.len() - 1
        });
        let tasks = matcher.place(index, kind);
        unplaced.extend((tasks > 0).then_some(Unplaced { job: index as u32, kind: kind as u32, tasks }));
    }
    let unfit_nodes = matcher.wait_for_unfit_nodes(&mut unplaced, &tick.memory.nodes);
    // For the same reason, a job that has to wait for a full pool comes after those that need not.
    let in_reach = shapes_in_reach(tick, fleet);
    let stuck: Vec<bool> = matcher.kinds.iter().map(|kind| !kind.fits_any(&in_reach)).collect();
    for turn in [false, true] {
        unplaced.iter().filter(|it| stuck[it.kind as usize] == turn).for_each(|&tasks| matcher.want(tasks));
    }
    let demand = Demand { unfit_nodes, ..matcher.sum_up() };
    let Matcher { verdicts, deferred, .. } = matcher;
    tick.plan.verdicts = verdicts;
    if !deferred.is_empty() {
        tick.act(Action::Nudge { jobs: deferred }, Reason::RoomForDeferred);
    }
    demand
}

/// For each shape, whether its pool has nodes coming or may launch some.
fn shapes_in_reach(tick: &Context<'_>, fleet: &Fleet<'_>) -> Vec<bool> {
    let may_grow = |pool: &Name| {
        let has_room = tick.config.pool(pool).is_some_and(|it| caps::nodes_in(fleet, pool) < it.max_nodes);
        (has_room && offerings::launch_block(tick, pool).is_none())
            || fleet.unlisted.iter().any(|order| order.pool == *pool)
            || fleet.nodes.iter().any(|node| node.in_pool(pool) && node.is_booting())
    };
    tick.snapshot.shapes.iter().map(|shape| may_grow(&shape.pool)).collect()
}

struct Matcher<'a> {
    snapshot: &'a Snapshot,
    config: &'a Config,
    eligibility: &'a Eligibility,
    timers: &'a Timers,
    fleet: &'a Fleet<'a>,
    shape_offers: &'a [Offer],
    fitter: Fitter<'a>,
    ledger: Ledger<'a>,
    supply: Supply<'a>,
    kinds: Vec<Kind<'a>>,
    /// By kind and way. Under local limits, owners of one kind no longer fail on the same hosts.
    positions: FxHashMap<(usize, usize, OwnerId), SearchPosition<'a>>,
    /// Tasks of throttled arrays that run or are about to.
    under_way: FxHashMap<JobId, u32>,
    deferred: Vec<JobId>,
    wanting: Wanting<'a>,
    verdicts: Verdicts,
}

impl<'a> Matcher<'a> {
    fn new<'t: 'a>(tick: &'a Context<'t>, fleet: &'a Fleet<'a>, shape_offers: &'a [Offer]) -> Self {
        let cluster = tick.cluster();
        let mut under_way = FxHashMap::default();
        for run in cluster.running.iter().filter(|run| run.task.is_some()) {
            *under_way.entry(run.job).or_default() += 1;
        }
        Self {
            snapshot: tick.snapshot,
            config: tick.config,
            eligibility: &tick.memory.eligibility,
            timers: &tick.timers,
            fleet,
            shape_offers,
            fitter: Fitter::new(cluster, tick.now()),
            ledger: Ledger::new(cluster),
            supply: Supply::of(tick, fleet),
            kinds: Vec::new(),
            positions: FxHashMap::default(),
            under_way,
            deferred: Vec::new(),
            wanting: Wanting::default(),
            verdicts: Verdicts::default(),
        }
    }
}
