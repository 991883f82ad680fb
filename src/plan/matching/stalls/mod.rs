//! Jobs that do not start on the nodes that were there for them. The scheduler knows something that
//! gridtide does not, so buying more would only run up the bill.

mod evidence;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::evidence::watch;
use super::kinds::Kinds;
use crate::model::{Block, Cause, Job, JobId, Name, OwnerId, Reason, Span, Stall, Time};
use crate::plan::context::Context;
use crate::plan::health::backoff::doubled;
use crate::plan::inventory::fleet::Fleet;

const FIRST_BACK_OFF: Span = Span::minutes(15);
const LONGEST_BACK_OFF: Span = Span::hours(8);

/// A kind of request, and its owner: what holds one user's jobs back says nothing about another's.
type Alike = ((u32, u32), OwnerId);

/// For each group of like jobs that is stalled, its newest job and the end of its back-off.
pub struct Stalled(FxHashMap<Alike, (JobId, Time)>);

impl Stalled {
    /// The job must not be blocked.
    pub fn cause(&self, kinds: &Kinds<'_>, job: &Job) -> Option<Cause> {
        let &(newest, until) = self.0.get(&(kinds.key(job), job.owner))?;
        (job.id <= newest).then_some(Cause::Stalled { until })
    }
}

fn until(stall: &Stall) -> Time {
    stall.since + doubled(FIRST_BACK_OFF, stall.strikes).min(LONGEST_BACK_OFF)
}

/// The scheduler may take back such a reason as soon as the node that led to it has gone.
fn is_held_by_scheduler(job: &Job) -> bool {
    matches!(job.block(), Some(Block::Other(_)))
}

pub fn in_force(tick: &mut Context<'_>, fleet: &Fleet<'_>, kinds: &Kinds<'_>) -> Stalled {
    evidence::note_jobs_passed_over(tick, fleet);
    let mut stalled: FxHashMap<Alike, (JobId, Time)> = FxHashMap::default();
    let mut stalls = std::mem::take(&mut tick.memory.stalls);
    let jobs = evidence::find_waiting(tick.cluster(), stalls.iter().map(|stall| stall.job));
    let exists = |name: &Name| tick.snapshot.cluster.reservations.iter().any(|it| it.name == *name);
    stalls.retain(|stall| !tick.resumed_since(None, stall.since) && stall.reservation.as_ref().is_none_or(exists));
    let mut seen = FxHashSet::default();
    stalls.retain_mut(|stall| {
        let Some(job) = jobs.get(&stall.job) else { return false };
        stall.since = stall.since.min(tick.now());
        if job.block().is_some() {
            return is_held_by_scheduler(job);
        }
        let alike = (kinds.key(job), job.owner);
        // One job speaks for all like it that stalled with it.
        let first = seen.insert((alike, stall.since));
        if first && !tick.timers.passed(until(stall)) {
            // When a later one has stalled too, so would the next.
            let again = |known: &mut (JobId, Time)| *known = (JobId(u64::MAX), known.1.max(until(stall)));
            stalled.entry(alike).and_modify(again).or_insert((stall.newest, until(stall)));
            tick.alert(Reason::JobStalled { job: stall.job, until: until(stall) });
        }
        first
    });
    tick.memory.stalls = stalls;
    Stalled(stalled)
}

/// Starts or lengthens the back-off of each job, which ends early with the reservation that is given.
fn record(tick: &mut Context<'_>, jobs: Vec<(JobId, Option<Name>)>) {
    if jobs.is_empty() {
        return;
    }
    let (now, newest) = (tick.now(), tick.cluster().waiting.iter().map(|job| job.id).max());
    for (job, reservation) in jobs {
        let new = Stall { job, newest: newest.unwrap_or(job), since: now, strikes: 1, reservation };
        match tick.memory.stalls.iter_mut().find(|stall| stall.job == job) {
            Some(stall) if stall.since == now => {}
            Some(stall) => *stall = Stall { strikes: stall.strikes + 1, ..new },
            None => tick.memory.stalls.push(new),
        }
    }
    tick.timers.stay_awake();
}
