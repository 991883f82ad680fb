//! A node that must go, or whose instance has gone already.

use itertools::chain;

use super::NodeStep;
use crate::model::{Action, Gate, Host, JobId, Manner, Name, OperatorAction, Reason, Run, ScheduledEvent, Span, Stage};
use crate::plan::inventory::Node;
use crate::plan::operator::kept_by_operator;

/// How long before a scheduled event a node that is still in use needs a person.
const WARNING_OF_EVENT: Span = Span::hours(24);

impl NodeStep<'_, '_> {
    /// A node that must go takes no new work, and goes once nothing holds it.
    pub(super) fn see_out(&mut self, must_go: &Reason, inspected: &mut Vec<Name>) -> Vec<Reason> {
        let node = self.node;
        let forced = self.tick.requests.about(&node.id().0, |kind| matches!(kind, OperatorAction::ForceRemove { .. }));
        if let Some(request) = forced.filter(|_| node.entry().is_some_and(|host| !host.reachable)) {
            return vec![self.remove(Manner::Forced, Reason::Forced { by: request.signature() })];
        }
        let mut reasons = self.reasons_to_stay();
        reasons.extend(self.inspection(must_go, inspected));
        let is_decided = node.life.is_retired() || node.is_off_duty();
        let in_grace = node.stage == Stage::Unreachable && !is_decided && !self.grace_is_over();
        if reasons.is_empty() && !in_grace {
            return match is_decided || !node.life.has_joined() {
                true => vec![self.remove(Manner::Due, must_go.clone())],
                false => self.remove_unless_vetoed(Manner::Due, must_go.clone()),
            };
        }
        if let Some(host) = node.host {
            // Work that can run nowhere else would wait for ever on a closed host, and keep it for ever.
            let patient = matches!(
                must_go,
                Reason::Drained { .. }
                    | Reason::Emptying
                    | Reason::MakingRoom { .. }
                    | Reason::MakingRoomForSuccessor { .. }
                    | Reason::Outdated { .. }
                    | Reason::ScheduledEvent { .. }
            );
            let bound = |reason: &&Reason| match reason {
                Reason::NamedByJob { .. } => true,
                Reason::Reservation { name } => !host.offer.traits.windows.iter().any(|window| window.name == *name),
                Reason::SuspendedJob { .. } => {
                    self.tick.cluster().quirks.resumes_only_on_open_hosts
                        && !reasons.iter().any(|other| matches!(other, Reason::RunningJob { .. }))
                }
                _ => false,
            };
            match reasons.iter().find(bound).filter(|_| patient && node.stage != Stage::Quarantined) {
                Some(reason) => self.open(host, reason.clone()),
                None => self.close(host, must_go),
            }
        } else if let Some(entry) = node.borrowed_host.filter(|entry| entry.reachable) {
            self.close_stale_name_holder(must_go);
            self.decided.alert(Reason::NameTaken { host: entry.name.clone(), instance: node.id().clone() });
        }
        let since = node.unreachable_since;
        if let Some(since) = since.filter(|_| (node.busy || node.borrowed_host.is_some()) && self.grace_is_over()) {
            // Its name is also another's.
            let host = node.host.map_or(&node.id().0, |host| &host.name).clone();
            self.decided.alert(Reason::BusyAndUnreachable { host, since });
        }
        if let Some((host, ScheduledEvent { kind, at })) = node.host.zip(node.instance.status.event)
            && self.tick.timers.passed(at - WARNING_OF_EVENT)
        {
            self.decided.alert(Reason::BusyBeforeEvent { host: host.name.clone(), event: kind, at });
        }
        if reasons.is_empty() {
            reasons = self.wait_for_return();
        }
        // A quarantine is also what keeps it.
        if !reasons.contains(must_go) {
            reasons.push(must_go.clone());
        }
        reasons
    }

    fn grace_is_over(&self) -> bool {
        let since = self.node.unreachable_since;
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
    pub(super) fn clean_up(&mut self, must_go: &Reason) -> Vec<Reason> {
        let node = self.node;
        let stopped = !node.is_gone();
        let mut reasons = node.host.map(|host| self.dependents.in_scheduler(host)).unwrap_or_default();
        if stopped {
            reasons.extend(kept_by_operator(self.tick, node));
        }
        if let Some((host, job)) = node.host.filter(|_| !stopped).and_then(|host| Some((host, self.would_fail(host)?)))
        {
            reasons.push(Reason::NamedByJob { job });
            self.decided.alert(Reason::NamesLostHost { host: host.name.clone(), job });
        }
        match node.host {
            None if !stopped => {}
            _ if reasons.is_empty() => {
                drop(self.remove(if stopped { Manner::Due } else { Manner::HostOnly }, must_go.clone()))
            }
            None => {}
            Some(host) => {
                let stays_open = self.tick.cluster().quirks.reserved_hosts_stay_open
                    && !self.situation.fleet.host_use.reservations(host).is_empty();
                if !stays_open {
                    self.close(host, must_go);
                }
                // Until a stopped instance's host is closed, a live job may start there before the eviction.
                let is_in_doubt = stopped && ((host.gate != Gate::Closed && !stays_open) || self.may_run_again(host));
                if node.busy && !self.has_borrower(host) && !is_in_doubt {
                    self.decided.act(Action::Evict { host: host.name.clone() }, must_go.clone());
                }
            }
        }
        reasons.insert(0, must_go.clone());
        reasons
    }

    /// The waiting job that deleting a dead host would end. A newer node of that name will run it instead.
    fn would_fail(&self, host: &Host) -> Option<JobId> {
        let (fleet, quirks) = (self.situation.fleet, &self.tick.cluster().quirks);
        let job = fleet.host_use.named_by(host).filter(|_| quirks.fails_jobs_of_deleted_hosts)?;
        let wants_name = |other: &Node<'_>| other.name_holder.is_some_and(|taken| taken.name == host.name);
        (!fleet.nodes_called(&host.name).any(wants_name)).then_some(job)
    }

    /// Somebody may have started the instance again, which a listing shows only later. Its jobs are surely dead if they
    /// began before the stop, or so long ago that the listing is newer.
    fn may_run_again(&self, host: &Host) -> bool {
        let (tick, stopped) = (self.tick, self.node.instance.ended);
        let may_live = |run: &&Run| {
            stopped.is_none_or(|at| run.started >= at)
                && !tick.timers.passed(run.started + tick.config.cloud.listing_lag)
        };
        self.situation.fleet.host_use.runs(host).iter().any(may_live)
    }

    /// A newer instance with the same name may have taken jobs under the dead one's entry. While that is open, it may
    /// take one between this reading and the eviction.
    fn has_borrower(&self, host: &Host) -> bool {
        let fleet = self.situation.fleet;
        let mut launches = chain!(
            fleet.nodes_called(&host.name).filter(|other| other.is_alive()).map(|other| other.instance.launched),
            // An instance that is not listed has a name that nobody knows.
            fleet.unlisted_since,
            (fleet.has_nameless_nodes || fleet.may_be_incomplete).then_some(self.node.instance.launched),
        );
        launches.any(|launched| host.gate != Gate::Closed || fleet.host_use.started_since(host, launched))
    }
}
