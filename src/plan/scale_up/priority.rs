//! A pool is used only for what no pool of a higher priority can buy just now.

use std::borrow::Cow;

use itertools::Itertools;

use super::Buyer;
use crate::plan::matching::demand::Item;

impl Buyer<'_> {
    pub(super) fn priority(&self, shape: usize) -> i32 {
        self.tick.config.pool(&self.tick.snapshot.shapes[shape].pool).map_or(0, |pool| pool.priority)
    }

    /// Nothing but its thresholds can be in the way, and those are waited for.
    pub(super) fn is_in_reach(&self, shape: usize) -> bool {
        self.best[shape].as_ref().is_ok_and(|offering| self.caps.check(&[(offering.clone(), 1)], false).is_ok())
    }

    /// The items, each fitting only the shapes of the highest priority that is in reach for it.
    pub(super) fn items_by_priority(&self) -> Cow<'_, [Item]> {
        let mut items = Cow::from(&self.demand.items);
        if self.tick.config.pools.iter().map(|pool| pool.priority).all_equal() {
            return items;
        }
        let ranks =
            (0..self.best.len()).map(|shape| self.is_in_reach(shape).then(|| self.priority(shape))).collect_vec();
        for item in items.to_mut() {
            let best = item.most.iter().zip(&ranks).filter(|(most, _)| **most > 0).filter_map(|(_, rank)| *rank).max();
            item.most.iter_mut().zip(&ranks).filter(|(_, rank)| **rank < best).for_each(|(most, _)| *most = 0);
        }
        items
    }
}
