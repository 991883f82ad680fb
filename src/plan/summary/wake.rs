//! Whether a tick's own actions leave the next tick something to decide. A replay skips it otherwise.

use std::cell::LazyCell;

use crate::model::{Action, Reason, Span};
use crate::plan::decisions::Decisions;
use crate::plan::inventory::Fleet;
use crate::plan::tick::Tick;

/// An instance's end has to be seen well before the cloud forgets its id.
const SEE_END_WITHIN: Span = Span::minutes(30);

pub fn after_actions(tick: &Tick<'_>, fleet: &Fleet<'_>, decided: &Decisions, wants_spares: bool) {
    let removal_matters = LazyCell::new(|| wants_spares || decided.has_alerts() || counts_nodes(tick, fleet));
    for step in decided.actions() {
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
fn counts_nodes(tick: &Tick<'_>, fleet: &Fleet<'_>) -> bool {
    let config = tick.config;
    !tick.cluster().waiting.is_empty()
        || config.budget.per_month.is_some()
        || config.pace.is_some()
        || config.pools.iter().any(|pool| tick.min_nodes(pool) > 0)
        || fleet.nodes.iter().any(|node| node.outdated.is_some())
}
