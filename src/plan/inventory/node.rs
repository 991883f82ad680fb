//! Where one node stands in its life, and whether it must go.

use std::collections::hash_map::Entry;

use super::fleet::{Known, LastSeen, Node, Rate, StandbyState};
use super::host_use::HostUse;
use super::spend;
use crate::config::{Pool, default_boot_timeout};
use crate::model::{
    Condition, Gate, Goal, Host, Instance, InstanceState, InventoryMemory, Life, OperatorAction, QueueInstance,
    QueueState, Reason, Snapshot, Span, Stage, Staleness,
};
use crate::plan::tick::Tick;

/// The least time that a node gets to join while gridtide is watching.
const LAST_CHANCE: Span = Span::minutes(2);

pub fn review<'a>(
    tick: &Tick<'a>,
    memory: &mut InventoryMemory,
    host_use: &HostUse<'a>,
    instance: Known<'a>,
    host: Option<&'a Host>,
    unknown: bool,
) -> Node<'a> {
    let Tick { config, snapshot, ref timers, .. } = *tick;
    let pool = config.pool(&instance.tags.pool);
    let shape = snapshot.shape_in(instance.market, &instance.tags.pool, &instance.instance_type);
    let name = match host {
        Some(host) => Some(host.name.clone()),
        None => instance.dns_name.as_ref().map(|dns_name| config.scheduler.host_names.of(dns_name).into()),
    };
    let hostless = name.as_ref().filter(|_| host.is_none() && instance.state == InstanceState::Alive);
    let name_holder = hostless.and_then(|name| host_use.host(name));
    let borrowed_host = name_holder.filter(|host| host_use.started_since(host, instance.launched));
    let requested = drained_by_operator(tick, &instance);
    let record = memory.standbys.get(&instance.id);
    let standby = record.map(|it| StandbyState { phase: it.phase, since: it.since, unanswered: it.unanswered });
    let off_duty = record.is_some_and(|record| record.phase.is_off_duty());
    let entry = memory.nodes.entry(instance.id.clone());
    let (seen_before, memory) = (matches!(entry, Entry::Occupied(_)), entry.or_default());
    // An upgrade replaces no node, so one that an earlier release has seen is outdated only by a later image.
    let accepted =
        if seen_before { shape.map(|shape| snapshot.shapes[shape].fingerprint) } else { instance.tags.fingerprint };
    memory.accepted_image = memory.accepted_image.or(accepted.and_then(|fingerprint| fingerprint.image_id));
    let outdated = staleness(tick, &instance, pool, shape, memory.accepted_image).filter(|_| !unknown);
    let (before, was) = (
        seen_before.then_some(LastSeen { life: memory.life, ended: memory.ended, watched_boot: memory.watched_boot }),
        memory.life,
    );

    let reachable = host.is_some_and(|host| host.reachable);
    let busy = host.is_some_and(|host| host_use.is_busy(host));
    let condition = host.and_then(|host| snapshot.cluster.conditions.get(&host.name));
    let rejection = if let Some(Condition::Rejected(why)) = condition { Some(why) } else { None };
    let disabled = rejection.is_some() || (reachable && host.is_some_and(|host| is_disabled(snapshot, host, shape)));
    let (joined, retired) =
        (was.has_joined() || reachable || busy || off_duty, was.is_retired() || instance.tags.retired);
    memory.watched_boot |= !joined;
    if !unknown {
        (memory.unknown_for, memory.ended) = (Span::ZERO, instance.state != InstanceState::Alive);
        (memory.pool, memory.instance_type) = (instance.tags.pool.clone(), instance.instance_type.clone());
    }
    spend::note_cost(memory, snapshot, &instance, shape, host);
    let mut idle_since = was.idle_since().filter(|_| !host.is_some_and(|host| host_use.saw_exit(host)));
    let planned = matches!(condition, Some(Condition::Planned(_)));
    timers.track(&mut idle_since, joined && !busy && !planned);
    // A host that is silent too is left as it is, since closing it would hide why the scheduler gave it up.
    let impaired = reachable && instance.status.impaired;
    let silent = impaired || host.filter(|_| joined).or(borrowed_host).is_some_and(|entry| !entry.reachable);
    let silent_since = timers.track(&mut memory.unreachable_since, silent);
    let lost_since = || silent_since.filter(|&since| timers.passed(since + config.lost_nodes.grace));
    // A node that joins by itself is meant to wait for the entry to go, so both would wait for ever.
    let borrowed_host =
        borrowed_host.filter(|_| !snapshot.cluster.quirks.nodes_join_themselves || lost_since().is_none());

    let stage = match host {
        None if off_duty && matches!(instance.state, InstanceState::Stopping | InstanceState::Stopped) => {
            Stage::Standby
        }
        _ if instance.state != InstanceState::Alive => Stage::Gone,
        None if off_duty => Stage::Draining,
        None => Stage::Launching,
        Some(_) if rejection.is_some() => Stage::Disabled,
        Some(_) if !joined => Stage::Joining,
        Some(_) if !reachable || impaired => Stage::Unreachable,
        Some(host) if host.half_registered && !busy && !retired && !off_duty => Stage::Joining,
        Some(host) if host.gate != Gate::Open => Stage::Draining,
        Some(_) if disabled => Stage::Disabled,
        Some(_) => Stage::Ready,
    };
    let timeout = pool.map_or_else(default_boot_timeout, |pool| pool.boot_timeout);
    let booting = matches!(stage, Stage::Launching | Stage::Joining);
    let expected_since = timers.track(&mut was.expected_since(), booting);
    // A node is not to blame for the time in which gridtide could not register it.
    let deadline = expected_since.map(|since| {
        // Nor a standby for the calls to start it that never arrived.
        let began = instance.launched.min(since).max(standby.map(|it| it.since).unwrap_or_default());
        (began + timeout).max(since.max(tick.last_failed_read.unwrap_or(since)) + timeout.min(LAST_CHANCE))
    });
    memory.life = match (retired, joined) {
        (true, had_joined) => Life::Retired { had_joined, idle_since, expected_since },
        (false, true) => Life::Joined { idle_since, rejoining_since: expected_since },
        (false, false) => Life::Booting { since: expected_since },
    };

    let not_understood = instance.tags.not_understood.clone().filter(|_| instance.state != InstanceState::Gone);
    let must_go = if let Some(tag) = not_understood {
        Some(Reason::TagNotUnderstood { instance: instance.id.clone(), tag })
    } else if stage == Stage::Gone {
        Some(Reason::InstanceGone { detail: instance.state_reason.clone().unwrap_or("no reason given".into()) })
    } else if retired {
        Some(Reason::Retired)
    } else if instance.interrupted {
        Some(Reason::Interrupted)
    } else if requested.is_some() {
        requested
    } else if snapshot.cluster.unenforced.contains_key(&instance.tags.pool) {
        Some(Reason::Unguarded)
    } else if off_duty {
        let failure = record.and_then(|record| record.failure.clone()).map(|said| Reason::StandbyFailed { said });
        failure.or(Some(if stage == Stage::Standby { Reason::Standby { until: None } } else { Reason::Stopping }))
    } else if let Some(why) = rejection {
        Some(Reason::Rejected { why: why.clone() })
    } else if !unknown && deadline.is_some_and(|deadline| timers.passed(deadline)) {
        Some(if joined && stage == Stage::Launching { Reason::Orphan } else { Reason::BootTimeout { timeout } })
    } else if impaired {
        Some(Reason::FailsChecks)
    } else if let Some(since) = host.and_then(|_| lost_since()) {
        Some(Reason::Unreachable { silent_for: snapshot.now - since })
    } else {
        instance.status.event.map(|event| Reason::ScheduledEvent { event: event.kind, at: event.at })
    };
    let rate = Rate { cores: memory.cores, price: memory.price, volume_price: memory.volume_price };
    Node {
        instance,
        host,
        name_holder,
        borrowed_host,
        name,
        pool,
        shape,
        stage,
        life: memory.life,
        before,
        unreachable_since: silent_since,
        unknown,
        busy,
        disabled,
        condition,
        must_go,
        outdated,
        on_trial: None,
        deadline,
        rate,
        standby,
    }
}

