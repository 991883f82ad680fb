//! Which jobs cannot start yet, but can by the time that a node has booted: those that wait for their start time,
//! for the end of a maintenance window, or for jobs whose time limits are about to run out.

use std::cell::LazyCell;
use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::fit::{Candidate, Fitter, Need};
use super::kinds::Kinds;
use crate::model::{
    Block, Cause, Cluster, HealthMemory, Job, JobId, Misfit, Offer, Predecessor, QueueState, ScaleUpMemory, Span, Time,
    Verdicts, is_met_by_start,
};
use crate::plan::health::pools;
use crate::plan::tick::Tick;

/// A job that is still blocked this long after its time keeps no node. Schedulers take a minute or two to end a job
/// at its limit.
const OVERDUE: Span = Span::minutes(5);

pub struct Upcoming<'a> {
    pub kinds: Kinds<'a>,
    /// By index into the cluster's waiting jobs.
    pub tasks: FxHashMap<usize, u32>,
    /// When each job may start.
    pub starts: FxHashMap<JobId, Time>,
    /// The latest of those, or now.
    pub latest: Time,
}

pub fn is_overdue(tick: &Tick<'_>, start: Time) -> bool {
    tick.timers.passed(start + OVERDUE)
}

/// `verdicts` say why the tasks wait that get no node now.
pub fn find<'a>(
    tick: &Tick<'a>,
    shape_offers: &[Offer],
    verdicts: &Verdicts,
    health: &HealthMemory,
    memory: &ScaleUpMemory,
) -> Option<Upcoming<'a>> {
    let cluster = tick.cluster();
    let is_blocked_for_a_time = |cause: &Cause| matches!(cause, Cause::StartTime { .. } | Cause::Dependency(_));
    let opens = |cause: &Cause| match cause {
        Cause::Reserved { until, .. } | Cause::RunsIntoReservation { until, .. } => Some(*until),
        Cause::QueueClosed { queue, state: QueueState::OffHours } => cluster.queue_openings.get(queue).copied(),
        _ => None,
    };
    if !tick.runs_the_cluster() || !verdicts.causes.iter().any(|it| is_blocked_for_a_time(it) || opens(it).is_some()) {
        return None;
    }
    // A job keeps the node that it got, although the boot has turned out to be shorter than was thought.
    let is_due = |job: &Job, start: Time, lead_time: Span| {
        let has_node = memory.launched_ahead.get(&job.id).is_some_and(|launched_for| start <= *launched_for);
        (has_node || tick.timers.passed(start - lead_time)) && !is_overdue(tick, start)
    };
    let longest_lead = tick.config.pools.iter().map(|pool| pools::lead_time(tick, health, &pool.name)).max()?;
    let ends = LazyCell::new(|| ends_of_jobs(cluster));
    let candidates = verdicts.iter().filter_map(|(index, tasks, cause)| {
        let job = &cluster.waiting[index];
        let after_predecessors = || end_of_predecessors(job, &ends, memory);
        let from = if is_blocked_for_a_time(cause) { end_of_block(job, after_predecessors) } else { opens(cause) }?;
        is_due(job, from, longest_lead).then_some((index, job, tasks, from))
    });
    let candidates = Some(candidates.collect_vec()).filter(|candidates| !candidates.is_empty())?;

    let kinds = Kinds::among(cluster, shape_offers, candidates.iter().map(|(_, job, ..)| *job));
    let (mut tasks, mut starts) = (FxHashMap::default(), FxHashMap::default());
    let (mut shapes, mut openings) = (FxHashMap::default(), FxHashMap::default());
    for (index, job, count, from) in candidates {
        let kind = kinds.key(job);
        let Some(shape) = *shapes.entry(kind).or_insert_with(|| likeliest_shape(tick, shape_offers, job)) else {
            continue;
        };
        let start =
            *openings.entry((kind, from)).or_insert_with(|| first_fit(cluster, job, &shape_offers[shape], from));
        let lead_time = pools::lead_time(tick, health, &tick.snapshot.shapes[shape].pool);
        if let Some(start) = start.filter(|&start| is_due(job, start, lead_time)) {
            *tasks.entry(index).or_default() += count;
            starts.insert(job.id, start);
        }
    }
    let latest = tick.now().max(*starts.values().max()?);
    Some(Upcoming { kinds, tasks, starts, latest })
}

