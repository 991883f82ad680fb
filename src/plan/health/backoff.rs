//! Holding back launches that the cloud has refused, as far as each refusal reaches and no longer.

use super::launch_rate::fewer_may_pass;
use crate::model::{Backoff, Catalogue, HealthMemory, Market, Name, Order, Reason, Refusal, Snapshot, Span, Time};
use crate::plan::decisions::Decisions;
use crate::plan::inventory::{Fleet, Node};
use crate::plan::tick::Tick;

/// A refusal this long after the last one ran out starts again at the shortest back-off.
const FORGIVEN_AFTER: Span = Span::minutes(15);
/// A longer gap between two ticks is an outage.
const SLOWEST_TICK: Span = Span::minutes(5);
/// So many throttled launches in a row, which take about five minutes, need a person.
const LASTING_THROTTLE: u32 = 6;

pub fn note_refusal(
    memory: &mut HealthMemory,
    catalogue: &Catalogue,
    order: &Order,
    refusal: Refusal,
    said: &str,
    now: Time,
) {
    if fewer_may_pass(order, refusal) {
        return;
    }
    // Others in the account have used what gridtide thought was left.
    if let Some(limits) = catalogue.launch_limits.filter(|_| refusal == Refusal::Throttled) {
        memory.launch_bucket.get_or_insert_default().take(limits.rate, limits.rate.burst, now);
    }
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
    let by_zone = matches!(refusal, Refusal::Capacity | Refusal::Unsupported | Refusal::Placement);
    let same = |old: &Backoff| {
        let same_place = !by_zone || old.subnet == order.subnet;
        let same_size =
            old.together == backoff.together && (refusal != Refusal::Quota || old.instance_type == order.instance_type);
        old.refusal == refusal && same_size && same_place && reaches(old, order, catalogue)
    };
    if let Some(index) = memory.backoffs.iter().position(same) {
        backoff.strikes = memory.backoffs.swap_remove(index).strikes.saturating_add(1);
    }
    memory.backoffs.push(backoff);
}

/// What the cloud said, if since the snapshot it has refused a launch like this one.
pub fn refused_just_now<'m>(memory: &'m HealthMemory, order: &Order, snapshot: &Snapshot) -> Option<&'m Name> {
    let mut fresh = memory.backoffs.iter().filter(|backoff| backoff.since >= snapshot.now);
    fresh.find(|backoff| reaches(backoff, order, &snapshot.catalogue)).map(|backoff| &backoff.said)
}

/// The refusal for which this order has to wait.
pub fn backing_off<'m>(tick: &Tick<'_>, memory: &'m HealthMemory, order: &Order) -> Option<&'m Backoff> {
    memory.backoffs.iter().find(|it| reaches(it, order, &tick.snapshot.catalogue) && !tick.timers.passed(until(it)))
}

/// When the cloud last refused such an order, even if that back-off is over. Brief throttling does not count.
pub fn last_refused(memory: &HealthMemory, order: &Order, catalogue: &Catalogue) -> Option<Time> {
    let lasting =
        memory.backoffs.iter().filter(|it| it.refusal != Refusal::Throttled || it.strikes >= LASTING_THROTTLE);
    lasting.filter(|it| reaches(it, order, catalogue)).map(|it| it.since).max()
}

fn together(order: &Order) -> u32 {
    if order.job.is_some() { order.count } else { 1 }
}

