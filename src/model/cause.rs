//! Why a job waits. A variant's name is its stable code, and its doc comment is the sentence.

use serde::Serialize;

use super::{Block, Name, Quantity, QueueState, Time, told};

#[derive(Debug, Clone, PartialEq, Serialize, displaydoc::Display, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    // It is being served.
    /// there is room for it now, so the scheduler should start it
    FitsNow,
    /// a node that can run it is booting
    NodeBooting,
    /// no free host can run it, so a node is being launched
    NodeLaunching,
    /// it can follow a brief job about as soon as a new node would join
    FollowsBriefJob,

    // A node would help, but none is bought.
    /// only {slots} slot(s) wait, fewer than min_pending_slots
    BelowMinPendingSlots { slots: u64 },
    /// no job has waited for min_wait yet, which lasts until {until}
    BelowMinWait { until: Time },
    /// a static host can run it, so it waits for one until {until}
    WaitsForStatic { until: Time },
    /// pool {pool} is at its max_nodes
    MaxNodes { pool: Name },
    /// another node would pass budget.max_cores
    MaxCores,
    /// another node would pass budget.per_hour
    HourlyBudget,
    /// another node would pass budget.per_month
    MonthlyBudget,
    /// this tick has used up scale_up.max_launches_per_tick
    LaunchesPerTick,
    /// launches are paused by {by}
    LaunchesPaused { by: Name },
    /// launches rest until {until}, because {why}
    BackingOff { until: Time, why: Name },
    /// nodes of pool {pool} have been failing, so they are tried one at a time
    PoolOnTrial { pool: Name },
    /// pool {pool} is halted
    PoolHalted { pool: Name },
    /// the scheduler would not keep other work off the nodes of pool {pool}
    NotEnforced { pool: Name },
    /// the state was lost, so launches wait until the cloud must have listed earlier ones
    StateLost,
    /// the state cannot be saved, and nothing is launched unrecorded
    StateNotSaved,
    /// many nodes lost their host or instance at once, so nothing is done until `gridtide resume`
    ViewSuspect,
    /// the cluster is being emptied
    Emptying,

    // A node would not help.
    /// it is held
    Held,
    /// it waits for another job
    Dependency,
    /// it is in error state
    JobError,
    /// its start time has not come
    StartTime { at: Option<Time> },
    /// it waits for its reservation
    Reservation,
    /// {detail}
    UnseenByScheduler { detail: Name },
    /// the scheduler holds it back: {detail}
    SchedulerBlock { detail: Name },
    /// gridtide cannot read it: {detail}
    Unreadable { detail: Name },
    /// its array may run only {most} task(s) at once
    ArrayThrottle { most: u32 },
    /// it is past the scheduler's limit {limit}
    Limit { limit: Name },
    /// the cluster has too little {resource} left
    SharedResource { resource: Name },
    /// queue {queue} is {state}
    QueueClosed { queue: Name, state: QueueState },
    /// reservation {name} holds every node, new ones too, until {until}
    Reserved { name: Name, until: Time },
    /// it might not end before reservation {name} takes every node, from {from} until {until}; with a shorter time limit it can start sooner
    RunsIntoReservation { name: Name, from: Time, until: Time },
    /// only hosts that are busy or closed can run it, and no pool has a shape that can
    WaitsForHost,
    /// no pool serves a queue that it may use
    NoPool,
    /// it fits no configured shape; on the nearest, {shape}, {misfit}
    NoShapeFits {
        shape: Name,
        #[serde(serialize_with = "told")]
        misfit: Misfit,
    },
    /// it needs {slots} slots, and all hosts and pools together could give it {most}
    TooWide { slots: u32, most: u64 },
    /// its parts need {hosts} separate hosts, and all hosts and pools together come to {most}
    TooManyHosts { hosts: u64, most: u64 },
    /// {host} was launched for it, but cannot take it yet: {misfit}
    NodeUnfit {
        host: Name,
        #[serde(serialize_with = "told")]
        misfit: Misfit,
    },
    /// it did not start on the nodes that were there for it, so none is launched for it until {until}
    Stalled { until: Time },
    /// every task of its array has failed so far ({failed}), on several hosts
    OnlyFails { failed: u32 },
    /// it is suspended: {detail}
    Suspended { detail: Name },
}

impl Cause {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// It has, or is about to have, a place to run.
    pub fn is_served(&self) -> bool {
        matches!(self, Self::FitsNow | Self::NodeBooting | Self::NodeLaunching | Self::FollowsBriefJob)
    }

    /// It could start if only there were a host for it.
    pub fn is_eligible(&self) -> bool {
        !matches!(
            self,
            Self::Held
                | Self::Dependency
                | Self::JobError
                | Self::StartTime { .. }
                | Self::Reservation
                | Self::UnseenByScheduler { .. }
                | Self::SchedulerBlock { .. }
                | Self::Unreadable { .. }
                | Self::ArrayThrottle { .. }
                | Self::Limit { .. }
                | Self::SharedResource { .. }
                | Self::QueueClosed { .. }
                | Self::Reserved { .. }
                | Self::RunsIntoReservation { .. }
                | Self::Suspended { .. }
        )
    }
}

impl From<&Block> for Cause {
    fn from(block: &Block) -> Self {
        match block.clone() {
            Block::Held => Self::Held,
            Block::Dependency => Self::Dependency,
            Block::Error => Self::JobError,
            Block::StartTime(at) => Self::StartTime { at },
            Block::Reservation => Self::Reservation,
            Block::Unseen(detail) => Self::UnseenByScheduler { detail },
            Block::Other(detail) => Self::SchedulerBlock { detail },
            Block::Unreadable(detail) => Self::Unreadable { detail },
        }
    }
}

/// Why a request does not fit one host or shape.
#[derive(Debug, Clone, PartialEq, Serialize, displaydoc::Display, strum::VariantNames)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Misfit {
    /// it has no queue that the job may use
    WrongQueue,
    /// the job asks for another host
    WrongHost,
    /// queue {queue} does not offer the job's parallel environment
    NoEnvironment { queue: Name },
    /// queue {queue} takes only parallel jobs
    ParallelOnly { queue: Name },
    /// {list} keeps the job out
    AccessDenied { list: Name },
    /// only jobs that ask for {resource} are taken
    ResourceRequired { resource: Name },
    /// there is no {resource}
    ResourceMissing { resource: Name },
    /// {resource} is {offered}, which is not what the job asks for
    LabelDiffers { resource: Name, offered: Name },
    /// the job asks for {resource}={asked}, and the value there is {offered}
    ValueDiffers { resource: Name, asked: Quantity, offered: Quantity },
    /// the job needs {resource}={needed}, and {offered} is on offer
    TooLittle { resource: Name, needed: Quantity, offered: Quantity },
    /// {resource} is asked per slot, {slots} × {each} = {needed}, and {offered} is on offer, so {would_fit} a slot would fit
    TooLittlePerSlot {
        resource: Name,
        slots: u32,
        each: Quantity,
        needed: Quantity,
        offered: Quantity,
        would_fit: Quantity,
    },
    /// the job wants the host to itself, and other jobs run there
    NotEmpty,
    /// queue {queue} is {state}
    QueueClosed { queue: Name, state: QueueState },
    /// reservation {name} holds it until {until}
    Reserved { name: Name, until: Time },
    /// reservation {name} takes it from {from} until {until}, and the job might not have ended by then
    RunsIntoReservation { name: Name, from: Time, until: Time },
    /// the host is unreachable
    Unreachable,
    /// gridtide has closed the host
    Closed,
}
