//! How each pool's nodes fare: their boot time, and the pauses and the halt that a broken image earns.

use crate::config::Pool;
use crate::model::{Action, Ending, Memory, Name, Reason, Span, Stage, Time, Trouble, TroubleKind};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::{Fleet, Node};

const ASSUMED_BOOT_TIME: Span = Span::minutes(3);
/// After the first, second, third and fourth wave of failures. The fifth halts the pool.
pub const PAUSES: [Span; 4] = [Span::seconds(30), Span::minutes(2), Span::minutes(8), Span::minutes(32)];
/// From this wave on, nodes are launched one at a time.
pub const ONE_AT_A_TIME_FROM: u32 = 2;
/// A success this recent clears the image of blame for one bad node.
const RECENT_SUCCESS: Span = Span::minutes(15);
/// A node that dies this soon after it joined casts doubt on its image.
const EARLY_LIFE: Span = Span::minutes(15);

pub fn min_nodes(tick: &Context<'_>, pool: &Pool) -> u32 {
    if let Some(schedule) = &pool.schedule {
        tick.timers.wake_at(schedule.next_edge(tick.now()));
    }
    pool.min_nodes_at(tick.now())
}

pub fn boot_time(memory: &Memory, pool: &Name) -> Span {
    memory.pools.get(pool).and_then(|pool| pool.boot_time).unwrap_or(ASSUMED_BOOT_TIME)
}

/// `None` if the pool is halted.
pub fn backs_off_until(trouble: &Trouble) -> Option<Time> {
    Some(trouble.last + *PAUSES.get(trouble.waves.saturating_sub(1) as usize)?)
}

pub fn review(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    for node in fleet.nodes.iter().filter(|node| node.has_present_fingerprint()) {
        note_join(tick, node);
    }
    for node in &fleet.nodes {
        let Some((kind, reason)) = failure(tick, node) else { continue };
        tick.memory.nodes.entry(node.id().clone()).or_default().failure_counted = true;
        tick.act(Action::SaveConsole { instance: node.id().clone() }, reason);
        note_failure(tick, node, kind);
    }
    note_successes(tick, fleet);
    for pool in &tick.config.pools {
        let now = tick.now();
        let Some(mut trouble) = tick.memory.pools.get_mut(&pool.name).and_then(|pool| pool.trouble.take()) else {
            continue;
        };
        trouble.last = trouble.last.min(now);
        if tick.resumed_since(Some(&pool.name), trouble.last) {
            continue;
        }
        if let Some(why) = &trouble.rejection {
            tick.alert(Reason::NodeRejected { pool: pool.name.clone(), why: why.clone() });
        }
        if backs_off_until(&trouble).is_none() {
            tick.alert(Reason::PoolHalted { pool: pool.name.clone(), why: trouble.kind.to_string().into() });
        }
        tick.memory.pools.entry(pool.name.clone()).or_default().trouble = Some(trouble);
    }
}

/// What a node's fate says against its image, unless that is known already.
fn failure(tick: &Context<'_>, node: &Node<'_>) -> Option<(TroubleKind, Reason)> {
    let memory = tick.memory.nodes.get(node.id()).filter(|memory| !memory.failure_counted)?;
    let died = node.stage == Stage::Gone && !memory.retired;
    match &node.must_go {
        None if !memory.served && node.stage == Stage::Disabled && !node.busy => {
            Some((TroubleKind::Boot, Reason::JoinedDisabled))
        }
        Some(must_go @ (Reason::BootTimeout { .. } | Reason::Rejected { .. })) => {
            Some((TroubleKind::Boot, must_go.clone()))
        }
        Some(must_go) if died && memory.watched_boot && !memory.joined => Some((TroubleKind::Boot, must_go.clone())),
        Some(must_go) if memory.joined && !node.unknown && (died || matches!(must_go, Reason::Unreachable { .. })) => {
            let ended = memory.unreachable_since.unwrap_or(tick.now());
            (ended < grown_up(tick, node)).then(|| (TroubleKind::Deaths, must_go.clone()))
        }
        _ => None,
    }
}

fn grown_up(tick: &Context<'_>, node: &Node<'_>) -> Time {
    node.instance.launched + boot_time(tick.memory, &node.instance.tags.pool) + EARLY_LIFE
}

fn note_join(tick: &mut Context<'_>, node: &Node<'_>) {
    let Some(memory) = tick.memory.nodes.get(node.id()).filter(|memory| !memory.served) else { return };
    // No boot outlasts its time-out, unless the clock has jumped or gridtide was away.
    let took = tick.now() - node.instance.launched;
    let timed = memory.watched_boot && node.joined_just_now && node.pool.is_some_and(|pool| took <= pool.boot_timeout);
    let serves = node.busy || (matches!(node.stage, Stage::Ready | Stage::Draining) && !node.disabled);
    tick.memory.nodes.entry(node.id().clone()).or_default().served = serves;
    let Some(pool) = tick.memory.pools.get_mut(&node.instance.tags.pool) else { return };
    if timed {
        let took = took.as_seconds();
        pool.boot_time =
            Some(Span::from_seconds(pool.boot_time.map_or(took, |usual| 0.7 * usual.as_seconds() + 0.3 * took)));
    }
    if serves {
        pool.last_good_launch = pool.last_good_launch.max(Some(node.instance.launched));
        pool.trouble.take_if(|trouble| trouble.kind == TroubleKind::Boot);
    }
}

fn note_successes(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    if tick.snapshot.exits.is_empty() && tick.memory.pools.values().all(|pool| pool.trouble.is_none()) {
        return;
    }
    for node in fleet.nodes.iter().filter(|node| node.has_present_fingerprint()) {
        let name = &node.instance.tags.pool;
        let succeeded =
            node.host.is_some_and(|host| fleet.host_use.exits(host).any(|exit| exit.ending == Ending::Succeeded));
        let trouble = tick.memory.pools.get(name).and_then(|pool| pool.trouble.as_ref());
        let survives = trouble.is_some_and(|trouble| trouble.kind == TroubleKind::Deaths)
            && node.is_usable()
            && tick.timers.passed(grown_up(tick, node));
        if let Some(pool) = tick.memory.pools.get_mut(name).filter(|_| succeeded || survives) {
            pool.last_success = Some(tick.snapshot.now);
            pool.trouble.take_if(|trouble| trouble.kind != TroubleKind::Boot);
        }
    }
}

/// Counts a failed node against its pool, unless it is outdated, its siblings do well or its wave is counted.
pub fn note_failure(tick: &mut Context<'_>, node: &Node<'_>, kind: TroubleKind) {
    let (now, launched) = (tick.now(), node.instance.launched);
    let Some(pool) = tick.memory.pools.get_mut(&node.instance.tags.pool) else { return };
    let siblings_do_well = match kind {
        TroubleKind::Boot => pool.last_good_launch.is_some_and(|good| good >= launched),
        TroubleKind::Jobs | TroubleKind::Deaths => {
            pool.last_success.is_some_and(|success| success <= now && now - success < RECENT_SUCCESS)
        }
    };
    if node.has_present_fingerprint()
        && !siblings_do_well
        && pool.trouble.as_ref().is_none_or(|trouble| trouble.last < launched)
    {
        let waves = pool.trouble.as_ref().map_or(1, |trouble| trouble.waves + 1);
        let rejection = if let Some(Reason::Rejected { why }) = &node.must_go { Some(why.clone()) } else { None };
        pool.trouble = Some(Trouble { kind, waves, last: now, rejection });
    }
}
