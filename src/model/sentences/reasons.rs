//! The sentence of each reason. It reads alone and after "because", and "it" is the node. An alert gives
//! its fix after a last semicolon, where `check` looks for it.

use std::fmt::{self, Display, Formatter};

use crate::model::{Hook, Money, Reason, count};

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetUpDiffers => {
                f.write_str("the scheduler's settings for gridtide are missing or differ from the configuration")
            }
            Self::Demand { slots } => {
                write!(f, "no free or booting node has room for {}", count(slots, "waiting slot"))
            }
            Self::MultiHostJob { job } => write!(f, "job {job} needs several hosts at once"),
            Self::BelowMinNodes { min_nodes } => write!(f, "the pool is below its min_nodes of {min_nodes}"),
            Self::Replacement { instance } => write!(f, "it replaces {instance}, which EC2 is about to interrupt"),
            Self::Successor { instance } => {
                write!(f, "an up-to-date node must join before the outdated {instance} is removed")
            }
            Self::OnTrial { by } => write!(f, "{by} is testing the pool with `gridtide launch --test`"),
            Self::Requested { by, until } => write!(f, "it was requested until {until} by {by}"),
            Self::Upcoming { job, at } => write!(f, "job {job} is expected to need it at {at}"),
            Self::Spare => f.write_str(
                "jobs for this instance type keep arriving, so a spare node is launched ahead of the next one",
            ),
            Self::Unanswered => f.write_str("EC2 did not answer an earlier attempt at this launch or start"),
            Self::Booted => f.write_str("its instance is running, and the scheduler does not list it yet"),
            Self::TooLongForSpot => f.write_str("a job that cannot be requeued may not run on spot for longer than on_demand_over"),
            Self::RoomForDeferred => f.write_str("there is now room for jobs that the scheduler had deferred"),
            Self::Idle { idle_for } => write!(f, "it has been idle for {idle_for}"),
            Self::BootTimeout { timeout } => write!(f, "it did not join within {timeout} (boot_timeout)"),
            Self::JoinedDisabled => {
                f.write_str("its queues were disabled when it joined, for example by a health check")
            }
            Self::Rejected { why } => write!(f, "the scheduler rejects it: {why}"),
            Self::Returned => {
                f.write_str("it responds again after a reboot or an outage, and nothing else is wrong with it")
            }
            Self::Orphan => f.write_str("its host was deleted from the scheduler and did not register again"),
            Self::InstanceGone { detail } => write!(f, "EC2 reports that its instance is gone ({detail})"),
            Self::Interrupted => f.write_str("EC2 has given notice that it will interrupt the instance"),
            Self::FailsChecks => f.write_str("its instance fails EC2's status checks"),
            Self::ScheduledEvent { event, at } => write!(f, "EC2 has scheduled its instance for {event} at {at}"),
            Self::Unreachable { silent_for } => write!(f, "it has been unreachable for {silent_for}"),
            Self::Drained { by } => write!(f, "it was drained by {by}"),
            Self::Forced { by } => write!(f, "its removal was forced by {by}"),
            Self::KeptForLargeJobs => {
                f.write_str("it is kept for large jobs, so that a small job does not keep this large node running")
            }
            Self::Consolidating => f.write_str(
                "it is at most half full, so it is closed to let it empty and be removed, unless a waiting job needs it \
                 (scale_down.consolidate)",
            ),
            Self::Emptying => f.write_str("the cluster is being drained to zero nodes"),
            Self::MakingRoom { job } => write!(
                f,
                "job {job} fits no existing node, and a node for it can be launched only once this one is gone"
            ),
            Self::Outdated { why } => write!(f, "{why}, so it is being replaced"),
            Self::MakingRoomForSuccessor { why } => {
                write!(f, "{why}, and its pool is at max_nodes, so it goes first to make room for an up-to-date node")
            }
            Self::Unguarded => f.write_str(
                "the scheduler would let jobs onto it that its pool's users, projects, requires or strict_queues \
                 exclude",
            ),
            Self::Retired => f.write_str("its instance is tagged for termination, which cannot be undone"),
            Self::BlackHole { swallowed } => write!(
                f,
                "it is a black hole: {} ended there right after starting, unlike on other hosts",
                count(swallowed, "job")
            ),
            Self::QueueError { queue } => write!(f, "its queue {queue} is in error state"),
            Self::Stopping => f.write_str("it was idle, and is on its way to being a standby"),
            Self::StandbyNotKept { why } => write!(f, "{why}, so it is not kept as a standby"),
            Self::StandbyOutdated { why } => write!(f, "{why}, so it is not kept as a standby"),
            Self::StandbyFailed { said } => write!(f, "it failed as a standby: {said}"),
            Self::StandbyDidNotStart { instance } => write!(f, "EC2 refused to start the standby {instance}"),
            Self::NotTaggedYet => f.write_str("EC2 does not yet show the tag that marks it as a standby"),
            Self::Standby { until: None } => f.write_str("it is stopped, and is started when a job needs it"),
            Self::Standby { until: Some(until) } => {
                write!(f, "it is stopped, and is started if a job needs it before {until} (standby)")
            }
            Self::StandbysUnavailable { pool, said } => write!(
                f,
                "pool {pool} terminates its idle nodes and keeps no standbys: {said}; see that gridtide has the policy \
                 that `gridtide print iam-policy` prints and that a node joins again after a stop, then run `gridtide \
                 resume {pool}`"
            ),
            Self::QuarantineOver => f.write_str("its quarantine is over"),
            Self::Released { by } => write!(f, "it was released by {by}"),
            Self::RequestFulfilled => f.write_str("the request is complete, or its node is gone"),
            Self::RunningJob { job, tasks: 1 } => write!(f, "it runs job {job}"),
            Self::RunningJob { job, tasks } => write!(f, "it runs {tasks} tasks, such as job {job}"),
            Self::SuspendedJob { job } => write!(f, "it holds the suspended job {job}"),
            Self::Occupied => f.write_str("the scheduler shows it as in use"),
            Self::Reservation { name } => write!(f, "reservation {name} holds slots on it"),
            Self::Planned { job } => write!(f, "the scheduler is keeping it free for waiting job {job}"),
            Self::Disabled { why } => {
                write!(f, "it is out of service in the scheduler ({why}), so it does not count towards min_nodes")
            }
            Self::Rebooting => f.write_str("it is down for a reboot"),
            Self::NamedByJob { job } => write!(f, "waiting job {job} asks for this host by name"),
            Self::Client { until } => write!(
                f,
                "a DRMAA or qsub -sync client is connected from it, which keeps it until {until} \
                 (scale_down.client_hold)"
            ),
            Self::Dependent { job, ran } => {
                write!(f, "job {job} depends on job {ran}, which ran there (keep_for_dependents)")
            }
            Self::PossibleDependent { job } => write!(
                f,
                "job {job} may depend on a job that ran there while gridtide kept no record (keep_for_dependents)"
            ),
            Self::Pinned { by } => write!(f, "it is pinned by {by}"),
            Self::Veto { said } => write!(f, "scale_down.veto_command refused its removal: {said}"),
            Self::Awaited { job } => write!(f, "waiting job {job} can use it"),
            Self::StandsBy { instance } => {
                write!(f, "it is kept to take over the jobs of {instance}, which is being terminated")
            }
            Self::AwaitsSuccessor { why } => {
                write!(f, "{why}, and it will be replaced once an up-to-date node has joined")
            }
            Self::TakesOver { until } => {
                write!(f, "it is up to date, and is kept until {until} for the jobs that outdated nodes no longer take")
            }
            Self::AwaitsTurn { why } => {
                write!(f, "{why}, and it waits for its turn to be replaced (scale_down.replace_at_once)")
            }
            Self::MinNodes { min_nodes } => write!(f, "the pool needs it to keep its min_nodes of {min_nodes}"),
            Self::RemovalsPaused { by } => write!(f, "removals are paused by {by}"),
            Self::IdleUntil { until } => write!(f, "it is idle, and will be removed at {until}"),
            Self::PaidUntil { until } => {
                write!(f, "it is idle, but its current hour is paid for, so it stays until {until}")
            }
            Self::Booting { until } => write!(f, "it is booting, and must join by {until} (boot_timeout)"),
            Self::Grace { until } => {
                write!(f, "it is unreachable, and must respond again by {until} (lost_nodes.grace)")
            }
            Self::Quarantined { until } => {
                write!(f, "it is quarantined, and kept for inspection until {until} (black_hole.keep_for)")
            }
            Self::KeptForInspection { until } => {
                write!(f, "it did not join, and is kept for inspection until {until} (keep_failed_boot)")
            }
            Self::NotListed => f.write_str("EC2 does not list its instance, but may only be slow to do so"),
            Self::NotClosedYet => f.write_str("the scheduler does not yet show it as closed to new jobs"),
            Self::NotRetiredYet => f.write_str("EC2 does not yet show the tag that marks it for termination"),
            Self::Changed => f.write_str("its state changed just before its removal"),
            Self::Static => f.write_str("it is a static host, which gridtide leaves alone"),
            Self::Private => f.write_str("it is needed for work that the scheduler does not show you"),
            Self::HostQuarantined { host, evidence } => write!(
                f,
                "{host} is quarantined, because {evidence}; run `gridtide release {host}` to put it back in service"
            ),
            Self::HostSuspect { host, evidence, spared } => {
                write!(f, "{host} looks broken, because {evidence}, but it is not quarantined: {spared}")
            }
            Self::BusyAndUnreachable { host, since } => write!(
                f,
                "{host} has jobs and has been unreachable since {since}; if it is dead, run `gridtide remove {host} \
                 --force`"
            ),
            Self::BusyBeforeEvent { host, event, at } => write!(
                f,
                "{host} is still in use, and EC2 has scheduled it for {event} at {at}; move its work elsewhere, or \
                 have EC2 reschedule the event"
            ),
            Self::NameTaken { host, instance } => {
                write!(f, "{instance} cannot join, because another host in the scheduler already has its name, {host}")
            }
            Self::NotOurs { host, instance } => write!(
                f,
                "the scheduler lists {host} as gridtide's node {instance}, but that instance lacks this \
                 installation's tags"
            ),
            Self::ManyOrphans { orphans, nodes } => write!(
                f,
                "{orphans} of {} vanished from the scheduler or from EC2 at once, which may be a faulty listing, so \
                 gridtide changes nothing; if they are really gone, run `gridtide resume`",
                count(nodes, "node")
            ),
            Self::PoolHalted { pool, why } => write!(
                f,
                "pool {pool} is halted and launches nothing, because {why}; fix the cause, then run `gridtide \
                 resume {pool}`"
            ),
            Self::NodeRejected { pool, why } => write!(f, "the scheduler rejected a node of pool {pool}: {why}"),
            Self::KeptByReservation { name, until } => write!(
                f,
                "idle nodes cannot be removed and still cost money, because the scheduler refuses to delete the \
                 nodes of reservation {name}, which ends at {until}"
            ),
            Self::KeptForStuckJob { host, job } => write!(
                f,
                "{host} is idle, and stays for job {job}, which cannot start; see `gridtide explain {job}`, and change \
                 or cancel the job"
            ),
            Self::NamesLostHost { host, job } => write!(
                f,
                "job {job} asks for {host}, whose instance is gone; give the job another host or cancel it, so that \
                 {host} can be deleted"
            ),
            Self::LaunchRefused { pool, said } => write!(f, "EC2 refuses launches for pool {pool}: {said}"),
            Self::LaunchesThrottled { times, said } => write!(
                f,
                "EC2 has throttled the last {times} launches ({said}); see what else in the account launches \
                 instances, or ask AWS to raise the limits of RunInstances"
            ),
            Self::TerminationsFailing => f.write_str(
                "nodes that gridtide has been trying to terminate for 10m are still running, and cost money; run \
                 `gridtide history` to see the errors, such as throttling or a missing permission",
            ),
            Self::NotEnforced { pool, detail } => write!(
                f,
                "pool {pool} launches nothing, because the scheduler would let jobs onto its nodes that the pool \
                 excludes: {detail}"
            ),
            Self::RolloutBlocked { pool, why } => {
                write!(f, "the outdated nodes of pool {pool} cannot be replaced: {why}")
            }
            Self::HeldForDependents { pool, job, limit } => write!(
                f,
                "the nodes of pool {pool} cannot run the waiting jobs, stay because job {job} may need their files \
                 (keep_for_dependents), and leave no room under {limit}; raise that limit, or delete the job"
            ),
            Self::TrialBlocked { pool, why } => write!(f, "no node can be launched to test pool {pool}: {why}"),
            Self::RequestBlocked { pool, why } => {
                write!(f, "pool {pool} has fewer nodes than `gridtide launch` asked for: {why}")
            }
            Self::BudgetReached { limit, most, currency } => write!(
                f,
                "{limit} is reached, so no more nodes are launched; raise it above {} to go on",
                Money(*most, *currency)
            ),
            Self::NoInstanceType { pool } => write!(
                f,
                "pool {pool} has no instance type that it can launch; run `gridtide types {pool} --left-out` to see why"
            ),
            Self::PriceUnknown { instance_type } => write!(
                f,
                "no {instance_type} is launched, because its price is not known and there is a budget in money; run \
                 `gridtide check` to see why"
            ),
            Self::BudgetNearlySpent { budget } => write!(f, "{budget}; raise it, or launches for it will stop"),
            Self::BudgetSpent { budget } => {
                write!(f, "{budget}, so no node is launched for it until {}; raise it to go on", budget.renewed_at)
            }
            Self::BudgetForecast { forecast, per_month, currency } => {
                let [forecast, most] = [forecast, per_month].map(|amount| Money(*amount, *currency));
                write!(f, "the month is on course to cost {forecast:.0}, and launches stop at budget.per_month of {most}")
            }
            Self::JobStalled { job, until } => write!(
                f,
                "job {job} did not start on the nodes that had room for it, so no node is launched for it or for \
                 its owner's similar jobs until {until}; ask the scheduler why it waits, then run `gridtide resume` \
                 to try again at once"
            ),
            Self::ForeignInstances { instances } => write!(
                f,
                "gridtide leaves alone {} with this cluster's name and another installation's id",
                count(instances, "instance")
            ),
            Self::TagNotUnderstood { instance, tag } => write!(
                f,
                "{instance} has the tag {tag}, which this version of gridtide does not understand, so it is never \
                 terminated; correct the tag, upgrade gridtide, or terminate the instance yourself"
            ),
            Self::FailedEarlier => f.write_str("its node failed, and an earlier tick had no time for this"),
            Self::AwaitsAfterRemove => {
                f.write_str("its host is deleted, and its instance waits for scheduler.after_remove to be run")
            }
            Self::OutOfTime { budget } => write!(f, "this tick has no more time for it (tick_budget is {budget})"),
            Self::BehindTimeout { command } => write!(f, "{command} has just timed out for another node"),
            Self::CommandBackoff { command, until } => {
                write!(f, "{command} has timed out, and is not tried again before {until}")
            }
            Self::CommandTimesOut { command, timeout } => write!(
                f,
                "{command} keeps timing out after {timeout}, so {}; find out why it hangs, or raise scheduler.timeout",
                match command {
                    Hook::NameLookup | Hook::BeforeRegister => "new nodes cannot join and are ended at their boot_timeout",
                    Hook::AfterRemove => "nodes are removed without it",
                    Hook::VetoCommand => "idle nodes stay and cost money",
                }
            ),
            Self::StateNotSaved { error } => {
                write!(f, "gridtide cannot save its state, so it launches nothing: {error}")
            }
            Self::TicksFailing { since, said } => write!(f, "no tick has succeeded since {since}: {said}"),
            Self::SchedulerWarning { text } => f.write_str(text),
        }
    }
}
