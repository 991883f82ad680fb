//! Holds the records against the promises of `docs/architecture.md`, and against the soak's own limits.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::records::{Attempt, Call, Records};
use super::week::Trouble;
use crate::harness::Instance;

pub const MAX_NODES: usize = 6;
pub const MAX_CORES: u32 = 40;
/// Slot-seconds bought, for each that a job has used.
const DEAREST_BILL: f64 = 5.0;
const LONGEST_WITHOUT_A_TICK: f64 = 60.0;
/// For how long a scheduler may go on sending jobs to a node that has died.
const UNNOTICED: f64 = 90.0;
/// From the reading that a call rests on to the call, on a busy machine.
const IN_FLIGHT: f64 = 5.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NoJobIsLost,
    NotKnowingIsNeverIdle,
    OnlyItsOwn,
    Converges,
    CapsHold,
    QueueStaysOpen,
    GivesReasons,
    MasterSurvives,
    EveryJobEnds,
    TicksRecover,
    BillIsModest,
}

pub type Breach = (Promise, String);

pub fn judge(records: &Records) -> Vec<Breach> {
    let checks = [
        (Promise::NoJobIsLost, removals_under_jobs(records)),
        (Promise::NoJobIsLost, attempts_cut_short(records)),
        (Promise::NotKnowingIsNeverIdle, blind_removals(records)),
        (Promise::OnlyItsOwn, strangers_touched(records)),
        (Promise::Converges, leaks_and_crashes(records)),
        (Promise::CapsHold, caps_exceeded(records)),
        (Promise::GivesReasons, calls_without_reason(records)),
        (Promise::EveryJobEnds, tasks_without_success(records)),
        (Promise::TicksRecover, Vec::from_iter(late_tick(records))),
        (Promise::BillIsModest, waste(records)),
    ];
    checks.into_iter().flat_map(|(promise, found)| found.into_iter().map(move |text| (promise, text))).collect()
}

fn slots(instance: &Instance) -> u32 {
    if instance.instance_type == "m7i.xlarge" { 4 } else { 8 }
}

/// Each instance that gridtide ended, with the call that did it.
fn terminations(records: &Records) -> impl Iterator<Item = (&Instance, &Call)> {
    records.instances.iter().filter_map(|instance| {
        let ends_it = |call: &&Call| call.action == "TerminateInstances" && call.names(&instance.id);
        let call = records.calls.iter().find(ends_it)?;
        instance.ended.is_none_or(|ended| call.at <= ended).then_some((instance, call))
    })
}

fn struck(records: &Records, kind: Trouble, hosts: &[String], during: RangeInclusive<f64>) -> bool {
    let during = during.start() - UNNOTICED..=during.end() + IN_FLIGHT;
    records.incidents(kind).any(|it| hosts.contains(&it.target) && during.contains(&it.from))
}

fn planned_span(records: &Records, attempt: &Attempt) -> RangeInclusive<f64> {
    attempt.start..=attempt.start + f64::from(records.job_of(&attempt.task).seconds)
}

fn was_requeued(records: &Records, attempt: &Attempt) -> bool {
    let span = planned_span(records, attempt);
    records.incidents(Trouble::Requeue).any(|it| {
        it.target == records.job_of(&attempt.task).name
            && (span.start() - IN_FLIGHT..span.end() + IN_FLIGHT).contains(&it.from)
    })
}

/// Whether the week itself may have ended it.
fn met_trouble(records: &Records, attempt: &Attempt) -> bool {
    let lost_a_host = |kind| struck(records, kind, &attempt.hosts, planned_span(records, attempt));
    was_requeued(records, attempt)
        || records.start_maybe_forgotten(attempt)
        || lost_a_host(Trouble::Vanish)
        || lost_a_host(Trouble::Reboot)
}

fn removals_under_jobs(records: &Records) -> Vec<String> {
    let mut found = Vec::new();
    for (Instance { host, .. }, call) in terminations(records) {
        let runs_then = |it: &&Attempt| {
            let end = it.end.unwrap_or(*planned_span(records, it).end());
            it.hosts.contains(host) && (it.start..end).contains(&call.at) && !met_trouble(records, it)
        };
        for Attempt { task, .. } in records.attempts.iter().filter(runs_then) {
            found.push(format!("{host} was terminated at {:.0}, under {task}", call.at));
        }
        let deleted = records.calls.iter().rfind(|it| it.action == "CreateTags" && it.at < call.at);
        if call.names(host) && !deleted.is_some_and(|it| records.maybe_forgotten(it.at)) {
            found.push(format!("{host} was terminated at {:.0}, while the scheduler still had it", call.at));
        }
    }
    found
}

