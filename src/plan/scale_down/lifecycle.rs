//! Moving each node one step along its life, and saying why it stays or goes.

use itertools::{Itertools, chain};
use rustc_hash::FxHashMap;

use super::holds;
use crate::config::Billing;
use crate::model::{
    Action, Condition, Gate, Host, JobId, Manner, Name, OperatorAction, Reason, Removal, Span, Stage, Time, names_agree,
};
use crate::plan::context::Context;
use crate::plan::cost_policy::Advice;
use crate::plan::health::pools;
use crate::plan::inventory::fleet::{Fleet, Node};
use crate::plan::matching::supply::Claims;
use crate::plan::matching::windows;

const DEFAULT_IDLE_AFTER: Span = Span::minutes(1);
/// The longest that a veto stands before the site's command is asked again.
const VETO_STANDS: Span = Span::minutes(1);
/// A node billed by the hour is removed this long before its next hour, to be safely ahead of it.
const END_OF_HOUR: Span = Span::minutes(5);
/// How long a call to the cloud may still take effect after its caller has gone.
const LONGEST_IN_FLIGHT: Span = Span::minutes(1);
/// A node that has come back more often than this ends jobs too often, so it is replaced.
const MOST_RESUMES: u32 = 5;

pub fn advance(tick: &mut Context<'_>, fleet: &Fleet<'_>, claims: &Claims, advice: &[Advice]) {
    let mut serving: FxHashMap<&Name, u32> = FxHashMap::default();
    for node in fleet.nodes.iter().filter(|node| node.is_usable()) {
        *serving.entry(&node.instance.tags.pool).or_default() += 1;
    }
    let is_ending = |node: &&Node<'_>| node.busy && (node.stage == Stage::Gone || node.instance.interrupted);
    let mut ending: Vec<&Node<'_>> = fleet.nodes.iter().filter(is_ending).collect();
    let mut inspected = Vec::new();
    let mut reasons = vec![Vec::new(); fleet.nodes.len()];
    // The outdated and the dearest go first, so that a pool's minimum is made of the others.
    let rank = |node: &Node<'_>| (node.outdated.is_none(), node.price.unwrap_or(node.cores.into()));
    let order = fleet.nodes.iter().map(rank).enumerate();
    for (index, _) in order.sorted_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1))) {
        let node = &fleet.nodes[index];
        if let (Some(host), Some(memory)) = (node.host, tick.memory.nodes.get_mut(node.id())) {
            if node.pool.is_some_and(|pool| pool.keep_for_dependents) {
                fleet.host_use.remember_jobs(host, memory);
            } else {
                memory.ran.clear();
                memory.unseen_jobs = None;
            }
        }
        let mut step = NodeStep { tick, fleet, node, advice: &advice[index] };
        reasons[index] = match (&node.must_go, node.host) {
            (Some(reason @ Reason::TagNotUnderstood { .. }), _) => {
                step.tick.alert(reason.clone());
                vec![reason.clone()]
            }
            (Some(must_go), _) if node.stage == Stage::Gone => step.clean_up(must_go),
            _ if node.unknown => vec![Reason::NotListed],
            (Some(must_go), _) => step.see_out(must_go, &mut inspected),
            (None, _) if node.is_booting() => step.boot(),
            (None, Some(host)) if node.is_usable() => {
                let awaited = claims.of(index).map(|claim| Reason::Awaited { job: claim.job });
                step.serve(host, awaited.or_else(|| stand_by(node, &mut ending)), &mut serving)
            }
            (None, Some(host)) if node.disabled => step.serve_out(host, &mut serving),
            (None, _) => {
                step.resume();
                step.wait_for_return()
            }
        };
    }
    crate::plan::query::summary::report_nodes(tick, fleet, reasons);
}

/// One idle node stays for each of its pool whose jobs are about to be back in the queue.
fn stand_by(node: &Node<'_>, ending: &mut Vec<&Node<'_>>) -> Option<Reason> {
    let index = ending.iter().position(|other| !node.busy && other.in_pool(&node.instance.tags.pool))?;
    Some(Reason::StandsBy { instance: ending.swap_remove(index).id().clone() })
}

