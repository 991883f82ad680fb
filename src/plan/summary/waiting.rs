//! Waiting tasks, grouped by their cause.

use std::mem::discriminant;

use crate::model::{Cause, Cluster, Job, JobId, MatchingMemory, Run, RunState, Time, Verdicts, WaitingGroup};
use crate::plan::matching::eligibility;

pub const SUSPENSION: &str = "its nodes and its slots are kept until it resumes";
const EXAMPLES: usize = 3;
/// Each job may have figures of its own, so the last group of a code takes in all further causes.
const GROUPS_OF_A_CODE: usize = 12;

/// `None` unless it is suspended.
pub fn suspension(run: &Run) -> Option<Cause> {
    let RunState::Suspended(detail) = &run.state else { return None };
    Some(Cause::Suspended { detail: detail.clone().unwrap_or(SUSPENSION.into()) })
}

/// A group, with the job whose predecessors it waits for, if that is its cause.
type Open<'a> = (WaitingGroup, Option<&'a Job>);

/// The groups of each code.
#[derive(Default)]
struct Groups<'a>(Vec<Vec<Open<'a>>>);

impl<'a> Groups<'a> {
    fn add(&mut self, cause: &Cause, dependent: Option<&'a Job>, job: JobId, (tasks, slots): (u32, u32), since: Time) {
        let known = self.0.iter().position(|groups| discriminant(&groups[0].0.cause) == discriminant(cause));
        let code = known.unwrap_or_else(|| {
            self.0.push(Vec::new());
            self.0.len() - 1
        });
        let groups = &mut self.0[code];
        let terms = |job: Option<&'a Job>| job?.extra.as_ref().map(|it| (&it.after, &it.condition, it.any_one));
        let same = groups.iter().position(|(group, first)| group.cause == *cause && terms(*first) == terms(dependent));
        if same.is_none() && groups.len() < GROUPS_OF_A_CODE {
            let (cause, examples) = (cause.clone(), Vec::new());
            groups.push((WaitingGroup { cause, mixed: false, tasks: 0, slots: 0, oldest: since, examples }, dependent));
        } else if same.is_none() {
            groups[GROUPS_OF_A_CODE - 1].0.mixed = true;
        }
        let index = same.unwrap_or(groups.len() - 1);
        let group = &mut groups[index].0;
        group.tasks += u64::from(tasks);
        group.slots = group.slots.saturating_add(u64::from(tasks) * u64::from(slots));
        group.oldest = group.oldest.min(since);
        if group.examples.len() < EXAMPLES && !group.examples.contains(&job) {
            group.examples.push(job);
        }
    }
}

/// Those with the most slots come first.
pub fn group_waiting<'a>(
    cluster: &Cluster,
    now: Time,
    verdicts: &Verdicts,
    runs: impl Iterator<Item = &'a Run>,
    waits: &MatchingMemory,
) -> Vec<WaitingGroup> {
    let mut groups = Groups::default();
    for (index, tasks, cause) in verdicts.iter() {
        let job = &cluster.waiting[index];
        let since = eligibility::waiting_since(&waits.eligibility, job, cause, now);
        let dependent = matches!(cause, Cause::Dependency(_)).then_some(job);
        groups.add(cause, dependent, job.id, (tasks, cluster.terms_of(job.request).fewest_slots()), since);
    }
    for (run, cause) in runs.filter_map(|run| Some((run, suspension(run)?))) {
        groups.add(&cause, None, run.job, (1, run.slots()), eligibility::suspended_since(waits, run.job, now));
    }
    let in_full = |(group, dependent): Open<'_>| match dependent {
        Some(job) => WaitingGroup { cause: group.cause.in_full(job, cluster), ..group },
        None => group,
    };
    let mut groups: Vec<WaitingGroup> = groups.0.into_iter().flatten().map(in_full).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.slots));
    groups
}
