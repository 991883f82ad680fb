//! What is remembered of nodes, launches and their cost.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Sparse, StandbyRecord};
use crate::model::{InstanceId, Name, Order, Span, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InventoryMemory {
    /// After the state was lost: how much of the cloud's listing lag is still to be waited out.
    #[serde(rename = "amnesia")]
    pub launch_wait: Span,
    pub launches: Vec<LaunchRecord>,
    pub nodes: FxHashMap<InstanceId, NodeMemory>,
    /// Instances that were lately seen gone, which a lagging listing may show alive once more.
    #[serde(rename = "buried")]
    pub recently_gone: BTreeMap<InstanceId, Time>,
    pub many_orphans_since: Option<Time>,
    /// By host name: the slots in use that no listed job had at the last tick. Most hosts have none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub slots_without_job: BTreeMap<Name, u32>,
    #[serde(skip_serializing_if = "FxHashMap::is_empty")]
    pub standbys: FxHashMap<InstanceId, StandbyRecord>,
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
    #[serde(flatten)]
    pub life: Life,
    /// It has been seen before its host first reported, so its boot time is known.
    pub watched_boot: bool,
    pub unreachable_since: Option<Time>,
    /// How long the cloud has not known its instance.
    pub unknown_for: Span,
    /// When the cloud last listed its instance, that had stopped or ended.
    #[serde(rename = "settled")]
    pub ended: bool,
    /// Kept here for when its type leaves the configuration, or its instance the listing.
    pub pool: Name,
    pub instance_type: Name,
    pub cores: u32,
    pub price: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_price: Option<f64>,
    /// The digest of an image that it counts as running: its own, or the one that was current at an upgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_image: Option<u32>,
}

/// How far a node has come. It never goes back: a standby that is started is a new node.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredLife", into = "StoredLife")]
pub enum Life {
    /// Its host has never reported.
    Booting { since: Option<Time> },
    Joined {
        idle_since: Option<Time>,
        /// Its host has been deleted or is half registered, so it has to join again.
        rejoining_since: Option<Time>,
    },
    /// Its removal has begun, and it is never registered or opened again.
    Retired { had_joined: bool, idle_since: Option<Time>, expected_since: Option<Time> },
}

impl Default for Life {
    fn default() -> Self {
        Self::Booting { since: None }
    }
}

impl Life {
    pub fn has_joined(self) -> bool {
        matches!(self, Self::Joined { .. } | Self::Retired { had_joined: true, .. })
    }

    pub fn is_retired(self) -> bool {
        matches!(self, Self::Retired { .. })
    }

    pub fn idle_since(self) -> Option<Time> {
        match self {
            Self::Booting { .. } => None,
            Self::Joined { idle_since, .. } | Self::Retired { idle_since, .. } => idle_since,
        }
    }

    /// Since when its host has been waited for.
    pub fn expected_since(self) -> Option<Time> {
        match self {
            Self::Booting { since }
            | Self::Joined { rejoining_since: since, .. }
            | Self::Retired { expected_since: since, .. } => since,
        }
    }

    pub fn restart_boot_timer(&mut self) {
        if let Self::Booting { since } | Self::Joined { rejoining_since: since, .. } = self {
            *since = None;
        }
    }

    pub fn timers(&mut self) -> impl Iterator<Item = &mut Time> {
        match self {
            Self::Booting { since: only } | Self::Retired { idle_since: only, .. } => [only.as_mut(), None],
            Self::Joined { idle_since, rejoining_since } => [idle_since.as_mut(), rejoining_since.as_mut()],
        }
        .into_iter()
        .flatten()
    }

    pub fn retire(&mut self) {
        *self = Self::Retired {
            had_joined: self.has_joined(),
            idle_since: self.idle_since(),
            expected_since: self.expected_since(),
        };
    }
}

/// As format 1 has it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredLife {
    expected_since: Option<Time>,
    joined: bool,
    idle_since: Option<Time>,
    retired: bool,
}

impl From<StoredLife> for Life {
    fn from(StoredLife { expected_since, joined, idle_since, retired }: StoredLife) -> Self {
        match (retired, joined) {
            (true, had_joined) => Self::Retired { had_joined, idle_since, expected_since },
            (false, true) => Self::Joined { idle_since, rejoining_since: expected_since },
            (false, false) => Self::Booting { since: expected_since },
        }
    }
}

impl From<Life> for StoredLife {
    fn from(life: Life) -> Self {
        Self {
            expected_since: life.expected_since(),

            joined: life.has_joined(),
            idle_since: life.idle_since(),
            retired: life.is_retired(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpendMemory {
    #[serde(rename = "spend")]
    pub this_month: Spend,
    /// The sums of the months that the clock has left, the latest first.
    pub other_months: Vec<Spend>,
    /// Spent since the clock jumped back, and so perhaps put down to the wrong month.
    pub since_jump_back: Option<Spend>,
    pub nodes: Sparse<InstanceId, Bill>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bill {
    /// The node's age, which goes on growing while the clock is behind.
    pub lived: Span,
    /// How much of its life has been added to the spend.
    pub billed: Span,
    /// How much of that was added while its price was not known.
    pub unpriced: Span,
    /// For how much of its time as a standby its volume has been added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Span>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    /// The year times 100, plus the month.
    pub month: i32,
    pub money: f64,
    pub core_hours: f64,
    pub incomplete: bool,
    /// The part of `core_hours` that `money` leaves out.
    pub unpriced_core_hours: f64,
    /// The cost of root volumes.
    pub volumes: f64,
}

impl Spend {
    /// A refund is negative.
    pub fn add(&mut self, more: &Self) {
        for (sum, more) in [
            (&mut self.money, more.money),
            (&mut self.core_hours, more.core_hours),
            (&mut self.unpriced_core_hours, more.unpriced_core_hours),
            (&mut self.volumes, more.volumes),
        ] {
            *sum = (*sum + more).max(0.0);
        }
    }
}
