//! Joining instances, hosts and recorded launches into one view of our nodes.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::spend;
use crate::config::{Pool, default_boot_timeout};
use crate::model::{
    Action, Condition, Gate, Goal, Host, Instance, InstanceId, InstanceState, JobId, Market, Name, OperatorAction,
    Order, QueueInstance, QueueState, Reason, Snapshot, Span, Stage, Staleness, Tags, Time,
};
use crate::plan::context::Context;
use crate::plan::health::backoff;
use crate::plan::scale_down::holds::HostUse;
use crate::plan::scale_up::offerings;

/// The least time that a node gets to join while gridtide is watching.
const LAST_CHANCE: Span = Span::minutes(2);

pub struct Fleet<'a> {
    pub nodes: Vec<Node<'a>>,
    pub statics: Vec<&'a Host>,
    /// Launched or perhaps launched, and not listed yet. They count as supply and against caps.
    pub unlisted: Vec<Order>,
    pub host_use: HostUse<'a>,
}

pub struct Node<'a> {
    /// Made up from its host when the cloud does not know it.
    pub instance: Cow<'a, Instance>,
    pub host: Option<&'a Host>,
    /// For a living node with no host: another's that has its name.
    pub name_holder: Option<&'a Host>,
    /// The same, while its daemon may have jobs under that entry.
    pub borrowed_host: Option<&'a Host>,
    /// The name that it has or would have.
    pub name: Option<Name>,
    /// `None` once the pool or the type has left the configuration.
    pub pool: Option<&'a Pool>,
    pub shape: Option<usize>,
    pub stage: Stage,
    /// The cloud did not answer for its id.
    pub unknown: bool,
    /// It had joined, and its host has been deleted by someone else.
    pub orphaned: bool,
    pub joined_just_now: bool,
    pub first_seen: bool,
    pub busy: bool,
    /// Somebody else has taken it out of service, whether or not gridtide has closed it too.
    pub disabled: bool,
    pub condition: Option<&'a Condition>,
    /// Why it must go, however much it is needed.
    pub must_go: Option<Reason>,
    pub outdated: Option<Staleness>,
    /// It is outdated, and would stay for long unless a new node is launched to try.
    pub needs_successor: bool,
    /// Why a test keeps it.
    pub on_trial: Option<Reason>,
    /// Worth telling, although it keeps the node no longer.
    pub remark: Option<Reason>,
    /// While it boots: when it is given up.
    pub deadline: Option<Time>,
    pub cores: u32,
    pub price: Option<f64>,
}

/// So many nodes of one shape that are on their way.
pub struct Booting {
    pub shape: usize,
    pub nodes: u64,
    pub launched: Time,
    /// The multi-host job that they were bought for.
    pub job: Option<JobId>,
    pub zone: Option<Name>,
}

impl Booting {
    /// Nodes that the cloud does not list yet count as launched just now.
    pub fn ordered(snapshot: &Snapshot, order: &Order) -> Option<Self> {
        Some(Self {
            shape: snapshot.shape_index(&order.pool, &order.instance_type)?,
            nodes: order.count.into(),
            launched: snapshot.now,
            job: order.job,
            zone: snapshot.catalogue.zone_of(order.subnet.as_ref()).cloned(),
        })
    }
}

impl Fleet<'_> {
    /// The listed ones, and then the unlisted.
    pub fn booting(&self, snapshot: &Snapshot) -> impl Iterator<Item = Booting> {
        let listed = self.nodes.iter().filter(|node| node.is_booting()).filter_map(|node| {
            let Instance { launched, tags, zone, .. } = &*node.instance;
            Some(Booting { shape: node.shape?, nodes: 1, launched: *launched, job: tags.job, zone: Some(zone.clone()) })
        });
        listed.chain(self.unlisted.iter().filter_map(|order| Booting::ordered(snapshot, order)))
    }
}

impl<'a> Node<'a> {
    pub fn id(&self) -> &InstanceId {
        &self.instance.id
    }

    /// The host under which the scheduler lists its jobs.
    pub fn entry(&self) -> Option<&'a Host> {
        self.host.or(self.borrowed_host)
    }

    pub fn is_alive(&self) -> bool {
        self.instance.state == InstanceState::Alive
    }

    pub fn is_gone(&self) -> bool {
        self.instance.state == InstanceState::Gone
    }

    pub fn is_booting(&self) -> bool {
        matches!(self.stage, Stage::Launching | Stage::Joining) && self.must_go.is_none()
    }

    /// Jobs can run on it, at once or after it is opened.
    pub fn is_usable(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Draining) && self.must_go.is_none() && !self.disabled
    }

    /// It shows how the nodes that are launched now will fare.
    pub fn has_present_fingerprint(&self) -> bool {
        matches!(self.outdated, None | Some(Staleness::Age))
    }

    pub fn in_pool(&self, pool: &Name) -> bool {
        self.instance.tags.pool == *pool
    }
}