struct NodeStep<'t, 'a, 'f> {
    tick: &'t mut Context<'a>,
    fleet: &'f Fleet<'f>,
    node: &'f Node<'f>,
    advice: &'f Advice,
}

impl<'f> NodeStep<'_, '_, 'f> {
    fn boot(&mut self) -> Vec<Reason> {
        let node = self.node;
        // The site's command may be what the node needs before it can join.
        let hands_off =
            self.tick.cluster().quirks.nodes_join_themselves && self.tick.config.scheduler.before_register.is_none();
        if let Some(name) = node.name.clone().filter(|_| node.shape.is_some()) {
            match node.host {
                Some(host) if !host.half_registered => self.open(host, Reason::Booted),
                None if node.name_holder.is_some() => {
                    self.tick.alert(Reason::NameTaken { host: name, instance: node.id().clone() });
                }
                None if hands_off => {}
                _ if self.may_be_ending() => {}
                _ => self.tick.act(Action::Register { host: name, instance: node.id().clone() }, Reason::Booted),
            }
        }
        node.deadline.map(|until| Reason::Booting { until }).into_iter().collect()
    }

    /// It may have been retired in a tick that the state does not tell of, with its tag lagging and
    /// its terminate on the way. So such a call is given the time to arrive.
    fn may_be_ending(&self) -> bool {
        let (tick, cloud) = (&self.tick, &self.tick.config.cloud);
        let in_flight = cloud.timeout.min(LONGEST_IN_FLIGHT);
        let since = tick.memory.nodes.get(self.node.id()).and_then(|memory| memory.expected_since);
        let forgotten = tick.memory.launch_wait > cloud.listing_lag.less(in_flight);
        forgotten || (self.node.orphaned && since.is_some_and(|since| !tick.timers.passed(since + in_flight)))
    }

    /// A healthy node stays for as long as anything holds it.
    fn serve(&mut self, host: &Host, awaited: Option<Reason>, serving: &mut FxHashMap<&'f Name, u32>) -> Vec<Reason> {
        let node = self.node;
        let mut holds = self.holds();
        let starving = self.tick.memory.starving;
        let memory = self.tick.memory.nodes.entry(node.id().clone()).or_default();
        memory.making_room &= starving.is_some();
        if let Some(job) = starving.filter(|_| memory.making_room) {
            return self.see_out(&Reason::MakingRoom { job }, &mut Vec::new());
        }
        memory.veto.take_if(|_| node.busy);
        let idle_since = memory.idle_since.unwrap_or(self.tick.snapshot.now);
        holds.extend(awaited.iter().chain(&node.on_trial).cloned());
        let pool = &node.instance.tags.pool;
        if holds.is_empty() {
            let min_nodes = node.pool.map_or(0, |pool| pools::min_nodes(self.tick, pool));
            holds.extend(
                (!node.disabled && *serving.entry(pool).or_default() <= min_nodes)
                    .then_some(Reason::MinNodes { min_nodes })
                    .or_else(|| self.too_early(idle_since))
                    .or_else(|| crate::plan::operator::pace::hold(self.tick, node.instance.launched)),
            );
        }
        if let Some(hold) = holds.first() {
            if host.half_registered {
                self.tick
                    .act(Action::Register { host: host.name.clone(), instance: node.id().clone() }, Reason::Booted);
            }
            // Any other hold is for something that may need the host open.
            let only_works = holds.iter().all(|it| matches!(it, Reason::RunningJob { .. } | Reason::IdleUntil { .. }));
            match self.advice.close.clone().filter(|_| only_works) {
                Some(reason) => {
                    self.close(host, &reason);
                    holds.push(reason);
                }
                None => self.open(host, hold.clone()),
            }
            return holds;
        }
        let reasons =
            self.remove_unless_vetoed(Manner::Optional, Reason::Idle { idle_for: self.tick.now() - idle_since });
        match reasons.first() {
            Some(veto @ Reason::Veto { .. }) if reasons.len() == 1 => self.open(host, veto.clone()),
            _ => *serving.entry(pool).or_default() -= u32::from(!node.disabled),
        }
        reasons
    }

