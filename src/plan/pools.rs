//! How each pool's nodes fare: their boot time, and the pauses and the halt that a broken image earns.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::context::Context;
use super::fleet::{Fleet, Node};
use crate::config::{Config, Pool};
use crate::model::{
    Action, Ending, Memory, Name, PoolMemory, Reason, Refusal, Span, Stage, Time, Trouble, TroubleKind,
};

const ASSUMED_BOOT_TIME: Span = Span::minutes(3);
/// After the first, second, third and fourth wave of failures. The fifth halts the pool.
const PAUSES: [Span; 4] = [Span::seconds(30), Span::minutes(2), Span::minutes(8), Span::minutes(32)];
/// A success this recent clears the image of blame for one bad node.
const ALIBI: Span = Span::minutes(15);

/// What was learnt about a pool no longer holds once its settings have changed.
pub fn forget_changed_pools(config: &Config, memory: &mut Memory, now: Time) {
    memory.pools.retain(|name, _| config.pool(name).is_some());
    for pool in &config.pools {
        let fingerprint = FxBuildHasher.hash_one(format!("{pool:?}"));
        let known = memory.pools.entry(pool.name.clone()).or_default();
        if known.fingerprint != fingerprint {
            // The cloud rounds launch times down to the second.
            let changed = Time::from_unix(now.unix());
            *known = PoolMemory { fingerprint, changed, boot_time: known.boot_time, ..PoolMemory::default() };
            let mendable = |refusal| matches!(refusal, Refusal::Configuration | Refusal::Unsupported);
            memory.backoffs.retain(|backoff| backoff.pool != pool.name || !mendable(backoff.refusal));
        }
    }
}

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
pub fn rests_until(trouble: &Trouble) -> Option<Time> {
    Some(trouble.last + *PAUSES.get(trouble.waves.saturating_sub(1) as usize)?)
}

pub fn review(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    for node in fleet.nodes.iter().filter(|node| node.joined_just_now && node.is_of_present_edition()) {
        note_join(tick, node);
    }
    note_successes(tick, fleet);
    for node in &fleet.nodes {
        let Some(memory) = tick.memory.nodes.get_mut(node.id()) else { continue };
        let died_booting = node.stage == Stage::Gone && memory.watched_boot && !memory.joined && !memory.retired;
        let failed = died_booting || matches!(node.doom, Some(Reason::BootTimeout { .. }));
        if let Some(reason) = node.doom.clone().filter(|_| failed && !std::mem::replace(&mut memory.mourned, true)) {
            tick.act(Action::SaveConsole { instance: node.id().clone() }, reason);
            note_failure(tick, node, TroubleKind::Boot);
        }
    }
    for pool in &tick.config.pools {
        let now = tick.now();
        let Some(mut trouble) = tick.memory.pools.get_mut(&pool.name).and_then(|pool| pool.trouble.take()) else {
            continue;
        };
        trouble.last = trouble.last.min(now);
        if tick.resumed_since(Some(&pool.name), trouble.last) {
            continue;
        }
        if rests_until(&trouble).is_none() {
            tick.alert(Reason::PoolHalted { pool: pool.name.clone(), why: trouble.kind.to_string().into() });
        }
        tick.memory.pools.entry(pool.name.clone()).or_default().trouble = Some(trouble);
    }
}

fn note_join(tick: &mut Context<'_>, node: &Node<'_>) {
    let watched = tick.memory.nodes.get(node.id()).is_some_and(|memory| memory.watched_boot);
    let Some(pool) = tick.memory.pools.get_mut(&node.instance.tags.pool) else { return };
    if watched {
        let took = (tick.snapshot.now - node.instance.launched).as_seconds();
        pool.boot_time =
            Some(Span::from_seconds(pool.boot_time.map_or(took, |usual| 0.7 * usual.as_seconds() + 0.3 * took)));
    }
    pool.last_good_launch = pool.last_good_launch.max(Some(node.instance.launched));
    pool.trouble.take_if(|trouble| trouble.kind == TroubleKind::Boot);
}

fn note_successes(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    for node in fleet.nodes.iter().filter(|node| node.is_of_present_edition()) {
        let succeeded =
            node.host.is_some_and(|host| fleet.ties.exits(host).any(|exit| exit.ending == Ending::Succeeded));
        if let Some(pool) = tick.memory.pools.get_mut(&node.instance.tags.pool).filter(|_| succeeded) {
            pool.last_success = Some(tick.snapshot.now);
            pool.trouble.take_if(|trouble| trouble.kind == TroubleKind::Jobs);
        }
    }
}

/// Counts a failed node against its pool, unless it is outdated, its siblings do well or its wave is counted.
pub fn note_failure(tick: &mut Context<'_>, node: &Node<'_>, kind: TroubleKind) {
    let (now, launched) = (tick.now(), node.instance.launched);
    let Some(pool) = tick.memory.pools.get_mut(&node.instance.tags.pool) else { return };
    let siblings_do_well = match kind {
        TroubleKind::Boot => pool.last_good_launch.is_some_and(|good| good >= launched),
        TroubleKind::Jobs => pool.last_success.is_some_and(|success| success <= now && now - success < ALIBI),
    };
    if node.is_of_present_edition()
        && !siblings_do_well
        && pool.trouble.as_ref().is_none_or(|trouble| trouble.last < launched)
    {
        let waves = pool.trouble.as_ref().map_or(1, |trouble| trouble.waves + 1);
        pool.trouble = Some(Trouble { kind, waves, last: now });
    }
}
