//! A large cluster whose nodes stand at chosen stages of their lives, for `benches/scale`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use smol_str::format_smolstr;

use super::machines::Ender;
use super::{JobSpec, Setup, Sim, World};
use crate::config::Config;
use crate::control::{Clock, SystemClock};
use crate::model::{
    Hardware, Installation, LaunchRecord, Life, Market, Memory, Name, NodeMemory, OperatorAction, OperatorRequest,
    Order, Quarantine, Shape, Share, Span, Tags, Tally, Time, Work,
};

const INSTALLATION: Name = Name::new_static("0123456789abcdef");
/// Longer than a boot, an idle time, and the cloud's memory of an instance that has ended.
const LONG_AGO: Span = Span::hours(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum NodeStage {
    /// Its launch is recorded, and the cloud does not list it yet.
    Launching,
    /// It has no host yet.
    Booting,
    /// Its host has not reported yet.
    Joining,
    Ready,
    Idle,
    /// An administrator has drained it.
    Draining,
    Outdated,
    /// The cloud has given notice.
    Interrupted,
    /// Jobs fail at once on every third of them.
    Failing,
    Quarantined,
    Unreachable,
    /// Its instance has ended under its jobs.
    Gone,
    /// Somebody has deleted its host.
    Orphaned,
    /// The cloud does not know its instance.
    Unknown,
}

/// What the scheduler shows of a host.
#[derive(Clone, Copy)]
pub struct HostState {
    pub answers: bool,
    pub busy: bool,
    pub closed: bool,
}

impl NodeStage {
    /// `None` if the scheduler has no host for it.
    pub fn host(self) -> Option<HostState> {
        (!matches!(self, Self::Launching | Self::Booting | Self::Orphaned)).then_some(HostState {
            answers: !matches!(self, Self::Joining | Self::Unreachable | Self::Gone | Self::Unknown),
            busy: !matches!(self, Self::Joining | Self::Idle),
            closed: matches!(self, Self::Draining | Self::Quarantined),
        })
    }

    fn has_joined(self) -> bool {
        !matches!(self, Self::Launching | Self::Booting | Self::Joining)
    }
}

pub struct Rehearsal {
    pub(crate) sim: Sim,
    /// That of every node.
    shape: Shape,
    /// Parallel to the machines.
    stages: Vec<NodeStage>,
}

impl Rehearsal {
    /// The cloud knows `types`, each a name with its vCPUs and GiB. Each of `stages` is a node of the first type in
    /// the last pool. Their ids count up from `i-00000000000000000`, and their names from `node-1`.
    pub fn new(config: &Path, types: &[(&str, u32, u64)], stages: Vec<NodeStage>) -> Result<Self> {
        let config = Arc::new(Config::load(config)?);
        let hardware = |&(name, vcpus, gib): &(&str, u32, u64)| {
            (name.into(), Hardware { vcpus, memory_bytes: gib << 30, ..Hardware::default() })
        };
        let setup = Setup { start: SystemClock.now(), ..Setup::new(types.iter().map(hardware)) };
        let sim = Sim::new(config.clone(), setup);
        let shape = {
            let world = &mut *sim.world();
            let is_chosen = |shape: &Shape| {
                config.pools.last().is_some_and(|pool| pool.name == shape.pool)
                    && types.first().is_some_and(|(name, ..)| shape.instance_type == *name)
            };
            let shape = config.shapes(&world.catalogue).into_iter().find(is_chosen).context("no pool has that type")?;
            world.installation = Some(Installation {
                id: INSTALLATION,
                cluster: config.cluster.clone(),
                account: world.catalogue.account.clone(),
                region: config.cloud.region.clone(),
                state_dir: config.state_dir.clone(),
            });
            let mut memory = Memory { installation: world.installation.clone(), ..Memory::default() };
            stages.iter().for_each(|&stage| add_node(world, &mut memory, &shape, stage));
            world.listed.retain(|&index| !matches!(stages[index], NodeStage::Launching | NodeStage::Unknown));
            world.disk.state = Some(memory);
            shape
        };
        Ok(Self { sim, shape, stages })
    }

    /// Gives the simulated scheduler the nodes' hosts, and so many waiting jobs.
    pub(crate) fn fill_scheduler(&self, waiting: u64) {
        let (world, slots) = (&mut *self.sim.world(), self.shape.slots);
        for (index, state) in self.stages.iter().enumerate().filter_map(|(index, it)| Some((index, it.host()?))) {
            let host = world.machines[index].instance.dns_name.clone().unwrap_or_default();
            world.add_host(host.clone(), &self.shape, Some(index));
            (world.machines[index].is_up, world.hosts[&host].closed) = (state.answers, state.closed);
            if state.busy {
                let (job, queue) = (world.submit(JobSpec::new(slots, LONG_AGO)), world.hosts[&host].queues[0].clone());
                world.start_at(job, [Share { host, queue, slots }].into(), world.now() - LONG_AGO);
            }
        }
        (0..waiting).for_each(|job| _ = world.submit(JobSpec::new(1 << (job % 4), LONG_AGO)));
    }
}

fn add_node(world: &mut World, memory: &mut Memory, shape: &Shape, stage: NodeStage) {
    let (now, pool, instance_type) = (world.now(), shape.pool.clone(), shape.instance_type.clone());
    let (launch, fingerprint) = (format_smolstr!("launch-{}", world.machines.len()), Some(shape.fingerprint));
    let tags = Tags { installation: INSTALLATION, pool: pool.clone(), launch, fingerprint, ..Tags::default() };
    let index = world.launch(shape, Market::OnDemand, Name::default(), tags);
    if matches!(stage, NodeStage::Gone | NodeStage::Unknown) {
        world.end_machine(index, Ender::Autoscaler);
    }
    let machine = &mut world.machines[index];
    let (id, host) = (machine.instance.id.clone(), machine.instance.dns_name.clone().unwrap_or_default());
    if stage.has_joined() {
        machine.instance.launched = now - LONG_AGO;
        let life = Life::Joined { idle_since: Some(now - LONG_AGO), rejoining_since: None };
        let unreachable_since = stage.host().is_some_and(|host| !host.answers).then_some(now - LONG_AGO);
        let (pool, instance_type) = (pool.clone(), instance_type.clone());
        let node = NodeMemory { life, unreachable_since, pool, instance_type, ..NodeMemory::default() };
        memory.inventory.nodes.insert(id.clone(), node);
    }
    match stage {
        NodeStage::Launching => memory.inventory.launches.push(LaunchRecord {
            token: machine.instance.tags.launch.clone(),
            order: Order { pool, instance_type, subnet: None, market: Market::OnDemand, count: 1, job: None },
            first_sent: now,
            instances: Some(vec![id]),
            spent: false,
            missed_for: Span::ZERO,
        }),
        NodeStage::Draining => {
            let kind = OperatorAction::Drain { instance: id };
            world.disk.operator_requests.push(OperatorRequest { kind, by: "root".into(), why: None, at: now });
        }
        NodeStage::Outdated => machine.instance.tags.fingerprint.iter_mut().for_each(|it| it.user_data ^= 1),
        NodeStage::Interrupted => machine.instance.interrupted = true,
        NodeStage::Failing => drop(memory.health.tallies.insert(host, vec![tally(index.is_multiple_of(3), now)])),
        NodeStage::Quarantined => {
            machine.instance.tags.quarantined = Some(now);
            let quarantine =
                Quarantine { since: now, instance: Some(id), evidence: "jobs fail".into(), swallowed: vec![] };
            memory.health.quarantines.insert(host, quarantine);
        }
        NodeStage::Unknown => (machine.ended, machine.gone) = (Some(now - LONG_AGO), Some(now - LONG_AGO)),
        _ => {}
    }
}

/// Five tasks that all failed at once, or all succeeded.
fn tally(fails: bool, now: Time) -> Tally {
    let (user, failed) = (Name::new_static("user"), if fails { 5 } else { 0 });
    Tally {
        work: Work::Series { user: user.clone(), stem: "job".into() },
        user,
        queue: "batch".into(),
        last: now,
        succeeded: 5 - failed,
        failed,
        streak: failed,
        longest: Span::seconds(1),
        ended: (0..failed).map(|task| (now, format_smolstr!("{task}"))).collect(),
    }
}
