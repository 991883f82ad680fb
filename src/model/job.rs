//! Jobs: waiting, running and finished.
//!
//! A queue can hold millions, so a job is a few words that point into the cluster's tables of
//! owners and requests.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Accounted, Ask, CpuRequest, Name, Pattern, ResourceId, Span, Time};

/// The scheduler's number for a job. All tasks of an array share it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OwnerId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TermsId(pub u32);

/// Tasks of one job that wait in the same state. A partly held array is two of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub owner: OwnerId,
    pub request: RequestId,
    pub tasks: u32,
    /// When it became eligible if the scheduler says so, or else when it was submitted.
    pub since: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<Box<JobExtra>>,
}

impl Job {
    pub fn block(&self) -> Option<&Block> {
        self.extra.as_ref()?.block.as_ref()
    }

    pub fn extra_mut(&mut self) -> &mut JobExtra {
        self.extra.get_or_insert_default()
    }
}

/// What most jobs do not have.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobExtra {
    pub block: Option<Block>,
    /// What would block it next, once its dependency is met or its start time has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_block: Option<Block>,
    /// The most tasks of the array that may run at once.
    pub throttle: Option<u32>,
    /// Its predecessors, finished ones included.
    pub after: Vec<Predecessor>,
    /// The scheduler's words for the kinds of dependency that block it, such as `afterok, singleton`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<Name>,
    /// It may start as soon as one of its dependencies is met.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub any_one: bool,
    /// The scheduler has put it aside for lack of hosts, and needs a nudge once there are some.
    pub deferred: bool,
}

/// Why the scheduler will not start a job however many hosts there are.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Held,
    Dependency,
    Error,
    StartTime(Option<Time>),
    /// It runs only inside a reservation.
    Reservation,
    /// gridtide's own: it is about to be made to ask for on demand.
    GoesOnDemand,
    /// The scheduler has not taken it in. The text says why, and the remedy.
    Unseen(Name),
    /// The scheduler's own words for anything else that more hosts would not fix.
    Other(Name),
    /// gridtide could not read this part of it.
    Unreadable(Name),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Predecessor {
    Id(JobId),
    /// Any job of the same user whose name matches this wildcard.
    Named(Name),
}

/// What one task needs. Amounts vary from job to job far more than terms, so they are kept apart.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub terms: TermsId,
    /// At most one for each resource, the scheduler's defaults included.
    pub asks: SmallVec<[Ask; 2]>,
}

impl Request {
    pub fn ask(&self, resource: ResourceId) -> Option<&Ask> {
        self.asks.iter().find(|ask| ask.resource == resource)
    }

    pub fn time_limit(&self) -> Option<Span> {
        self.ask(ResourceId::TIME).map(|ask| Span::from_seconds(ask.amount))
    }
}

/// Where and how a task may run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// Any one will do. With none, the job can never run.
    pub layouts: Vec<Layout>,
    /// Any one will do. With none, every queue will.
    pub places: Vec<Place>,
    /// Like `places`, for the job's first host only.
    pub leader_places: Vec<Place>,
    /// A condition on the host's name.
    pub host: Option<Pattern>,
    /// Hosts that it asks for by name, spelt as in [`Host::name`](super::Host::name).
    pub named_hosts: Vec<Name>,
    pub labels: Vec<(ResourceId, Pattern)>,
    /// It shares its hosts with no other job.
    pub exclusive: bool,
    /// The reservation that it asks for.
    pub reservation: Option<Name>,
    pub cpus: CpuRequest,
    /// A bound on a layout that may lie anywhere.
    pub most_hosts: Option<u32>,
    /// Its hosts must be of one kind, whichever that is.
    pub alike_hosts: bool,
    /// It starts together with the other parts of this job, and shares no host with them.
    pub part_of: Option<JobId>,
}

impl Terms {
    /// So many slots on one host of any queue.
    pub fn on_one_host(slots: u32) -> Self {
        Self { layouts: vec![Layout { slots, spread: Spread::OneHost, environment: None }], ..Self::default() }
    }

    pub fn fewest_slots(&self) -> u32 {
        self.layouts.iter().map(|layout| layout.slots).min().unwrap_or(0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// The fewest slots with which the job starts.
    pub slots: u32,
    pub spread: Spread,
    /// A parallel environment that the queue must offer.
    pub environment: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spread {
    OneHost,
    /// Exactly so many slots on each host.
    PerHost(u32),
    /// Over any hosts, in multiples of so many slots.
    Anywhere(u32),
}

/// A queue, on any host or on those whose name or group matches.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub queue: Pattern,
    pub host: Option<Pattern>,
}

/// One task that occupies hosts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub job: JobId,
    pub task: Option<u32>,
    pub name: Name,
    pub owner: OwnerId,
    pub request: RequestId,
    pub state: RunState,
    pub started: Time,
    /// The parallel environment that it was granted.
    pub environment: Option<Name>,
    /// The first is the job's leading host.
    pub shares: SmallVec<[Share; 1]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Predecessor>,
}

impl Run {
    pub fn slots(&self) -> u32 {
        self.shares.iter().fold(0, |sum, share| share.slots.saturating_add(sum))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// Also on its way to the host, or ending.
    Running,
    /// With what stops it from resuming and the remedy, where the scheduler shows that.
    Suspended(Option<Name>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub host: Name,
    pub queue: Name,
    pub slots: u32,
}

/// One finished attempt at a task, from the scheduler's accounting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    pub job: JobId,
    pub task: Option<u32>,
    pub name: Name,
    pub user: Name,
    pub queue: Name,
    /// Its leading host.
    pub host: Name,
    pub ran_for: Span,
    pub ending: Ending,
    #[serde(default)]
    pub accounted: Accounted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    /// It exited with an error, or the host could not start it.
    Failed,
    /// Deleted, requeued or over its own limit, which says nothing about the host.
    Stopped,
}
