//! Every decision. Nothing here does I/O, reads a clock or knows a scheduler's dialect.

mod backoff;
mod calibration;
pub mod capacity;
mod caps;
mod clock;
mod context;
mod cores;
mod demand;
mod eligibility;
mod explain;
mod fit;
mod fleet;
mod health;
mod holds;
mod identity;
mod kinds;
mod lifecycle;
mod limits;
mod orphans;
mod outlets;
mod pace;
mod packing;
mod pool_changes;
mod pools;
mod purchase;
mod rollout;
mod spend;
mod stalls;
mod summary;
mod supply;
#[cfg(test)]
mod tests;
mod thrift;
mod trial;
mod unseen_jobs;
mod wake;
mod windows;
mod wishes;

pub use backoff::{note_refusal, refused_just_now};
pub use explain::*;
pub use holds::{SecondRead, restore_predecessors};
pub use identity::{Identity, identify};
pub use pool_changes::forget_changed_pools;

use crate::config::Config;
use crate::model::{Action, Catalogue, Goal, Memory, Plan, Reason, Shape, Snapshot};
use context::Context;

/// Decides one tick, and brings `memory` up to it.
pub fn plan(config: &Config, snapshot: &Snapshot, memory: &mut Memory) -> Plan {
    let clock = clock::review(memory, snapshot.now);
    let mut tick = Context::new(config, snapshot, memory);

    let mut fleet = fleet::survey(&mut tick);
    spend::accrue(&mut tick, &fleet, clock);
    unseen_jobs::note(&mut tick, &fleet);
    if orphans::halt(&mut tick, &fleet) {
        return summary::finish(tick, &fleet);
    }
    backoff::review(&mut tick, &fleet);
    health::review(&mut tick, &mut fleet);
    pools::review(&mut tick, &fleet);
    pace::review(&mut tick, &fleet);
    calibration::learn(&mut tick, &fleet);
    rollout::review(&mut tick, &mut fleet);
    let trials = trial::review(&mut tick, &mut fleet);
    keep_queues_open(&mut tick);

    let prospects = calibration::prospects(snapshot, tick.memory);
    let thrift = thrift::Thrift::new(&mut tick);
    let mut demand = demand::assess(&mut tick, &fleet, &prospects, &thrift);
    let spares = thrift.shape_demand(&mut tick, &fleet, &mut demand);
    purchase::buy(&mut tick, &fleet, &mut demand, trials, &spares);
    let advice = thrift.advise(&tick, &fleet, &demand.claims);
    lifecycle::advance(&mut tick, &fleet, &demand.claims, &advice);
    stalls::watch(&mut tick, &fleet, &demand);
    windows::review(&mut tick, &fleet);
    wishes::forget_spent(&mut tick, &fleet);
    trial::narrow(&mut tick, &fleet);

    eligibility::remember(&mut tick);
    holds::remember_predecessors(&mut tick);
    wake::after_actions(&tick, &fleet, !spares.is_empty());
    summary::finish(tick, &fleet)
}

/// Every configured shape that the cloud knows. Sorted, so that the file's order does not matter.
pub fn shapes(config: &Config, catalogue: &Catalogue) -> Vec<Shape> {
    let of_pools = config.pools.iter().flat_map(|pool| {
        let bare =
            pool.instance_types.iter().filter_map(|kind| Some(pool.shape(kind, *catalogue.types.get(&kind.name)?)));
        bare.map(|shape| Shape { edition: rollout::edition(&config.cluster, pool, &shape, catalogue), ..shape })
    });
    let mut shapes: Vec<Shape> = of_pools.collect();
    shapes.sort_by(|a, b| (&a.pool, &a.instance_type).cmp(&(&b.pool, &b.instance_type)));
    shapes
}

fn keep_queues_open(tick: &mut Context<'_>) {
    let cluster = tick.cluster();
    let mut changes = cluster.chores.clone();
    if changes.is_empty() && cluster.installation != tick.memory.installation {
        changes.push("record the installation".into());
    }
    if !changes.is_empty() && tick.snapshot.goal != Goal::Empty {
        tick.act(Action::SetUp { changes }, Reason::SetUpDiffers);
    }
    for (pool, detail) in &cluster.breaches {
        tick.alert(Reason::NotEnforced { pool: pool.clone(), detail: detail.clone() });
    }
    for text in &cluster.warnings {
        tick.alert(Reason::SchedulerWarning { text: text.clone() });
    }
}