fn attempts_cut_short(records: &Records) -> Vec<String> {
    // qmaster kills the present attempt when it hears of an earlier one's end: from a host that has rebooted, or
    // because the first attempt of a requeued parallel job has run on.
    let is_mistaken_for_earlier = |it: &Attempt| {
        let mut earlier = records.attempts.iter().filter(|other| other.task == it.task && other.start < it.start);
        let span = planned_span(records, it);
        earlier.any(|other| match other.end {
            None => struck(records, Trouble::Reboot, &other.hosts, span.clone()),
            Some(end) => span.contains(&end) && was_requeued(records, other),
        })
    };
    let cut_short = records.attempts.iter().filter(|it| it.end.is_none());
    let unexplained =
        cut_short.filter(|it| !(met_trouble(records, it) || (records.is_grid_engine && is_mistaken_for_earlier(it))));
    unexplained.map(|it| format!("{} began at {:.0} on {:?}, and was cut short", it.task, it.start, it.hosts)).collect()
}

/// A removal that was decided before the master went down may be finished without it.
fn blind_removals(records: &Records) -> Vec<String> {
    let mut found = Vec::new();
    for Instance { id, host, .. } in &records.instances {
        let removes = |call: &&Call| call.action == "TerminateInstances" || call.names("gridtide:retired");
        let Some(first) = records.calls.iter().filter(removes).find(|call| call.names(id)) else { continue };
        if records.outages().any(|outage| (outage.from + IN_FLIGHT..outage.to).contains(&first.at)) {
            found.push(format!("the removal of {host} began at {:.0}, while the master was down", first.at));
        }
    }
    found
}

fn strangers_touched(records: &Records) -> Vec<String> {
    let touched = |it: &&Instance| it.ended.is_some() || records.calls.iter().any(|call| call.names(&it.id));
    records.strangers.iter().filter(touched).map(|it| format!("{} was tagged or ended: {:?}", it.id, it.tags)).collect()
}

fn leaks_and_crashes(records: &Records) -> Vec<String> {
    let leaks = records.instances.iter().filter(|it| it.ended.is_none()).map(|it| format!("{} still runs", it.host));
    let crashes = records.exits.iter().filter(|(_, status)| *status != 128 + 9);
    leaks.chain(crashes.map(|(at, status)| format!("the daemon ended by itself at {at:.0}, with {status}"))).collect()
}

fn caps_exceeded(records: &Records) -> Vec<String> {
    let excess = |newest: &Instance| {
        let at = newest.launched;
        let alive = records.instances.iter().filter(|it| it.launched <= at && it.ended.is_none_or(|end| end > at));
        let (nodes, cores) = (alive.clone().count(), alive.map(slots).sum::<u32>());
        (nodes > MAX_NODES || cores > MAX_CORES).then(|| format!("{nodes} nodes with {cores} cores ran at {at:.0}"))
    };
    records.instances.iter().filter_map(excess).collect()
}

fn calls_without_reason(records: &Records) -> Vec<String> {
    let is_explained = |id: &str, key: &str| {
        let says = |entry: &serde_json::Value, key| entry["reason"][key].as_str().is_some_and(|it| !it.is_empty());
        let mut entries = records.journal.iter().filter(|it| it[key].to_string().contains(id));
        entries.any(|it| (key == "instances" || it["action"] == "remove") && says(it, "code") && says(it, "message"))
    };
    let launches = records.instances.iter().filter(|it| !is_explained(&it.id, "instances"));
    let removals = terminations(records).filter(|(it, _)| !is_explained(&it.id, "instance"));
    let missing = launches.map(|it| ("launch", it)).chain(removals.map(|(it, _)| ("termination", it)));
    missing.map(|(call, it)| format!("the journal has no reason for the {call} of {}", it.host)).collect()
}

