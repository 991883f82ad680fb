//! A job that can never start would keep an idle node for ever. The node may hold its only input, so a person has to
//! choose.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::model::{Cause, Cluster, JobId, Name, Predecessor, Reason, Span, Verdicts};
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
) -> Decisions {
    let mut kept: BTreeMap<JobId, &Name> = BTreeMap::new();
    for (node, reasons) in fleet.nodes.iter().zip(reasons).filter(|(node, _)| !node.busy && node.is_alive()) {
        let Some(host) = node.host else { continue };
        let is_long_idle = || node.life.idle_since().is_some_and(|since| tick.timers.passed(since + PATIENCE));
        kept.extend(reasons.iter().filter_map(keeper).filter(|_| is_long_idle()).map(|job| (job, &host.name)));
    }
    let mut decided = Decisions::default();
    if !kept.is_empty() {
        let stuck = stuck_jobs(tick.cluster(), verdicts);
        for (job, host) in kept.into_iter().filter(|(job, _)| stuck.contains(job)) {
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
        let after =
            job.extra.as_ref().filter(|_| matches!(cause, Cause::Dependency(_))).map_or(&[][..], |it| &it.after);
        let has_ended = |it: &Predecessor| matches!(it, Predecessor::Id(id) if !unfinished.contains(id));
        let is_stuck = |it: &Predecessor| matches!(it, Predecessor::Id(id) if stuck.contains(id));
        if is_hopeless(cause) || after.iter().any(is_stuck) || (!after.is_empty() && after.iter().all(has_ended)) {
            stuck.insert(job.id);
        }
    }
    stuck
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
