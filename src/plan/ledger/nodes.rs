//! Following each node from its launch to its end.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::budgets::Meter;
use crate::config::Billing;
use crate::model::{Currency, InstanceId, NodeRecord, Period, Spender, Time};
use crate::plan::inventory::{Fleet, Node};
use crate::plan::tick::Tick;

/// Brings the `open` records up to now, and returns those that are complete. With `from_now`, the past
/// of the nodes that are new to it is left out.
pub fn follow(
    tick: &Tick<'_>,
    fleet: &Fleet<'_>,
    currency: Option<Currency>,
    from_now: bool,
    open: &mut BTreeMap<InstanceId, NodeRecord>,
    meter: &mut Meter<'_>,
) -> Vec<NodeRecord> {
    let (now, mut complete) = (tick.now(), Vec::new());
    for node in fleet.nodes.iter().filter(|node| !node.unknown) {
        let launched = node.instance.launched;
        if !open.contains_key(node.id()) {
            if !node.is_alive() && node.had_ended() {
                continue;
            }
            let from = if from_now { now } else { launched };
            open.insert(node.id().clone(), new_record(tick, node, currency, Period { from, to: from }));
        }
        let Some(record) = open.get_mut(node.id()) else { continue };
        record.joined = record.joined.or(node.life.has_joined().then_some(now));
        if record.price.is_none() {
            *record = NodeRecord { joined: record.joined, ..new_record(tick, node, currency, record.period) };
        }
        let billing = node.pool.map_or(Billing::PerSecond, |pool| pool.billing);
        let paid_until = if node.is_alive() { now } else { launched + billing.billed(node.age(now)) };
        let before = std::mem::replace(&mut record.period.to, paid_until);
        meter.charge([(Spender::Pool, Some(&record.pool))], record.price.unwrap_or(0.0), before, paid_until);
        record.period.from = record.period.from.min(paid_until);

        // A record for each day keeps small what a lost state takes with it.
        let is_due = record.price != node.rate.price || record.period.from < now.start_of_day();
        if !node.is_alive() {
            // In whole seconds, as is the launch time of a node that this tick buys in its place.
            record.ended = Some(Time::from_unix((launched + node.age(now)).unix())).filter(|at| *at < paid_until);
            complete.extend(open.remove(node.id()));
        } else if is_due {
            let next =
                NodeRecord { joined: record.joined, ..new_record(tick, node, currency, Period { from: now, to: now }) };
            complete.push(std::mem::replace(record, next));
        }
    }
    let alive: FxHashSet<&InstanceId> = fleet.nodes.iter().filter(|node| node.is_alive()).map(Node::id).collect();
    complete.extend(open.extract_if(.., |id, _| !alive.contains(id)).map(|(_, record)| record));
    complete
}

fn new_record(tick: &Tick<'_>, node: &Node<'_>, currency: Option<Currency>, period: Period) -> NodeRecord {
    NodeRecord {
        instance: node.id().clone(),
        pool: node.instance.tags.pool.clone(),
        instance_type: node.instance.instance_type.clone(),
        market: node.instance.market,
        period,
        joined: None,
        ended: None,
        cores: node.rate.cores,
        price: node.rate.price,
        on_demand_price: node.shape.and_then(|shape| tick.snapshot.shapes[shape].price),
        currency,
    }
}