/// A task must succeed, unless a reboot or a killed master ended it, or its node vanished and it may not run again.
fn tasks_without_success(records: &Records) -> Vec<String> {
    // Just after a kill, Slurm gives a forgotten job's id to the next, and may end that in place of the first.
    let killed_nearby = |span: RangeInclusive<f64>| {
        [*span.start(), *span.end(), span.start() - 2.0 * IN_FLIGHT].into_iter().any(|at| records.maybe_forgotten(at))
    };
    // A killed qmaster loses the accounting that it has not flushed, and may hear of an end only after an outage.
    let unrecorded = |attempt: &Attempt| {
        let mut kills = records.incidents(Trouble::KillMaster);
        attempt.end.is_some_and(|end| kills.any(|kill| (end..end + 60.0).contains(&kill.from)))
    };
    let mut found = Vec::new();
    for (submitted, job) in records.jobs.values() {
        for task in (1..=job.tasks).map(|index| format!("{}.{index}", job.name)) {
            let endings = records.endings.iter().filter(|it| it.task == task);
            let attempts = records.attempts.iter().filter(|it| it.task == task);
            // Slurm starts a job again whose start it has forgotten, and that fails where the first attempt still runs.
            if attempts.clone().any(|it| unrecorded(it) || records.start_was_lost(it)) {
                continue;
            }
            let mut stays = (attempts.map(|it| (&it.hosts, planned_span(records, it))))
                .chain(endings.clone().map(|it| (&it.hosts, it.at..=it.at)));
            let excused = stays.any(|(hosts, span)| {
                struck(records, Trouble::Reboot, hosts, span.clone())
                    || !job.rerunnable && struck(records, Trouble::Vanish, hosts, span.clone())
                    || !job.rerunnable && killed_nearby(span)
            });
            let refused = !job.rerunnable && endings.clone().any(|it| records.met_duplicate_id(it));
            if !(endings.clone().any(|it| it.succeeded) || excused || refused || records.maybe_forgotten(*submitted)) {
                found.push(format!("{task} never succeeded: {job:?}, {:?}", endings.collect::<Vec<_>>()));
            }
        }
    }
    found
}

/// The longest wait for a tick, from the one before it or from the master's return, and its end.
pub fn longest_without_a_tick(records: &Records) -> (f64, f64) {
    // A tick is dated by the whole second of its start, so the first after an outage may seem to lie within it.
    let ticks = records.ticks.iter().filter(|at| !records.outages().any(|it| (it.from..it.to).contains(at)));
    let mut marks: Vec<(f64, bool)> = ticks.chain([&records.ended]).map(|at| (*at, true)).collect();
    marks.extend(records.outages().flat_map(|outage| [(outage.from, true), (outage.to, false)]));
    marks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let waits = marks.windows(2).filter(|pair| pair[1].1).map(|pair| (pair[1].0 - pair[0].0, pair[1].0));
    waits.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

fn late_tick(records: &Records) -> Option<String> {
    let (wait, until) = longest_without_a_tick(records);
    (wait > LONGEST_WITHOUT_A_TICK).then(|| format!("no tick worked in the {wait:.0} s before {until:.0}"))
}

/// Slot-seconds that the scheduler lost by itself: gridtide may neither use nor remove them.
pub fn held_in_transfer(records: &Records, instance: &Instance) -> f64 {
    let ended = instance.ended.unwrap_or(records.ended);
    let here = records.transfers.iter().filter(|it| it.host == instance.host);
    here.map(|it| f64::from(it.slots) * (it.seen.end.min(ended) - it.seen.start.max(instance.launched)).max(0.0)).sum()
}

/// As a multiple of the work. An attempt that was cut short counts as no work.
pub fn bill(records: &Records) -> f64 {
    let bought = |it: &Instance| {
        f64::from(slots(it)) * (it.ended.unwrap_or(records.ended) - it.launched) - held_in_transfer(records, it)
    };
    let used = |it: &Attempt| Some(f64::from(records.job_of(&it.task).size.slots()) * (it.end? - it.start));
    records.instances.iter().map(bought).sum::<f64>() / records.attempts.iter().filter_map(used).sum::<f64>()
}

fn waste(records: &Records) -> Vec<String> {
    // gridtide reads a queue's settings again after three intervals.
    let noticed = 4.0 * records.interval + IN_FLIGHT;
    let in_a_window = |it: &&Instance| {
        let mut windows =
            records.incidents(Trouble::MaintenanceNow).filter(|window| !records.maybe_forgotten(window.from));
        windows.any(|window| (window.from + noticed..window.to).contains(&it.launched))
    };
    let in_vain = records.instances.iter().filter(in_a_window);
    let in_vain = in_vain.map(|it| format!("{} was bought at {:.0}, during maintenance", it.host, it.launched));
    let bill = bill(records);
    in_vain.chain((bill > DEAREST_BILL).then(|| format!("the bill is {bill:.1} times the work"))).collect()
}

pub fn unused_nodes(records: &Records) -> usize {
    let used: BTreeSet<&String> = records.attempts.iter().flat_map(|attempt| &attempt.hosts).collect();
    records.instances.iter().filter(|instance| !used.contains(&instance.host)).count()
}

#[cfg(test)]
mod tests;
