//! Why gridtide acts, keeps a node, or needs a person. A variant's name is its stable code, and its
//! sentence is in `sentences/reasons.rs`.

use serde::{Serialize, Serializer};

use super::{BudgetUse, Currency, EventKind, Hook, InstanceId, JobId, Name, Span, Staleness, Time, note_in};

#[derive(Debug, Clone, PartialEq, Serialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    // Why it acts.
    SetUpDiffers,
    Demand {
        slots: u64,
    },
    MultiHostJob {
        job: JobId,
    },
    BelowMinNodes {
        min_nodes: u32,
    },
    Replacement {
        instance: InstanceId,
    },
    Successor {
        instance: InstanceId,
    },
    OnTrial {
        by: Name,
    },
    Requested {
        by: Name,
        until: Time,
    },
    Upcoming {
        job: JobId,
        at: Time,
    },
    Spare,
    Unanswered,
    Booted,
    RoomForDeferred,
    TooLongForSpot,
    Idle {
        idle_for: Span,
    },
    BootTimeout {
        timeout: Span,
    },
    JoinedDisabled,
    FailedEarlier,
    Rejected {
        why: Name,
    },
    Returned,
    Orphan,
    InstanceGone {
        detail: Name,
    },
    Interrupted,
    FailsChecks,
    ScheduledEvent {
        event: EventKind,
        at: Time,
    },
    Unreachable {
        silent_for: Span,
    },
    Drained {
        by: Name,
    },
    Forced {
        by: Name,
    },
    KeptForLargeJobs,
    Consolidating,
    Emptying,
    MakingRoom {
        job: JobId,
    },
    Outdated {
        why: Staleness,
    },
    MakingRoomForSuccessor {
        why: Staleness,
    },
    Unguarded,
    Retired,
    BlackHole {
        swallowed: u32,
    },
    QueueError {
        queue: Name,
    },
    Stopping,
    StandbyNotKept {
        why: NoStandby,
    },
    StandbyOutdated {
        why: Staleness,
    },
    StandbyFailed {
        said: Name,
    },
    StandbyDidNotStart {
        instance: InstanceId,
    },
    QuarantineOver,
    Released {
        by: Name,
    },
    #[serde(rename = "wish_spent")]
    #[strum(serialize = "wish_spent")]
    RequestFulfilled,

    // Why a node stays.
    RunningJob {
        job: JobId,
        tasks: u32,
    },
    SuspendedJob {
        job: JobId,
    },
    Occupied,
    Reservation {
        name: Name,
    },
    Planned {
        job: JobId,
    },
    Disabled {
        why: Name,
    },
    Rebooting,
    NamedByJob {
        job: JobId,
    },
    Client {
        until: Time,
    },
    Dependent {
        job: JobId,
        ran: JobId,
    },
    PossibleDependent {
        job: JobId,
    },
    Pinned {
        by: Name,
    },
    Veto {
        said: Name,
    },
    Awaited {
        job: JobId,
    },
    StandsBy {
        instance: InstanceId,
    },
    AwaitsSuccessor {
        why: Staleness,
    },
    TakesOver {
        until: Time,
    },
    AwaitsTurn {
        why: Staleness,
    },
    MinNodes {
        min_nodes: u32,
    },
    RemovalsPaused {
        by: Name,
    },
    IdleUntil {
        until: Time,
    },
    PaidUntil {
        until: Time,
    },
    Booting {
        until: Time,
    },
    Grace {
        until: Time,
    },
    Quarantined {
        until: Time,
    },
    KeptForInspection {
        until: Time,
    },
    NotListed,
    NotClosedYet,
    NotRetiredYet,
    NotTaggedYet,
    Standby {
        until: Option<Time>,
    },
    Changed,
    AwaitsAfterRemove,
    Static,
    Private,

    // Why an action is left to a later tick.
    OutOfTime {
        budget: Span,
    },
    BehindTimeout {
        command: Hook,
    },
    CommandBackoff {
        command: Hook,
        until: Time,
    },

    // What needs a person.
    HostQuarantined {
        host: Name,
        evidence: Name,
    },
    HostSuspect {
        host: Name,
        evidence: Name,
        spared: Name,
    },
    BusyAndUnreachable {
        host: Name,
        since: Time,
    },
    BusyBeforeEvent {
        host: Name,
        event: EventKind,
        at: Time,
    },
    NameTaken {
        host: Name,
        instance: InstanceId,
    },
    NotOurs {
        host: Name,
        instance: InstanceId,
    },
    ManyOrphans {
        orphans: u32,
        nodes: u32,
    },
    PoolHalted {
        pool: Name,
        why: Name,
    },
    NodeRejected {
        pool: Name,
        why: Name,
    },
    KeptByReservation {
        name: Name,
        until: Time,
    },
    KeptForStuckJob {
        host: Name,
        job: JobId,
    },
    NamesLostHost {
        host: Name,
        job: JobId,
    },
    LaunchRefused {
        pool: Name,
        said: Name,
    },
    LaunchesThrottled {
        times: u32,
        said: Name,
    },
    TerminationsFailing,
    StandbysUnavailable {
        pool: Name,
        said: Name,
    },
    NotEnforced {
        pool: Name,
        detail: String,
    },
    RolloutBlocked {
        pool: Name,
        why: Name,
    },
    HeldForDependents {
        pool: Name,
        job: JobId,
        limit: Name,
    },
    TrialBlocked {
        pool: Name,
        why: Name,
    },
    RequestBlocked {
        pool: Name,
        why: Name,
    },
    BudgetReached {
        limit: Name,
        most: f64,
        /// Of a limit in money.
        currency: Option<Currency>,
    },
    NoInstanceType {
        pool: Name,
    },
    PriceUnknown {
        instance_type: Name,
    },
    BudgetNearlySpent {
        budget: Box<BudgetUse>,
    },
    BudgetSpent {
        budget: Box<BudgetUse>,
    },
    BudgetForecast {
        forecast: f64,
        per_month: f64,
        currency: Option<Currency>,
    },
    JobStalled {
        job: JobId,
        until: Time,
    },
    ForeignInstances {
        instances: u32,
    },
    TagNotUnderstood {
        instance: InstanceId,
        tag: Name,
    },
    CommandTimesOut {
        command: Hook,
        timeout: Span,
    },
    StateNotSaved {
        error: String,
    },
    TicksFailing {
        since: Time,
        said: Name,
    },
    SchedulerWarning {
        text: String,
    },
}

