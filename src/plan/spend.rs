//! Adding up what the nodes cost.

use chrono::{Datelike, Timelike};

use super::context::Context;
use super::fleet::Fleet;
use crate::config::Billing;
use crate::model::{Host, Instance, Name, NodeMemory, Order, Shape, Snapshot, Span, Spend, SpendReport};

pub fn accrue(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    let now = tick.now();
    let date = now.utc();
    let month = date.year() * 100 + date.month() as i32;
    let spend = &mut tick.memory.spend;
    if month > spend.month {
        *spend = Spend { month, incomplete: spend.incomplete && spend.month == 0, ..Spend::default() };
    } else if month < spend.month {
        // The clock was ahead, and has wiped this month's sum.
        (spend.month, spend.incomplete) = (month, true);
    }
    // What a node cost in earlier months, while nobody counted, is not this month's.
    let most_hours = f64::from(date.day0() * 24 + date.hour() + 1);
    let mut report = SpendReport::default();
    for node in fleet.nodes.iter().filter(|node| !node.unknown) {
        let Some(memory) = tick.memory.nodes.get_mut(node.id()).filter(|it| node.is_alive() || !it.settled) else {
            continue;
        };
        // A stopped instance that is started again has a new launch time.
        if memory.settled && now - node.instance.launched < memory.billed {
            memory.billed = Span::ZERO;
        }
        // An instance is billed up to the tick that first sees it gone, which errs on the dear side.
        memory.settled = !node.is_alive();
        let billing = node.pool.map_or(Billing::PerSecond, |pool| pool.billing);
        let billed = billing.billed(now - node.instance.launched).max(memory.billed);
        let hours = billed.less(memory.billed).as_hours().min(most_hours);
        memory.billed = billed;
        spend.money += hours * node.price.unwrap_or(0.0);
        spend.core_hours += hours * f64::from(node.cores);
    }
    let alive =
        fleet.nodes.iter().filter(|node| node.is_alive()).map(|node| (node.cores.into(), node.price.unwrap_or(0.0)));
    for (cores, per_hour) in alive.chain(fleet.unlisted.iter().map(|order| cost_of(tick.snapshot, order))) {
        report.cores += cores;
        report.per_hour += per_hour;
    }
    tick.plan.spend = SpendReport {
        this_month: spend.money,
        core_hours_this_month: spend.core_hours,
        incomplete: spend.incomplete,
        ..report
    };
}

/// Its cores, and its price for an hour.
fn cost_of(snapshot: &Snapshot, order: &Order) -> (u64, f64) {
    let catalogue = &snapshot.catalogue;
    let cores = catalogue.types.get(&order.instance_type).map_or(0, |hardware| hardware.vcpus);
    let shape = priced_like(snapshot, &order.pool, &order.instance_type);
    let price = shape.and_then(|shape| catalogue.price(shape, order.market, catalogue.zone_of(order.subnet.as_ref())));
    (u64::from(cores) * u64::from(order.count), price.unwrap_or(0.0) * f64::from(order.count))
}

/// Its own shape or, once that has left the configuration, the same type in another pool.
fn priced_like<'s>(snapshot: &'s Snapshot, pool: &Name, instance_type: &Name) -> Option<&'s Shape> {
    snapshot.shapes.iter().filter(|shape| shape.instance_type == *instance_type).max_by_key(|shape| shape.pool == *pool)
}

/// What is no longer configured keeps the figures that it had.
pub fn note_cost(memory: &mut NodeMemory, snapshot: &Snapshot, instance: &Instance, host: Option<&Host>) {
    let (catalogue, pool) = (&snapshot.catalogue, &instance.tags.pool);
    if let Some(hardware) = catalogue.types.get(&instance.instance_type) {
        memory.cores = hardware.vcpus;
    } else if memory.cores == 0 {
        memory.cores = host.map_or(0, |host| host.offer.slots().total as u32);
    }
    let shape = priced_like(snapshot, pool, &instance.instance_type);
    // An instance that the cloud does not list has no zone, and its market is a guess.
    let is_news = |shape: &&Shape| memory.price.is_none() || (shape.pool == *pool && !instance.zone.is_empty());
    if let Some(shape) = shape.filter(is_news) {
        memory.price = catalogue.price(shape, instance.market, Some(&instance.zone));
    }
}
