//! What depends on a node. The planner and the second read before a removal ask the same code.

use std::cell::OnceCell;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::unseen_jobs::Oldest;
use crate::config::Config;
use crate::model::{
    Cluster, Condition, Exit, Gate, Host, InstanceId, JobId, Manner, Memory, Name, NodeMemory, OperatorAction,
    OperatorRequest, OwnerId, PastJob, Predecessor, Reason, Removal, Reservation, Run, RunState, Span, Time,
    names_agree, wildcard_matches,
};
use crate::plan::context::{Context, Timers, latest_request};

/// How many past jobs a node remembers for dependents that are yet to be submitted.
const PAST_JOBS_KEPT: usize = 1000;

/// What one reading of the scheduler has on each host, by host name.
pub struct HostUse<'a> {
    cluster: &'a Cluster,
    runs: FxHashMap<&'a str, Runs<'a>>,
    exits: FxHashMap<&'a str, Vec<&'a Exit>>,
    reservations: FxHashMap<&'a str, Vec<(&'a Reservation, u32)>>,
    named_by: FxHashMap<&'a str, JobId>,
    dependents: OnceCell<Dependents>,
    oldest: OnceCell<Oldest>,
}

/// Most hosts have one. A `SmallVec` would make `Ties` invariant in its lifetime.
enum Runs<'a> {
    One(&'a Run),
    Many(Vec<&'a Run>),
}

impl<'a> Runs<'a> {
    fn push(&mut self, run: &'a Run) {
        match self {
            Self::One(first) => *self = Self::Many(vec![first, run]),
            Self::Many(runs) => runs.push(run),
        }
    }

    fn as_slice(&self) -> &[&'a Run] {
        match self {
            Self::One(run) => std::slice::from_ref(run),
            Self::Many(runs) => runs,
        }
    }
}

/// For each predecessor, an unfinished job that depends on it.
#[derive(Default)]
struct Dependents {
    by_id: FxHashMap<JobId, JobId>,
    by_name: FxHashMap<(Name, Name), JobId>,
    by_wildcard: FxHashMap<(Name, Name), JobId>,
}

impl<'a> HostUse<'a> {
    pub fn of(cluster: &'a Cluster, exits: &'a [Exit]) -> Self {
        let mut host_use = Self {
            cluster,
            runs: FxHashMap::with_capacity_and_hasher(cluster.hosts.len(), Default::default()),
            exits: FxHashMap::default(),
            reservations: FxHashMap::default(),
            named_by: FxHashMap::default(),
            dependents: OnceCell::new(),
            oldest: OnceCell::new(),
        };
        for run in &cluster.running {
            for share in &run.shares {
                host_use.runs.entry(&share.host).and_modify(|runs| runs.push(run)).or_insert(Runs::One(run));
            }
        }
        exits.iter().for_each(|exit| host_use.exits.entry(&exit.host).or_default().push(exit));
        for reservation in &cluster.reservations {
            for part in &reservation.hosts {
                host_use.reservations.entry(&part.host).or_default().push((reservation, part.slots));
            }
        }
        if cluster.tables.terms.iter().any(|terms| !terms.named_hosts.is_empty()) {
            for job in &cluster.waiting {
                for host in &cluster.terms_of(job.request).named_hosts {
                    host_use.named_by.entry(host).or_insert(job.id);
                }
            }
        }
        host_use
    }

    pub fn runs(&self, host: &Host) -> &[&'a Run] {
        self.runs.get(host.name.as_str()).map_or(&[], Runs::as_slice)
    }

    pub fn exits(&self, host: &Host) -> impl Iterator<Item = &'a Exit> {
        self.exits.get(host.name.as_str()).into_iter().flatten().copied()
    }

    /// Each with its slots on this host.
    pub fn reservations(&self, host: &Host) -> &[(&'a Reservation, u32)] {
        self.reservations.get(host.name.as_str()).map_or(&[], |reservations| reservations)
    }

    /// A waiting job that asks for it by name.
    pub fn named_by(&self, host: &Host) -> Option<JobId> {
        self.named_by.get(host.name.as_str()).copied()
    }

    pub fn is_busy(&self, host: &Host) -> bool {
        host.occupied || !self.runs(host).is_empty()
    }

    pub fn started_since(&self, host: &Host, time: Time) -> bool {
        self.runs(host).iter().any(|run| run.started >= time)
    }

    /// A job may have come and gone between two ticks.
    pub fn saw_exit(&self, host: &Host) -> bool {
        self.exits(host).next().is_some()
    }

    pub fn used_slots(&self, host: &Host) -> u32 {
        // A task in two queues of one host is listed for each.
        let runs = self.runs(host).iter().dedup_by(|a, b| std::ptr::eq(**a, **b));
        runs.flat_map(|run| &run.shares).filter(|share| share.host == host.name).map(|share| share.slots).sum()
    }

    /// What the scheduler has on the host itself.
    pub fn in_scheduler(&self, host: &Host) -> Vec<Reason> {
        let runs = self.runs(host);
        let running = || runs.iter().filter(|run| run.state == RunState::Running);
        let mut holds = Vec::new();
        if let Some(run) = running().next() {
            holds.push(Reason::RunningJob { job: run.job, tasks: running().count() as u32 });
        }
        if let Some(run) = runs.iter().find(|run| run.state != RunState::Running) {
            holds.push(Reason::SuspendedJob { job: run.job });
        }
        let lets_go = |name: &Name| host.offer.traits.windows.iter().any(|it| it.name == *name && !it.blocks_deletion);
        let holding = self.reservations(host).iter().filter(|(it, _)| !lets_go(&it.name));
        holds.extend(holding.map(|(it, _)| Reason::Reservation { name: it.name.clone() }));
        if let Some(&Condition::Planned(job)) = self.cluster.conditions.get(&host.name) {
            holds.push(Reason::Planned { job });
        }
        if holds.is_empty() && host.occupied {
            holds.push(Reason::Occupied);
        }
        holds
    }

    /// A scheduler can drop a host, as Torque does one whose name stops resolving, and go on listing its jobs.
    pub fn without_host(&self, name: &str) -> Option<Reason> {
        let there =
            || self.cluster.running.iter().filter(|run| run.shares.iter().any(|it| names_agree(&it.host, name)));
        let first = self.cluster.host(name).is_none().then(|| there().next())??;
        Some(Reason::RunningJob { job: first.job, tasks: there().count() as u32 })
    }

    /// All that would be hurt if the host went.
    pub fn on_host(
        &self,
        host: &Host,
        memory: &NodeMemory,
        config: &Config,
        timers: &Timers,
        now: Time,
    ) -> Vec<Reason> {
        let mut holds = self.in_scheduler(host);
        holds.extend(self.named_by(host).map(|job| Reason::NamedByJob { job }));
        if !host.clients.is_empty() {
            let until = memory.idle_since.unwrap_or(now) + config.scale_down.client_hold;
            holds.extend((!timers.passed(until)).then_some(Reason::Client { until }));
        }
        let dependent = |past: &PastJob| Some(Reason::Dependent { job: self.dependent_of(past)?, ran: past.id });
        let possible = || {
            let unseen = memory.unseen_jobs?;
            let job = self.oldest.get_or_init(|| Oldest::of(self.cluster)).possible_dependent(unseen)?;
            Some(Reason::PossibleDependent { job })
        };
        holds.extend(memory.ran.iter().find_map(dependent).or_else(possible));
        holds
    }

    /// Adds the host's present and just finished jobs to those that ran there.
    pub fn remember_jobs(&self, host: &Host, memory: &mut NodeMemory) {
        let running = self.runs(host).iter().map(|run| (run.job, &self.cluster[run.owner].user, &run.name));
        for (id, user, name) in running.chain(self.exits(host).map(|exit| (exit.job, &exit.user, &exit.name))) {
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
        let dependents = self.dependents.get_or_init(|| Dependents::of(self.cluster));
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

impl Dependents {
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
fn with_predecessors(cluster: &Cluster) -> impl Iterator<Item = (JobId, OwnerId, &Vec<Predecessor>)> {
    let waiting = cluster.waiting.iter().filter_map(|job| Some((job.id, job.owner, &job.extra.as_ref()?.after)));
    let running = cluster.running.iter().map(|run| (run.job, run.owner, &run.after));
    waiting.chain(running).filter(|(.., after)| !after.is_empty())
}

fn must_remember_predecessors(config: &Config, cluster: &Cluster) -> bool {
    cluster.quirks.forgets_met_dependencies && config.pools.iter().any(|pool| pool.keep_for_dependents)
}

pub fn remember_predecessors(tick: &mut Context<'_>) {
    let needed = must_remember_predecessors(tick.config, tick.cluster());
    let jobs = needed.then(|| with_predecessors(tick.cluster())).into_iter().flatten();
    tick.memory.predecessors = jobs.map(|(job, _, after)| (job, after.clone())).collect();
}

/// Gives a reading's jobs back the predecessors that the scheduler has forgotten.
pub fn restore_predecessors(config: &Config, cluster: &mut Cluster, memory: &Memory) {
    if !must_remember_predecessors(config, cluster) {
        return;
    }
    let restore = |known: &[Predecessor], shown: &mut Vec<Predecessor>| {
        *shown = known.iter().chain(&*shown).unique().cloned().collect();
    };
    for job in &mut cluster.waiting {
        if let Some(known) = memory.predecessors.get(&job.id) {
            restore(known, &mut job.extra_mut().after);
        }
    }
    for run in &mut cluster.running {
        if let Some(known) = memory.predecessors.get(&run.job) {
            restore(known, &mut run.after);
        }
    }
}

/// It was registered for an instance that is dead or that the cloud does not know.
pub fn is_stale(host: &Host, memory: &Memory) -> bool {
    let node = host.instance.as_ref().and_then(|id| memory.nodes.get(id));
    node.is_some_and(|node| node.settled || node.unknown_for > Span::ZERO)
}

/// What an administrator has put in the way of a removal.
pub fn by_operator(
    operator_requests: &[OperatorRequest],
    id: &InstanceId,
    pool: &Name,
    pinned_by_tag: Option<&Name>,
) -> Vec<Reason> {
    if operator_requests.is_empty() && pinned_by_tag.is_none() {
        return Vec::new();
    }
    let pin =
        latest_request(operator_requests, |kind| matches!(kind, OperatorAction::Pin { instance } if instance == id));
    let pin = pin.map(OperatorRequest::signature).or(pinned_by_tag.cloned()).map(|by| Reason::Pinned { by });
    let covers = |named: &Option<Name>| named.as_ref().is_none_or(|named| named == pool);
    let pause = latest_request(
        operator_requests,
        |kind| matches!(kind, OperatorAction::PauseRemovals { pool } if covers(pool)),
    );
    pin.into_iter().chain(pause.map(|request| Reason::RemovalsPaused { by: request.signature() })).collect()
}

/// What was read after the hosts were closed.
pub struct SecondRead<'a> {
    config: &'a Config,
    host_use: HostUse<'a>,
    operator_requests: &'a [OperatorRequest],
    now: Time,
}

impl<'a> SecondRead<'a> {
    pub fn new(
        config: &'a Config,
        cluster: &'a Cluster,
        exits: &'a [Exit],
        operator_requests: &'a [OperatorRequest],
        now: Time,
    ) -> Self {
        Self { config, host_use: HostUse::of(cluster, exits), operator_requests, now }
    }

    /// Why the removal must stop, if it must.
    pub fn objection(&self, removal: &Removal, memory: &Memory) -> Option<Reason> {
        let requested =
            || by_operator(self.operator_requests, &removal.instance, &removal.pool, None).into_iter().next();
        let Some(host) = removal.host.as_ref().and_then(|name| self.host_use.cluster.host(name)) else {
            // A host that vanished between the reads was deleted by someone else, perhaps under a job.
            let vanished = removal.registered && removal.manner != Manner::HostOnly;
            return if vanished {
                Some(Reason::Changed)
            } else {
                let job = removal.host.as_ref().and_then(|name| self.host_use.without_host(name));
                job.or_else(requested).filter(|_| removal.manner != Manner::HostOnly)
            };
        };
        if removal.registered != (host.instance.as_ref() == Some(&removal.instance)) {
            return Some(Reason::Changed);
        }
        if !removal.registered && removal.manner == Manner::Forced {
            return host.reachable.then_some(Reason::Changed);
        }
        if !removal.registered {
            // Its daemon may be working under the entry of an earlier node with its name.
            let open = (is_stale(host, memory) && host.gate != Gate::Closed).then_some(Reason::NotClosedYet);
            let alive = memory.nodes.get(&removal.instance).is_none_or(|node| !node.settled);
            let may_borrow = alive && !self.host_use.cluster.quirks.nodes_join_themselves;
            let may_be_its = host.reachable || (may_borrow && self.host_use.started_since(host, removal.launched));
            return self
                .host_use
                .in_scheduler(host)
                .into_iter()
                .next()
                .or(open)
                .filter(|_| may_be_its)
                .or_else(requested);
        }
        let hold = match removal.manner {
            Manner::Forced => host.reachable.then_some(Reason::Changed),
            Manner::HostOnly => self.host_use.in_scheduler(host).into_iter().next(),
            Manner::Optional if !host.reachable => Some(Reason::Changed),
            Manner::Optional | Manner::Due => {
                let mut node = memory.nodes.get(&removal.instance).cloned().unwrap_or_default();
                if self.config.pool(&removal.pool).is_some_and(|pool| pool.keep_for_dependents) {
                    self.host_use.remember_jobs(host, &mut node);
                }
                self.host_use
                    .on_host(host, &node, self.config, &Timers::at(self.now), self.now)
                    .into_iter()
                    .next()
                    .or_else(requested)
            }
        };
        hold.or((host.gate != Gate::Closed).then_some(Reason::NotClosedYet))
    }
}
