//! Adding up what the nodes cost.

use chrono::Datelike;

use super::fleet::{Fleet, Node, Rate};
use crate::config::{Billing, Config};
use crate::model::{
    Bill, Host, Instance, Memory, Name, NodeMemory, Order, Shape, Snapshot, Span, Spend, SpendMemory, SpendReport,
    Stage, Time,
};
use crate::plan::clock::Movement;
use crate::plan::tick::Tick;

/// The months that the clock has lately left, in case it returns to one.
const OTHER_MONTHS_KEPT: usize = 3;

/// Less than this is left over from rounding.
const NO_CORE_HOURS: f64 = 1e-6;

pub fn accrue(tick: &Tick<'_>, fleet: &Fleet<'_>, memory: &mut SpendMemory) -> SpendReport {
    let (date, clock, budget) = (tick.now().utc(), tick.clock, &tick.config.budget);
    let budgeted = |money: f64, volumes: f64| if budget.count_volumes { money + volumes } else { money };
    let month = date.year() * 100 + date.month() as i32;
    if clock == Movement::WasAhead {
        refund(tick, fleet, memory);
    }
    let before = month_so_far(memory);
    turn_to(month, memory, clock);
    let added = bill_nodes(tick, fleet, memory);
    memory.this_month.add(&added);
    memory.since_jump_back.iter_mut().for_each(|sum| sum.add(&added));
    let spend = month_so_far(memory);
    let mut against_budget = budgeted(spend.money, spend.volumes);
    // One reading of the clock is not enough to open a new month's budget.
    if clock == Movement::Forward && budgeted(before.money, before.volumes) > against_budget {
        against_budget = budgeted(before.money, before.volumes);
        tick.timers.stay_awake();
    }
    let (mut report, mut volumes, mut all_volumes) = (SpendReport::default(), 0.0, true);
    let alive = fleet.nodes.iter().filter(|node| node.is_alive()).map(|node| (node.rate, 1));
    for (rate, nodes) in alive.chain(fleet.unlisted.iter().map(|it| (rate_of(tick.snapshot, it), it.count))) {
        report.cores += u64::from(rate.cores) * u64::from(nodes);
        match rate.price {
            Some(price) => report.per_hour += price * f64::from(nodes),
            None => report.unpriced_nodes += u64::from(nodes),
        }
        volumes += rate.volume_price.unwrap_or(0.0) * f64::from(nodes);
        all_volumes &= rate.volume_price.is_some();
    }
    // Standbys give way to launches, so their volumes hold up none.
    let against_hourly_budget = budgeted(report.per_hour, volumes);
    for node in fleet.nodes.iter().filter(|node| node.stage == Stage::Standby) {
        volumes += node.rate.volume_price.unwrap_or(0.0);
        all_volumes &= node.rate.volume_price.is_some();
    }
    let priced = spend.money > 0.0 || tick.snapshot.shapes.iter().any(|shape| shape.price.is_some());
    let unpriced_core_hours = if spend.unpriced_core_hours > NO_CORE_HOURS { spend.unpriced_core_hours } else { 0.0 };
    SpendReport {
        this_month: spend.money,
        core_hours_this_month: spend.core_hours,
        incomplete: spend.incomplete || (priced && unpriced_core_hours > 0.0),
        currency: tick.snapshot.catalogue.prices.currency.or(tick.config.prices.currency),
        unpriced_core_hours_this_month: unpriced_core_hours,
        volumes_per_hour: all_volumes.then_some(volumes),
        volumes_this_month: spend.volumes,
        priced,
        has_gap: spend.incomplete,
        against_hourly_budget,
        against_budget,
        ..report
    }
}

