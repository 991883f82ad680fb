//! Launches that no waiting job asks for: a pool's minimum, and stand-ins for interrupted nodes.

use super::Buyer;
use crate::config::Pool;
use crate::model::{Action, Name, Reason, Shape};
use crate::plan::context::Context;
use crate::plan::fleet::{Fleet, Node};
use crate::plan::outlets::Outlet;

pub fn is_due(tick: &Context<'_>, fleet: &Fleet<'_>) -> bool {
    tick.config.pools.iter().any(|pool| lacking(pool, fleet) > 0)
        || fleet.nodes.iter().any(|node| needs_stand_in(tick, node))
}

fn lacking(pool: &Pool, fleet: &Fleet<'_>) -> u64 {
    if pool.min_nodes == 0 {
        return 0;
    }
    let staying = fleet.nodes.iter().filter(|node| node.in_pool(&pool.name) && node.doom.is_none()).count() as u64;
    let unlisted = fleet.unlisted.iter().filter(|order| order.pool == pool.name).map(|order| u64::from(order.count));
    u64::from(pool.min_nodes).saturating_sub(staying + unlisted.sum::<u64>())
}

/// Its jobs will be back in the queue in two minutes, about when a new node can join.
fn needs_stand_in(tick: &Context<'_>, node: &Node<'_>) -> bool {
    node.doom == Some(Reason::Interrupted)
        && node.busy
        && tick.memory.nodes.get(node.id()).is_some_and(|it| !it.replaced)
}

impl Buyer<'_, '_> {
    pub(super) fn top_up(&mut self) {
        for node in &self.fleet.nodes {
            let Some(old) =
                node.shape.filter(|_| needs_stand_in(self.tick, node)).map(|shape| &self.tick.snapshot.shapes[shape])
            else {
                continue;
            };
            let as_large = |shape: &Shape| {
                shape.slots >= old.slots
                    && shape.job_memory_bytes >= old.job_memory_bytes
                    && shape.hardware.gpus >= old.hardware.gpus
            };
            if self.launch_cheapest(&old.pool, 1, as_large, Reason::Replacement { instance: node.id().clone() }) {
                self.tick.memory.nodes.entry(node.id().clone()).or_default().replaced = true;
            }
        }
        for pool in &self.tick.config.pools {
            let nodes = lacking(pool, self.fleet).saturating_sub(self.launched.get(&pool.name).copied().unwrap_or(0));
            self.launch_cheapest(&pool.name, nodes, |_| true, Reason::BelowMinNodes { min_nodes: pool.min_nodes });
        }
    }

    /// Up to `most` nodes, as far as the caps allow. True if there is any.
    fn launch_cheapest(&mut self, pool: &Name, most: u64, suits: impl Fn(&Shape) -> bool, reason: Reason) -> bool {
        let shapes = &self.tick.snapshot.shapes;
        let own = self
            .outlets
            .iter()
            .flatten()
            .filter(|outlet| shapes[outlet.shape].pool == *pool && suits(&shapes[outlet.shape]));
        let Some(outlet) = own.min_by(|a, b| a.cost.total_cmp(&b.cost)).map(Outlet::clone) else { return false };
        let nodes =
            (1..=most).take_while(|&nodes| self.caps.check(&[(outlet.clone(), nodes)], false).is_ok()).count() as u32;
        if nodes > 0 {
            self.tick.act(Action::Launch(outlet.order(shapes, nodes, None)), reason);
            self.take(&[(outlet, nodes.into())]);
        }
        nodes > 0
    }
}
