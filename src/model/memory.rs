//! What gridtide remembers from tick to tick: the content of the state file. Losing it may cost
//! minutes or money, never a job. Every field has a default, so that one can be added freely.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    Experience, Installation, InstanceId, Interest, JobId, LaunchFingerprint, Market, Name, Order, Predecessor,
    Refusal, Span, Time,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub installation: Option<Installation>,
    /// The installation's mark has been seen in the scheduler.
    #[serde(rename = "founded")]
    pub mark_seen: bool,
    pub last_tick: Option<Time>,
    pub last_failed_read: Option<Time>,
    pub clock: ClockMemory,
    /// After the state was lost: how much of the cloud's listing lag is still to be waited out.
    #[serde(rename = "amnesia")]
    pub launch_wait: Span,
    pub launches: Vec<LaunchRecord>,
    /// Hashed, because every step of a tick looks up every node.
    pub nodes: FxHashMap<InstanceId, NodeMemory>,
    /// Instances that were lately seen gone, which a lagging listing may show alive once more.
    #[serde(rename = "buried")]
    pub recently_gone: BTreeMap<InstanceId, Time>,
    pub pools: BTreeMap<Name, PoolMemory>,
    pub backoffs: Vec<Backoff>,
    pub many_orphans_since: Option<Time>,
    pub eligibility: Eligibility,
    pub suspended_since: BTreeMap<JobId, Time>,
    pub stalls: Vec<Stall>,
    /// Waiting jobs that nodes were launched for, and how often such a node went to another user instead.
    pub launched_for: BTreeMap<JobId, u32>,
    /// The state was lost, and the nodes have not been marked with [`UnseenJobs`] yet.
    pub history_lost: bool,
    /// Of unfinished jobs, for a scheduler that forgets them. Only if a pool keeps nodes for dependents.
    pub predecessors: BTreeMap<JobId, Vec<Predecessor>>,
    /// The job that room is being made for.
    pub starving: Option<JobId>,
    pub spend: Spend,
    /// The sums of the months that the clock has left, the latest first.
    pub other_months: Vec<Spend>,
    pub exits_cursor: Option<String>,
    /// How work has fared lately, by host.
    pub tallies: BTreeMap<Name, Vec<Tally>>,
    /// By host.
    pub quarantines: BTreeMap<Name, Quarantine>,
    /// By pool.
    pub trials: BTreeMap<Name, Trial>,
    /// The alerts that have been announced and still stand.
    pub announced: BTreeSet<String>,
    pub events: Events,
    pub experience: Experience,
    /// Under `loadbalance`: the number of nodes, and since when it has been stable in this process.
    #[serde(skip)]
    pub resized: Option<(usize, Time)>,
    /// Why all this cannot be saved, while it cannot.
    #[serde(skip)]
    pub unsaved: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClockMemory {
    /// Between the last two ticks.
    pub last_gap: Span,
    /// The latest, until it is taken back.
    pub jump: Option<ClockJump>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClockJump {
    pub from: Time,
    pub to: Time,
    /// Spent since a jump back, and so perhaps put down to the wrong month.
    pub money: f64,
    pub core_hours: f64,
}

/// What the `event_command` has been told.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Events {
    /// By topic.
    pub told: BTreeMap<String, Time>,
    /// When it last failed, until it is due to be tried again.
    pub failed: Option<Time>,
}

/// A launch that was recorded before it was sent, and whose instances are not all listed yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub token: Name,
    pub order: Order,
    pub first_sent: Time,
    /// `None` until the cloud has answered.
    pub instances: Option<Vec<InstanceId>>,
    /// Sending it again is no use: the token has launched already, or there is no capacity now.
    pub spent: bool,
    /// How long it has been looked for since it was last sent. Summed tick by tick, so that a jump
    /// of the clock cannot end the wait.
    pub missed_for: Span,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeMemory {
    /// When it was first seen without a reporting host.
    pub expected_since: Option<Time>,
    pub joined: bool,
    /// It has been ready for jobs, in a queue that nobody had disabled.
    pub served: bool,
    /// It has been seen without a reporting host from the start, so its boot time is known.
    pub watched_boot: bool,
    pub idle_since: Option<Time>,
    /// Since when it has been idle and open beside a job that should start on it.
    pub awaited_since: Option<Time>,
    /// That job, at the last tick.
    pub awaited_by: Option<JobId>,
    /// It was seen to boot, and has neither had a job nor waited a whole `start_timeout` for one.
    pub untried: bool,
    pub unreachable_since: Option<Time>,
    /// How long the cloud has not known its instance.
    pub unknown_for: Span,
    /// How often it has been put back in service after a reboot or a silence.
    pub resumed: u32,
    pub retired: bool,
    /// Its failure or interruption has been dealt with.
    #[serde(rename = "mourned")]
    pub failure_counted: bool,
    pub replaced: bool,
    /// It is being drained for the starving job.
    pub making_room: bool,
    /// It is being drained because it is out of date.
    pub superseded: bool,
    pub veto: Option<Veto>,
    /// Kept here for when its type leaves the configuration, or its instance the listing.
    pub pool: Name,
    pub instance_type: Name,
    pub cores: u32,
    pub price: Option<f64>,
    /// Its age, which goes on growing while the clock is behind.
    pub lived: Span,
    /// How much of its life has been added to the spend.
    pub billed: Span,
    /// All of it has.
    pub settled: bool,
    /// The jobs that ran there, oldest first. Only in pools that keep nodes for dependents.
    pub ran: VecDeque<PastJob>,
    pub unseen_jobs: Option<UnseenJobs>,
}