/// Whether it is shut out of every queue in which a new node of its shape would serve. A queue that is
/// disabled altogether says nothing about one node, and another would do no better. An error state is
/// left to the quarantine, which has a ceiling for the day that all nodes have it.
fn is_disabled(snapshot: &Snapshot, host: &Host, shape: Option<usize>) -> bool {
    let is_out = |queue: &QueueInstance| queue.state == QueueState::Disabled;
    let shape_offer = shape.and_then(|shape| snapshot.cluster.shape_offers.get(shape));
    let would_serve = |queue_instance: &&QueueInstance| {
        shape_offer.is_none_or(|offer| {
            offer.queue_instances.iter().any(|new| new.queue == queue_instance.queue && !is_out(new))
        })
    };
    let mut queue_instances = host.offer.queue_instances.iter().filter(would_serve).peekable();
    queue_instances.peek().is_some() && queue_instances.all(is_out)
}

fn drained_by_operator(tick: &Tick<'_>, instance: &Instance) -> Option<Reason> {
    let drains = |kind: &_| matches!(kind, OperatorAction::Drain { .. } | OperatorAction::ForceRemove { .. });
    let drain = tick.requests.about(&instance.id.0, drains);
    let emptying = (tick.snapshot.goal == Goal::Empty).then_some(Reason::Emptying);
    drain.map(|request| Reason::Drained { by: request.signature() }).or(emptying)
}

fn staleness(
    tick: &Tick<'_>,
    instance: &Instance,
    pool: Option<&Pool>,
    shape: Option<usize>,
    accepted_image: Option<u32>,
) -> Option<Staleness> {
    let Some(pool) = pool else { return Some(Staleness::PoolDeleted) };
    let Some(shape) = shape else { return Some(Staleness::TypeRemoved) };
    let mut wanted = tick.snapshot.shapes[shape].fingerprint;
    wanted.image_id.take_if(|image| Some(*image) == accepted_image);
    let changed = instance.tags.fingerprint.and_then(|fingerprint| fingerprint.differs_from(wanted));
    changed.or_else(|| {
        pool.max_age.filter(|&age| tick.timers.passed(instance.first_launched() + age)).map(|_| Staleness::Age)
    })
}
