//! A job that can never start would keep an idle node for ever. The node may hold its only input, so a person has to
//! choose.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::model::{Cause, Cluster, JobExtra, JobId, Name, Predecessor, Reason, ScaleDownMemory, Span, Verdicts};
use crate::plan::decisions::Decisions;
use crate::plan::inventory::Fleet;
use crate::plan::tick::Tick;

/// A scheduler takes a while to notice that a dependency is met.
const PATIENCE: Span = Span::minutes(10);

/// `reasons` is parallel to the fleet's nodes.
pub fn report_stuck_jobs(
    tick: &Tick<'_>,
    fleet: &Fleet<'_>,
    verdicts: &Verdicts,
    reasons: &[Vec<Reason>],
    memory: &mut ScaleDownMemory,
) -> Decisions {
    let mut kept: BTreeMap<JobId, &Name> = BTreeMap::new();
    for (node, reasons) in fleet.nodes.iter().zip(reasons).filter(|(node, _)| !node.busy && node.is_alive()) {
        kept.extend(reasons.iter().filter_map(|reason| Some((keeper(reason)?, &node.host?.name))));
    }
    let (mut decided, before) = (Decisions::default(), std::mem::take(&mut memory.stuck_since));
    let stuck = LazyCell::new(|| stuck_jobs(tick.cluster(), verdicts));
    for (job, host) in kept.into_iter().filter(|(job, _)| stuck.contains(job)) {
        let since = before.get(&job).map_or(tick.now(), |since| tick.now().min(*since));
        memory.stuck_since.insert(job, since);
        if tick.timers.passed(since + PATIENCE) {
            decided.alert(Reason::KeptForStuckJob { host: host.clone(), job });
        }
    }
    decided
}

/// Those that no node could run, whose predecessors have ended in vain, or that wait for another such job.
fn stuck_jobs(cluster: &Cluster, verdicts: &Verdicts) -> FxHashSet<JobId> {
    let (unfinished, mut stuck) = (cluster.unfinished_jobs().collect::<FxHashSet<_>>(), FxHashSet::default());
    // A job is younger than those that it waits for.
    for (job, cause) in
        verdicts.iter().map(|(job, _, cause)| (&cluster.waiting[job], cause)).sorted_by_key(|(job, _)| job.id)
    {
        let blocked = job.extra.as_deref().filter(|_| matches!(cause, Cause::Dependency(_)));
        if is_hopeless(cause) || blocked.is_some_and(|extra| waits_in_vain(extra, &unfinished, &stuck)) {
            stuck.insert(job.id);
        }
    }
    stuck
}

fn waits_in_vain(extra: &JobExtra, unfinished: &FxHashSet<JobId>, stuck: &FxHashSet<JobId>) -> bool {
    let has_kind = |kind| extra.condition.as_ref().is_some_and(|it| it.split(", ").contains(&kind));
    // Slurm's `after:ID+MINUTES` goes on waiting when that job has ended.
    let has_ended =
        |it: &Predecessor| !has_kind("after") && matches!(it, Predecessor::Id(id) if !unfinished.contains(id));
    let is_stuck = |it: &Predecessor| matches!(it, Predecessor::Id(id) if stuck.contains(id));
    match &extra.after[..] {
        [] => false,
        after if extra.any_one => !has_kind("singleton") && after.iter().all(|it| is_stuck(it) || has_ended(it)),
        after => after.iter().any(is_stuck) || after.iter().all(has_ended),
    }
}

fn keeper(reason: &Reason) -> Option<JobId> {
    match reason {
        Reason::Dependent { job, .. } | Reason::PossibleDependent { job } | Reason::NamedByJob { job } => Some(*job),
        _ => None,
    }
}

fn is_hopeless(cause: &Cause) -> bool {
    use Cause::*;
    matches!(cause, NoPool | NoShapeFits { .. } | TooWide { .. } | TooManyHosts { .. } | NodeUnfit { .. } | JobError)
}
