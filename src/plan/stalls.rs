//! Jobs that do not start on the idle nodes that seem to fit them. The scheduler knows something
//! that gridtide does not, so buying more would only run up the bill.

use rustc_hash::FxHashMap;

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
    let mut stalled = FxHashMap::default();
    let mut stalls = std::mem::take(&mut tick.memory.stalls);
    stalls.retain_mut(|stall| {
        let waiting = tick.cluster().waiting.iter().find(|job| job.id == stall.job && job.block().is_none());
        let Some(job) = waiting.filter(|_| !tick.resumed_since(None, stall.since)) else { return false };
        stall.since = stall.since.min(tick.now());
        if !tick.timers.passed(until(stall)) {
            stalled.insert(kinds.key(job), (stall.newest, until(stall)));
            tick.alert(Reason::JobStalled { job: stall.job, until: until(stall) });
        }
        true
    });
    tick.memory.stalls = stalls;
    stalled
}

pub fn watch(tick: &mut Context<'_>, fleet: &Fleet<'_>, claims: &Claims) {
    let now = tick.now();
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
        let newest = tick.snapshot.cluster.waiting.iter().map(|job| job.id).max().unwrap_or(claim.job);
        match tick.memory.stalls.iter_mut().find(|stall| stall.job == claim.job) {
            Some(stall) if stall.since == now => {}
            Some(stall) => *stall = Stall { job: claim.job, newest, since: now, strikes: stall.strikes + 1 },
            None => tick.memory.stalls.push(Stall { job: claim.job, newest, since: now, strikes: 1 }),
        }
        tick.timers.stay_awake();
    }
}
