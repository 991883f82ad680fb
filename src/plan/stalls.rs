//! Jobs that do not start on the idle nodes that seem to fit them. The scheduler knows something
//! that gridtide does not, so buying more would only run up the bill.

use rustc_hash::{FxHashMap, FxHashSet};

use super::backoff::doubled;
use super::context::Context;
use super::fleet::Fleet;
use super::kinds::Kinds;
use super::supply::Claims;
use crate::model::{JobId, Reason, Span, Stage, Stall, Time};

const FIRST_REST: Span = Span::minutes(15);
const LONGEST_REST: Span = Span::hours(8);

fn until(stall: &Stall) -> Time {
    stall.since + doubled(FIRST_REST, stall.strikes).min(LONGEST_REST)
}

/// For each stalled kind, its newest job and the end of its rest.
pub fn in_force(tick: &mut Context<'_>, kinds: &Kinds<'_>) -> FxHashMap<(u32, u32), (JobId, Time)> {
    let mut stalled: FxHashMap<_, (JobId, Time)> = FxHashMap::default();
    let mut stalls = std::mem::take(&mut tick.memory.stalls);
    let mut keys: FxHashMap<JobId, _> = stalls.iter().map(|stall| (stall.job, None)).collect();
    if !keys.is_empty() {
        for job in tick.cluster().waiting.iter().filter(|job| job.block().is_none()) {
            keys.entry(job.id).and_modify(|key| *key = Some(kinds.key(job)));
        }
    }
    let mut seen = FxHashSet::default();
    stalls.retain_mut(|stall| {
        let Some(key) = keys[&stall.job].filter(|_| !tick.resumed_since(None, stall.since)) else { return false };
        stall.since = stall.since.min(tick.now());
        // One job speaks for all of its kind that stalled with it.
        let first = seen.insert((key, stall.since));
        if first && !tick.timers.passed(until(stall)) {
            // When a later job of the kind has stalled too, so would the next.
            let again = |known: &mut (JobId, Time)| *known = (JobId(u64::MAX), known.1.max(until(stall)));
            stalled.entry(key).and_modify(again).or_insert((stall.newest, until(stall)));
            tick.alert(Reason::JobStalled { job: stall.job, until: until(stall) });
        }
        first
    });
    tick.memory.stalls = stalls;
    stalled
}

pub fn watch(tick: &mut Context<'_>, fleet: &Fleet<'_>, claims: &Claims) {
    let (now, mut newest) = (tick.now(), None);
    for (index, node) in fleet.nodes.iter().enumerate() {
        let idle = node.stage == Stage::Ready && !node.busy && !node.host.is_some_and(|host| fleet.ties.saw_exit(host));
        let claim = claims.of(index).filter(|claim| claim.ready && idle);
        let Some(memory) = tick.memory.nodes.get_mut(node.id()) else { continue };
        // Time in which the scheduler did not answer says nothing about the job.
        memory.awaited_since.take_if(|since| tick.memory.last_failed_read.is_some_and(|failed| failed >= *since));
        let since = tick.timers.track(&mut memory.awaited_since, claim.is_some());
        let Some(claim) =
            claim.filter(|_| since.is_some_and(|since| tick.timers.passed(since + tick.config.scale_up.start_timeout)))
        else {
            continue;
        };
        memory.awaited_since = None;
        let ids = tick.snapshot.cluster.waiting.iter().map(|job| job.id);
        let newest = *newest.get_or_insert_with(|| ids.max().unwrap_or(claim.job));
        match tick.memory.stalls.iter_mut().find(|stall| stall.job == claim.job) {
            Some(stall) if stall.since == now => {}
            Some(stall) => *stall = Stall { job: claim.job, newest, since: now, strikes: stall.strikes + 1 },
            None => tick.memory.stalls.push(Stall { job: claim.job, newest, since: now, strikes: 1 }),
        }
        tick.timers.stay_awake();
    }
}
