//! Forgetting the operator requests that have been fulfilled, or whose node is gone.

use super::trial;
use crate::model::{Action, Instance, InstanceState, OperatorAction, Reason, Span};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::Fleet;

/// An operator request that only takes effect once is kept this long, in case no controller is running.
const REQUEST_KEPT: Span = Span::hours(24 * 7);

pub fn forget_spent(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    for request in &tick.snapshot.operator_requests {
        let old = tick.now() - request.at > REQUEST_KEPT;
        let came_back =
            |id| fleet.nodes.iter().any(|node| node.id() == id && node.entry().is_some_and(|it| it.reachable));
        let spent = match &request.kind {
            // Or the next brief silence would cost its jobs.
            OperatorAction::ForceRemove { instance } if came_back(instance) => true,
            OperatorAction::Pin { instance }
            | OperatorAction::Drain { instance }
            | OperatorAction::ForceRemove { instance } => {
                let gone = |it: &Instance| it.id == *instance && it.state == InstanceState::Gone;
                (old || tick.snapshot.instances.iter().any(gone))
                    && fleet.nodes.iter().all(|node| node.id() != instance)
            }
            OperatorAction::Release { .. } | OperatorAction::Resume { .. } => old,
            OperatorAction::Trial { pool, .. } => trial::is_over(tick, pool, request.at),
            OperatorAction::PauseLaunches { .. } | OperatorAction::PauseRemovals { .. } => false,
        };
        if spent {
            tick.act(Action::ForgetRequest { request: request.clone() }, Reason::RequestFulfilled);
        }
    }
}
