//! Every decision. Nothing here does I/O, reads a clock or knows a scheduler's dialect.

mod context;
mod cost_policy;
mod health;
mod inventory;
mod matching;
mod operator;
mod query;
mod scale_down;
mod scale_up;
#[cfg(test)]
mod tests;

pub use health::backoff::{note_refusal, refused_just_now};
pub use health::pool_changes::forget_changed_pools;
pub use inventory::identity::{Identity, identify};
pub use query::capacity;
pub use query::explain::*;
pub use scale_down::holds::{SecondRead, restore_predecessors};

use crate::config::Config;
use crate::model::{Action, Catalogue, Goal, Memory, Plan, Reason, Shape, Snapshot};
use context::Context;
use health::{backoff, black_holes, pools};
use inventory::{calibration, clock, fleet, orphans, spend};
use matching::{demand, eligibility, stalls, windows};
use operator::{operator_requests, pace, trial};
use query::{summary, wake};
use scale_down::{holds, lifecycle, rollout, unseen_jobs};
use scale_up::purchase;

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
    black_holes::review(&mut tick, &mut fleet);
    pools::review(&mut tick, &fleet);
    pace::review(&mut tick, &fleet);
    calibration::learn(&mut tick, &fleet);
    rollout::review(&mut tick, &mut fleet);
    let trials = trial::review(&mut tick, &mut fleet);
    keep_queues_open(&mut tick);

    let shape_offers = calibration::shape_offers(snapshot, tick.memory);
    let cost_policy = cost_policy::CostPolicy::new(&mut tick);
    let mut demand = demand::assess(&mut tick, &fleet, &shape_offers, &cost_policy);
    let spares = cost_policy.shape_demand(&mut tick, &fleet, &mut demand);
    purchase::buy(&mut tick, &fleet, &mut demand, trials, &spares);
    let advice = cost_policy.advise(&tick, &fleet, &demand.claims);
    lifecycle::advance(&mut tick, &fleet, &demand.claims, &advice);
    stalls::watch(&mut tick, &fleet, &demand);
    windows::review(&mut tick, &fleet);
    operator_requests::forget_spent(&mut tick, &fleet);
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
        bare.map(|shape| Shape { fingerprint: rollout::fingerprint(&config.cluster, pool, &shape, catalogue), ..shape })
    });
    let mut shapes: Vec<Shape> = of_pools.collect();
    shapes.sort_by(|a, b| (&a.pool, &a.instance_type).cmp(&(&b.pool, &b.instance_type)));
    shapes
}

fn keep_queues_open(tick: &mut Context<'_>) {
    let cluster = tick.cluster();
    let mut changes = cluster.setup_changes.clone();
    if changes.is_empty() && cluster.installation != tick.memory.installation {
        changes.push("record the installation".into());
    }
    if !changes.is_empty() && tick.snapshot.goal != Goal::Empty {
        tick.act(Action::SetUp { changes }, Reason::SetUpDiffers);
    }
    for (pool, detail) in &cluster.unenforced {
        tick.alert(Reason::NotEnforced { pool: pool.clone(), detail: detail.clone() });
    }
    for text in &cluster.warnings {
        tick.alert(Reason::SchedulerWarning { text: text.clone() });
    }
}