/// Why an instance is not kept as a standby.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, displaydoc::Display)]
#[serde(rename_all = "snake_case")]
pub enum NoStandby {
    /// its pool does not set standby
    Off,
    /// its pool cannot use standbys for now
    Unavailable,
    /// it is a spot instance, or is in a placement group
    Unsuitable,
    /// its pool's settings or instance types have changed since its launch
    PoolChanged,
    /// it has not stopped within 10m
    Stuck,
    /// gridtide cannot save its state
    StateNotSaved,
    /// no job has needed it for as long as standby: auto waits
    Unused,
    /// its pool has as many standbys as its standby key allows
    Enough,
    /// running nodes need its place under max_nodes
    MaxNodes,
    /// the budget has no room for its volume
    Budget,
}

impl Reason {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// What the scheduler should show for a host that is closed for this reason: an administrator's `--why`.
    pub fn note(&self) -> Name {
        if let Self::Drained { by } = self { note_in(by) } else { Name::default() }
    }

    /// Whether it says that its node is outdated.
    pub fn is_of_outdated_node(&self) -> bool {
        matches!(
            self,
            Self::Outdated { .. }
                | Self::MakingRoomForSuccessor { .. }
                | Self::AwaitsSuccessor { .. }
                | Self::AwaitsTurn { .. }
        )
    }

    /// The host that an alert is about.
    pub fn host(&self) -> Option<&Name> {
        match self {
            Self::HostQuarantined { host, .. }
            | Self::HostSuspect { host, .. }
            | Self::BusyAndUnreachable { host, .. }
            | Self::BusyBeforeEvent { host, .. }
            | Self::NameTaken { host, .. }
            | Self::KeptForStuckJob { host, .. }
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
            | Self::NoInstanceType { pool: subject }
            | Self::NodeRejected { pool: subject, .. }
            | Self::KeptByReservation { name: subject, .. }
            | Self::RolloutBlocked { pool: subject, .. }
            | Self::StandbysUnavailable { pool: subject, .. }
            | Self::HeldForDependents { pool: subject, .. }
            | Self::TrialBlocked { pool: subject, .. }
            | Self::RequestBlocked { pool: subject, .. }
            | Self::BudgetReached { limit: subject, .. } => {
                format!("{} {subject}", self.code())
            }
            Self::CommandTimesOut { command, .. } => format!("{} {command}", self.code()),
            Self::BudgetNearlySpent { budget } | Self::BudgetSpent { budget } => {
                let BudgetUse { spender, name, period, limit, renewed_at, .. } = &**budget;
                format!("{} {spender} {name} {period} {limit} {renewed_at}", self.code())
            }
            Self::JobStalled { job, .. } => format!("{} {job}", self.code()),
            Self::TagNotUnderstood { instance, .. } => format!("{} {instance}", self.code()),
            // Topics are stored, so this one keeps the words that it was first announced in.
            Self::SchedulerWarning { text } => text.replace("stand for instance types that", "stand for shapes that"),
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
