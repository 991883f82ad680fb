//! What the ledger records: for how long each node was paid for, and which tasks had what share of it.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Currency, InstanceId, JobId, Market, Name, Span, Time};

/// All that one tick has booked. A page that is written twice is read once.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LedgerPage {
    pub at: Time,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<NodeRecord>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskRecord>,
    /// A time in which gridtide was not watching.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Period>,
    /// The state was lost, so nothing is known of the time since the page before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub state_lost: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opening_balance: Option<OpeningBalance>,
}

impl LedgerPage {
    pub fn is_empty(&self) -> bool {
        *self == Self { at: self.at, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub from: Time,
    pub to: Time,
}

impl Period {
    /// `None` if they have no time in common.
    pub fn within(self, other: Self) -> Option<Self> {
        Some(Self { from: self.from.max(other.from), to: self.to.min(other.to) }).filter(|it| it.from < it.to)
    }

    pub fn hours(self) -> f64 {
        (self.to - self.from).as_hours()
    }
}

/// What the month had cost when the ledger began.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct OpeningBalance {
    pub period: Period,
    pub cost: f64,
    pub core_hours: f64,
    pub currency: Option<Currency>,
}

/// A stretch of one node's life, at one price.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub instance: InstanceId,
    pub pool: Name,
    pub instance_type: Name,
    pub market: Market,
    pub period: Period,
    /// When its boot ended, if it has.
    pub joined: Option<Time>,
    /// When it ended, if it was paid for beyond that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Time>,
    pub cores: u32,
    /// For an hour.
    pub price: Option<f64>,
    pub on_demand_price: Option<f64>,
    pub currency: Option<Currency>,
}

/// One attempt at a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    pub job: JobId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<u32>,
    pub user: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<Name>,
    pub period: Period,
    /// Each with the task's share of it, from 0 to 1.
    pub nodes: SmallVec<[(InstanceId, f64); 1]>,
    #[serde(default)]
    pub usage: TaskUsage,
}

impl TaskRecord {
    pub fn first_node(&self) -> Option<&InstanceId> {
        self.nodes.first().map(|(id, _)| id)
    }
}

/// What a task asked for and what it used, as far as the scheduler says. Memory is in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskUsage {
    pub slots: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_time: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_memory: Option<f64>,
}

/// What a scheduler's accounting says of a finished task, beyond how it ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounted {
    /// `None` if the accounting does not say in which time zone.
    pub ended: Option<Time>,
    pub group: Option<Name>,
    pub account: Option<Name>,
    /// Its hosts after the leading one, where the accounting lists them.
    pub other_hosts: Vec<Name>,
    /// What it had on all its hosts together, by the name of the resource.
    pub resources: Vec<(Name, f64)>,
    /// Empty unless the scheduler says how that was spread.
    pub by_host: Vec<HostShare>,
    pub usage: TaskUsage,
}

/// What a task had on one of its hosts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostShare {
    pub host: Name,
    pub slots: u32,
    pub resources: Vec<(Name, f64)>,
}

/// What a job's tasks used, as far as the accounting says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct JobUsage {
    /// In bytes, and the most of any attempt.
    pub peak_memory: Option<f64>,
    /// Both are sums over the attempts whose use of the processors is known.
    pub cpu_time: Span,
    pub slot_time: Span,
}

/// Whom a budget of its own is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Spender {
    Account,
    Group,
    User,
    Pool,
}

/// A calendar day or month, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BudgetPeriod {
    Day,
    Month,
}

/// How one budget stands.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BudgetUse {
    pub spender: Spender,
    pub name: Name,
    pub period: BudgetPeriod,
    pub spent: f64,
    pub limit: f64,
    pub currency: Option<Currency>,
    pub renewed_at: Time,
}

impl BudgetUse {
    /// The share of a budget at which its first event is raised.
    pub const NEARLY_SPENT: f64 = 0.8;
}

impl std::fmt::Display for BudgetUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { spender, name, period, currency, .. } = self;
        let [spent, limit] = [self.spent, self.limit].map(|amount| super::Money(amount, *currency));
        write!(f, "{spender} {name} has spent {spent:.2} of its {limit} for the {period} (budget.{spender}s)")
    }
}
