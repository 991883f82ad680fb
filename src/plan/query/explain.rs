//! Why one job waits, or one host stays, with the arithmetic.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Planned;
use super::capacity::Turn;
pub use super::near_miss::NearMiss;
use crate::model::{
    Action, Backoff, Block, Cause, Charge, Cluster, Gate, Host, InstanceId, Interruption, Job, JobId, Misfit, Name,
    NodeReport, Order, Reason, RequestId, Shape, Spread, Stage, Start, Step, Time, all_told, count, names_agree, told,
};
use crate::plan::health::{backoff, pools};
use crate::plan::inventory::HostUse;
use crate::plan::matching::eligibility;
use crate::plan::matching::fit::{Candidate, Fitter, Need, Placement, nearest};
use crate::plan::scale_down::{Dependents, DependentsIndex};
use crate::plan::summary;
use crate::plan::tick::Timers;

/// After so many, the next type or zone is not expected to do better.
const REFUSALS_IN_A_ROW: usize = 3;

#[derive(Debug, Serialize)]
#[serde(tag = "subject", rename_all = "snake_case")]
pub enum Explanation {
    Job(JobExplanation),
    EndedJob(EndedJobExplanation),
    Host(HostExplanation),
}

#[derive(Debug, Serialize)]
pub struct JobExplanation {
    pub job: JobId,
    pub user: Name,
    /// What one task asks for, a phrase each.
    pub request: Vec<String>,
    pub running_tasks: u32,
    pub running_on: Vec<Name>,
    pub waiting: Vec<WaitingTasks>,
    pub waiting_since: Option<Time>,
    /// Hosts with the same verdict are one group.
    pub hosts: Vec<Verdict>,
    pub shapes: Vec<Verdict>,
    pub near_miss: Option<NearMiss>,
    /// What the next tick does for it.
    pub actions: Vec<Step>,
    pub expected_start: Option<Time>,
    /// It needs a new node, and the last tries to get one have failed. So no start is expected.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub launches_fail: bool,
    /// The cloud's recent refusals of types that could run it, the latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<RefusedLaunch>,
    /// If no node is launched for it, and it waits for others to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// The spot interruptions that have struck it, the earliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interruptions: Vec<JobInterruption>,
}

#[derive(Debug, Serialize)]
pub struct RefusedLaunch {
    pub at: Time,
    pub instance_type: Name,
    pub subnet: Option<Name>,
    pub said: Name,
}

#[derive(Debug, Serialize)]
pub struct JobInterruption {
    pub instance: InstanceId,
    pub host: Option<Name>,
    pub instance_type: Name,
    pub zone: Name,
    pub ends: Time,
    pub has_ended: bool,
    pub warned: Option<Time>,
    pub requeued: Option<Time>,
    /// While that is still to come.
    pub requeue_at: Option<Time>,
}

/// A job that has left the scheduler since an interruption struck it.
#[derive(Debug, Serialize)]
pub struct EndedJobExplanation {
    pub job: JobId,
    pub interruptions: Vec<JobInterruption>,
}

#[derive(Debug, Serialize)]
pub struct WaitingTasks {
    pub tasks: u32,
    #[serde(serialize_with = "told")]
    pub cause: Cause,
}

/// How a job fits some hosts, or one shape.
#[derive(Debug, Serialize)]
pub struct Verdict {
    pub names: Vec<Name>,
    pub slots: u32,
    pub idle: bool,
    /// The slots that one task can have on each now.
    pub room: u32,
    /// Empty if it fits now.
    #[serde(serialize_with = "all_told")]
    pub misfits: Vec<Misfit>,
    pub fits_when_empty: bool,
}

#[derive(Debug, Serialize)]
pub struct HostExplanation {
    pub host: Name,
    pub reachable: bool,
    /// `None` for a static host.
    pub node: Option<NodeReport>,
    #[serde(serialize_with = "all_told")]
    pub reasons: Vec<Reason>,
    pub actions: Vec<Step>,
    /// When it goes, if nothing but time keeps it.
    pub goes_at: Option<Time>,
    /// The tasks that it swallowed, if it is in quarantine.
    pub swallowed: Vec<Name>,
}