    /// A disabled node is no capacity, so it stays only as long as any idle or busy node would.
    fn serve_out(&mut self, host: &Host, serving: &mut FxHashMap<&'f Name, u32>) -> Vec<Reason> {
        let why = match self.node.condition {
            Some(Condition::Disabled(why)) => why.clone(),
            _ => "its queues are disabled or in error state there".into(),
        };
        let mut reasons = self.serve(host, None, serving);
        reasons.push(Reason::Disabled { why });
        reasons
    }

    fn resume(&mut self) {
        let Some(host) = self.node.host.filter(|_| self.node.condition == Some(&Condition::Returned)) else { return };
        let memory = self.tick.memory.nodes.entry(self.node.id().clone()).or_default();
        if memory.resumed < MOST_RESUMES {
            memory.resumed += 1;
            self.tick.act(Action::Resume { host: host.name.clone() }, Reason::Returned);
        }
    }

    fn idle_after(&self) -> Span {
        self.tick.config.idle_after(self.node.pool).unwrap_or(DEFAULT_IDLE_AFTER)
    }

    fn too_early(&self, idle_since: Time) -> Option<Reason> {
        if self.node.host.is_some_and(|host| windows::is_last_chance(self.tick, host)) {
            return None;
        }
        let until = self.advice.idle_until.unwrap_or(idle_since + self.idle_after());
        if !self.tick.timers.passed(until) {
            return Some(Reason::IdleUntil { until });
        }
        let billing = self.node.pool.map(|pool| pool.billing).filter(|billing| *billing == Billing::Hourly)?;
        let launched = self.node.instance.launched;
        let margin = END_OF_HOUR.max(self.tick.config.interval * 2);
        let until = launched + billing.billed(self.tick.now() - launched) - margin;
        (!self.tick.timers.passed(until)).then_some(Reason::PaidUntil { until })
    }

    fn wait_for_return(&mut self) -> Vec<Reason> {
        let since = self.tick.memory.nodes.get(self.node.id()).and_then(|memory| memory.unreachable_since);
        let grace = since.map(|since| Reason::Grace { until: since + self.tick.config.lost_nodes.grace });
        let rebooting = (self.node.condition == Some(&Condition::Rebooting)).then_some(Reason::Rebooting);
        chain!(grace, rebooting, self.holds()).collect()
    }

    /// A node that must go takes no new work, and goes once nothing holds it.
    fn see_out(&mut self, must_go: &Reason, inspected: &mut Vec<Name>) -> Vec<Reason> {
        let node = self.node;
        let forced =
            self.tick.request(|kind| matches!(kind, OperatorAction::ForceRemove { instance } if instance == node.id()));
        if let Some(request) = forced.filter(|_| node.entry().is_some_and(|host| !host.reachable)) {
            return vec![self.remove(Manner::Forced, Reason::Forced { by: request.signature() })];
        }
        let mut holds = self.holds();
        holds.extend(self.inspection(must_go, inspected));
        let retired = self.tick.memory.nodes.get(node.id()).is_some_and(|memory| memory.retired);
        let in_grace = node.stage == Stage::Unreachable && !retired && !self.grace_is_over();
        if holds.is_empty() && !in_grace {
            return match retired || !self.has_joined() {
                true => vec![self.remove(Manner::Due, must_go.clone())],
                false => self.remove_unless_vetoed(Manner::Due, must_go.clone()),
            };
        }
        if let Some(host) = node.host {
            // Work that can run nowhere else would wait for ever on a closed host, and keep it for ever.
            let patient = matches!(
                must_go,
                Reason::Drained { .. } | Reason::Emptying | Reason::MakingRoom { .. } | Reason::Outdated { .. }
            );
            let bound = |hold: &&Reason| match hold {
                Reason::NamedByJob { .. } => true,
                Reason::Reservation { name } => !host.offer.traits.windows.iter().any(|window| window.name == *name),
                Reason::SuspendedJob { .. } => {
                    self.tick.cluster().quirks.resumes_only_on_open_hosts
                        && !holds.iter().any(|other| matches!(other, Reason::RunningJob { .. }))
                }
                _ => false,
            };
            match holds.iter().find(bound).filter(|_| patient && node.stage != Stage::Quarantined) {
                Some(hold) => self.open(host, hold.clone()),
                None => self.close(host, must_go),
            }
        } else if let Some(entry) = node.borrowed_host.filter(|entry| entry.reachable) {
            self.close_stale_name_holder(must_go);
            self.tick.alert(Reason::NameTaken { host: entry.name.clone(), instance: node.id().clone() });
        }
        let since = self.tick.memory.nodes.get(node.id()).and_then(|memory| memory.unreachable_since);
        if let Some(since) = since.filter(|_| (node.busy || node.borrowed_host.is_some()) && self.grace_is_over()) {
            // Its name is also another's.
            let host = node.host.map_or(&node.id().0, |host| &host.name).clone();
            self.tick.alert(Reason::BusyAndUnreachable { host, since });
        }
        if holds.is_empty() {
            holds = self.wait_for_return();
        }
        holds.push(must_go.clone());
        holds
    }

