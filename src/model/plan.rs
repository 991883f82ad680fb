//! What the planner decides in one tick.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::{
    BudgetUse, Cause, Currency, InstanceId, JobId, Market, Name, OperatorRequest, Order, Reason, Time, Told, all_told,
    count, told,
};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Plan {
    pub at: Time,
    /// In the order in which they are to be done.
    pub actions: Vec<Step>,
    pub nodes: Vec<NodeReport>,
    pub pools: Vec<PoolReport>,
    pub waiting: Vec<WaitingGroup>,
    #[serde(serialize_with = "all_told")]
    pub alerts: Vec<Reason>,
    pub totals: Totals,
    pub spend: SpendReport,
    /// Those of accounts, groups, users and pools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<BudgetUse>,
    /// Until then a plan has no action, unless the world changes. `None` is for ever.
    pub wake_at: Option<Time>,
    #[serde(skip)]
    pub verdicts: Verdicts,
}

impl Plan {
    /// How many of its nodes are standbys.
    pub fn standbys(&self) -> usize {
        self.nodes.iter().filter(|node| node.stage == Stage::Standby).count()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub action: Action,
    #[serde(serialize_with = "told")]
    pub reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(tag = "action", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    /// Close a broken host and mark its instance.
    Quarantine {
        host: Name,
        instance: Option<InstanceId>,
        swallowed: Vec<Name>,
    },
    Close {
        host: Name,
    },
    /// Give the jobs that asked for it their warning signal.
    Warn {
        host: Name,
    },
    /// Requeue the jobs that allow it, while their host still lives.
    Requeue {
        host: Name,
    },
    Evict {
        host: Name,
    },
    /// End a quarantine.
    Release {
        host: Name,
        instance: Option<InstanceId>,
    },
    Open {
        host: Name,
    },
    /// Put a host that the scheduler had given up on back in service.
    Resume {
        host: Name,
    },
    SetUp {
        changes: Vec<String>,
    },
    Register {
        host: Name,
        instance: InstanceId,
    },
    SaveConsole {
        instance: InstanceId,
    },
    Remove(Removal),
    /// Send a recorded launch again, with its token.
    Resend {
        token: Name,
    },
    Launch(Order),
    Start(Start),
    Nudge {
        jobs: Vec<JobId>,
    },
    /// Make waiting jobs ask for on demand.
    SendOnDemand {
        jobs: Vec<JobId>,
    },
    #[serde(rename = "forget_wish")]
    #[strum(serialize = "forget_wish")]
    ForgetRequest {
        #[serde(rename = "wish")]
        request: OperatorRequest,
    },
}

/// A standby that takes the place of a new node.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Start {
    pub instance: InstanceId,
    pub host: Option<Name>,
    /// What is launched if the cloud refuses.
    pub instead_of: Order,
}

/// Close, read again, retire, deregister, terminate: as far as each applies.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Removal {
    pub instance: InstanceId,
    pub pool: Name,
    /// The name that it has or would have.
    pub host: Option<Name>,
    /// The scheduler lists a host for this instance.
    pub registered: bool,
    /// Under another's host, only jobs that started later can be its own.
    #[serde(skip)]
    pub launched: Time,
    pub manner: Manner,
    /// It is tagged as a standby and stopped, in place of being retired and terminated.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub standby: bool,
}

/// What may still stop a removal at the second read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Manner {
    /// Any dependent, and the host is then opened again.
    Optional,
    /// Any dependent, and the host stays closed.
    Due,
    /// Only the host coming back. The instance is ended first, and the host follows as a lost one.
    Forced,
    /// The instance is gone, so only what the scheduler still has on the host.
    HostOnly,
}

impl Action {
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub fn host(&self) -> Option<&Name> {
        match self {
            Self::Quarantine { host, .. }
            | Self::Close { host }
            | Self::Warn { host }
            | Self::Requeue { host }
            | Self::Evict { host }
            | Self::Release { host, .. }
            | Self::Open { host }
            | Self::Resume { host }
            | Self::Register { host, .. } => Some(host),
            Self::Remove(Removal { host, .. }) | Self::Start(Start { host, .. }) => host.as_ref(),
            _ => None,
        }
    }

