//! Black holes: quarantining the hosts that swallow jobs, and ending their quarantine.

mod evidence;

pub use evidence::failing_arrays;

use super::pools;
use crate::model::{
    Action, Gate, Goal, Host, Name, OperatorAction, Quarantine, QueueState, Reason, Stage, TroubleKind,
};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::{Fleet, Node};

/// A host against which there is evidence.
struct Suspect<'a> {
    host: &'a Host,
    /// An index into the fleet's nodes; `None` for a static host.
    node: Option<usize>,
    reason: Reason,
    swallowed: Vec<Name>,
}

pub fn review(tick: &mut Context<'_>, fleet: &mut Fleet<'_>) {
    evidence::record(tick, fleet);
    let nodes = fleet.nodes.iter().enumerate().filter(|(_, node)| node.is_alive() && !node.unknown);
    let nodes = nodes.filter_map(|(index, node)| Some((node.host?, Some(index))));
    let hosts: Vec<(&Host, Option<usize>)> = nodes.chain(fleet.statics.iter().map(|&host| (host, None))).collect();

    let instance_of = |node: Option<usize>| node.map(|index| fleet.nodes[index].id());
    tick.memory.quarantines.retain(|name, quarantine| {
        hosts.iter().any(|&(host, node)| host.name == *name && instance_of(node) == quarantine.instance.as_ref())
    });
    let released: Vec<&Name> = hosts
        .iter()
        .filter(|&&(host, node)| follow_up(tick, host, node.map(|index| &fleet.nodes[index])))
        .map(|(host, _)| &host.name)
        .collect();
    if tick.config.black_hole.enabled {
        let mut suspects = evidence::suspects(tick, fleet, &hosts);
        suspects.extend(hosts.iter().filter_map(|&(host, node)| in_error_state(host, node)));
        for suspect in suspects.into_iter().filter(|suspect| !released.contains(&&suspect.host.name)) {
            judge(tick, fleet, suspect, hosts.len());
        }
    }

    for (name, quarantine) in &mut tick.memory.quarantines {
        if quarantine.since < tick.snapshot.now {
            evidence::add_latecomers(&mut quarantine.swallowed, name, &tick.snapshot.exits);
        }
        tick.plan.alerts.push(Reason::HostQuarantined { host: name.clone(), evidence: quarantine.evidence.clone() });
        if let Some(node) = fleet.nodes.iter_mut().find(|node| Some(node.id()) == quarantine.instance.as_ref()) {
            node.stage = Stage::Quarantined;
            node.must_go
                .get_or_insert(Reason::Quarantined { until: quarantine.since + tick.config.black_hole.keep_for });
        }
    }
}

fn in_error_state(host: &Host, node: Option<usize>) -> Option<Suspect<'_>> {
    let queue_instance =
        host.offer.queue_instances.iter().find(|queue_instance| queue_instance.state == QueueState::Error)?;
    Some(Suspect {
        host,
        node,
        reason: Reason::QueueError { queue: queue_instance.queue.clone() },
        swallowed: Vec::new(),
    })
}

fn judge(tick: &mut Context<'_>, fleet: &Fleet<'_>, suspect: Suspect<'_>, hosts: usize) {
    let Suspect { host, node, reason, swallowed } = suspect;
    let node = node.map(|index| &fleet.nodes[index]);
    if tick.memory.quarantines.contains_key(&host.name)
        || node.is_some_and(|node| node.must_go == Some(Reason::Retired))
    {
        return;
    }
    if let Some(node) = node {
        pools::note_failure(tick, node, TroubleKind::Jobs);
    }
    let settings = &tick.config.black_hole;
    let ceiling = ((hosts as f64 * settings.max_share) as usize).max(1);
    let evidence = Name::from(reason.to_string());
    let spared = if node.is_none() && !settings.close_static_hosts {
        "it is static, and black_hole.close_static_hosts is off"
    } else if tick.memory.quarantines.len() >= ceiling {
        "black_hole.max_share is reached"
    } else {
        let instance = node.map(|node| node.id().clone());
        let quarantine =
            Quarantine { since: tick.now(), instance: instance.clone(), evidence, swallowed: swallowed.clone() };
        tick.memory.quarantines.insert(host.name.clone(), quarantine);
        return tick.act(Action::Quarantine { host: host.name.clone(), instance, swallowed }, reason);
    };
    tick.alert(Reason::HostSuspect { host: host.name.clone(), evidence, spared: spared.into() });
}

/// Carries on or ends a quarantine of an earlier tick. True if it ends it.
fn follow_up(tick: &mut Context<'_>, host: &Host, node: Option<&Node<'_>>) -> bool {
    let now = tick.now();
    let instance = node.map(|node| node.id().clone());
    // Without the state, the tag tells of a node's quarantine, and being closed of a static host's.
    let marked = match node {
        Some(node) => node.instance.tags.quarantined,
        None => (host.gate != Gate::Open && host.instance.is_none()).then_some(now),
    };
    let known = tick.memory.quarantines.remove(&host.name);
    let found = |since| Quarantine {
        since,
        instance: instance.clone(),
        evidence: "it was found in quarantine".into(),
        swallowed: Vec::new(),
    };
    let Some(mut quarantine) = known.or(marked.map(found)) else { return false };
    quarantine.since = quarantine.since.min(now);

    let request = tick.request(|kind| matches!(kind, OperatorAction::Release { host: name } if *name == host.name));
    let settings = &tick.config.black_hole;
    let over = node.is_none()
        && (!settings.close_static_hosts
            || tick.snapshot.goal == Goal::Empty
            || tick.timers.passed(quarantine.since + settings.keep_for));
    let requested = request
        .filter(|request| tick.came_since(request, quarantine.since))
        .map(|request| Reason::Released { by: request.signature() });
    if let Some(reason) = requested.or(over.then_some(Reason::QuarantineOver)) {
        tick.memory.tallies.remove(&host.name);
        tick.act(Action::Release { host: host.name.clone(), instance }, reason);
        return true;
    }
    if host.gate != Gate::Closed || marked.is_none() {
        let until = quarantine.since + settings.keep_for;
        let action = Action::Quarantine { host: host.name.clone(), instance, swallowed: quarantine.swallowed.clone() };
        tick.act(action, Reason::Quarantined { until });
    }
    tick.memory.quarantines.insert(host.name.clone(), quarantine);
    false
}