pub fn survey<'a>(tick: &mut Context<'a>) -> Fleet<'a> {
    let snapshot = tick.snapshot;
    let installation = tick.memory.installation.as_ref().map(|ours| ours.id.clone()).unwrap_or_default();
    let host_use = HostUse::of(&snapshot.cluster, &snapshot.exits);
    let mut statics = Vec::new();
    let mut hosts: FxHashMap<&InstanceId, &Host> =
        FxHashMap::with_capacity_and_hasher(snapshot.cluster.hosts.len(), FxBuildHasher);
    for host in &snapshot.cluster.hosts {
        match &host.instance {
            Some(id) => drop(hosts.insert(id, host)),
            None => statics.push(host),
        }
    }

    let mut nodes = Vec::with_capacity(snapshot.instances.len());
    let mut foreign = 0;
    // Sorted here, because nodes are large to move.
    for instance in snapshot.instances.iter().sorted_by_key(|instance| age_order(instance)) {
        let host = hosts.remove(&instance.id);
        let gone = instance.state == InstanceState::Gone;
        if instance.tags.installation == installation || (gone && host.is_some()) {
            if let Some(instance) = unless_past(tick, instance, host) {
                nodes.push(node(tick, &host_use, instance, host, false));
            }
        } else if let Some(host) = host {
            tick.alert(Reason::NotOurs { host: host.name.clone(), instance: instance.id.clone() });
            statics.push(host);
        } else {
            foreign += u32::from(!gone);
        }
    }
    if foreign > 0 {
        tick.alert(Reason::ForeignInstances { instances: foreign });
    }
    let hostless: Vec<_> = snapshot.unknown.iter().filter(|id| !hosts.contains_key(id)).map(|id| (id, None)).collect();
    for (id, host) in hosts.into_iter().map(|(id, host)| (id, Some(host))).chain(hostless) {
        let stand_in = missing_instance(tick, id, host);
        nodes.push(node(tick, &host_use, Cow::Owned(stand_in), host, true));
    }
    // A launch is recorded for up to twice the lag, and its dead must not be news a second time.
    tick.memory.recently_gone.retain(|_, seen| snapshot.now - *seen <= tick.config.cloud.listing_lag * 2);
    if nodes.last().is_some_and(|node| node.unknown) {
        nodes.sort_by(|a, b| age_order(&a.instance).cmp(&age_order(&b.instance)));
    }
    if tick.memory.nodes.len() > nodes.len() {
        let present: FxHashSet<&InstanceId> = nodes.iter().map(Node::id).collect();
        tick.memory.nodes.retain(|id, _| present.contains(id));
    }
    Fleet { unlisted: settle_launches(tick), nodes, statics, host_use }
}

fn age_order(instance: &Instance) -> (Time, &InstanceId) {
    (instance.launched, &instance.id)
}

/// An instance that is gone matters while it has a host, and once more when its end is news. That
/// includes one that died before it was ever listed, or it would be launched again and again.
fn unless_past<'a>(tick: &mut Context<'_>, instance: &'a Instance, host: Option<&Host>) -> Option<Cow<'a, Instance>> {
    let memory = &mut *tick.memory;
    let (gone, recently_gone) =
        (instance.state == InstanceState::Gone, memory.recently_gone.contains_key(&instance.id));
    if !gone && !recently_gone {
        return Some(Cow::Borrowed(instance));
    }
    let news = !recently_gone && memory.launches.iter().any(|launch| launch.token == instance.tags.launch);
    (host.is_some() || news || memory.nodes.contains_key(&instance.id)).then(|| {
        memory.recently_gone.insert(instance.id.clone(), tick.snapshot.now);
        Cow::Owned(Instance { state: InstanceState::Gone, ..instance.clone() })
    })
}

/// The cloud forgets an instance an hour after its end, but may not know a new one yet. So it is
/// gone only once it has been unknown for the whole listing lag, and its host is silent too.
fn missing_instance(tick: &mut Context<'_>, id: &InstanceId, host: Option<&Host>) -> Instance {
    let gap = tick.trusted_gap();
    let memory = tick.memory.nodes.entry(id.clone()).or_default();
    if tick.snapshot.unknown.contains(id) {
        memory.unknown_for = memory.unknown_for + gap;
    }
    tick.timers.stay_awake();
    let gone = memory.unknown_for > tick.config.cloud.listing_lag && host.is_none_or(|host| !host.reachable);
    let launch = tick.memory.launches.iter().find(|launch| launch.instances.iter().flatten().any(|known| known == id));
    Instance {
        id: id.clone(),
        instance_type: memory.instance_type.clone(),
        zone: Name::default(),
        market: Market::OnDemand,
        state: if gone { InstanceState::Gone } else { InstanceState::Alive },
        state_reason: Some("it no longer knows the id".into()),
        launched: launch.map_or(tick.snapshot.now, |launch| launch.first_sent),
        dns_name: None,
        address: None,
        interrupted: false,
        tags: Tags { pool: memory.pool.clone(), ..Tags::default() },
    }
}