/// How the spend stood at the last tick, whichever process did it. It needs neither the scheduler nor the cloud.
pub fn remembered_spend(config: &Config, memory: &Memory, now: Time) -> Option<SpendReport> {
    let is_this_month = memory.last_tick? >= now.start_of_month();
    let spend =
        if is_this_month { month_so_far(&memory.spend) } else { Spend { incomplete: true, ..Spend::default() } };
    let nodes = || memory.inventory.nodes.values().filter(|node| !node.ended);
    let per_hour = nodes().filter_map(|node| node.price).fold(0.0, |sum, price| sum + price);
    Some(SpendReport {
        cores: nodes().map(|node| u64::from(node.cores)).sum(),
        per_hour,
        this_month: spend.money,
        core_hours_this_month: spend.core_hours,
        incomplete: spend.incomplete || (spend.money > 0.0 && spend.unpriced_core_hours > NO_CORE_HOURS),
        currency: memory.ledger.nodes.values().find_map(|node| node.currency).or(config.prices.currency),
        unpriced_nodes: nodes().filter(|node| node.price.is_none()).count() as u64,
        volumes_this_month: spend.volumes,
        priced: spend.money > 0.0 || per_hour > 0.0,
        against_hourly_budget: per_hour,
        against_budget: spend.money + if config.budget.count_volumes { spend.volumes } else { 0.0 },
        ..SpendReport::default()
    })
}

/// What the nodes have cost since each was last billed.
fn bill_nodes(tick: &Tick<'_>, fleet: &Fleet<'_>, memory: &mut SpendMemory) -> Spend {
    let month = tick.now().start_of_month();
    let most_hours = (tick.now() - month).as_hours();
    let gap = if tick.clock == Movement::Steady { tick.gap } else { Span::ZERO };
    let mut added = Spend::default();
    for node in fleet.nodes.iter().filter(|node| !node.unknown) {
        let age = node.age(tick.now());
        let had_ended = node.had_ended();
        added.volumes += bill_volume(tick, node, memory).clamp(0.0, most_hours) * node.rate.volume_price.unwrap_or(0.0);
        if had_ended && !node.is_alive() {
            continue;
        }
        // What a node cost in earlier months, since the last tick there, is not this month's.
        let in_this_month = |life: Span| life.less(month - node.instance.launched);
        let (new, priced_late) = memory.nodes.update(node.id(), |bill| {
            // A stopped instance that is started again has a new launch time.
            if had_ended && age < bill.billed {
                *bill = Bill::default();
            }
            // By a clock that is behind the cloud's, a node would not age at all.
            bill.lived = if bill.billed == Span::ZERO || (!node.is_alive() && node.instance.ended.is_some()) {
                age
            } else {
                age.max(bill.lived + gap)
            };
            let billed = billing(node).billed(bill.lived).max(bill.billed);
            let earlier = in_this_month(std::mem::replace(&mut bill.billed, billed));
            let new = in_this_month(billed).less(earlier);
            if node.rate.price.is_some() {
                return (new, std::mem::take(&mut bill.unpriced).min(earlier));
            }
            bill.unpriced = bill.unpriced + new;
            (new, Span::ZERO)
        });
        charge(&mut added, node.rate, new.as_hours());
        if priced_late > Span::ZERO {
            let hours = priced_late.as_hours();
            charge(&mut added, Rate { price: None, volume_price: None, ..node.rate }, -hours);
            charge(&mut added, node.rate, hours);
        }
    }
    added
}

/// The hours since a standby's volume was last billed. They are negative if the clock was ahead then.
fn bill_volume(tick: &Tick<'_>, node: &Node<'_>, memory: &mut SpendMemory) -> f64 {
    let Some(standby) = node.standby.filter(|_| node.stage == Stage::Standby) else { return 0.0 };
    let stopped = tick.now() - node.instance.ended.unwrap_or(standby.since);
    memory
        .nodes
        .update(node.id(), |bill| stopped.as_hours() - bill.stopped.replace(stopped).unwrap_or_default().as_hours())
}

fn charge(sum: &mut Spend, rate: Rate, hours: f64) {
    let core_hours = hours * f64::from(rate.cores);
    match rate.price {
        Some(price) => sum.money += hours * price,
        None => sum.unpriced_core_hours += core_hours,
    }
    sum.core_hours += core_hours;
    sum.volumes += hours * rate.volume_price.unwrap_or(0.0);
}

fn billing(node: &Node<'_>) -> Billing {
    node.pool.map_or(Billing::PerSecond, |pool| pool.billing)
}

/// What stands under a later month has been spent all the same, whichever reading of the clock was wrong.
fn month_so_far(memory: &SpendMemory) -> Spend {
    let mut sum = memory.this_month;
    for later in memory.other_months.iter().filter(|other| other.month > memory.this_month.month) {
        sum.add(later);
    }
    sum
}

