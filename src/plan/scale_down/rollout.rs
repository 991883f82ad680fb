//! Replacing nodes that are out of date: a few at a time, and only once a new one has joined.

use std::collections::BTreeMap;

use super::holds;
use crate::config::{NodeFacts, Pool};
use crate::model::{
    Catalogue, Instance, LaunchFingerprint, Name, Proof, Reason, Shape, Span, Staleness, Time, TroubleKind,
};
use crate::plan::context::Context;
use crate::plan::health::pools;
use crate::plan::inventory::fleet::{Fleet, Node};
use crate::plan::scale_up::offerings;

/// A node that joined this long before another grew too old still shows that it can be replaced.
const PROOF_LASTS: Span = Span::hours(1);

/// What a node of `shape` would be launched from now.
pub fn fingerprint(cluster: &str, pool: &Pool, shape: &Shape, catalogue: &Catalogue) -> LaunchFingerprint {
    let template = match &pool.launch_template {
        None => Some(String::new()),
        Some(template) => {
            let version = template.fixed_version().or(catalogue.template_versions.get(&pool.name).copied());
            version.map(|version| {
                format!("{} {version}", template.id.iter().chain(&template.name).cloned().collect::<String>())
            })
        }
    };
    let user_data = pool.render_user_data(&NodeFacts::new(cluster, "", shape)).ok().flatten();
    LaunchFingerprint {
        image: digest(pool.image_of(&shape.instance_type).map_or("", Name::as_str)),
        template: template.as_deref().map(digest),
        user_data: digest(&user_data.unwrap_or_default()),
    }
}

/// It stands in tags and in the state, so it must be the same in every release.
pub fn digest(text: &str) -> u32 {
    let mut digest = flate2::Crc::new();
    digest.update(text.as_bytes());
    digest.sum()
}

pub fn staleness(tick: &Context<'_>, instance: &Instance, shape: Option<usize>) -> Option<Staleness> {
    let Some(pool) = tick.config.pool(&instance.tags.pool) else { return Some(Staleness::PoolDeleted) };
    let Some(shape) = shape else { return Some(Staleness::TypeRemoved) };
    let changed = instance
        .tags
        .fingerprint
        .and_then(|fingerprint| fingerprint.differs_from(tick.snapshot.shapes[shape].fingerprint));
    changed.or_else(|| pool.max_age.filter(|&age| tick.timers.passed(instance.launched + age)).map(|_| Staleness::Age))
}

/// Dooms the nodes whose turn it is, and notes those that need a successor first.
pub fn review(tick: &mut Context<'_>, fleet: &mut Fleet<'_>) {
    let mut by_pool: BTreeMap<Name, Vec<usize>> = BTreeMap::new();
    for (index, node) in fleet.nodes.iter_mut().enumerate().filter(|(_, node)| !node.unknown) {
        note_proof(tick, node);
        match node.outdated {
            // It could never be registered.
            Some(why) if node.shape.is_none() && node.is_booting() => node.must_go = Some(Reason::Outdated { why }),
            Some(_) if node.is_usable() => by_pool.entry(node.instance.tags.pool.clone()).or_default().push(index),
            Some(_) => {}
            None => tick.memory.nodes.entry(node.id().clone()).or_default().superseded = false,
        }
    }
    for (pool, outdated) in by_pool {
        take_turns(tick, fleet, &pool, outdated);
    }
}

fn note_proof(tick: &mut Context<'_>, node: &Node<'_>) {
    let has_served = tick.memory.nodes.get(node.id()).is_some_and(|memory| memory.served);
    let (Some(fingerprint), Some(pool)) =
        (node.instance.tags.fingerprint, tick.memory.pools.get_mut(&node.instance.tags.pool))
    else {
        return;
    };
    if !has_served || !node.is_usable() || !node.has_present_fingerprint() {
        return;
    }
    let launched = node.instance.launched;
    match pool.proofs.iter_mut().find(|proof| proof.fingerprint.image == fingerprint.image) {
        Some(proof) if proof.fingerprint.template == fingerprint.template => {
            proof.launched = proof.launched.max(launched)
        }
        Some(proof) => *proof = Proof { fingerprint, launched },
        None => pool.proofs.push(Proof { fingerprint, launched }),
    }
}