fn node<'a>(
    tick: &mut Context<'a>,
    host_use: &HostUse<'a>,
    instance: Cow<'a, Instance>,
    host: Option<&'a Host>,
    unknown: bool,
) -> Node<'a> {
    let Context { config, snapshot, .. } = *tick;
    let pool = config.pool(&instance.tags.pool);
    let shape = snapshot.shape_index(&instance.tags.pool, &instance.instance_type);
    let name = match host {
        Some(host) => Some(host.name.clone()),
        None => instance.dns_name.as_ref().map(|dns_name| config.scheduler.host_names.of(dns_name).into()),
    };
    let hostless = name.as_ref().filter(|_| host.is_none() && instance.state == InstanceState::Alive);
    let name_holder = hostless.and_then(|name| snapshot.cluster.host(name));
    let borrowed_host = name_holder.filter(|host| host_use.started_since(host, instance.launched));
    let requested = drained_by_operator(tick, &instance);
    let outdated = crate::plan::scale_down::rollout::staleness(tick, &instance, shape).filter(|_| !unknown);
    let last_failed_read = tick.memory.last_failed_read.unwrap_or_default();
    let timers = &tick.timers;
    let entry = tick.memory.nodes.entry(instance.id.clone());
    let (first_seen, memory) = (matches!(entry, Entry::Vacant(_)), entry.or_default());

    let reachable = host.is_some_and(|host| host.reachable);
    let busy = host.is_some_and(|host| host_use.is_busy(host));
    let condition = host.and_then(|host| snapshot.cluster.conditions.get(&host.name));
    let rejection = if let Some(Condition::Rejected(why)) = condition { Some(why) } else { None };
    let disabled = rejection.is_some() || (reachable && host.is_some_and(|host| is_disabled(snapshot, host, shape)));
    let joined_just_now = !memory.joined && reachable;
    memory.watched_boot |= !memory.joined && !reachable && !busy;
    memory.joined |= reachable || busy;
    memory.retired |= instance.tags.retired;
    if !unknown {
        memory.unknown_for = Span::ZERO;
        (memory.pool, memory.instance_type) = (instance.tags.pool.clone(), instance.instance_type.clone());
    }
    spend::note_cost(memory, snapshot, &instance, host);
    let worked = host.is_some_and(|host| host_use.saw_exit(host));
    if worked {
        memory.idle_since = None;
    }
    let planned = matches!(condition, Some(Condition::Planned(_)));
    timers.track(&mut memory.idle_since, memory.joined && !busy && !planned);
    let silent = host.filter(|_| memory.joined).or(borrowed_host).is_some_and(|entry| !entry.reachable);
    let silent_since = timers.track(&mut memory.unreachable_since, silent);
    let lost_since = || silent_since.filter(|&since| timers.passed(since + config.lost_nodes.grace));
    // A node that joins by itself is meant to wait for the entry to go, so both would wait for ever.
    let borrowed_host =
        borrowed_host.filter(|_| !snapshot.cluster.quirks.nodes_join_themselves || lost_since().is_none());

    let stage = match host {
        _ if instance.state != InstanceState::Alive => Stage::Gone,
        None => Stage::Launching,
        Some(_) if rejection.is_some() => Stage::Disabled,
        Some(_) if !memory.joined => Stage::Joining,
        Some(_) if !reachable => Stage::Unreachable,
        Some(host) if host.half_registered && !busy && !memory.retired => Stage::Joining,
        Some(host) if host.gate != Gate::Open => Stage::Draining,
        Some(_) if disabled => Stage::Disabled,
        Some(_) => Stage::Ready,
    };
    let timeout = pool.map_or_else(default_boot_timeout, |pool| pool.boot_timeout);
    let booting = matches!(stage, Stage::Launching | Stage::Joining);
    // A node is not to blame for the time in which gridtide could not register it.
    let deadline = timers.track(&mut memory.expected_since, booting).map(|since| {
        (instance.launched.min(since) + timeout).max(since.max(last_failed_read) + timeout.min(LAST_CHANCE))
    });
    let orphaned = stage == Stage::Launching && memory.joined && !memory.retired;

    let not_understood = instance.tags.not_understood.clone().filter(|_| instance.state != InstanceState::Gone);
    let must_go = if let Some(tag) = not_understood {
        Some(Reason::TagNotUnderstood { instance: instance.id.clone(), tag })
    } else if stage == Stage::Gone {
        Some(Reason::InstanceGone { detail: instance.state_reason.clone().unwrap_or("no reason given".into()) })
    } else if memory.retired {
        Some(Reason::Retired)
    } else if instance.interrupted {
        Some(Reason::Interrupted)
    } else if requested.is_some() {
        requested
    } else if snapshot.cluster.unenforced.contains_key(&instance.tags.pool) {
        Some(Reason::Unguarded)
    } else if let Some(why) = rejection {
        Some(Reason::Rejected { why: why.clone() })
    } else if !unknown && deadline.is_some_and(|deadline| timers.passed(deadline)) {
        Some(if orphaned { Reason::Orphan } else { Reason::BootTimeout { timeout } })
    } else {
        host.and_then(|_| lost_since()).map(|since| Reason::Unreachable { silent_for: snapshot.now - since })
    };
    let (cores, price) = (memory.cores, memory.price);
    Node {
        instance,
        host,
        name_holder,
        borrowed_host,
        name,
        pool,
        shape,
        stage,
        unknown,
        orphaned,
        joined_just_now,
        first_seen,
        busy,
        disabled,
        condition,
        must_go,
        outdated,
        needs_successor: false,
        on_trial: None,
        remark: None,
        deadline,
        cores,
        price,
    }
}