/// Sets the present sum aside and takes up that of `month`, so that none is lost to a wrong clock.
fn turn_to(month: i32, memory: &mut SpendMemory, clock: Movement) {
    let SpendMemory { this_month: spend, other_months, since_jump_back, .. } = memory;
    let misplaced = match clock {
        Movement::Steady => None,
        _ => std::mem::replace(since_jump_back, (clock == Movement::Back).then(Spend::default)),
    }
    .unwrap_or_default();
    let was_wrong = !matches!(clock, Movement::Steady | Movement::Forward);
    spend.incomplete |= was_wrong;
    if month == spend.month {
        return;
    }
    let known = other_months.iter().position(|other| other.month == month).map(|index| other_months.remove(index));
    let new = Spend { month, incomplete: month < spend.month, ..Spend::default() };
    let left = std::mem::replace(spend, known.unwrap_or(new));
    spend.incomplete |= was_wrong || (left.month == 0 && left.incomplete);
    match clock {
        Movement::WasAhead => return spend.add(&left),
        Movement::WasBehind => return spend.add(&misplaced),
        // The clock has kept time into a new month, so it is the later months that were wrong.
        Movement::Steady => other_months.retain(|other| other.month < month || month < left.month),
        Movement::Forward | Movement::Back => {}
    }
    other_months.insert(0, left);
    other_months.truncate(OTHER_MONTHS_KEPT);
}

/// Takes off the hours that nodes were charged for and have not lived.
fn refund(tick: &Tick<'_>, fleet: &Fleet<'_>, memory: &mut SpendMemory) {
    let mut refund = Spend::default();
    for node in fleet.nodes.iter().filter(|node| !node.unknown) {
        refund.volumes += bill_volume(tick, node, memory) * node.rate.volume_price.unwrap_or(0.0);
        let hours = memory.nodes.update(node.id(), |bill| {
            bill.lived = tick.now() - node.instance.launched;
            let due = billing(node).billed(bill.lived).min(bill.billed);
            bill.unpriced = bill.unpriced.min(due);
            std::mem::replace(&mut bill.billed, due).less(due).as_hours()
        });
        charge(&mut refund, node.rate, -hours);
    }
    memory.this_month.add(&refund);
}

/// Of one of its nodes.
fn rate_of(snapshot: &Snapshot, order: &Order) -> Rate {
    let own = snapshot.shape_index(&order.pool, &order.instance_type);
    let (catalogue, shape) = (&snapshot.catalogue, priced_like(snapshot, own, &order.instance_type));
    Rate {
        cores: cores_of(snapshot, shape, &order.instance_type).unwrap_or(0),
        price: shape.and_then(|shape| catalogue.price(shape, order.market, catalogue.zone_of(order.subnet.as_ref()))),
        volume_price: shape.and_then(|shape| shape.volume_price),
    }
}

fn cores_of(snapshot: &Snapshot, shape: Option<&Shape>, instance_type: &Name) -> Option<u32> {
    shape.map(|shape| &shape.hardware).or_else(|| snapshot.catalogue.types.get(instance_type)).map(|it| it.vcpus)
}

/// Its own shape or, once that has left the configuration, the same type in another pool.
fn priced_like<'s>(snapshot: &'s Snapshot, own: Option<usize>, instance_type: &Name) -> Option<&'s Shape> {
    own.map(|shape| &snapshot.shapes[shape])
        .or_else(|| snapshot.shapes.iter().rfind(|shape| shape.instance_type == *instance_type))
}

/// What is no longer configured keeps the figures that it had.
pub fn note_cost(
    memory: &mut NodeMemory,
    snapshot: &Snapshot,
    instance: &Instance,
    own: Option<usize>,
    host: Option<&Host>,
) {
    let (catalogue, shape) = (&snapshot.catalogue, priced_like(snapshot, own, &instance.instance_type));
    if let Some(cores) = cores_of(snapshot, shape, &instance.instance_type) {
        memory.cores = cores;
    } else if memory.cores == 0 {
        memory.cores = host.map_or(0, |host| host.offer.slots().total as u32);
    }
    // An instance that the cloud does not list has no zone, and its market is a guess.
    let is_news = memory.price.is_none() || (own.is_some() && !instance.zone.is_empty());
    if is_news && let Some(shape) = shape {
        memory.price = catalogue.price(shape, instance.market, Some(&instance.zone));
        memory.volume_price = shape.volume_price;
    }
}
