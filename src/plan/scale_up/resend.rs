//! A launch that got no answer is sent again with its token, so that it can launch only once.

use crate::model::{Action, LaunchRecord, Reason};
use crate::plan::decisions::Decisions;
use crate::plan::health::backoff;
use crate::plan::offerings::Offerings;

pub fn resend(launches: &[LaunchRecord], offerings: &Offerings<'_>) -> Decisions {
    let (tick, mut decided) = (offerings.tick, Decisions::default());
    for LaunchRecord { token, order, .. } in launches.iter().filter(|launch| {
        launch.instances.is_none() && !launch.spent && tick.now() - launch.first_sent < tick.config.cloud.listing_lag
    }) {
        if tick.snapshot.shape_index(&order.pool, &order.instance_type).is_some()
            && offerings.launch_block(&order.pool).is_none()
            && backoff::backing_off(tick, offerings.health, order).is_none()
        {
            decided.act(Action::Resend { token: token.clone() }, Reason::Unanswered);
        }
    }
    decided
}