    /// The nodes that it brings.
    pub fn order(&self) -> Option<&Order> {
        match self {
            Self::Launch(order) | Self::Start(Start { instead_of: order, .. }) => Some(order),
            _ => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quarantine { host, .. } => write!(f, "quarantine {host}"),
            Self::Close { host } => write!(f, "close {host} to new jobs"),
            Self::Warn { host } => write!(f, "signal the jobs of {host} that asked for a warning"),
            Self::Requeue { host } => write!(f, "requeue the jobs of {host} that allow it"),
            Self::Evict { host } => write!(f, "requeue or end the jobs of {host}"),
            Self::Release { host, .. } => write!(f, "release {host}"),
            Self::Open { host } => write!(f, "reopen {host}"),
            Self::Resume { host } => write!(f, "put {host} back in service"),
            Self::SetUp { changes } => write!(f, "set up the scheduler ({})", changes.join("; ")),
            Self::Register { host, instance } => write!(f, "register {host} ({instance})"),
            Self::SaveConsole { instance } => write!(f, "save the console output of {instance}"),
            Self::Remove(Removal { host: Some(host), instance, standby: true, .. }) => {
                write!(f, "stop {host} ({instance}) and keep it as a standby")
            }
            Self::Start(Start { host: Some(host), instance, .. }) => write!(f, "start the standby {host} ({instance})"),
            Self::Start(Start { instance, .. }) => write!(f, "start the standby {instance}"),
            Self::Remove(Removal { host: Some(host), instance, .. }) => write!(f, "remove {host} ({instance})"),
            Self::Remove(Removal { instance, .. }) => write!(f, "remove {instance}"),
            Self::Resend { token } => write!(f, "send the launch request {token} to EC2 again"),
            Self::Launch(Order { pool, instance_type, market, count: nodes, .. }) => {
                write!(f, "launch {nodes} × {instance_type}{} in pool {pool}", market.suffix())
            }
            Self::SendOnDemand { jobs } => write!(f, "make {} ask for on demand", count(jobs.len(), "waiting job")),
            Self::Nudge { jobs } => write!(f, "have the scheduler reconsider {}", count(jobs.len(), "deferred job")),
            Self::ForgetRequest { request } => write!(f, "clear {}'s request to {}", request.by, request.kind),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// An instance, but no host yet.
    Launching,
    /// A host whose daemon has not reported yet.
    Joining,
    Ready,
    Draining,
    /// An administrator or the scheduler has taken it out of service.
    Disabled,
    Quarantined,
    Unreachable,
    /// The instance is gone, and its host is to follow.
    Gone,
    /// gridtide has stopped the instance, and may start it again.
    Standby,
}

#[derive(Debug, Clone, Serialize)]
pub struct NodeReport {
    pub instance: InstanceId,
    pub host: Option<Name>,
    pub pool: Name,
    pub instance_type: Name,
    pub market: Market,
    pub launched: Time,
    pub stage: Stage,
    pub slots: u32,
    pub used_slots: u32,
    /// Why it stays, or why it goes. The weightiest is first.
    #[serde(serialize_with = "all_told")]
    pub reasons: Vec<Reason>,
}

#[derive(Debug, Clone, Serialize)]
pub struct PoolReport {
    pub name: Name,
    /// With those that are not listed yet, and without standbys.
    pub nodes: u32,
    pub standbys: u32,
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// From launch to joining, as last measured.
    pub boot_time_s: f64,
    /// What keeps it from launching just now.
    #[serde(serialize_with = "all_told")]
    pub obstacles: Vec<Cause>,
    /// The obstacles leave it other instance types.
    #[serde(skip)]
    pub has_other_types: bool,
    /// The limit on nodes, cores or money that leaves no room for one more node.
    #[serde(serialize_with = "told_if_any", skip_serializing_if = "Option::is_none")]
    pub limit: Option<Cause>,
}

fn told_if_any<S: serde::Serializer>(cause: &Option<Cause>, serializer: S) -> Result<S::Ok, S::Error> {
    cause.as_ref().map(Told).serialize(serializer)
}

impl PoolReport {
    /// Whether it may launch, and if not, why.
    pub fn launches(&self) -> String {
        // Each instance type may have a back-off of its own.
        let first_of = |alike: &[Cause]| match alike.len() - 1 {
            0 => alike[0].to_string(),
            more => format!("{} (and {more} more like this)", alike[0]),
        };
        let obstacles = self.obstacles.chunk_by(|a, b| a.code() == b.code()).map(first_of);
        let causes = obstacles.chain(self.limit.iter().map(Cause::to_string)).join("; ");
        match causes {
            none if none.is_empty() => "allowed".into(),
            causes if self.has_other_types && self.limit.is_none() => format!("allowed, but for some types {causes}"),
            causes => causes,
        }
    }
}

/// The tasks that wait for one cause.
#[derive(Debug, Clone, Serialize)]
pub struct WaitingGroup {
    #[serde(serialize_with = "told")]
    pub cause: Cause,
    /// It takes in what is left of a code that has many causes, so `cause` is only that of the first example.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mixed: bool,
    pub tasks: u64,
    pub slots: u64,
    pub oldest: Time,
    pub examples: Vec<JobId>,
}

impl WaitingGroup {
    /// A sentence that is true of each of its tasks.
    pub fn why(&self) -> String {
        match self.examples.first().filter(|_| self.mixed) {
            Some(job) => format!("each has a reason like that of job {job}: {}", self.cause),
            None => self.cause.to_string(),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Totals {
    pub static_hosts: u32,
    /// Of reachable hosts, static ones included.
    pub slots: u64,
    /// The part of `slots` that tasks have.
    #[serde(skip)]
    pub used_slots: u64,
    /// What tasks have on unreachable hosts, which `slots` leaves out.
    #[serde(skip)]
    pub unreachable_slots: u64,
    pub booting_slots: u64,
    pub running_tasks: u64,
    pub running_slots: u64,
    pub waiting_tasks: u64,
    /// Of tasks that only lack a host.
    pub eligible_slots: u64,
}

/// Sums of money leave out the nodes whose price is not known. Root volumes have sums of their own.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct SpendReport {
    pub cores: u64,
    pub per_hour: f64,
    pub this_month: f64,
    pub core_hours_this_month: f64,
    /// What the whole month is expected to cost.
    pub forecast: Option<f64>,
    /// The month's sums are too low: the state was lost, the clock was wrong, or only some prices were known.
    pub incomplete: bool,
    pub currency: Option<Currency>,
    pub unpriced_nodes: u64,
    pub unpriced_core_hours_this_month: f64,
    /// `None` unless the price of every present node's volume is known.
    pub volumes_per_hour: Option<f64>,
    /// As far as their prices were known.
    pub volumes_this_month: f64,
    /// Some price is known, so the sums of money mean something.
    #[serde(skip)]
    pub priced: bool,
    /// Part of the month may be missing, because the state was lost or the clock was wrong.
    #[serde(skip)]
    pub has_gap: bool,
    /// What `budget.per_hour` is held against.
    #[serde(skip)]
    pub against_hourly_budget: f64,
    /// What `budget.per_month` is held against.
    #[serde(skip)]
    pub against_budget: f64,
}

/// Each waiting task's cause. An array may have several.
#[derive(Debug, Clone, Default)]
pub struct Verdicts {
    pub causes: Vec<Cause>,
    pub portions: Vec<Portion>,
}

#[derive(Debug, Clone, Copy)]
pub struct Portion {
    /// An index into [`Cluster::waiting`](super::Cluster::waiting).
    pub job: u32,
    pub tasks: u32,
    /// An index into [`Verdicts::causes`].
    pub cause: u32,
}

impl Verdicts {
    pub fn record(&mut self, job: usize, tasks: u32, cause: &Cause) {
        if tasks == 0 {
            return;
        }
        // Neighbours in a queue mostly wait for the same few causes, so a short look back does.
        let recent = self.causes.iter().rev().take(16).position(|known| known == cause);
        if recent.is_none() {
            self.causes.push(cause.clone());
        }
        let cause = self.causes.len() - 1 - recent.unwrap_or(0);
        self.portions.push(Portion { job: job as u32, tasks, cause: cause as u32 });
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, u32, &Cause)> {
        self.portions.iter().map(|portion| (portion.job as usize, portion.tasks, &self.causes[portion.cause as usize]))
    }
}
