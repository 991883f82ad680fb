//! Whether a tick's own actions leave the next tick something to decide. A replay skips it otherwise.

use std::cell::LazyCell;

use crate::model::{Action, Reason, Span};
use crate::plan::context::Context;
use crate::plan::health::pools;
use crate::plan::inventory::fleet::Fleet;

/// An instance's end has to be seen well before the cloud forgets its id.
const SEE_END_WITHIN: Span = Span::minutes(30);

pub fn after_actions(tick: &Context<'_>, fleet: &Fleet<'_>, wants_spares: bool) {
    let removal_matters = LazyCell::new(|| wants_spares || counts_nodes(tick, fleet));
    for step in &tick.plan.actions {
        match (&step.action, &step.reason) {
            (Action::Close { .. } | Action::Register { .. }, _) => {}
            (Action::Remove(_), Reason::Idle { .. }) if !*removal_matters => {
                tick.timers.wake_at(tick.now() + SEE_END_WITHIN);
            }
            _ => return tick.timers.stay_awake(),
        }
    }
}

/// Whether anything turns on there being one node fewer, or on when its bill ends.
fn counts_nodes(tick: &Context<'_>, fleet: &Fleet<'_>) -> bool {
    let config = tick.config;
    !tick.cluster().waiting.is_empty()
        || !tick.plan.alerts.is_empty()
        || config.budget.per_month.is_some()
        || config.pace.is_some()
        || config.pools.iter().any(|pool| pools::min_nodes(tick, pool) > 0)
        || fleet.nodes.iter().any(|node| node.outdated.is_some())
}
