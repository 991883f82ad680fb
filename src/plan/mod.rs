//! Every decision. Nothing here does I/O, reads a clock or knows a scheduler's dialect.
//!
//! Each phase takes what it reads, changes only its own part of the memory, and returns what it has
//! found and decided. `docs/architecture.md` has a map of them.

mod clock;
mod cost_policy;
mod decisions;
mod health;
mod inventory;
mod ledger;
mod matching;
mod offerings;
mod operator;
mod query;
mod scale_down;
mod scale_up;
mod set_up;
mod summary;
#[cfg(test)]
mod tests;
mod tick;

pub use self::cost_policy::{CostSwitch, VOLUME_IN_CORES};
pub use self::health::interruptions;
pub use self::health::{Calls, forget_changed_pools, note_launched, note_refusal, refused_just_now};
pub use self::health::{note_standby_success, note_standby_trouble};
pub use self::inventory::{Identity, identify, reconcile_listings, remembered_spend};
pub use self::matching::markets;
pub use self::query::explain::*;
pub use self::query::heartbeat::Heartbeat;
pub use self::query::{Planned, UserView, capacity, cost};
pub use self::scale_down::{SecondRead, restore_predecessors};

use self::cost_policy::CostPolicy;
use self::matching::{Supply, eligibility};
use self::offerings::Offerings;
use self::scale_down::{Situation, Standbys};
use self::scale_up::Extras;
use self::summary::Summary;
use self::tick::Tick;
use crate::config::Config;
use crate::model::{Memory, Plan, Snapshot};

/// Decides one tick, and brings `memory` up to it.
pub fn plan(config: &Config, snapshot: &Snapshot, memory: &mut Memory) -> Plan {
    let tick = &Tick::begin(config, snapshot, memory);
    let corrections = inventory::follow_standbys(tick, &mut memory.inventory);
    memory.forget_nodes(&corrections.restarted);
    let (fleet, mut decided) =
        inventory::survey(tick, memory.installation.as_ref(), corrections, &mut memory.inventory);
    memory.forget_nodes(&fleet.dropped);
    // These come first, because money is spent and jobs end even while nothing may be done.
    let spend = inventory::accrue(tick, &fleet, &mut memory.spend);
    let spend = decided.take(ledger::keep(tick, &fleet, spend, &mut memory.ledger));
    let stability = operator::stability(tick, &fleet, &mut memory.operator);
    scale_down::note_dependencies(tick, &fleet, &mut memory.scale_down);
    if let Some(alert) = inventory::suspect_view(tick, &fleet, &mut memory.inventory) {
        let offerings = &Offerings::new(tick, &fleet, &memory.health, stability, spend);
        return Summary { fleet: &fleet, offerings, waits: &memory.matching }.suspect_view(decided, alert);
    }
    let tests = operator::tests(tick, &fleet, &mut memory.operator);
    let fleet = fleet.with_tests(tests.nodes);

    // Refusals before pools: a node that the cloud took back is no fault of its image.
    decided.extend(interruptions::review_interruptions(tick, &fleet, &mut memory.health));
    decided.extend(health::review_refusals(tick, &fleet, &mut memory.health));
    decided.extend(health::review_hooks(tick, &mut memory.acting));
    let black_holes = decided.take(health::review_hosts(tick, &fleet, &mut memory.health));
    let fleet = fleet.with_quarantines(black_holes.quarantined);
    decided.extend(health::review_pools(tick, &fleet, &black_holes.found, &mut memory.health));
    decided.extend(health::review_standbys(tick, &mut memory.health));
    let offerings = &Offerings::new(tick, &fleet, &memory.health, stability, spend);
    let shape_offers = &matching::calibrate(tick, &fleet, &memory.health, &mut memory.matching);
    // Before matching, so that no job counts on a node that is being replaced.
    let rollout = decided.take(scale_down::roll_out(&fleet, offerings, &mut memory.scale_down));
    let fleet = &fleet.with_departures(rollout.leaving);
    let requested = operator::requested_nodes(tick, fleet);
    decided.extend(set_up::set_up(tick, memory.installation.as_ref()));

    let mut policy = CostPolicy::learn(tick, fleet, &memory.health, &mut memory.cost_policy);
    let queue = decided.take(matching::review_queue(tick, fleet, shape_offers, &memory.health, &mut memory.matching));
    let waits = &memory.matching;
    let demand = decided.take(queue.map_or_else(Default::default, |queue| {
        let guards = policy.guards(offerings, shape_offers, &waits.eligibility);
        let supply = Supply::of(tick, fleet, &memory.scale_up).with_guards(guards);
        matching::assess(fleet, &queue, supply, offerings, waits, &memory.scale_up)
    }));
    let (demand, spares) = policy.shape_demand(demand, &waits.eligibility);
    let extras = Extras {
        tests: tests.lacking,
        requested: requested.lacking,
        spares: &spares,
        need_successor: &rollout.need_successor,
    };
    decided.extend(scale_up::resend(&memory.inventory.launches, fleet, offerings));
    let outcome = decided.take(scale_up::buy(fleet, demand, extras, offerings, waits, &mut memory.scale_up));

    let (advice, claims) = (&policy.advise(&outcome), &outcome.claims);
    let (inventory, scale_up) = (&memory.inventory, &memory.scale_up);
    let kept = &rollout.kept.into_iter().chain(requested.kept).collect();
    let situation = Situation { fleet, health: &memory.health, inventory, stability, claims, kept, scale_up, advice };
    let standbys = Standbys::review(fleet, offerings, advice, decided.actions());
    let reasons = decided.take(scale_down::advance(tick, &situation, standbys, &mut memory.scale_down));
    decided.extend(scale_down::report_deadlocks(tick, fleet, &outcome, &reasons));
    decided.extend(scale_down::report_stuck_jobs(tick, fleet, &outcome.verdicts, &reasons, &mut memory.scale_down));
    decided.extend(operator::forget_fulfilled(tick, fleet));

    matching::watch_stalls(tick, fleet, &outcome, decided.actions(), &mut memory.matching);
    eligibility::remember(tick, &outcome.verdicts, &mut memory.matching);
    summary::wake::after_actions(tick, fleet, &decided, !spares.is_empty());
    let summary = Summary { fleet, offerings, waits: &memory.matching };
    let plan = summary.plan(decided, outcome.verdicts, reasons, rollout.remarks);
    memory.forget_nodes(fleet.ended());
    plan
}
