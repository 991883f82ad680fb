//! Many orphans at once are likelier a wrong view, such as a restored scheduler, than real.

use super::fleet::{Fleet, Node};
use crate::model::{Cause, Reason};
use crate::plan::context::Context;
use crate::plan::query::summary;

const FEWEST_SUSPECT: usize = 3;

/// True if the view is suspect. The plan then does nothing, and gives that as the reason for everything.
pub fn halt(tick: &mut Context<'_>, fleet: &Fleet<'_>) -> bool {
    // A node that joins by itself may well be a host before it is listed.
    let launched = || tick.memory.launches.iter().flat_map(|launch| launch.instances.iter().flatten());
    // A reservation can keep the host of a dead instance until the cloud has forgotten its id.
    let seen_dead = |node: &Node<'_>| tick.memory.nodes.get(node.id()).is_some_and(|memory| memory.settled);
    let lacks_instance = |node: &Node<'_>| {
        node.unknown && node.host.is_some() && !seen_dead(node) && launched().all(|id| id != node.id())
    };
    let orphans = fleet.nodes.iter().filter(|node| node.orphaned || lacks_instance(node)).count();
    let many = orphans >= FEWEST_SUSPECT && orphans * 2 > fleet.nodes.len();
    let since = tick.timers.track(&mut tick.memory.many_orphans_since, many);
    if since.is_none_or(|since| tick.resumed_since(None, since)) {
        return false;
    }
    let alert = Reason::ManyOrphans { orphans: orphans as u32, nodes: fleet.nodes.len() as u32 };
    tick.plan.actions.clear();
    // Nothing is registered meanwhile, so no node uses up its time to join.
    tick.memory.nodes.values_mut().for_each(|node| node.expected_since = None);
    for (index, job) in tick.cluster().waiting.iter().enumerate() {
        tick.plan.verdicts.record(index, job.tasks, &job.block().map_or(Cause::ViewSuspect, Cause::from));
    }
    summary::report_nodes(tick, fleet, vec![vec![alert.clone()]; fleet.nodes.len()]);
    tick.alert(alert);
    true
}