    fn has_joined(&self) -> bool {
        self.tick.memory.nodes.get(self.node.id()).is_some_and(|memory| memory.joined)
    }

    fn grace_is_over(&self) -> bool {
        let since = self.tick.memory.nodes.get(self.node.id()).and_then(|memory| memory.unreachable_since);
        since.is_some_and(|since| self.tick.timers.passed(since + self.tick.config.lost_nodes.grace))
    }

    /// A broken node is kept for a while, so that someone can look at it.
    fn inspection(&self, must_go: &Reason, inspected: &mut Vec<Name>) -> Option<Reason> {
        let (node, tick) = (self.node, &self.tick);
        match must_go {
            Reason::Quarantined { until } => (!tick.timers.passed(*until)).then(|| must_go.clone()),
            Reason::BootTimeout { .. } | Reason::Rejected { .. } => {
                let pool = node.pool.filter(|pool| !inspected.contains(&pool.name))?;
                let until = node.deadline.unwrap_or(node.instance.launched) + pool.keep_failed_boot?;
                (!tick.timers.passed(until)).then(|| {
                    inspected.push(pool.name.clone());
                    Reason::KeptForInspection { until }
                })
            }
            _ => None,
        }
    }

    /// The instance is gone or stopped: its jobs are freed, and then its host goes.
    fn clean_up(&mut self, must_go: &Reason) -> Vec<Reason> {
        let node = self.node;
        let stopped = !node.is_gone();
        let mut holds = node.host.map(|host| self.fleet.host_use.in_scheduler(host)).unwrap_or_default();
        if stopped {
            holds.extend(self.requested());
        }
        if let Some((host, job)) = node.host.filter(|_| !stopped).and_then(|host| Some((host, self.would_fail(host)?)))
        {
            holds.push(Reason::NamedByJob { job });
            self.tick.alert(Reason::NamesLostHost { host: host.name.clone(), job });
        }
        match node.host {
            None if !stopped => drop(self.tick.memory.nodes.remove(node.id())),
            _ if holds.is_empty() => {
                drop(self.remove(if stopped { Manner::Due } else { Manner::HostOnly }, must_go.clone()))
            }
            None => {}
            Some(host) => {
                if !self.tick.cluster().quirks.reserved_hosts_stay_open
                    || self.fleet.host_use.reservations(host).is_empty()
                {
                    self.close(host, must_go);
                }
                if node.busy && !self.has_borrower(host) {
                    self.tick.act(Action::Evict { host: host.name.clone() }, must_go.clone());
                }
            }
        }
        holds.insert(0, must_go.clone());
        holds
    }

