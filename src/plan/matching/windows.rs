//! Which jobs a reservation of every node keeps out, such as a maintenance window.

use crate::model::{Ask, Misfit, Offer, Owner, ResourceId, Span, Terms, Time, Window};

/// The first window that keeps the job from starting there now.
pub fn obstacle(owner: &Owner, terms: &Terms, asks: &[Ask], offer: &Offer, now: Time) -> Option<Misfit> {
    let mut windows = offer.traits.windows.iter().filter(|window| now < window.end);
    // A job inside a window ends with it at the latest.
    if windows.clone().any(|window| window.start <= now && window.admits(owner, terms)) {
        return None;
    }
    windows.find_map(|window| {
        let (name, from, until) = (window.name.clone(), window.start, window.end);
        if from <= now {
            return Some(Misfit::Reserved { name, until });
        }
        let limit = asks.iter().find(|ask| ask.resource == ResourceId::TIME);
        let limit = limit.map_or(Window::LONGEST, |ask| Span::from_seconds(ask.amount).min(Window::LONGEST));
        let overlaps = now + window.boot_time + limit > from && terms.reservation.as_ref() != Some(&name);
        overlaps.then_some(Misfit::RunsIntoReservation { name, from, until })
    })
}
