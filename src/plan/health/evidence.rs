//! Telling failures that follow a host from those that follow a job or a user.
//!
//! Failures count against a host only where the same work does well elsewhere, or where several
//! users' work fails on it and on no other host.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use smol_str::format_smolstr;

use super::Suspect;
use crate::config::{Config, ExitRate};
use crate::model::{Ending, Host, JobId, Memory, Name, Reason, Span, Tally, Time, Work};
use crate::plan::context::Context;
use crate::plan::fleet::Fleet;

/// A job that fails later than this got going, so its host did not swallow it.
const QUICK: Span = Span::minutes(1);
const REMEMBERED_FOR: Span = Span::minutes(15);
/// Quick failures in a row that convict a host judged against its peers.
const STREAK: u32 = 5;
/// Failures, and no success, after which nothing more is bought for an array.
const HOPELESS: u32 = 10;
const TALLIES_PER_HOST: usize = 32;
const TASKS_PER_TALLY: usize = 1001;

fn work_of(job: JobId, task: Option<u32>, user: &Name, name: &str) -> Work {
    match task {
        Some(_) => Work::Array(job),
        None => Work::Series {
            user: user.clone(),
            stem: name.chars().filter(|letter| !letter.is_ascii_digit()).take(23).collect(),
        },
    }
}

/// Adds this tick's exits to the tallies, and drops what is too old to matter.
pub fn record(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    let (config, now) = (tick.config, tick.now());
    let tallies = &mut tick.memory.tallies;
    // A reused name starts with a clean sheet.
    for name in fleet.nodes.iter().filter(|node| node.joined_just_now).filter_map(|node| node.name.as_ref()) {
        tallies.remove(name);
    }
    let exits = &tick.snapshot.exits;
    let window = longest_window(config);
    for (index, exit) in exits.iter().enumerate().filter(|(_, exit)| exit.ending != Ending::Stopped) {
        let work = work_of(exit.job, exit.task, &exit.user, &exit.name);
        let of_host = tallies.entry(exit.host.clone()).or_default();
        // The latest goes last, so that the first is the one to drop.
        let mut tally = match of_host.iter().position(|tally| tally.work == work) {
            Some(index) => of_host.remove(index),
            None => Tally {
                work,
                user: exit.user.clone(),
                queue: exit.queue.clone(),
                last: now,
                succeeded: 0,
                failed: 0,
                streak: 0,
                longest: Span::ZERO,
                ended: VecDeque::new(),
            },
        };
        let swallowed = exit.ending == Ending::Failed && exit.ran_for <= QUICK;
        tally.last = now;
        if exit.ending == Ending::Succeeded {
            (tally.succeeded, tally.streak) = (tally.succeeded.saturating_add(1), 0);
        } else {
            tally.failed = tally.failed.saturating_add(1);
            tally.streak = tally.streak.saturating_add(swallowed.into());
        }
        if swallowed || exit.ending == Ending::Succeeded {
            tally.longest = tally.longest.max(exit.ran_for);
        }
        if swallowed || (window.is_some() && exit.ran_for <= QUICK) {
            // They ended at some time since the last tick, which after an outage is long ago.
            let before =
                Span::from_seconds(tick.gap.as_seconds() * (exits.len() - 1 - index) as f64 / exits.len() as f64);
            let task = exit.task.map_or(format_smolstr!("{}", exit.job), |task| format_smolstr!("{}.{task}", exit.job));
            tally.ended.push_back((now - before, task));
            tally.ended.drain(..tally.ended.len().saturating_sub(TASKS_PER_TALLY));
        }
        of_host.push(tally);
        of_host.drain(..of_host.len().saturating_sub(TALLIES_PER_HOST));
    }
    let kept = window.unwrap_or_default().max(REMEMBERED_FOR);
    tallies.retain(|_, of_host| {
        of_host.retain(|tally| tally.last <= now && now - tally.last < kept);
        !of_host.is_empty()
    });
}

/// Of all the rates that are configured.
fn longest_window(config: &Config) -> Option<Span> {
    let settings = &config.black_hole;
    let of_pools = config.pools.iter().filter_map(|pool| pool.black_hole.as_ref());
    let overrides = settings.hosts.values().chain(settings.queues.values()).chain(of_pools);
    overrides.map(|it| it.exit_rate).chain(settings.exit_rate).map(|rate| rate.within).max()
}

/// How one kind of work does on one host.
struct Showing<'a> {
    host: &'a str,
    succeeded: bool,
    failed: bool,
    /// The longest that it has run there, finished or not.
    lasted: Span,
}

fn showings<'a>(tick: &'a Context<'_>) -> FxHashMap<Work, Vec<Showing<'a>>> {
    let mut showings: FxHashMap<Work, Vec<Showing<'_>>> = FxHashMap::default();
    for (host, tallies) in &tick.memory.tallies {
        for tally in tallies {
            let showing =
                Showing { host, succeeded: tally.succeeded > 0, failed: tally.failed > 0, lasted: tally.longest };
            showings.entry(tally.work.clone()).or_default().push(showing);
        }
    }
    let cluster = tick.cluster();
    for run in &cluster.running {
        let work = work_of(run.job, run.task, &cluster[run.owner].user, &run.name);
        let (Some(of_work), Some(share)) = (showings.get_mut(&work), run.shares.first()) else { continue };
        let lasted = tick.now() - run.started;
        match of_work.iter_mut().find(|showing| showing.host == share.host) {
            Some(showing) if showing.failed => {}
            Some(showing) => showing.lasted = showing.lasted.max(lasted),
            None => of_work.push(Showing { host: &share.host, succeeded: false, failed: false, lasted }),
        }
    }
    showings
}

