//! What hosts have and jobs ask for.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Name, Span};

/// An index into [`Cluster::resources`](super::Cluster::resources).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResourceId(pub u16);

impl ResourceId {
    /// Every scheduler's first resource. A job's slots are in its layout, never among its asks.
    pub const SLOTS: Self = Self(0);
    /// Every scheduler's second resource: the limit on a job's run time, in seconds.
    pub const TIME: Self = Self(1);
}

/// Stands for "no limit", because JSON has no infinity.
pub const UNLIMITED: f64 = f64::MAX;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub name: Name,
    pub unit: Unit,
    pub relation: Relation,
    /// A host or queue that has it takes only jobs that ask for it.
    pub required: bool,
    /// Although the scheduler compares a request just once, a job may use that much for each slot.
    #[serde(default)]
    pub used_per_slot: bool,
}

impl Resource {
    pub fn new(name: impl Into<Name>, unit: Unit) -> Self {
        let relation = match unit {
            Unit::Flag | Unit::Text => Relation::Equal,
            Unit::Count | Unit::Bytes | Unit::Seconds => Relation::AtMost,
        };
        Self { name: name.into(), unit, relation, required: false, used_per_slot: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Count,
    Bytes,
    Seconds,
    /// 1 or 0.
    Flag,
    /// Offered as a [`Label`] and asked for with a pattern.
    Text,
}

/// How the amount asked must compare with the amount offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
}

impl Relation {
    pub fn holds(self, asked: f64, offered: f64) -> bool {
        match self {
            Self::AtMost => asked <= offered,
            Self::Below => asked < offered,
            Self::AtLeast => asked >= offered,
            Self::Above => asked > offered,
            Self::Equal => asked == offered,
            Self::Unequal => asked != offered,
        }
    }
}

/// One numeric request of a job.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub resource: ResourceId,
    pub amount: f64,
    pub charge: Charge,
    /// The scheduler's default, not the user's word: it is ignored where nothing offers it.
    pub implied: bool,
}

impl Ask {
    /// What every job asks for without saying so.
    pub const SLOT: Self = Self::new(ResourceId::SLOTS, 1.0, Charge::PerSlot);

    /// Among a job's `asks`, or [`Self::SLOT`].
    pub fn find(asks: &[Self], resource: ResourceId) -> Option<&Self> {
        asks.iter().chain([&Self::SLOT]).find(|ask| ask.resource == resource)
    }

    pub const fn new(resource: ResourceId, amount: f64, charge: Charge) -> Self {
        Self { resource, amount, charge, implied: false }
    }

    /// What `slots` slots on one host use up. The `leader` is the job's first host.
    pub fn used(&self, slots: u32, leader: bool) -> f64 {
        match self.charge {
            Charge::PerSlot => self.amount * f64::from(slots),
            Charge::PerTask(task) => self.amount * f64::from(slots) / f64::from(task.max(1)),
            Charge::PerHost | Charge::Divided => self.amount,
            Charge::PerJob if leader => self.amount,
            Charge::PerJob | Charge::Compared => 0.0,
        }
    }

    /// The same for a running job, which has `of_slots` on all its hosts.
    pub fn share(&self, slots: u32, of_slots: u32, leader: bool) -> f64 {
        match self.charge {
            Charge::Divided => self.amount * f64::from(slots) / f64::from(of_slots.max(1)),
            _ => self.used(slots, leader),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Charge {
    /// Only compared with what is offered; nothing is used up.
    Compared,
    /// For each slot that the host charges, which with whole cores may be more than were asked for.
    PerSlot,
    /// For every so many of the slots that were asked for.
    PerTask(u16),
    PerHost,
    /// In all, shared among the job's hosts as its slots are.
    Divided,
    /// Once, on the job's first host.
    PerJob,
}

/// A numeric resource of a host, of a queue instance or of the whole cluster.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stock {
    pub resource: ResourceId,
    /// What it would offer with no job running.
    pub total: f64,
    /// What a new job can have. Room that a suspended job needs to resume is not free.
    pub free: f64,
}

impl Stock {
    pub fn full(resource: ResourceId, total: f64) -> Self {
        Self { resource, total, free: total }
    }

    pub fn find(stocks: &[Stock], resource: ResourceId) -> Option<&Stock> {
        stocks.iter().find(|stock| stock.resource == resource)
    }
}

/// A text resource, such as an architecture or a set of features.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Label {
    pub resource: ResourceId,
    pub values: Vec<Name>,
}

/// An amount with its unit, for people to read: `7.5G`, `1h`, `3`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Quantity {
    pub amount: f64,
    pub unit: Unit,
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Rounded down, so that an amount said to fit does fit.
        let short = |amount: f64| (amount * 100.0 + 1e-6).floor() / 100.0;
        match self.unit {
            _ if self.amount >= UNLIMITED => f.write_str("unlimited"),
            Unit::Bytes => {
                let power = (1..=4).rev().find(|&power| self.amount >= 1024f64.powi(power)).unwrap_or(0);
                let suffix = ["", "K", "M", "G", "T"][power as usize];
                write!(f, "{}{suffix}", short(self.amount / 1024f64.powi(power)))
            }
            Unit::Seconds => Span::from_seconds(self.amount).fmt(f),
            Unit::Flag => (self.amount != 0.0).fmt(f),
            Unit::Count | Unit::Text => short(self.amount).fmt(f),
        }
    }
}
