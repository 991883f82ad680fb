//! Reservations that take in every node, such as maintenance windows: which jobs they keep out, and
//! what they mean for launching and removing.

use super::fit::Need;
use crate::model::{Cause, Host, Misfit, Name, Offer, Owner, Reason, ResourceId, Span, Terms, Time, Window};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::Fleet;

/// Enough for a removal that has to be tried twice.
const TIME_TO_REMOVE: Span = Span::minutes(2);

fn admits(window: &Window, owner: &Owner, terms: &Terms) -> bool {
    match &terms.reservation {
        Some(name) => *name == window.name,
        None => window.attracts.as_ref().is_some_and(|access| access.admits(owner)),
    }
}

/// The first window that keeps the job from starting there now.
pub fn obstacle(need: Need<'_>, offer: &Offer, now: Time) -> Option<Misfit> {
    let mut windows = offer.traits.windows.iter().filter(|window| now < window.end);
    // A job inside a window ends with it at the latest.
    if windows.clone().any(|window| window.start <= now && admits(window, need.owner, need.terms)) {
        return None;
    }
    windows.find_map(|window| {
        let (name, from, until) = (window.name.clone(), window.start, window.end);
        if from <= now {
            return Some(Misfit::Reserved { name, until });
        }
        let limit = need.asks.iter().find(|ask| ask.resource == ResourceId::TIME);
        let limit = limit.map_or(Window::LONGEST, |ask| Span::from_seconds(ask.amount).min(Window::LONGEST));
        let overlaps = now + window.boot_time + limit > from && need.terms.reservation.as_ref() != Some(&name);
        overlaps.then_some(Misfit::RunsIntoReservation { name, from, until })
    })
}

/// A node that joins during a window cannot be removed until its end, so none is launched for a pool's
/// minimum or as a spare, unless a waiting job may run in the window.
pub fn holding_pool(tick: &Context<'_>, pool: &Name) -> Option<Cause> {
    let cluster = tick.cluster();
    let active = |offer: &'_ Offer| {
        offer.traits.windows.iter().find(|window| (window.start..window.end).contains(&tick.now())).cloned()
    };
    // It is asked for each shape, and they are sorted by pool.
    let first = tick.snapshot.shapes.partition_point(|shape| shape.pool < *pool);
    let own = tick.snapshot.shapes.iter().zip(&cluster.shape_offers).skip(first).take_while(|(it, _)| it.pool == *pool);
    let window = own.map(|(_, offer)| active(offer)).reduce(Option::and)??;
    let may_be_used = window.attracts.is_some() || cluster.tables.terms.iter().any(|terms| terms.reservation.is_some());
    let mut eligible = cluster.waiting.iter().filter(|job| job.block().is_none());
    let used = may_be_used && eligible.any(|job| admits(&window, &cluster[job.owner], cluster.terms_of(job.request)));
    (!used).then_some(Cause::Reserved { name: window.name, until: window.end })
}

/// An idle node that is still there when a window begins is paid for until its end.
pub fn is_last_chance(tick: &Context<'_>, host: &Host) -> bool {
    let margin = TIME_TO_REMOVE.max(tick.config.interval * 2);
    host.offer.traits.windows.iter().any(|window| tick.now() < window.end && tick.timers.passed(window.start - margin))
}

/// Tells of the idle nodes that a window keeps, and has the plan wake when one ends.
pub fn review(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    let windows = tick.cluster().shape_offers.iter().flat_map(|offer| &offer.traits.windows);
    windows.filter(|window| window.end > tick.now()).for_each(|window| tick.timers.wake_at(window.end));
    let idle = fleet.nodes.iter().filter(|node| node.is_alive() && !node.busy && !node.is_booting());
    for window in idle.filter_map(|node| node.host).flat_map(|host| &host.offer.traits.windows) {
        if window.blocks_deletion {
            tick.alert(Reason::KeptByReservation { name: window.name.clone(), until: window.end });
        }
    }
}
