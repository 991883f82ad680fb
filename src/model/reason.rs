//! Why gridtide acts, keeps a node, or needs a person. A variant's name is its stable code, and its
//! doc comment is the sentence that people read.

use serde::{Serialize, Serializer};

use super::{InstanceId, JobId, Name, Span, Staleness, Time};

#[derive(Debug, Clone, PartialEq, Serialize, displaydoc::Display, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    // Why it acts.
    /// the scheduler's set-up differs from the configuration
    SetUpDiffers,
    /// {slots} waiting slot(s) fit no free or booting node
    Demand { slots: u64 },
    /// job {job} needs several hosts at once
    MultiHostJob { job: JobId },
    /// the pool is below its min_nodes of {min_nodes}
    BelowMinNodes { min_nodes: u32 },
    /// it replaces {instance}, which the cloud is taking back
    Replacement { instance: InstanceId },
    /// a node of the new kind must join before {instance} is replaced
    Successor { instance: InstanceId },
    /// it is for a test by {by}
    OnTrial { by: Name },
    /// jobs for such a node have been arriving, so the next is expected
    Spare,
    /// an earlier attempt at this launch got no answer
    Unanswered,
    /// its instance is up and is not a host yet
    Booted,
    /// there is room for jobs that the scheduler had put aside
    RoomForDeferred,
    /// it has been idle for {idle_for}
    Idle { idle_for: Span },
    /// it did not join within {timeout}
    BootTimeout { timeout: Span },
    /// its queues were disabled as it joined, such as by a health check
    JoinedDisabled,
    /// the scheduler rejects it: {why}
    Rejected { why: Name },
    /// it answers again after a reboot or a silence, and nothing else is wrong with it
    Returned,
    /// its host was deleted from the scheduler and did not come back
    Orphan,
    /// the cloud says that its instance is gone ({detail})
    InstanceGone { detail: Name },
    /// the cloud has given notice that it will take the instance back
    Interrupted,
    /// it has been unreachable for {silent_for}
    Unreachable { silent_for: Span },
    /// it was drained by {by}
    Drained { by: Name },
    /// its removal was forced by {by}
    Forced { by: Name },
    /// it is closed so that no small job pins it, and reopens for work that suits it
    KeptForLargeJobs,
    /// it is thinly used, so it is closed until it is empty or jobs need its room
    Consolidating,
    /// the cluster is being emptied
    Emptying,
    /// it makes room for job {job}, which no existing node can run
    MakingRoom { job: JobId },
    /// {why}, so it is being replaced
    Outdated { why: Staleness },
    /// the scheduler would let work onto it that its pool does not admit
    Unguarded,
    /// it is retired
    Retired,
    /// it is a black hole: {swallowed} job(s) ended at once there, unlike on other hosts
    BlackHole { swallowed: u32 },
    /// its queue {queue} is in error state
    QueueError { queue: Name },
    /// its quarantine is over
    QuarantineOver,
    /// it was released by {by}
    Released { by: Name },
    /// the wish has been fulfilled, or its node is gone
    #[serde(rename = "wish_spent")]
    #[strum(serialize = "wish_spent")]
    RequestFulfilled,

    // Why a node stays.
    /// it runs {tasks} task(s), such as job {job}
    RunningJob { job: JobId, tasks: u32 },
    /// it holds the suspended job {job}
    SuspendedJob { job: JobId },
    /// the scheduler shows work on it
    Occupied,
    /// reservation {name} holds slots on it
    Reservation { name: Name },
    /// the scheduler is keeping it free for waiting job {job}
    Planned { job: JobId },
    /// it is out of service in the scheduler ({why}), so it does not count towards min_nodes
    Disabled { why: Name },
    /// it is down for a reboot
    Rebooting,
    /// waiting job {job} names it
    NamedByJob { job: JobId },
    /// a DRMAA or qsub -sync client is connected from it, which keeps it until {until}
    Client { until: Time },
    /// job {job} depends on job {ran}, which ran there
    Dependent { job: JobId, ran: JobId },
    /// jobs may have run there while gridtide kept no record, and job {job} may depend on one of them
    PossibleDependent { job: JobId },
    /// it is pinned by {by}
    Pinned { by: Name },
    /// the site's command vetoed its removal: {said}
    Veto { said: Name },
    /// waiting job {job} can use it
    Awaited { job: JobId },
    /// it stands by for the jobs of {instance}, which is ending
    StandsBy { instance: InstanceId },
    /// {why}, and it is replaced once a node of the new kind has joined
    AwaitsSuccessor { why: Staleness },
    /// {why}, and it waits for its turn to be replaced
    AwaitsTurn { why: Staleness },
    /// the pool keeps min_nodes of {min_nodes}
    MinNodes { min_nodes: u32 },
    /// removals are paused by {by}
    RemovalsPaused { by: Name },
    /// it is idle, and goes at {until}
    IdleUntil { until: Time },
    /// its hour is paid for, so it stays until {until}
    PaidUntil { until: Time },
    /// it is booting, and has until {until} to join
    Booting { until: Time },
    /// it is unreachable, and has until {until} to come back
    Grace { until: Time },
    /// it is quarantined for inspection until {until}
    Quarantined { until: Time },
    /// it did not join, and is kept for inspection until {until}
    KeptForInspection { until: Time },
    /// the cloud does not list its instance, which is not yet proof that it is gone
    NotListed,
    /// the scheduler does not yet show it as closed
    NotClosedYet,
    /// the cloud does not yet show it as retired
    NotRetiredYet,
    /// it changed between the two reads
    Changed,
    /// it is a static host, which gridtide leaves alone
    Static,

    // What needs a person.
    /// {host} is quarantined, because {evidence}; `gridtide release {host}` puts it back
    HostQuarantined { host: Name, evidence: Name },
    /// {host} looks broken, because {evidence}, but stays open: {spared}
    HostSuspect { host: Name, evidence: Name, spared: Name },
    /// {host} has jobs and has been unreachable since {since}; if it is dead, run `gridtide remove {host} --force`
    BusyAndUnreachable { host: Name, since: Time },
    /// the name {host} of {instance} already belongs to another host
    NameTaken { host: Name, instance: InstanceId },
    /// {host} is registered for {instance}, which does not carry this installation's tags
    NotOurs { host: Name, instance: InstanceId },
    /// {orphans} of {nodes} nodes lost their host or instance at once, so the view may be wrong and nothing is done; if it is right, run `gridtide resume`
    ManyOrphans { orphans: u32, nodes: u32 },
    /// pool {pool} is halted, because {why}; mend it, then run `gridtide resume {pool}`
    PoolHalted { pool: Name, why: Name },
    /// the scheduler rejected a node of pool {pool}: {why}
    NodeRejected { pool: Name, why: Name },
    /// idle nodes stay and are paid for, because the scheduler refuses to delete the nodes of reservation {name}, which ends at {until}
    KeptByReservation { name: Name, until: Time },
    /// job {job} names {host}, whose instance is gone; give the job another host or cancel it, and then {host} is deleted
    NamesLostHost { host: Name, job: JobId },
    /// the cloud refuses launches for pool {pool}: {said}
    LaunchRefused { pool: Name, said: Name },
    /// pool {pool} launches nothing, because the scheduler would not keep other work off its nodes: {detail}
    NotEnforced { pool: Name, detail: String },
    /// the outdated nodes of pool {pool} stay, because no new one can take over: {why}
    RolloutBlocked { pool: Name, why: Name },
    /// no node can be launched to test pool {pool}: {why}
    TrialBlocked { pool: Name, why: Name },
    /// {limit} is reached, so nothing more is bought
    BudgetReached { limit: Name },
    /// job {job} did not start on the nodes that were there for it, so none is launched for it or for its owner's like jobs until {until}; ask the scheduler why it waits, and run `gridtide resume` to try again at once
    JobStalled { job: JobId, until: Time },
    /// {instances} instance(s) carry this cluster's name but belong to another installation, and are left alone
    ForeignInstances { instances: u32 },
    /// {instance} has the tag {tag}, which this gridtide does not understand, so it is never ended; correct the tag, upgrade gridtide, or terminate the instance yourself
    TagNotUnderstood { instance: InstanceId, tag: Name },
    /// the state cannot be saved, so nothing is launched: {error}
    StateNotSaved { error: String },
    /// no tick has succeeded since {since}: {said}
    TicksFailing { since: Time, said: Name },
    /// {text}
    SchedulerWarning { text: String },
}