/// It doubles with each strike, up to a ceiling.
pub fn until(backoff: &Backoff) -> Time {
    let (first, longest) = match backoff.refusal {
        Refusal::Throttled => (Span::seconds(10), Span::minutes(2)),
        Refusal::Capacity | Refusal::Reservation | Refusal::Placement => (Span::minutes(1), Span::minutes(10)),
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
fn reaches(backoff: &Backoff, order: &Order, catalogue: &Catalogue) -> bool {
    let zone = |subnet: &Option<Name>| catalogue.zone_of(subnet.as_ref());
    let same_subnet = backoff.subnet == order.subnet;
    let same_zone = same_subnet || zone(&backoff.subnet).is_some_and(|refused| Some(refused) == zone(&order.subnet));
    let (same_type, same_market) = (backoff.instance_type == order.instance_type, backoff.market == order.market);
    let cores = |instance_type, nodes: u32| {
        u64::from(nodes) * catalogue.types.get(instance_type).map_or(1, |hardware| u64::from(hardware.vcpus))
    };
    let as_large = match backoff.refusal {
        Refusal::Quota => {
            cores(&order.instance_type, together(order)) >= cores(&backoff.instance_type, backoff.together)
        }
        _ => together(order) >= backoff.together,
    };
    as_large
        && match backoff.refusal {
            Refusal::Capacity => same_type && same_zone && same_market,
            Refusal::Reservation => same_type && backoff.pool == order.pool,
            Refusal::Unsupported => same_type && same_zone && backoff.pool == order.pool,
            Refusal::Subnet => same_subnet,
            Refusal::Placement => order.job.is_some() && same_zone && backoff.pool == order.pool,
            Refusal::Quota => shares_quota(backoff, &order.instance_type, order.market, catalogue),
            Refusal::Throttled | Refusal::Account => true,
            // An account can be barred from one market alone.
            Refusal::Configuration => backoff.pool == order.pool && (same_market || order.market == Market::Spot),
        }
}

fn shares_quota(backoff: &Backoff, instance_type: &Name, market: Market, catalogue: &Catalogue) -> bool {
    backoff.market == market && catalogue.quotas.get(&backoff.instance_type) == catalogue.quotas.get(instance_type)
}

/// A node that has just ended has left room under its quota.
fn has_freed_quota(tick: &Tick<'_>, fleet: &Fleet<'_>, backoff: &Backoff) -> bool {
    let just_ended = |node: &&Node<'_>| node.is_gone() && node.before.is_some_and(|before| !before.ended);
    let mut ended = fleet.nodes.iter().filter(just_ended).map(|node| &node.instance);
    backoff.refusal == Refusal::Quota
        && ended.any(|it| shares_quota(backoff, &it.instance_type, it.market, &tick.snapshot.catalogue))
}

/// Whether the pool's placement group has refused every zone that the pool reaches.
fn fits_no_zone(tick: &Tick<'_>, backoffs: &[Backoff], pool: &Name) -> bool {
    let zone = |subnet| tick.snapshot.catalogue.zone_of(subnet);
    let refused = || backoffs.iter().filter(|it| it.refusal == Refusal::Placement && it.pool == *pool);
    let mut subnets = tick.config.pool(pool).into_iter().flat_map(|pool| &pool.subnets);
    subnets.all(|subnet| refused().any(|it| tick.now() < until(it) && zone(it.subnet.as_ref()) == zone(Some(subnet))))
}

pub fn review_refusals(tick: &Tick<'_>, fleet: &Fleet<'_>, memory: &mut HealthMemory) -> Decisions {
    let (now, backoffs, mut decided) = (tick.now(), &mut memory.backoffs, Decisions::default());
    // A tick tries one choice for a job. Were the first open again before the last was tried, it never would be.
    let has_other_choices = |backoff: &Backoff| matches!(backoff.refusal, Refusal::Capacity | Refusal::Placement);
    let short = backoffs.iter().filter(|backoff| has_other_choices(backoff)).count() as u32;
    let round = tick.gap.min(SLOWEST_TICK) * (short + 1);
    backoffs.retain_mut(|backoff| {
        backoff.since = backoff.since.min(now);
        if has_other_choices(backoff) {
            backoff.round = round;
        }
        now < until(backoff) + FORGIVEN_AFTER
            && !tick.resumed_since(Some(&backoff.pool), backoff.since)
            && !has_freed_quota(tick, fleet, backoff)
    });
    memory.launch_bucket.iter_mut().for_each(|bucket| bucket.at = bucket.at.min(now));
    for backoff in backoffs.iter() {
        if backoff.refusal == Refusal::Throttled && backoff.strikes >= LASTING_THROTTLE {
            decided.alert(Reason::LaunchesThrottled { times: backoff.strikes, said: backoff.said.clone() });
        }
        let needs_person = matches!(backoff.refusal, Refusal::Configuration | Refusal::Account | Refusal::Quota)
            || (backoff.refusal == Refusal::Placement && fits_no_zone(tick, backoffs, &backoff.pool));
        let no_such_subnet = backoff.subnet.as_ref().is_some_and(|id| !tick.snapshot.catalogue.zones.contains_key(id));
        if (needs_person || no_such_subnet) && now < until(backoff) {
            decided.alert(Reason::LaunchRefused { pool: backoff.pool.clone(), said: backoff.said.clone() });
        }
    }
    avoid_reclaimed_capacity(tick, fleet, memory);
    decided
}

/// An instance that the cloud never had room for is a refusal that came late.
fn avoid_reclaimed_capacity(tick: &Tick<'_>, fleet: &Fleet<'_>, memory: &mut HealthMemory) {
    for node in &fleet.nodes {
        let instance = &*node.instance;

        let Some(said) = instance.state_reason.as_ref().filter(|_| instance.reclaimed) else { continue };
        if memory.nodes.update(node.id(), |health| std::mem::replace(&mut health.failure_counted, true)) {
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
        note_refusal(memory, &tick.snapshot.catalogue, &order, Refusal::Capacity, said, tick.snapshot.now);
    }
}
