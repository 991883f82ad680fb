//! Which jobs a job waits for.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Cause, Cluster, Job, JobId, Name, Predecessor, ResourceId, Run, RunState, Span, Time, Window, some_of};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Dependency {
    /// The predecessors that are still in the scheduler, or all of them if none is.
    pub jobs: Vec<JobId>,
    /// Wildcards for the names of further predecessors.
    pub names: Vec<Name>,
    /// As in [`JobExtra::condition`](super::JobExtra::condition).
    pub condition: Option<Name>,
    /// One of them is enough.
    pub any_one: bool,
    /// None of `jobs` is in the scheduler any more.
    pub ended: bool,
}

impl Cluster {
    /// Every id that a dependency could still wait for. Some come more than once.
    pub fn unfinished_jobs(&self) -> impl Iterator<Item = JobId> {
        let jobs = self.waiting.iter().map(|job| job.id).chain(self.running.iter().map(|run| run.job));
        jobs.chain(self.task_ids.iter().map(|(task, _)| *task))
    }
}

impl Cause {
    /// Names the predecessors of `job`, if it waits for them. That takes a pass over the queue, so it is
    /// done only for the causes that are shown.
    pub fn in_full(&self, job: &Job, cluster: &Cluster) -> Self {
        let (Self::Dependency(_), Some(extra)) = (self, &job.extra) else { return self.clone() };
        let (mut ids, mut names) = (BTreeSet::new(), Vec::new());
        for predecessor in &extra.after {
            match predecessor {
                Predecessor::Id(id) => drop(ids.insert(*id)),
                Predecessor::Named(name) => names.push(name.clone()),
            }
        }
        let unfinished: BTreeSet<JobId> = cluster.unfinished_jobs().filter(|id| ids.contains(id)).collect();
        let ended = unfinished.is_empty() && names.is_empty() && !ids.is_empty();
        let jobs = if ended { ids } else { unfinished }.into_iter().collect();
        Self::Dependency(Dependency { jobs, names, condition: extra.condition.clone(), any_one: extra.any_one, ended })
    }
}

impl Cluster {
    /// Each running task, with the time at which its own limit or its queue's ends it. A suspended one has none.
    pub fn runs_with_ends(&self) -> impl Iterator<Item = (&Run, Option<Time>)> {
        let hosts: FxHashMap<&Name, _> = self.hosts.iter().map(|host| (&host.name, host)).collect();
        let of_queue = move |run: &Run| {
            let share = run.shares.first()?;
            let queue_instance =
                hosts.get(&share.host)?.offer.queue_instances.iter().find(|it| it.queue == share.queue)?;
            let (_, seconds) =
                queue_instance.rules.bounds.iter().find(|(resource, _)| *resource == ResourceId::TIME)?;
            Some(Span::from_seconds(*seconds))
        };
        self.running.iter().map(move |run| {
            let limit = self[run.request].time_limit().or_else(|| of_queue(run));
            let limit = limit.filter(|limit| *limit < Window::LONGEST && run.state == RunState::Running);
            (run, limit.map(|limit| run.started + limit))
        })
    }
}

/// Whether a kind of dependency is met when its predecessor starts.
pub fn is_met_by_start(kind: &str) -> bool {
    matches!(kind, "after" | "afterstartarray")
}

impl Display for Dependency {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let several = self.jobs.len() > 1;
        let by_id = format!("{} {}", if several { "jobs" } else { "job" }, some_of(&self.jobs));
        let by_name = format!("the jobs named {}", some_of(&self.names));
        let kinds = || self.condition.as_deref().unwrap_or_default().split(", ");
        let event = match (kinds().all(is_met_by_start), kinds().any(is_met_by_start)) {
            (true, _) => "start",
            (_, true) => "start or finish",
            _ => "finish",
        };
        match (self.jobs.is_empty(), self.names.is_empty()) {
            _ if self.ended => {
                write!(f, "it still depends on {by_id}, which {} left the queue", if several { "have" } else { "has" })
            }
            (false, true) if several && self.any_one => write!(f, "it waits for one of {by_id} to {event}"),
            (false, true) => write!(f, "it waits for {by_id} to {event}"),
            (true, false) => write!(f, "it waits for {by_name} to {event}"),
            (false, false) => write!(f, "it waits for {by_id} and {by_name} to {event}"),
            (true, true) if self.condition.as_deref() == Some("singleton") => {
                f.write_str("it waits for its owner's earlier jobs of the same name to finish")
            }
            (true, true) => f.write_str("it waits for another job"),
        }?;
        self.condition.as_ref().map_or(Ok(()), |condition| write!(f, " ({condition})"))
    }
}