fn end_of_block(job: &Job, end_of_predecessors: impl Fn() -> Option<Time>) -> Option<Time> {
    let extra = job.extra.as_ref()?;
    let end = |block: &Block| match block {
        Block::StartTime(at) => *at,
        Block::Dependency => end_of_predecessors(),
        _ => None,
    };
    let first = end(extra.block.as_ref()?)?;
    extra.next_block.as_ref().map_or(Some(first), |next| Some(first.max(end(next)?)))
}

/// For each unfinished job, when all its tasks must have ended, if that is known.
fn ends_of_jobs(cluster: &Cluster) -> FxHashMap<JobId, Option<Time>> {
    let mut ends: FxHashMap<_, _> = cluster.waiting.iter().map(|job| (job.id, None)).collect();
    for (run, end) in cluster.runs_with_ends() {
        let known = ends.entry(run.job).or_insert(end);
        *known = known.zip(end).map(|(known, end)| known.max(end));
    }
    for (task, array) in &cluster.task_ids {
        ends.insert(*task, ends.get(array).copied().flatten());
    }
    ends
}

fn end_of_predecessors(job: &Job, ends: &FxHashMap<JobId, Option<Time>>, memory: &ScaleUpMemory) -> Option<Time> {
    let extra = job.extra.as_ref()?;
    let mut kinds = extra.condition.iter().flat_map(|condition| condition.split(", "));
    if kinds.any(|kind| is_met_by_start(kind) || kind == "singleton") {
        return None;
    }
    let unfinished = extra.after.iter().filter_map(|predecessor| match predecessor {
        Predecessor::Id(id) => ends.get(id).copied(),
        Predecessor::Named(_) => None,
    });
    // Slurm takes a moment to notice that the last has ended.
    let when_all_have_ended = || memory.launched_ahead.get(&job.id).copied();
    let decisive = |a: Option<Time>, b| if extra.any_one { a.into_iter().chain(b).min() } else { Some(a?.max(b?)) };
    unfinished.reduce(decisive).unwrap_or_else(when_all_have_ended)
}

/// The shape that the job would get by itself, whose pool's boot time counts.
fn likeliest_shape(tick: &Tick<'_>, shape_offers: &[Offer], job: &Job) -> Option<usize> {
    let (Tick { config, snapshot, .. }, fitter) = (tick, Fitter::new(tick.cluster(), tick.now()));
    let fits_in_time = |offer| {
        Need::of(tick.cluster(), job).any(|need| match fitter.fit(need, Candidate::new_node(offer)) {
            Ok(_) => true,
            Err(misfit) => end_of_misfit(tick.cluster(), &misfit).is_some(),
        })
    };
    let shapes = snapshot.shapes.iter().zip(shape_offers).enumerate();
    let fitting = shapes.filter(|(_, (shape, offer))| !shape.left_out && fits_in_time(offer));
    let best = fitting.min_by_key(|(_, (shape, _))| {
        let priority = Reverse(config.pool(&shape.pool).map(|pool| pool.priority));
        (priority, shape.hardware.has_accelerators(), shape.price.map(f64::to_bits), shape.hardware.vcpus)
    });
    best.map(|(index, _)| index)
}

/// When a new node could first take the job, at `from` or after the windows that follow.
fn first_fit(cluster: &Cluster, job: &Job, offer: &Offer, from: Time) -> Option<Time> {
    let first_for = |need| {
        let mut time = from;
        while let Err(misfit) = Fitter::new(cluster, time).fit(need, Candidate::new_node(offer)) {
            time = end_of_misfit(cluster, &misfit).filter(|end| *end > time)?;
        }
        Some(time)
    };
    Need::of(cluster, job).filter_map(first_for).min()
}

fn end_of_misfit(cluster: &Cluster, misfit: &Misfit) -> Option<Time> {
    match misfit {
        Misfit::Reserved { until, .. } | Misfit::RunsIntoReservation { until, .. } => Some(*until),
        Misfit::QueueClosed { queue, state: QueueState::OffHours } => cluster.queue_openings.get(queue).copied(),
        _ => None,
    }
}