impl Planned<'_> {
    /// `subject` is a job's number, with or without a task, a server or a component after it, a host, or an instance.
    pub fn explain(self, subject: &str) -> Option<Explanation> {
        let job = self.job_called(subject).and_then(|id| self.explain_job(id)).map(Explanation::Job);
        job.or_else(|| self.explain_host(subject).map(Explanation::Host)).or_else(|| {
            let job = self.job_called(subject)?;
            let interruptions = Some(self.interruptions_of(job)).filter(|all| !all.is_empty())?;
            Some(Explanation::EndedJob(EndedJobExplanation { job, interruptions }))
        })
    }

    fn interruptions_of(self, job: JobId) -> Vec<JobInterruption> {
        let is_alive =
            |id: &InstanceId| self.plan.nodes.iter().any(|node| node.instance == *id && node.stage != Stage::Gone);
        let own = self.memory.health.interruptions.iter().filter(|it| it.jobs.contains(&job));
        own.map(|it| {
            let Interruption { instance, host, instance_type, zone, ends, warned, requeued, .. } = it.clone();
            let has_ended = !is_alive(&it.instance) || ends <= self.snapshot.now;
            let requeue_at = it.next.filter(|_| !has_ended).map(|_| it.requeue_at());
            JobInterruption { instance, host, instance_type, zone, ends, has_ended, warned, requeued, requeue_at }
        })
        .collect()
    }

    fn job_called(self, subject: &str) -> Option<JobId> {
        let digits = subject.split(['.', '_', '[']).next()?;
        // The components of a heterogeneous job are numbered one after another.
        let (first, offset) = digits.split_once('+').unwrap_or((digits, "0"));
        let id = JobId(first.parse::<u64>().ok()?.checked_add(offset.parse().ok()?)?);
        let of_task = self.snapshot.cluster.task_ids.iter().find(|(task, _)| *task == id);
        Some(of_task.map_or(id, |(_, array)| *array))
    }

    fn explain_job(self, id: JobId) -> Option<JobExplanation> {
        let Self { snapshot, memory, plan, .. } = self;
        let cluster = &snapshot.cluster;
        let runs = || cluster.running.iter().filter(|run| run.job == id);
        let job = cluster.waiting.iter().filter(|job| job.id == id).min_by_key(|job| job.block().is_some());
        let (owner, request) =
            job.map(|job| (job.owner, job.request)).or(runs().next().map(|run| (run.owner, run.request)))?;

        let own = plan.verdicts.iter().filter(|(index, ..)| cluster.waiting[*index].id == id);
        let own = own.map(|(index, tasks, cause)| (tasks, cause.in_full(&cluster.waiting[index], cluster)));
        let suspended = runs().filter_map(summary::suspension).map(|cause| (1, cause));
        let mut waiting: Vec<WaitingTasks> = Vec::new();
        for (tasks, cause) in own.chain(suspended) {
            match waiting.iter_mut().find(|known| known.cause == cause) {
                Some(known) => known.tasks = known.tasks.saturating_add(tasks),
                None => waiting.push(WaitingTasks { tasks, cause }),
            }
        }
        waiting.sort_by_key(|part| (!part.cause.is_served(), !part.cause.is_eligible()));
        let mut running_on: Vec<Name> = runs().flat_map(|run| &run.shares).map(|share| share.host.clone()).collect();
        running_on.sort();
        running_on.dedup();
        let eligible = job.filter(|_| waiting.iter().any(|part| part.cause.is_eligible()));
        // A part of a request fits much that the whole would not.
        let readable = job.filter(|job| !matches!(job.block(), Some(Block::Unreadable(_))));
        let shapes = readable.map(|job| self.on_shapes(job)).unwrap_or_default();
        // In a long queue the planner has the figures of the job's kind, which may be a little larger.
        for part in &mut waiting {
            if let Cause::NoShapeFits { shape, misfit } = &mut part.cause
                && let Some(exact) = shapes.iter().find(|it| it.names[0] == *shape).and_then(|it| it.misfits.first())
            {
                *misfit = exact.clone();
            }
        }
        let launching = waiting.iter().any(|part| part.cause == Cause::NodeLaunching);
        let actions = plan.actions.iter().filter(|step| match (&step.action, &step.reason) {
            (Action::Launch(order) | Action::Start(Start { instead_of: order, .. }), Reason::Demand { .. }) => {
                launching
                    && snapshot
                        .shape_in(order.market, &order.pool, &order.instance_type)
                        .is_some_and(|shape| shapes[shape].room > 0)
            }
            (_, Reason::MultiHostJob { job } | Reason::Awaited { job } | Reason::MakingRoom { job }) => *job == id,
            (_, Reason::Upcoming { job, .. }) => *job == id,
            (Action::Nudge { jobs } | Action::SendOnDemand { jobs }, _) => jobs.contains(&id),
            (Action::Warn { host } | Action::Requeue { host }, _) => running_on.contains(host),
            _ => false,
        });
        let actions: Vec<Step> = actions.cloned().collect();
        let start = waiting.first().and_then(|part| self.expected_start(&part.cause, &shapes));
        let starts_standby = actions.iter().any(|step| matches!(step.action, Action::Start(_)));
        let needs_launch = launching || waiting.iter().any(|part| matches!(part.cause, Cause::BackingOff { .. }));
        let refusals = if needs_launch { self.refusals(&shapes) } else { Vec::new() };
        let keeps_failing = launching
            && refusals
                .get(REFUSALS_IN_A_ROW - 1)
                .is_some_and(|it| plan.nodes.iter().all(|node| node.launched <= it.at));
        let launches_fail =
            start.is_some() && !starts_standby && (keeps_failing || self.launches_fail(&waiting[0].cause, &shapes));
        let hosts = readable.map(|job| self.on_hosts(job)).unwrap_or_default();
        let fitting = hosts.iter().filter(|group| group.fits_when_empty).flat_map(|group| &group.names);
        let turn = readable.zip(waiting.first()).and_then(|(job, part)| self.turn(job, &part.cause, fitting));
        Some(JobExplanation {
            job: id,
            interruptions: self.interruptions_of(id),
            user: cluster[owner].user.clone(),
            request: describe(cluster, request),
            running_tasks: runs().filter(|run| summary::suspension(run).is_none()).count() as u32,
            running_on,
            waiting_since: eligible
                .map(|job| eligibility::since(&memory.matching.eligibility, job, snapshot.now))
                .or(memory.matching.suspended_since.get(&id).copied()),
            hosts,
            turn,
            near_miss: self.near_miss(owner, request).filter(|_| job.is_none() || readable.is_some()),
            actions,
            expected_start: start.filter(|_| !launches_fail),
            launches_fail,
            refusals,
            shapes,
            waiting,
        })
    }

    fn fit(self, job: &Job, candidate: Candidate<'_>) -> Result<Placement, Misfit> {
        let cluster = &self.snapshot.cluster;
        let fitter = Fitter::new(cluster, self.snapshot.now);
        let ways = Need::of(cluster, job).map(|need| fitter.fit(need, candidate));
        nearest(ways, |placement| placement.slots).unwrap_or(Err(Misfit::WrongQueue))
    }

    fn verdict(self, job: &Job, name: Name, candidate: Candidate<'_>, shut: Option<Misfit>) -> Verdict {
        let when_empty = self.fit(job, Candidate { as_if_empty: true, ..candidate });
        let fits_when_empty = when_empty.is_ok();
        // What can never fit says more than what happens to be in use.
        let now = when_empty.and_then(|_| self.fit(job, candidate));
        Verdict {
            names: vec![name],
            slots: candidate.offer.slots().total as u32,
            idle: candidate.used_slots == 0,
            room: now.as_ref().ok().filter(|_| shut.is_none()).map_or(0, |placement| placement.slots),
            misfits: now.err().into_iter().chain(shut).collect(),
            fits_when_empty,
        }
    }

    fn on_hosts(self, job: &Job) -> Vec<Verdict> {
        let cluster = &self.snapshot.cluster;
        let host_use = HostUse::of(cluster, &[]);
        let mut groups: Vec<Verdict> = Vec::new();
        let mut by_wording = rustc_hash::FxHashMap::default();
        for host in &cluster.hosts {
            let candidate = Candidate::as_it_is(host, &host_use);
            let shut = if host.reachable {
                (host.gate != Gate::Open).then_some(Misfit::Closed)
            } else {
                Some(Misfit::Unreachable)
            };
            let verdict = self.verdict(job, host.name.clone(), candidate, shut);
            let wording: Vec<String> = verdict.misfits.iter().map(Misfit::to_string).collect();
            let key = (verdict.slots, verdict.idle, verdict.room, verdict.fits_when_empty, wording);
            let group = *by_wording.entry(key).or_insert(groups.len());
            match groups.get_mut(group) {
                Some(group) => group.names.push(host.name.clone()),
                None => groups.push(verdict),
            }
        }
        // Idle hosts are the ones that people wonder about.
        groups.sort_by_key(|group| std::cmp::Reverse((group.room > 0, group.idle, group.names.len())));
        groups
    }

    fn on_shapes(self, job: &Job) -> Vec<Verdict> {
        let shape_offers = self.shape_offers();
        let verdict = |(shape, offer): (&Shape, _)| self.verdict(job, shape.title(), Candidate::new_node(offer), None);
        self.snapshot.shapes.iter().zip(shape_offers.iter()).map(verdict).collect()
    }

    fn fitting(&self, shapes: &[Verdict]) -> impl Iterator<Item = &Shape> {
        self.snapshot.shapes.iter().zip(shapes).filter(|(_, verdict)| verdict.room > 0).map(|(shape, _)| shape)
    }

    fn launches_fail(self, cause: &Cause, shapes: &[Verdict]) -> bool {
        let health = &self.memory.health;
        match cause {
            Cause::FitsNow | Cause::FollowsBriefJob | Cause::NodeBooting => false,
            // Only `loadbalance` backs off without a failure.
            Cause::BackingOff { why, .. } => {
                health.backoffs.iter().any(|it| it.said == *why)
                    || self.fitting(shapes).any(|shape| health.trouble(&shape.pool).is_some())
            }
            _ => self.fitting(shapes).next().is_some() && self.fitting(shapes).all(|shape| self.is_refused(shape)),
        }
    }

    fn refusals(self, shapes: &[Verdict]) -> Vec<RefusedLaunch> {
        let fitting: FxHashSet<_> = self.fitting(shapes).map(|shape| (&shape.pool, &shape.instance_type)).collect();
        let own = self.memory.health.backoffs.iter().filter(|it| fitting.contains(&(&it.pool, &it.instance_type)));
        own.sorted_by_key(|it| std::cmp::Reverse(it.since))
            .cloned()
            .map(|Backoff { since, instance_type, subnet, said, .. }| RefusedLaunch {
                at: since,
                instance_type,
                subnet,
                said,
            })
            .collect()
    }

    /// In each of its pool's markets and subnets, and no node of the pool has been launched since.
    fn is_refused(self, shape: &Shape) -> bool {
        let Some(pool) = self.config.pool(&shape.pool) else { return false };
        let own = || self.plan.nodes.iter().filter(|node| node.pool == pool.name);
        let subnets = pool.subnets.iter().cloned().map(Some).chain(pool.subnets.is_empty().then_some(None));
        subnets.cartesian_product(pool.market.markets()).all(|(subnet, &market)| {
            let (pool, instance_type) = (shape.pool.clone(), shape.instance_type.clone());
            let order = Order { pool, instance_type, subnet, market, count: 1, job: None };
            let refused = backoff::last_refused(&self.memory.health, &order, &self.snapshot.catalogue);
            refused.is_some_and(|at| own().all(|node| node.launched <= at))
        })
    }

    fn expected_start(self, cause: &Cause, shapes: &[Verdict]) -> Option<Time> {
        let (now, fitting) = (self.snapshot.now, || self.fitting(shapes));
        let boot_time = |pool| pools::boot_time(&self.memory.health, pool);
        let boot = fitting().map(|shape| boot_time(&shape.pool)).min();
        let start_time = |pool| pools::start_time(&self.memory.health, pool);
        let is_useful = |pool: &Name, kind: &Name| fitting().any(|it| it.pool == *pool && it.instance_type == *kind);
        match cause {
            Cause::FitsNow => Some(now),
            Cause::FollowsBriefJob => Some(now + boot?),
            Cause::NodeLaunching => {
                let waits = self.plan.actions.iter().filter_map(|step| {
                    let order = step.action.order().filter(|order| is_useful(&order.pool, &order.instance_type))?;
                    Some(if let Action::Start(_) = step.action { start_time(&order.pool) } else { boot? })
                });
                Some(now + waits.max().or(boot)?)
            }
            Cause::NodeBooting => {
                let booting =
                    self.plan.nodes.iter().filter(|node| matches!(node.stage, Stage::Launching | Stage::Joining));
                let joins = booting.filter(|node| is_useful(&node.pool, &node.instance_type)).map(|node| {
                    let was_standby = self.memory.inventory.standbys.contains_key(&node.instance);
                    node.launched + if was_standby { start_time(&node.pool) } else { boot_time(&node.pool) }
                });
                Some(joins.max().unwrap_or(now + boot?).max(now))
            }
            Cause::BelowMinWait { until } | Cause::WaitsForStatic { until } | Cause::BackingOff { until, .. } => {
                Some(*until + boot?)
            }
            Cause::StartTime { at } => at.filter(|_| boot.is_some()),
            Cause::Reserved { until, .. } | Cause::RunsIntoReservation { until, .. } => Some(*until),
            Cause::StateLost => Some(now + self.memory.inventory.launch_wait + boot?),
            Cause::LaunchesPerTick { .. } => Some(now + self.config.interval + boot?),
            _ => None,
        }
    }

    pub fn explain_host(self, subject: &str) -> Option<HostExplanation> {
        let Self { config, snapshot, memory, plan } = self;
        let host: Option<&Host> = snapshot.cluster.host(subject);
        let is_subject = |node: &&NodeReport| match (host, &node.host) {
            (Some(host), Some(name)) => host.instance.is_some() && names_agree(name, &host.name),
            (_, name) => node.instance.0 == subject || name.as_ref().is_some_and(|name| names_agree(name, subject)),
        };
        // A name that was used again means the machine that has it now.
        let is_living = |node: &NodeReport| node.stage != Stage::Gone && !snapshot.unknown.contains(&node.instance);
        let node = plan.nodes.iter().filter(is_subject).max_by_key(|node| (is_living(node), node.launched));
        let name = host
            .map(|host| host.name.clone())
            .or(node.map(|node| node.host.clone().unwrap_or(node.instance.0.clone())))?;
        let mut reasons = node.map_or(vec![Reason::Static], |node| node.reasons.clone());
        if let Some(host) = host.filter(|_| node.is_none()) {
            let (host_use, index, now) =
                (HostUse::of(&snapshot.cluster, &[]), DependentsIndex::default(), snapshot.now);
            reasons.extend(Dependents::new(&host_use, &index).on_host(host, None, now, config, &Timers::at(now)));
        }
        let goes_at = match reasons.first() {
            Some(Reason::Idle { .. }) => Some(snapshot.now),
            Some(
                Reason::IdleUntil { until }
                | Reason::PaidUntil { until }
                | Reason::Quarantined { until }
                | Reason::KeptForInspection { until }
                | Reason::Standby { until: Some(until) },
            ) => Some(*until),
            _ => None,
        };
        let is_meant = |host: &Name| *host == name || node.is_some_and(|node| node.instance.0 == *host);
        reasons.extend(plan.alerts.iter().filter(|alert| alert.host().is_some_and(is_meant)).cloned());
        Some(HostExplanation {
            reachable: snapshot.cluster.host(&name).is_some_and(|host| host.reachable),
            node: node.cloned(),
            reasons,
            actions: plan.actions.iter().filter(|step| step.action.host() == Some(&name)).cloned().collect(),
            goes_at,
            swallowed: memory.health.quarantines.get(&name).map(|it| it.swallowed.clone()).unwrap_or_default(),
            host: name,
        })
    }
}