#[derive(PartialEq)]
enum Blame {
    Host,
    Work,
    /// It has run nowhere else.
    Unknown,
}

fn blame(host: &str, tally: &Tally, showings: &[Showing<'_>], pool_of: &FxHashMap<&str, &Name>) -> Blame {
    let others = || showings.iter().filter(|showing| showing.host != host);
    let outlives = |showing: &Showing<'_>| showing.lasted >= tally.longest * 3 + Span::seconds(10);
    if tally.streak == 0 {
        // Status 0 at once is suspect only beside far longer runs of the same work.
        let (slow, all) = (others().filter(|showing| outlives(showing)).count(), others().count());
        return if slow > 0 && slow * 2 >= all { Blame::Host } else { Blame::Work };
    }
    let good = || others().filter(|showing| !showing.failed && (showing.succeeded || outlives(showing)));
    let bad = || others().filter(|showing| showing.failed);
    let same_pool =
        |showing: &Showing<'_>| pool_of.get(showing.host).is_some_and(|pool| Some(pool) == pool_of.get(host));
    let only_this_pool_fails =
        bad().all(same_pool) && !good().any(same_pool) && good().any(|showing| showing.succeeded);
    match (good().count(), bad().count()) {
        (0, 0) => Blame::Unknown,
        (good, bad) if good >= bad || only_this_pool_fails => Blame::Host,
        _ => Blame::Work,
    }
}

pub(super) fn suspects<'a>(
    tick: &Context<'_>,
    fleet: &Fleet<'_>,
    hosts: &[(&'a Host, Option<usize>)],
) -> Vec<Suspect<'a>> {
    if tick.memory.tallies.values().flatten().all(|tally| tally.ended.is_empty()) {
        return Vec::new();
    }
    // A running peer becomes evidence by merely lasting.
    tick.timers.stay_awake();
    let showings = showings(tick);
    let pool_of: FxHashMap<&str, &Name> =
        fleet.nodes.iter().filter_map(|node| Some((node.name.as_deref()?, &node.instance.tags.pool))).collect();
    let suspect = |&(host, node): &(&'a Host, Option<usize>)| {
        let tallies = tick.memory.tallies.get(&host.name)?;
        let lately = tallies.iter().filter(|tally| !tally.ended.is_empty());
        let judged: Vec<(&Tally, Blame)> =
            lately.map(|tally| (tally, blame(&host.name, tally, &showings[&tally.work], &pool_of))).collect();
        let users: FxHashSet<&Name> =
            judged.iter().filter(|(_, blame)| *blame == Blame::Unknown).map(|(it, _)| &it.user).collect();
        let fails_all = users.len() >= 2 && tallies.iter().all(|tally| tally.succeeded == 0 || tally.streak > 0);
        let mut swallowed = Vec::new();
        let mut weight = 0.0;
        for (tally, blame) in judged {
            let rate = rate_for(tick.config, &host.name, &tally.queue, pool_of.get(host.name.as_str()).copied());
            if blame == Blame::Host || (blame == Blame::Unknown && (fails_all || rate.is_some())) {
                let (counted, enough) = counted(tally, rate, tick.now());
                weight += counted as f64 / f64::from(enough);
                swallowed.extend(tally.ended.iter().skip(tally.ended.len() - counted).map(|(_, task)| task.clone()));
            }
        }
        let reason = Reason::BlackHole { swallowed: swallowed.len() as u32 };
        (weight > 0.9999).then_some(Suspect { host, node, reason, swallowed })
    };
    let mut suspects: Vec<Suspect<'a>> = hosts.iter().filter_map(suspect).collect();
    // Under the ceiling, the worst go first.
    suspects.sort_by_key(|suspect| std::cmp::Reverse(suspect.swallowed.len()));
    suspects
}

/// How many of the tally's latest tasks count against its host, and how many would convict it.
fn counted(tally: &Tally, rate: Option<ExitRate>, now: Time) -> (usize, u32) {
    match rate {
        Some(rate) => (tally.ended.iter().filter(|(at, _)| now - *at <= rate.within).count(), rate.jobs + 1),
        None => (tally.ended.len().min(tally.streak as usize), STREAK),
    }
}

fn rate_for(config: &Config, host: &Name, queue: &Name, pool: Option<&Name>) -> Option<ExitRate> {
    let settings = &config.black_hole;
    let of_pool = || config.pool(pool?)?.black_hole.as_ref();
    settings
        .hosts
        .get(host)
        .or(settings.queues.get(queue))
        .or_else(of_pool)
        .map(|it| it.exit_rate)
        .or(settings.exit_rate)
}

/// Arrays that have only failed, on more than one host, with their number of failures.
pub fn failing_arrays(memory: &Memory) -> FxHashMap<JobId, u32> {
    let mut arrays: FxHashMap<JobId, (u32, u32, bool)> = FxHashMap::default();
    for (host, tallies) in &memory.tallies {
        for tally in tallies.iter().filter(|_| !memory.quarantines.contains_key(host)) {
            let Work::Array(job) = tally.work else { continue };
            let (failed, hosts, succeeded) = arrays.entry(job).or_default();
            (*failed, *hosts, *succeeded) =
                (failed.saturating_add(tally.failed), *hosts + 1, *succeeded || tally.succeeded > 0);
        }
    }
    let hopeless = |&(failed, hosts, succeeded): &(u32, u32, bool)| failed >= HOPELESS && hosts >= 2 && !succeeded;
    arrays.into_iter().filter(|(_, record)| hopeless(record)).map(|(job, (failed, ..))| (job, failed)).collect()
}