/// Whether a node has joined that shows that this one can be replaced.
fn has_successor(tick: &Context<'_>, node: &Node<'_>) -> bool {
    let Some(pool) = node.pool else { return true };
    let since = match pool.max_age.filter(|_| node.outdated == Some(Staleness::Age)) {
        Some(age) => node.instance.launched + age - PROOF_LASTS.min(Span::from_seconds(age.as_seconds() / 2.0)),
        None => Time::default(),
    };
    let wanted = node.shape.map(|shape| tick.snapshot.shapes[shape].fingerprint);
    let proofs = tick.memory.pools.get(&pool.name).into_iter().flat_map(|pool| &pool.proofs);
    proofs
        .filter(|proof| proof.launched >= since)
        .any(|proof| wanted.is_none_or(|wanted| proof.fingerprint.boots_like(wanted)))
}

fn take_turns(tick: &mut Context<'_>, fleet: &mut Fleet<'_>, name: &Name, mut outdated: Vec<usize>) {
    let min_nodes = tick.config.pool(name).map_or(0, |pool| pools::min_nodes(tick, pool)) as usize;
    let mut serving = fleet.nodes.iter().filter(|node| node.in_pool(name) && node.is_usable()).count();
    // While new nodes fail, every old one is needed, also those that were on their way out.
    let trouble = tick.memory.pools.get(name).and_then(|pool| pool.trouble.as_ref()).map(|trouble| trouble.kind);
    let at_once = tick.config.scale_down.replace_at_once as usize;
    let may_start = tick.config.pool(name).is_none() || offerings::launch_block(tick, name).is_none();
    let superseded =
        |tick: &Context<'_>, node: &Node<'_>| tick.memory.nodes.get(node.id()).is_some_and(|it| it.superseded);
    outdated.sort_by_key(|&index| {
        let node = &fleet.nodes[index];
        (!superseded(tick, node), node.host.map(|host| fleet.host_use.used_slots(host)))
    });
    let mut leaving = 0;
    for index in outdated {
        let node = &mut fleet.nodes[index];
        let Some(why) = node.outdated else { continue };
        let kept =
            !holds::by_operator(&tick.snapshot.operator_requests, node.id(), name, node.instance.tags.pinned.as_ref())
                .is_empty();
        let has_successor = has_successor(tick, node) && trouble != Some(TroubleKind::Boot);
        let proven = has_successor && trouble.is_none();
        if let Some(trouble) = trouble.filter(|_| has_successor) {
            let why =
                format!("{trouble}; this ends when a job succeeds on a new one, or with `gridtide resume {name}`");
            tick.alert(Reason::RolloutBlocked { pool: name.clone(), why: why.into() });
        }
        // A warm node that has gone keeps its turn until its replacement has joined.
        let has_turn = leaving.max(min_nodes.saturating_sub(serving)) < at_once;
        let goes = proven && !kept && ((superseded(tick, node) && leaving < at_once) || (has_turn && may_start));
        tick.memory.nodes.entry(node.id().clone()).or_default().superseded = goes;
        if goes {
            (leaving, serving) = (leaving + 1, serving - 1);
            node.must_go = Some(Reason::Outdated { why });
        } else if proven {
            node.remark = Some(Reason::AwaitsTurn { why });
        } else {
            node.remark = Some(Reason::AwaitsSuccessor { why });
            // An idle node above the minimum goes soon in any case.
            node.needs_successor = !has_successor && !kept && (node.busy || min_nodes > 0);
        }
    }
}