impl Reason {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// The host that an alert is about.
    pub fn host(&self) -> Option<&Name> {
        match self {
            Self::HostQuarantined { host, .. }
            | Self::HostSuspect { host, .. }
            | Self::BusyAndUnreachable { host, .. }
            | Self::NameTaken { host, .. }
            | Self::NamesLostHost { host, .. }
            | Self::NotOurs { host, .. } => Some(host),
            _ => None,
        }
    }

    /// The pool that an alert is about.
    pub fn pool(&self) -> Option<&Name> {
        match self {
            Self::PoolHalted { pool, .. } | Self::LaunchRefused { pool, .. } | Self::NodeRejected { pool, .. } => {
                Some(pool)
            }
            _ => None,
        }
    }

    /// The same for as long as an alert is about the same thing, although its figures move.
    pub fn topic(&self) -> String {
        match self {
            Self::PoolHalted { pool: subject, .. }
            | Self::LaunchRefused { pool: subject, .. }
            | Self::NotEnforced { pool: subject, .. }
            | Self::NodeRejected { pool: subject, .. }
            | Self::KeptByReservation { name: subject, .. }
            | Self::RolloutBlocked { pool: subject, .. }
            | Self::TrialBlocked { pool: subject, .. }
            | Self::BudgetReached { limit: subject } => {
                format!("{} {subject}", self.code())
            }
            Self::JobStalled { job, .. } => format!("{} {job}", self.code()),
            Self::TagNotUnderstood { instance, .. } => format!("{} {instance}", self.code()),
            Self::SchedulerWarning { text } => text.clone(),
            _ => format!("{} {}", self.code(), self.host().map_or("", Name::as_str)),
        }
    }
}

/// Serialises a reason or a cause as its code and fields, with its sentence as `message`.
#[derive(Debug)]
pub struct Told<'a, T>(pub &'a T);

impl<T: Serialize + std::fmt::Display> Serialize for Told<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct WithMessage<'a, T> {
            #[serde(flatten)]
            fields: &'a T,
            message: String,
        }
        WithMessage { fields: self.0, message: self.0.to_string() }.serialize(serializer)
    }
}

/// For `serialize_with`.
pub fn told<T: Serialize + std::fmt::Display, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    Told(value).serialize(serializer)
}

/// For `serialize_with`.
pub fn all_told<T: Serialize + std::fmt::Display, S: Serializer>(all: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(all.iter().map(Told))
}
