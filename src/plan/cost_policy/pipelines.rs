//! Who runs a pipeline: a user whose next jobs come just after the last have ended.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::CostPolicy;
use crate::model::{JobId, Name, Span, Time, UserJobs};
use crate::plan::inventory::Node;
use crate::plan::tick::Tick;

/// The longest gap between two steps. Any idle node stays for this long, since a first step cannot be recognised.
pub const BETWEEN_STEPS: Span = Span::minutes(1);
/// How long an idle node waits for its pipeline's other jobs to end.
const WITHIN_A_PIPELINE: Span = Span::minutes(12);
/// A pipeline starts afresh once. A user who does so again, with no step in between, runs plain jobs.
const MOST_FRESH_STARTS: u32 = 1;
const REMEMBERED_FOR: Span = Span::hours(24 * 7);

/// A user's jobs that run, or that could.
#[derive(Clone, Copy)]
struct Present {
    running: u32,
    first_seen: Time,
    newest: JobId,
}

/// `newest_job` is the last tick's.
pub fn learn(tick: &Tick<'_>, users: &mut BTreeMap<Name, UserJobs>, newest_job: Option<JobId>) {
    let (now, mut present) = (tick.now(), present_by_user(tick));
    for &user in present.keys() {
        if !users.contains_key(user) {
            users.insert(user.clone(), UserJobs { fresh_starts: 1, ..UserJobs::default() });
        }
    }
    users.retain(|user, known| {
        let jobs = present.remove(user);
        let running = jobs.map_or(0, |jobs| jobs.running);
        if running < std::mem::replace(&mut known.running, running) {
            known.ended = Some(now);
        }
        match (jobs, known.none_since) {
            (None, Some(since)) => return now - since < REMEMBERED_FOR,
            (None, None) => known.none_since = Some(now),
            (Some(jobs), Some(since)) => {
                let follows = jobs.first_seen - since <= BETWEEN_STEPS;
                (known.fresh_starts, known.none_since) =
                    (if follows { 0 } else { known.fresh_starts.saturating_add(1) }, None);
            }
            (Some(jobs), None) => {
                // A new job that no end called for is no step, although its user has others.
                let is_unprompted = Some(jobs.newest) > newest_job
                    && now - jobs.first_seen > BETWEEN_STEPS
                    && known.ended.is_none_or(|ended| now - ended > BETWEEN_STEPS);
                known.fresh_starts = known.fresh_starts.saturating_add(is_unprompted.into());
            }
        }
        true
    });
    // A job may have come and gone between two ticks.
    for exit in &tick.snapshot.exits {
        if let Some(known) = users.get_mut(&exit.user) {
            (known.ended, known.none_since) = (Some(now), known.none_since.and(Some(now)));
        }
    }
}

fn present_by_user<'a>(tick: &Tick<'a>) -> FxHashMap<&'a Name, Present> {
    let cluster = tick.cluster();
    let add = |sum: Present, more: Present| Present {
        running: sum.running + more.running,
        first_seen: sum.first_seen.min(more.first_seen),
        newest: sum.newest.max(more.newest),
    };
    let waiting = cluster.waiting.iter().filter(|job| job.block().is_none());
    let waiting = waiting.map(|job| (job.owner, Present { running: 0, first_seen: job.since, newest: job.id }));
    let running =
        cluster.running.iter().map(|run| (run.owner, Present { running: 1, first_seen: run.started, newest: run.job }));
    let mut by_owner = vec![None; cluster.tables.owners.len()];
    for (owner, more) in waiting.chain(running) {
        let sum = &mut by_owner[owner.0 as usize];
        *sum = Some(sum.map_or(more, |sum| add(sum, more)));
    }
    let mut by_user = FxHashMap::default();
    for (user, more) in cluster.tables.owners.iter().zip(by_owner).filter_map(|(it, more)| Some((&it.user, more?))) {
        by_user.entry(user).and_modify(|sum| *sum = add(*sum, more)).or_insert(more);
    }
    by_user
}

impl CostPolicy<'_> {
    pub(super) fn last_user(&self, node: &Node<'_>) -> Option<&Name> {
        self.memory.nodes.get(node.id())?.last_user.as_ref()
    }

    pub(super) fn has_just_ended_a_job(&self, user: &Name) -> bool {
        let ended = self.memory.experience.users.get(user).and_then(|known| known.ended);
        ended.is_some_and(|ended| self.tick.now() - ended <= BETWEEN_STEPS)
    }

    /// Whether the user's present jobs are a later step of a pipeline.
    pub(super) fn is_between_steps(&self, user: &Name) -> bool {
        self.memory.experience.users.get(user).is_some_and(|known| known.fresh_starts == 0)
    }

    /// Until when an idle node waits for a later step, if its last job may have been part of a pipeline.
    pub(super) fn kept_for_pipeline(&self, node: &Node<'_>) -> Option<Time> {
        let known = self.memory.experience.users.get(self.last_user(node)?)?;
        let latest = node.life.idle_since().filter(|_| known.fresh_starts <= MOST_FRESH_STARTS)? + WITHIN_A_PIPELINE;
        Some(known.none_since.map_or(latest, |since| latest.min(since + BETWEEN_STEPS)))
    }
}
