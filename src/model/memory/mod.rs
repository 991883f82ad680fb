//! What gridtide remembers from tick to tick: the content of the state file. Losing it may cost
//! minutes or money, never a job. Every field has a default, so that one can be added freely.
//!
//! Each phase of the planner owns one part. The file has them side by side, in one object, with
//! all that is known of a node under `nodes` and of a pool under `pools`.

mod acting;
mod cost_policy;
mod health;
mod inventory;
mod ledger;
mod matching;
mod scaling;
mod sparse;
mod standby;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use smallvec::SmallVec;

pub use self::acting::*;
pub use self::cost_policy::*;
pub use self::health::*;
pub use self::inventory::*;
pub use self::ledger::*;
pub use self::matching::*;
pub use self::scaling::*;
pub use self::sparse::Sparse;
pub use self::standby::*;
use super::{Installation, InstanceId, Name, Span, Spender, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, remote = "Self")]
pub struct Memory {
    pub installation: Option<Installation>,
    /// The installation's mark has been seen in the scheduler.
    #[serde(rename = "founded")]
    pub mark_seen: bool,
    pub last_tick: Option<Time>,
    pub last_failed_read: Option<Time>,
    pub clock: ClockMemory,
    pub exits_cursor: Option<String>,
    /// The alerts that have been announced and still stand.
    pub announced: BTreeSet<String>,
    /// What the `event_command` has been told.
    pub events: Events,
    pub webhook_events: Events,
    pub acting: ActingMemory,
    pub ledger: LedgerMemory,
    /// Why all this cannot be saved, while it cannot.
    #[serde(skip)]
    pub unsaved: Option<String>,
    #[serde(skip)]
    pub inventory: InventoryMemory,
    #[serde(skip)]
    pub spend: SpendMemory,
    #[serde(skip)]
    pub operator: OperatorMemory,
    #[serde(skip)]
    pub health: HealthMemory,
    #[serde(skip)]
    pub matching: MatchingMemory,
    #[serde(skip)]
    pub cost_policy: CostPolicyMemory,
    #[serde(skip)]
    pub scale_up: ScaleUpMemory,
    #[serde(skip)]
    pub scale_down: ScaleDownMemory,
}

impl Memory {
    /// All that its nodes have shown, but for its health.
    pub fn forget_lessons_of(&mut self, pool: &Name) {
        self.matching.pools.remove(pool);
        self.cost_policy.pools.remove(pool);
        self.scale_down.pools.remove(pool);
    }

    /// What any user may know: the nodes, the pools' health and the cluster's spend. A new field is left out.
    pub fn without_jobs(&self) -> Self {
        let Self { installation, mark_seen, last_tick, last_failed_read, clock, health, ledger, .. } = self;
        let mut inventory = self.inventory.clone();
        inventory.launches.iter_mut().for_each(|launch| launch.order.job = None);
        inventory.standbys.values_mut().for_each(|standby| standby.job = None);
        let quarantines = health.quarantines.iter().map(|(host, it)| {
            (host.clone(), Quarantine { evidence: "jobs failed there".into(), swallowed: Vec::new(), ..it.clone() })
        });
        let of_pools = ledger.spent.get_key_value(&Spender::Pool).map(|(&pool, sums)| (pool, sums.clone()));
        Self {
            installation: installation.clone(),
            mark_seen: *mark_seen,
            last_tick: *last_tick,
            last_failed_read: *last_failed_read,
            clock: clock.clone(),
            inventory,
            spend: self.spend.clone(),
            operator: self.operator.clone(),
            health: HealthMemory {
                backoffs: health.backoffs.clone(),
                quarantines: quarantines.collect(),
                pools: health.pools.clone(),
                nodes: health.nodes.clone(),
                ..HealthMemory::default()
            },
            ledger: LedgerMemory {
                kept_at: ledger.kept_at,
                nodes: ledger.nodes.clone(),
                spent: of_pools.into_iter().collect(),
                ..LedgerMemory::default()
            },
            matching: MatchingMemory { pools: self.matching.pools.clone(), ..MatchingMemory::default() },
            cost_policy: CostPolicyMemory { pools: self.cost_policy.pools.clone(), ..CostPolicyMemory::default() },
            scale_down: ScaleDownMemory { pools: self.scale_down.pools.clone(), ..ScaleDownMemory::default() },
            ..Self::default()
        }
    }

    pub fn forget_nodes<'a>(&mut self, ids: impl IntoIterator<Item = &'a InstanceId>) {
        for id in ids {
            self.inventory.nodes.remove(id);
            self.spend.nodes.remove(id);
            self.health.nodes.remove(id);
            self.matching.nodes.remove(id);
            self.cost_policy.nodes.remove(id);
            self.scale_up.nodes.remove(id);
            self.scale_down.nodes.remove(id);
            self.acting.hooks.values_mut().for_each(|record| _ = record.nodes.remove(id));
        }
    }
}

/// A tick saves several times, so the parts are merged as text, without a tree of all their values.
impl Serialize for Memory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let parts = [
            to_raw_value(&OwnFields(self)),
            to_raw_value(&self.inventory),
            to_raw_value(&self.spend),
            to_raw_value(&self.operator),
            to_raw_value(&self.health),
            to_raw_value(&self.matching),
            to_raw_value(&self.cost_policy),
            to_raw_value(&self.scale_up),
            to_raw_value(&self.scale_down),
        ];
        let parts: Vec<_> = parts.into_iter().collect::<Result<_, _>>().map_err(ser::Error::custom)?;
        Merged(parts.iter().map(Box::as_ref).collect()).serialize(serializer)
    }
}

struct OwnFields<'a>(&'a Memory);

impl Serialize for OwnFields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Memory::serialize(self.0, serializer)
    }
}

/// JSON objects as one, field by field. Of any other values, the last counts.
#[derive(Default)]
struct Merged<'a>(SmallVec<[&'a RawValue; 4]>);

impl Serialize for Merged<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.len() == 1 || self.0.iter().any(|part| !part.get().starts_with('{')) {
            return self.0.last().serialize(serializer);
        }
        let mut fields = BTreeMap::<Name, Merged<'_>>::new();
        for part in &self.0 {
            let own: BTreeMap<Name, &RawValue> = serde_json::from_str(part.get()).map_err(ser::Error::custom)?;
            own.into_iter().for_each(|(key, value)| fields.entry(key).or_default().0.push(value));
        }
        fields.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Memory {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = &Value::deserialize(deserializer)?;
        let read = || -> serde_json::Result<Self> {
            Ok(Self {
                inventory: Deserialize::deserialize(whole)?,
                spend: Deserialize::deserialize(whole)?,
                operator: Deserialize::deserialize(whole)?,
                health: Deserialize::deserialize(whole)?,
                matching: Deserialize::deserialize(whole)?,
                cost_policy: Deserialize::deserialize(whole)?,
                scale_up: Deserialize::deserialize(whole)?,
                scale_down: Deserialize::deserialize(whole)?,
                ..Self::deserialize(whole)?
            })
        };
        read().map_err(de::Error::custom)
    }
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
}

/// What one recipient of events has been told.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Events {
    /// By topic.
    pub told: BTreeMap<String, Time>,
    /// When it last failed, until it is due to be tried again.
    pub failed: Option<Time>,
}