/// Whether it is shut out of every queue in which a new node of its shape would serve. A queue that is
/// disabled altogether says nothing about one node, and another would do no better.
fn is_disabled(snapshot: &Snapshot, host: &Host, shape: Option<usize>) -> bool {
    let is_out =
        |queue_instance: &QueueInstance| matches!(queue_instance.state, QueueState::Disabled | QueueState::Error);
    let shape_offer = shape.and_then(|shape| snapshot.cluster.shape_offers.get(shape));
    let would_serve = |queue_instance: &&QueueInstance| {
        shape_offer.is_none_or(|offer| {
            offer.queue_instances.iter().any(|new| new.queue == queue_instance.queue && !is_out(new))
        })
    };
    let mut queue_instances = host.offer.queue_instances.iter().filter(would_serve).peekable();
    queue_instances.peek().is_some() && queue_instances.all(is_out)
}

fn drained_by_operator(tick: &Context<'_>, instance: &Instance) -> Option<Reason> {
    let drain = tick.request(|kind| match kind {
        OperatorAction::Drain { instance: id } | OperatorAction::ForceRemove { instance: id } => *id == instance.id,
        _ => false,
    });
    let emptying = (tick.snapshot.goal == Goal::Empty).then_some(Reason::Emptying);
    drain.map(|request| Reason::Drained { by: request.signature() }).or(emptying)
}

/// Drops the records whose instances are listed or overdue, and has unanswered ones sent again.
fn settle_launches(tick: &mut Context<'_>) -> Vec<Order> {
    let (gap, lag, now) = (tick.trusted_gap(), tick.config.cloud.listing_lag, tick.now());
    tick.memory.launch_wait = tick.memory.launch_wait.less(gap);
    if tick.memory.launch_wait > Span::ZERO {
        tick.timers.stay_awake();
    }
    if tick.memory.launches.is_empty() {
        return Vec::new();
    }
    let mut listed: FxHashMap<&Name, u32> = FxHashMap::default();
    for instance in &tick.snapshot.instances {
        *listed.entry(&instance.tags.launch).or_default() += 1;
    }
    let mut unlisted = Vec::new();
    let mut launches = std::mem::take(&mut tick.memory.launches);
    launches.retain_mut(|launch| {
        launch.first_sent = launch.first_sent.min(now);
        launch.missed_for = launch.missed_for + gap.min(now - launch.first_sent);
        let expected = launch.instances.as_ref().map_or(launch.order.count, |ids| ids.len() as u32);
        let count = expected.saturating_sub(listed.get(&launch.token).copied().unwrap_or(0));
        if count == 0 || launch.missed_for > lag {
            return false;
        }
        tick.timers.stay_awake();
        // One that was listed once, and is missing again, already counts as a node.
        let is_node = |id: &&InstanceId| {
            tick.snapshot.unknown.contains(id) && tick.memory.nodes.get(id).is_some_and(|node| !node.pool.is_empty())
        };
        let count = count.saturating_sub(launch.instances.iter().flatten().filter(is_node).count() as u32);
        unlisted.extend((count > 0).then(|| Order { count, ..launch.order.clone() }));
        let configured = tick.snapshot.shape_index(&launch.order.pool, &launch.order.instance_type).is_some();
        let wanted = configured
            && offerings::launch_block(tick, &launch.order.pool).is_none()
            && backoff::backing_off(tick, &launch.order).is_none();
        if launch.instances.is_none() && !launch.spent && wanted && now - launch.first_sent < lag {
            tick.act(Action::Resend { token: launch.token.clone() }, Reason::Unanswered);
        }
        true
    });
    tick.memory.launches = launches;
    unlisted
}
