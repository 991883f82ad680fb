//! A job that can never start would keep an idle node for ever. The node may hold its only input, so a person has to
//! choose.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Cause, Job, JobId, Name, Predecessor, Reason, Span, Verdicts};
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
    let mut kept: FxHashMap<JobId, &Name> = FxHashMap::default();
    for (node, reasons) in fleet.nodes.iter().zip(reasons).filter(|(node, _)| !node.busy && node.is_alive()) {
        let Some(host) = node.host else { continue };
        let is_long_idle = || node.life.idle_since().is_some_and(|since| tick.timers.passed(since + PATIENCE));
        kept.extend(reasons.iter().filter_map(keeper).filter(|_| is_long_idle()).map(|job| (job, &host.name)));
    }
    let mut decided = Decisions::default();
    if kept.is_empty() {
        return decided;
    }
    let (cluster, unfinished) = (tick.cluster(), OnceCell::<FxHashSet<JobId>>::new());
    let has_ended = |it: &Predecessor| match it {
        Predecessor::Id(id) => !unfinished.get_or_init(|| cluster.unfinished_jobs().collect()).contains(id),
        Predecessor::Named(_) => false,
    };
    let waits_in_vain =
        |job: &Job| job.extra.as_ref().is_some_and(|it| !it.after.is_empty() && it.after.iter().all(has_ended));
    for (job, _, cause) in verdicts.iter() {
        let job = &cluster.waiting[job];
        let Some(&host) = kept.get(&job.id) else { continue };
        if is_hopeless(cause) || (matches!(cause, Cause::Dependency(_)) && waits_in_vain(job)) {
            decided.alert(Reason::KeptForStuckJob { host: host.clone(), job: job.id });
            kept.remove(&job.id);
        }
    }
    decided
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
