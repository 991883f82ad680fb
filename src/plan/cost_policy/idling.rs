//! How long an idle node stays: a minute, or while its pipeline goes on, or while it pays as a spare.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Advice, BETWEEN_STEPS, CostPolicy, Terms};
use crate::model::{Cause, Name, Time, Verdicts};
use crate::plan::inventory::Node;
use crate::plan::matching::{Claims, Outcome};

impl CostPolicy<'_> {
    pub(super) fn advise_idling(&self, Outcome { claims, verdicts, .. }: &Outcome, advice: &mut [Advice]) {
        for (index, until) in self.idle_times(claims, |pool| !is_short_of_room(verdicts, pool)) {
            advice[index].idle_until = Some(until);
        }
        // Should the launch be refused, the next tick gives the job this node after all.
        if verdicts.causes.contains(&Cause::NodeLaunching) {
            let next_tick = self.tick.now() + self.tick.config.interval;
            self.withheld
                .borrow()
                .iter()
                .for_each(|&index| advice[index].idle_until = advice[index].idle_until.map(|it| it.max(next_tick)));
        }
    }

    /// Until when each stays, by its index into the fleet's nodes. They go at once unless their pool `has_room`.
    pub(super) fn idle_times(&self, claims: &Claims, has_room: impl Fn(&Name) -> bool) -> FxHashMap<usize, Time> {
        let mut times = FxHashMap::default();
        if self.fleet.nodes.iter().all(|node| node.busy || !node.is_usable()) {
            return times;
        }
        let growth = self.growth();
        for (shape, (terms, nodes)) in self.shapes.iter().zip(self.with_room(claims)).enumerate() {
            if nodes.iter().all(|(_, node)| node.busy) || !self.chooses_idle_time(terms) {
                continue;
            }
            // A node that is there saves its own boot too.
            let (case, may_stay) = (self.case(shape, terms.worth.max(terms.cost)), has_room(&terms.pool.name));
            for (rank, (index, node)) in (1..).zip(nodes).filter(|(_, (_, node))| !node.busy) {
                let least = node.life.idle_since().unwrap_or(self.tick.now()) + BETWEEN_STEPS;
                let as_spare = case.as_ref().and_then(|case| case.keeps(rank)).max(growth[shape].keeps(rank));
                let longer = self.kept_for_pipeline(node).max(as_spare);
                times.insert(index, if may_stay { longer.map_or(least, |it| it.max(least)) } else { Time::default() });
            }
        }
        times
    }

    pub(super) fn chooses_idle_time(&self, terms: &Terms<'_>) -> bool {
        self.tick.config.idle_after(Some(terms.pool)).is_none() && !terms.pool.keep_for_dependents
    }

    /// By shape: the usable nodes that no waiting job has claimed and that a new one could use. The busy come first,
    /// and then those that have been idle for the shortest time.
    pub(super) fn with_room(&self, claims: &Claims) -> Vec<Vec<(usize, &Node<'_>)>> {
        let mut by_shape = vec![Vec::new(); self.shapes.len()];
        for (index, node) in self.fleet.nodes.iter().enumerate().filter(|(_, node)| node.is_usable()) {
            let (Some(shape), Some(terms)) = (node.shape, self.of(node.shape)) else { continue };
            let has_room = !node.busy || (!terms.guarded && node.host.is_some_and(|it| it.offer.slots().free > 0.0));
            if has_room && claims.of(index).is_none() {
                by_shape[shape].push((index, node));
            }
        }
        by_shape.iter_mut().for_each(|nodes| nodes.sort_by_key(|(_, it)| it.life.idle_since().map(Reverse)));
        by_shape
    }
}

/// Jobs wait for the room under a limit that the pool's idle nodes take up.
fn is_short_of_room(verdicts: &Verdicts, pool: &Name) -> bool {
    verdicts.causes.iter().any(|cause| match cause {
        Cause::MaxNodes { pool: full, .. } => full == pool,
        cause => matches!(cause, Cause::MaxCores { .. } | Cause::HourlyBudget { .. } | Cause::MonthlyBudget { .. }),
    })
}
