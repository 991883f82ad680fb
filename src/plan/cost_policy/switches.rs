//! The settings that turn a cost rule off, for `status` to name.

use serde::Serialize;
use strum::VariantArray;

use crate::config::{Billing, Config, Pool};
use crate::model::Span;

/// A variant's name is the key, and its doc comment is the sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, displaydoc::Display, VariantArray)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum CostSwitch {
    /// scale_down.consolidate is false, so half-empty nodes stay open, and small jobs may keep large nodes running
    Consolidate,
    /// idle_after is set, so idle nodes stay that long and take any job, and no spare node is launched
    IdleAfter,
    /// keep_for_dependents is true, so idle time does not follow how often jobs arrive, and no spare node is launched
    KeepForDependents,
    /// billing is hourly, so small jobs may keep large nodes running, and no spare node is launched
    Billing,
    /// min_wait is above 0, so small jobs may keep large nodes running, and no spare node is launched
    MinWait,
    /// min_pending_slots is above 1, so small jobs may keep large nodes running, and no spare node is launched
    MinPendingSlots,
    /// wait_for_static is set, so small jobs may keep large nodes running, and no spare node is launched
    WaitForStatic,
}

impl CostSwitch {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn is_set(self, config: &Config, pool: &Pool) -> bool {
        match self {
            Self::Consolidate => !config.scale_down.consolidate,
            Self::IdleAfter => config.idle_after(Some(pool)).is_some(),
            Self::KeepForDependents => pool.keep_for_dependents,
            Self::Billing => pool.billing != Billing::PerSecond,
            Self::MinWait => config.min_wait(pool) != Span::ZERO,
            Self::MinPendingSlots => config.min_pending_slots(pool) > 1,
            Self::WaitForStatic => pool.wait_for_static.is_some(),
        }
    }
}

/// Whether the pool launches for any job at once, and pays by the second.
pub fn is_prompt(config: &Config, pool: &Pool) -> bool {
    use CostSwitch::{Billing, MinPendingSlots, MinWait, WaitForStatic};
    ![Billing, MinWait, MinPendingSlots, WaitForStatic].iter().any(|switch| switch.is_set(config, pool))
}