    /// The waiting job that deleting a dead host would end. A newer node of that name will run it instead.
    fn would_fail(&self, host: &Host) -> Option<JobId> {
        let job =
            self.fleet.host_use.named_by(host).filter(|_| self.tick.cluster().quirks.fails_jobs_of_deleted_hosts)?;
        let wants_name = |other: &Node<'_>| other.name_holder.is_some_and(|taken| taken.name == host.name);
        (!self.fleet.nodes.iter().any(wants_name)).then_some(job)
    }

    /// A newer instance with the same name may have taken jobs under the dead one's entry.
    fn has_borrower(&self, host: &Host) -> bool {
        let is_name_holder = |other: &&Node<'_>| other.name.as_ref().is_some_and(|name| names_agree(name, &host.name));
        let name_holders = self.fleet.nodes.iter().filter(|other| other.is_alive()).filter(is_name_holder);
        // An instance that is not listed has a name that nobody knows.
        let memory = &self.tick.memory;
        let nameless = self.fleet.nodes.iter().any(|other| other.is_alive() && other.name.is_none());
        let mut launches = chain!(
            name_holders.map(|other| other.instance.launched),
            memory.launches.iter().map(|launch| launch.first_sent),
            (nameless || memory.launch_wait > Span::ZERO).then_some(self.node.instance.launched),
        );
        launches.any(|launched| self.fleet.host_use.started_since(host, launched))
    }

    fn holds(&self) -> Vec<Reason> {
        let (node, tick) = (self.node, &self.tick);
        let on_host = node.host.zip(tick.memory.nodes.get(node.id()));
        let on_host = on_host
            .map(|(host, memory)| self.fleet.host_use.on_host(host, memory, tick.config, &tick.timers, tick.now()));
        let mut holds = on_host.unwrap_or_default();
        if let (None, Some(name)) = (node.host, &node.name) {
            holds.extend(node.borrowed_host.iter().flat_map(|entry| self.fleet.host_use.in_scheduler(entry)));
            holds.extend(self.fleet.host_use.without_host(name));
        }
        holds.append(&mut self.requested());
        holds
    }

    fn requested(&self) -> Vec<Reason> {
        let tags = &self.node.instance.tags;
        holds::by_operator(&self.tick.snapshot.operator_requests, self.node.id(), &tags.pool, tags.pinned.as_ref())
    }

    fn remove_unless_vetoed(&mut self, manner: Manner, reason: Reason) -> Vec<Reason> {
        let Some(veto) = self.tick.memory.nodes.get(self.node.id()).and_then(|memory| memory.veto.clone()) else {
            return vec![self.remove(manner, reason)];
        };
        let mut reasons = vec![Reason::Veto { said: veto.said }];
        if veto.at > self.tick.now() || self.tick.timers.passed(veto.at + self.idle_after().min(VETO_STANDS)) {
            reasons.push(self.remove(manner, reason));
        }
        reasons
    }

    fn remove(&mut self, manner: Manner, reason: Reason) -> Reason {
        let node = self.node;
        self.close_stale_name_holder(&reason);
        let removal = Removal {
            instance: node.id().clone(),
            pool: node.instance.tags.pool.clone(),
            host: node.name.clone(),
            registered: node.host.is_some(),
            launched: node.instance.launched,
            manner,
        };
        self.tick.act(Action::Remove(removal), reason.clone());
        reason
    }

    /// Its daemon may be taking jobs under the entry of an earlier node with the same name.
    fn close_stale_name_holder(&mut self, reason: &Reason) {
        if let Some(host) =
            self.node.name_holder.filter(|host| host.reachable && holds::is_stale(host, self.tick.memory))
        {
            self.close(host, reason);
        }
    }

    fn open(&mut self, host: &Host, reason: Reason) {
        if host.gate != Gate::Open {
            self.tick.act(Action::Open { host: host.name.clone() }, reason);
        }
    }

    fn close(&mut self, host: &Host, reason: &Reason) {
        let quarantining =
            |action: &Action| matches!(action, Action::Quarantine { host: name, .. } if *name == host.name);
        if host.gate != Gate::Closed && !self.tick.plan.actions.iter().any(|step| quarantining(&step.action)) {
            self.tick.act(Action::Close { host: host.name.clone() }, reason.clone());
        }
    }
}