fn describe(cluster: &Cluster, request: RequestId) -> Vec<String> {
    let terms = cluster.terms_of(request);
    let layouts = terms.layouts.iter().map(|layout| {
        let spread = match layout.spread {
            _ if layout.slots == 1 => String::new(),
            Spread::OneHost => " on one host".into(),
            Spread::PerHost(slots) => format!(", {slots} on each host"),
            Spread::Anywhere(_) => " on any hosts".into(),
        };
        let environment = layout.environment.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        format!("{}{spread}{environment}", count(layout.slots, "slot"))
    });
    let mut phrases = vec![layouts.collect::<Vec<_>>().join(" or ")];
    phrases.extend(cluster[request].asks.iter().map(|ask| {
        let (name, amount) = (&cluster[ask.resource].name, cluster.quantity(ask.resource, ask.amount));
        let slots = terms.fewest_slots();
        let charge = match ask.charge {
            Charge::PerSlot if slots > 1 => {
                format!(" per slot ({slots} × {amount} = {})", cluster.quantity(ask.resource, ask.used(slots, true)))
            }
            Charge::PerTask(_) => " per task".into(),
            Charge::PerHost => " per host".into(),
            _ => String::new(),
        };
        format!("{name}={amount}{charge}{}", if ask.implied { " by default" } else { "" })
    }));
    phrases.extend(terms.labels.iter().map(|(resource, pattern)| format!("{}={pattern}", cluster[*resource].name)));
    phrases.extend(terms.places.iter().map(|place| match &place.host {
        Some(host) => format!("queue {}@{host}", place.queue),
        None => format!("queue {}", place.queue),
    }));
    phrases.extend(terms.host.iter().map(|host| format!("host {host}")));
    phrases.extend(terms.exclusive.then(|| "its hosts to itself".into()));
    phrases.extend(terms.most_hosts.map(|most| format!("at most {}", count(most, "host"))));
    let cpus = terms.cpus;
    let counts = [
        ("sockets", cpus.sockets),
        ("cores per socket", cpus.cores_per_socket),
        ("threads per core", cpus.threads_per_core),
        ("tasks per socket", cpus.tasks_per_socket),
        ("tasks per core", cpus.tasks_per_core),
        ("slots per host", cpus.slots_per_host),
    ];
    phrases.extend(counts.iter().filter(|(_, value)| *value > 0).map(|(name, value)| format!("{name}={value}")));
    phrases.extend(terms.part_of.map(|whole| format!("other hosts than the other parts of job {whole}")));
    phrases.retain(|phrase| !phrase.is_empty());
    phrases
}
