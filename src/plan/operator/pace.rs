//! StarCluster's waits, which hold only under `gridtide loadbalance`.

use crate::model::{Cause, Reason, Span, Time};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::{Fleet, Node};

/// Notes when the cluster last grew or shrank. A process's first tick counts as such a change.
pub fn review(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    if tick.config.pace.is_none() {
        return;
    }
    let size = fleet.nodes.iter().filter(|node| node.is_alive()).count() + fleet.unlisted.len();
    let growing = !fleet.unlisted.is_empty() || fleet.nodes.iter().any(Node::is_booting);
    let now = tick.now();
    let unchanged = tick.memory.resized.filter(|(was, _)| *was == size && !growing);
    tick.memory.resized = Some((size, unchanged.map_or(now, |(_, since)| since.min(now))));
}

/// With no slot anywhere, the first node is bought without any wait.
pub fn starts_from_nothing(tick: &Context<'_>) -> bool {
    tick.memory.resized.is_some_and(|(size, _)| size == 0) && !tick.cluster().hosts.iter().any(|host| host.reachable)
}

pub fn launch_block(tick: &Context<'_>) -> Option<Cause> {
    let until = unstable_until(tick).filter(|_| !starts_from_nothing(tick))?;
    Some(Cause::BackingOff { until, why: "the cluster is given its --stabilization_time".into() })
}

/// What keeps an idle node.
pub fn hold(tick: &Context<'_>, launched: Time) -> Option<Reason> {
    let kill_after = tick.config.pace?.kill_after;
    if kill_after >= Span::hours(1) {
        return Some(Reason::RemovalsPaused { by: "a --kill_after of 60 or more".into() });
    }
    let until = launched + Span::hours((tick.now() - launched).as_hours() as u32) + kill_after;
    match tick.timers.passed(until) {
        true => unstable_until(tick).map(|until| Reason::IdleUntil { until }),
        false => Some(Reason::PaidUntil { until }),
    }
}

fn unstable_until(tick: &Context<'_>) -> Option<Time> {
    let until = tick.memory.resized?.1 + tick.config.pace?.stabilization;
    (!tick.timers.passed(until)).then_some(until)
}
