//! What depends on a node. The planner and the second read before a removal ask the same code.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::unseen_jobs::Oldest;
use crate::config::Config;
use crate::model::{
    Cluster, Condition, Host, JobId, Name, NodeStay, OwnerId, PastJob, Predecessor, Reason, Run, RunState, Time,
    wildcard_matches,
};
use crate::plan::inventory::HostUse;
use crate::plan::tick::Timers;

/// How many past jobs a node remembers for dependents that are yet to be submitted.
const PAST_JOBS_KEPT: usize = 1000;

pub struct Dependents<'a> {
    host_use: &'a HostUse<'a>,
    index: &'a DependentsIndex,
}

/// Built only if some node is kept for dependents.
#[derive(Default)]
pub struct DependentsIndex {
    successors: OnceCell<Successors>,
    oldest: OnceCell<Oldest>,
}

/// For each predecessor, an unfinished job that depends on it.
#[derive(Default)]
struct Successors {
    by_id: FxHashMap<JobId, JobId>,
    by_name: FxHashMap<(Name, Name), JobId>,
    by_wildcard: FxHashMap<(Name, Name), JobId>,
}

impl<'a> Dependents<'a> {
    pub fn new(host_use: &'a HostUse<'a>, index: &'a DependentsIndex) -> Self {
        Self { host_use, index }
    }

    /// What the scheduler has on the host itself.
    pub fn in_scheduler(&self, host: &Host) -> Vec<Reason> {
        let runs = self.host_use.runs(host);
        let running = || runs.iter().filter(|run| run.state == RunState::Running);
        let mut reasons = Vec::new();
        if let Some(run) = running().next() {
            reasons.push(Reason::RunningJob { job: run.job, tasks: running().count() as u32 });
        }
        if let Some(run) = runs.iter().find(|run| run.state != RunState::Running) {
            reasons.push(Reason::SuspendedJob { job: run.job });
        }
        let lets_go = |name: &Name| host.offer.traits.windows.iter().any(|it| it.name == *name && !it.blocks_deletion);
        let holding = self.host_use.reservations(host).iter().filter(|(it, _)| !lets_go(&it.name));
        reasons.extend(holding.map(|(it, _)| Reason::Reservation { name: it.name.clone() }));
        if let Some(&Condition::Planned(job)) = self.host_use.cluster.conditions.get(&host.name) {
            reasons.push(Reason::Planned { job });
        }
        if reasons.is_empty() && host.occupied {
            reasons.push(Reason::Occupied);
        }
        reasons
    }

    /// A scheduler can drop a host, as Torque does one whose name stops resolving, and go on listing its jobs.
    pub fn without_host(&self, name: &str) -> Option<Reason> {
        let there = || self.host_use.runs_under(name);
        let first = self.host_use.host(name).is_none().then(|| there().next())??;
        Some(Reason::RunningJob { job: first.job, tasks: there().count() as u32 })
    }

    /// All that would be hurt if the host went.
    pub fn on_host(
        &self,
        host: &Host,
        stay: Option<&NodeStay>,
        idle_since: Time,
        config: &Config,
        timers: &Timers,
    ) -> Vec<Reason> {
        let mut reasons = self.in_scheduler(host);
        reasons.extend(self.host_use.named_by(host).map(|job| Reason::NamedByJob { job }));
        if !host.clients.is_empty() {
            let until = idle_since + config.scale_down.client_hold;
            reasons.extend((!timers.passed(until)).then_some(Reason::Client { until }));
        }
        let dependent = |past: &PastJob| Some(Reason::Dependent { job: self.dependent_of(past)?, ran: past.id });
        let possible = || {
            let unseen = stay?.unseen_jobs?;
            let job = self.index.oldest.get_or_init(|| Oldest::of(self.host_use.cluster)).possible_dependent(unseen)?;
            Some(Reason::PossibleDependent { job })
        };
        reasons.extend(stay.and_then(|stay| stay.ran.iter().find_map(dependent)).or_else(possible));
        reasons
    }

    /// Adds the host's present and just finished jobs to those that ran there.
    pub fn remember_jobs(&self, host: &Host, memory: &mut NodeStay) {
        self.remember(self.host_use.runs(host), &host.name, memory);
    }

    /// Somebody may have deleted a node's host just after a job ended there. Its files are still on the node.
    pub fn remember_jobs_of_deleted_host(&self, name: &str, memory: &mut NodeStay) {
        self.remember(&[], name, memory);
    }

    fn remember(&self, runs: &[&Run], host: &str, memory: &mut NodeStay) {
        let running = runs.iter().map(|run| (run.job, &self.host_use.cluster[run.owner].user, &run.name));
        let ended = self.host_use.exits_under(host).map(|exit| (exit.job, &exit.user, &exit.name));
        for (id, user, name) in running.chain(ended) {
            if !memory.ran.iter().rev().any(|past| past.id == id) {
                memory.ran.push_back(PastJob { id, user: user.clone(), name: name.clone() });
            }
        }
        let mut surplus = memory.ran.len().saturating_sub(PAST_JOBS_KEPT);
        memory.ran.retain(|past| {
            let forgotten = surplus > 0 && self.dependent_of(past).is_none();
            surplus -= usize::from(forgotten);
            !forgotten
        });
    }

    fn dependent_of(&self, past: &PastJob) -> Option<JobId> {
        let dependents = self.index.successors.get_or_init(|| Successors::of(self.host_use.cluster));
        let PastJob { user, name, .. } = past;
        let by_wildcard = || {
            let matching =
                dependents.by_wildcard.iter().filter(|(key, _)| key.0 == *user && wildcard_matches(&key.1, name));
            matching.map(|(_, job)| job).min()
        };
        let by_name = || {
            dependents.by_name.get(&(user.clone(), name.clone())).or_else(by_wildcard).filter(|&&job| job != past.id)
        };
        dependents.by_id.get(&past.id).or_else(by_name).copied()
    }
}

impl Successors {
    fn of(cluster: &Cluster) -> Self {
        let mut dependents = Self::default();
        for (job, owner, after) in with_predecessors(cluster) {
            after.iter().for_each(|predecessor| dependents.add(cluster, job, owner, predecessor));
        }
        dependents
    }

    fn add(&mut self, cluster: &Cluster, job: JobId, owner: OwnerId, predecessor: &Predecessor) {
        match predecessor {
            Predecessor::Id(id) => self.by_id.entry(*id).or_insert(job),
            Predecessor::Named(name) => {
                let table = if name.contains(['*', '?', '[']) { &mut self.by_wildcard } else { &mut self.by_name };
                table.entry((cluster[owner].user.clone(), name.clone())).or_insert(job)
            }
        };
    }
}

/// The unfinished jobs that have any.
pub fn with_predecessors(cluster: &Cluster) -> impl Iterator<Item = (JobId, OwnerId, &Vec<Predecessor>)> {
    let waiting = cluster.waiting.iter().filter_map(|job| Some((job.id, job.owner, &job.extra.as_ref()?.after)));
    let running = cluster.running.iter().map(|run| (run.job, run.owner, &run.after));
    waiting.chain(running).filter(|(.., after)| !after.is_empty())
}