/// The end of a time in which jobs may have run on a node without being noted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UnseenJobs {
    pub newest_unfinished: JobId,
    /// One that was submitted afterwards, so that every unseen job has a lower id.
    pub later_job: Option<JobId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Veto {
    pub at: Time,
    pub said: Name,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastJob {
    pub id: JobId,
    pub user: Name,
    pub name: Name,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolMemory {
    /// Never compared. It is kept for going back to a release that has no `settings`.
    pub fingerprint: u64,
    /// By key, a digest of each setting that its nodes are made from.
    pub settings: BTreeMap<Name, u32>,
    pub changed: Time,
    pub boot_time: Option<Span>,
    /// The latest launch of a node that joined.
    pub last_good_launch: Option<Time>,
    pub last_success: Option<Time>,
    pub trouble: Option<Trouble>,
    /// What nodes really offered, by instance type.
    pub reported: BTreeMap<Name, Reported>,
    /// One for each image.
    pub proofs: Vec<Proof>,
    /// By instance type.
    pub interest: BTreeMap<Name, Interest>,
}

/// The latest launch of a launch fingerprint whose node joined.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    #[serde(rename = "edition")]
    pub fingerprint: LaunchFingerprint,
    pub launched: Time,
}

/// The node of a `gridtide launch --test`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    #[serde(rename = "wished")]
    pub requested: Time,
    pub instance: InstanceId,
}

/// Waves of nodes that failed, one after another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub waves: u32,
    pub last: Time,
    /// Why the scheduler rejected the latest node, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejection: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, displaydoc::Display)]
#[serde(rename_all = "snake_case")]
pub enum TroubleKind {
    /// its nodes do not join
    Boot,
    /// jobs fail on its nodes
    Jobs,
    /// its nodes die soon after they join
    Deaths,
}

/// By resource name, because ids differ from reading to reading.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reported {
    pub at: Time,
    pub from_empty_node: bool,
    pub amounts: BTreeMap<Name, f64>,
    pub labels: BTreeMap<Name, Vec<Name>>,
}

/// A launch that was refused. Its `refusal` says which other launches rest with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub refusal: Refusal,
    pub pool: Name,
    pub instance_type: Name,
    pub subnet: Option<Name>,
    pub market: Market,
    /// The order was for so many at once, which says nothing against a smaller one.
    pub together: u32,
    pub since: Time,
    pub strikes: u32,
    /// It rests at least this long, so that each other choice has its turn first.
    #[serde(default)]
    pub round: Span,
    pub said: Name,
}

/// When jobs became eligible, for schedulers that do not say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Eligibility {
    /// Jobs that were not eligible at the last tick.
    pub blocked: Vec<JobRange>,
    /// Sorted by id.
    pub released: Vec<(JobRange, Time)>,
}

/// Both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRange(pub JobId, pub JobId);

/// A job that did not start on the nodes that were there for it. It stands for its owner's like jobs
/// up to `newest`, for as long as it waits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub job: JobId,
    pub newest: JobId,
    pub since: Time,
    pub strikes: u32,
    /// One that covered the node. The stall ends with it.
    #[serde(default)]
    pub reservation: Option<Name>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    /// The year times 100, plus the month.
    pub month: i32,
    pub money: f64,
    pub core_hours: f64,
    pub incomplete: bool,
}

impl Spend {
    /// A refund is negative.
    pub fn add(&mut self, money: f64, core_hours: f64) {
        (self.money, self.core_hours) = ((self.money + money).max(0.0), (self.core_hours + core_hours).max(0.0));
    }
}

/// Tasks that should fare alike on any healthy host.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Array(JobId),
    /// One user's jobs of one name, digits aside.
    Series {
        user: Name,
        stem: Name,
    },
}

/// How one kind of work has fared on one host lately.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub work: Work,
    pub user: Name,
    pub queue: Name,
    pub last: Time,
    pub succeeded: u32,
    pub failed: u32,
    /// Quick failures since its last success here.
    pub streak: u32,
    /// The longest that one of its tasks ran, long failures aside.
    pub longest: Span,
    /// The latest tasks to end, as `12` or `12.3`.
    pub ended: VecDeque<(Time, Name)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quarantine {
    pub since: Time,
    pub instance: Option<InstanceId>,
    pub evidence: Name,
    pub swallowed: Vec<Name>,
}
