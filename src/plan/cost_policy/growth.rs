//! Staying ahead of a queue that keeps growing: the more often it has just needed new nodes, the more are kept at hand.

use std::cmp::Reverse;

use itertools::Itertools;

use super::CostPolicy;
use crate::model::{Market, Span, Time};

/// For how long a launch counts.
const RECENT: Span = Span::minutes(10);
/// How many nodes of a pool's cheapest shape are kept at hand for each recent launch.
const FOR_EACH_LAUNCH: f64 = 0.65;
/// The same where they can wait as standbys, which cost little.
const WITH_STANDBYS: f64 = 0.9;

/// One shape's.
#[derive(Clone, Default)]
pub struct Growth {
    /// When its busy nodes were launched or started, the latest first. Those of one tick count once, since a burst
    /// says little about the next.
    launches: Vec<Time>,
    for_each: f64,
    standbys: u32,
}

impl Growth {
    /// How many running nodes should have room. Standbys are started for those first, so while too few are at hand,
    /// all come to run: the queue is about to use them.
    pub fn spares(&self) -> u32 {
        ((self.launches.len() as f64 * self.for_each) as u32).saturating_sub(self.standbys)
    }

    /// Until when the nth is among them, if no more jobs come.
    pub fn keeps(&self, rank: u32) -> Option<Time> {
        let launches = (f64::from(rank.saturating_add(self.standbys)) / self.for_each).ceil() as usize;
        Some(*self.launches.get(launches.checked_sub(1)?)? + RECENT)
    }
}

impl CostPolicy<'_> {
    /// Parallel to the snapshot's shapes.
    pub(super) fn growth(&self) -> Vec<Growth> {
        let (now, interval) = (self.tick.now(), self.tick.config.interval);
        let mut all = vec![Growth::default(); self.shapes.len()];
        // The halves of a shape that is split by market count as one, so that a split changes nothing.
        let shapes = &self.tick.snapshot.shapes;
        let first_half =
            |shape: usize| shape.saturating_sub(usize::from(shapes[shape].market == Some(Market::OnDemand)));
        // A clock that has jumped back puts old launches in the future.
        let is_recent = |at: &Time| now - *at < RECENT && *at <= now + interval;
        for node in &self.fleet.nodes {
            let Some(growth) = node.shape.and_then(|shape| all.get_mut(first_half(shape))) else { continue };
            growth.standbys += u32::from(node.is_off_duty());
            growth.launches.extend(Some(node.instance.launched).filter(|at| node.busy && is_recent(at)));
        }
        for (growth, terms) in all.iter_mut().zip(&self.shapes) {
            let latest_first = growth.launches.drain(..).sorted_by_key(|&at| Reverse(at));
            growth.launches = latest_first.dedup_by(|&later, &earlier| later - earlier < interval).collect();
            if self.has_learnt && terms.prompt && self.chooses_idle_time(terms) {
                let cheapest = if terms.pool.standby.is_off() { FOR_EACH_LAUNCH } else { WITH_STANDBYS };
                growth.for_each = cheapest * (self.tuning.worth * terms.cheapest / terms.cost).sqrt();
            }
        }
        (0..all.len()).map(|shape| all[first_half(shape)].clone()).collect()
    }
}
