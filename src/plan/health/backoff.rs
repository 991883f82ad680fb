//! Resting launches that the cloud has refused, as far as each refusal reaches and no longer.

use crate::model::{Backoff, Catalogue, Market, Memory, Name, Order, Reason, Refusal, Snapshot, Span, Time};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::Fleet;

/// A refusal this long after the last one ran out starts again at the shortest rest.
const FORGIVEN_AFTER: Span = Span::minutes(15);
/// A longer gap between two ticks is an outage.
const SLOWEST_TICK: Span = Span::minutes(5);

pub fn note_refusal(memory: &mut Memory, order: &Order, refusal: Refusal, said: &str, now: Time) {
    let mut backoff = Backoff {
        refusal,
        pool: order.pool.clone(),
        instance_type: order.instance_type.clone(),
        subnet: order.subnet.clone(),
        market: order.market,
        together: if matches!(refusal, Refusal::Capacity | Refusal::Reservation | Refusal::Quota | Refusal::Subnet) {
            together(order)
        } else {
            1
        },
        since: now,
        strikes: 1,
        round: Span::ZERO,
        said: said.into(),
    };
    let same = |old: &Backoff| old.refusal == refusal && old.together == backoff.together && reaches(old, order, None);
    if let Some(index) = memory.backoffs.iter().position(same) {
        backoff.strikes = memory.backoffs.swap_remove(index).strikes.saturating_add(1);
    }
    memory.backoffs.push(backoff);
}

/// What the cloud said, if since the snapshot it has refused a launch like this one.
pub fn refused_just_now<'m>(memory: &'m Memory, order: &Order, snapshot: &Snapshot) -> Option<&'m Name> {
    let mut fresh = memory.backoffs.iter().filter(|backoff| backoff.since >= snapshot.now);
    fresh.find(|backoff| reaches(backoff, order, Some(&snapshot.catalogue))).map(|backoff| &backoff.said)
}

/// The refusal for which this order has to wait.
pub fn backing_off<'t>(tick: &'t Context<'_>, order: &Order) -> Option<&'t Backoff> {
    let catalogue = Some(&*tick.snapshot.catalogue);
    tick.memory.backoffs.iter().find(|it| reaches(it, order, catalogue) && !tick.timers.passed(until(it)))
}

fn together(order: &Order) -> u32 {
    if order.job.is_some() { order.count } else { 1 }
}

/// The rest doubles with each strike, up to a ceiling.
pub fn until(backoff: &Backoff) -> Time {
    let (first, longest) = match backoff.refusal {
        Refusal::Throttled => (Span::seconds(10), Span::minutes(2)),
        Refusal::Capacity | Refusal::Reservation => (Span::minutes(1), Span::minutes(10)),
        Refusal::Subnet | Refusal::Quota | Refusal::Account => (Span::minutes(2), Span::minutes(15)),
        Refusal::Configuration => (Span::minutes(5), Span::hours(1)),
        Refusal::Unsupported => (Span::hours(1), Span::hours(12)),
    };
    backoff.since + doubled(first, backoff.strikes).min(longest).max(backoff.round)
}

pub fn doubled(first: Span, strikes: u32) -> Span {
    first * (1 << strikes.saturating_sub(1).min(16))
}

/// Whether a launch of `order` would meet the same refusal.
fn reaches(backoff: &Backoff, order: &Order, catalogue: Option<&Catalogue>) -> bool {
    let zone = |subnet: &Option<Name>| catalogue.and_then(|catalogue| catalogue.zone_of(subnet.as_ref()));
    let same_subnet = backoff.subnet == order.subnet;
    let same_zone = same_subnet || zone(&backoff.subnet).is_some_and(|refused| Some(refused) == zone(&order.subnet));
    let (same_type, same_market) = (backoff.instance_type == order.instance_type, backoff.market == order.market);
    together(order) >= backoff.together
        && match backoff.refusal {
            Refusal::Capacity => same_type && same_zone && same_market,
            Refusal::Reservation => same_type && backoff.pool == order.pool,
            Refusal::Unsupported => same_type && same_zone && backoff.pool == order.pool,
            Refusal::Subnet => same_subnet,
            Refusal::Quota => same_market && quota_group(&backoff.instance_type) == quota_group(&order.instance_type),
            Refusal::Throttled | Refusal::Account => true,
            // An account can be barred from spot alone.
            Refusal::Configuration => backoff.pool == order.pool && (same_market || order.market == Market::Spot),
        }
}

/// EC2 counts vCPUs against one quota for each group of families.
fn quota_group(instance_type: &str) -> &str {
    let family = instance_type.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default();
    match family {
        "g" | "gr" | "vt" => "g",
        "p" | "f" | "x" | "u" | "inf" | "trn" | "dl" | "hpc" | "mac" => family,
        _ => "standard",
    }
}

pub fn review(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    let now = tick.now();
    let mut backoffs = std::mem::take(&mut tick.memory.backoffs);
    // A tick tries one choice for a job. Were the first open again before the last was tried, it never would be.
    let short = backoffs.iter().filter(|backoff| backoff.refusal == Refusal::Capacity).count() as u32;
    let round = tick.gap.min(SLOWEST_TICK) * (short + 1);
    backoffs.retain_mut(|backoff| {
        backoff.since = backoff.since.min(now);
        if backoff.refusal == Refusal::Capacity {
            backoff.round = round;
        }
        now < until(backoff) + FORGIVEN_AFTER && !tick.resumed_since(Some(&backoff.pool), backoff.since)
    });
    for backoff in &backoffs {
        let needs_person = matches!(backoff.refusal, Refusal::Configuration | Refusal::Account | Refusal::Quota);
        let no_such_subnet = backoff.subnet.as_ref().is_some_and(|id| !tick.snapshot.catalogue.zones.contains_key(id));
        if (needs_person || no_such_subnet) && now < until(backoff) {
            tick.alert(Reason::LaunchRefused { pool: backoff.pool.clone(), said: backoff.said.clone() });
        }
    }
    tick.memory.backoffs = backoffs;
    avoid_reclaimed_capacity(tick, fleet);
}

/// An instance that the cloud takes back, or never had room for, is a refusal that came late.
fn avoid_reclaimed_capacity(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    for node in &fleet.nodes {
        let instance = &*node.instance;
        let reclaimed = |code: &&Name| code.contains("SpotInstance") || code.contains("InsufficientInstanceCapacity");
        let said = match instance.state_reason.as_ref().filter(reclaimed) {
            Some(code) => code.as_str(),
            None if instance.interrupted => "a spot instance was interrupted",
            None => continue,
        };
        if tick
            .memory
            .nodes
            .get_mut(node.id())
            .is_none_or(|memory| std::mem::replace(&mut memory.failure_counted, true))
        {
            continue;
        }
        let zones = &tick.snapshot.catalogue.zones;
        let subnets = node.pool.into_iter().flat_map(|pool| &pool.subnets);
        let order = Order {
            pool: instance.tags.pool.clone(),
            instance_type: instance.instance_type.clone(),
            subnet: subnets.into_iter().find(|subnet| zones.get(*subnet) == Some(&instance.zone)).cloned(),
            market: instance.market,
            count: 1,
            job: None,
        };
        note_refusal(tick.memory, &order, Refusal::Capacity, said, tick.snapshot.now);
    }
}
