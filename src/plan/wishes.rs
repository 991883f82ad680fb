//! Forgetting the wishes that have been fulfilled, or whose node is gone.

use super::context::Context;
use super::fleet::Fleet;
use super::trial;
use crate::model::{Action, Instance, InstanceState, Reason, Span, WishKind};

/// A wish that only takes effect once is kept this long, in case no controller is running.
const WISH_KEPT: Span = Span::hours(24 * 7);

pub fn forget_spent(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    for wish in &tick.snapshot.wishes {
        let old = tick.now() - wish.at > WISH_KEPT;
        let came_back =
            |id| fleet.nodes.iter().any(|node| node.id() == id && node.entry().is_some_and(|it| it.reachable));
        let spent = match &wish.kind {
            // Or the next brief silence would cost its jobs.
            WishKind::ForceRemove { instance } if came_back(instance) => true,
            WishKind::Pin { instance } | WishKind::Drain { instance } | WishKind::ForceRemove { instance } => {
                let gone = |it: &Instance| it.id == *instance && it.state == InstanceState::Gone;
                (old || tick.snapshot.instances.iter().any(gone))
                    && fleet.nodes.iter().all(|node| node.id() != instance)
            }
            WishKind::Release { .. } | WishKind::Resume { .. } => old,
            WishKind::Trial { pool, .. } => trial::is_over(tick, pool, wish.at),
            WishKind::PauseLaunches { .. } | WishKind::PauseRemovals { .. } => false,
        };
        if spent {
            tick.act(Action::ForgetWish { wish: wish.clone() }, Reason::WishSpent);
        }
    }
}
