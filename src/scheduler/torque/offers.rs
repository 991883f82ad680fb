//! What nodes and shapes offer, and what running jobs and reservations leave of it.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::client::word;
use super::nodes::{Equipment, Node};
use super::request::{ARCHITECTURE, GPUS, MEMORY, PROPERTIES, VIRTUAL_MEMORY};
use super::server::{Attributes, Server};
use super::values::bytes;
use crate::config::{PolicyEngine, Pool};
use crate::model::{
    Cluster, Label, Name, Offer, QueueInstance, QueueState, Reservation, ResourceId, Run, RunState, Shape, Stock,
    Traits,
};

/// What a node of `shape` gets: the properties that its pool's queues need, and the configured figures.
pub fn equip(shape: &Shape, pool: &Pool, server: &Server) -> Result<Equipment> {
    let queues = server.queues_of(pool);
    let mut equipment = Equipment {
        slots: shape.slots,
        gpus: shape.hardware.gpus,
        memory: Some(shape.job_memory_bytes as f64),
        properties: queues.values().flat_map(|queue| queue.needed_properties()).map(Name::from).collect(),
        ..Equipment::default()
    };
    for (name, value) in &shape.resources {
        equipment
            .configure(name, value)
            .with_context(|| format!("pool {}, {}: resources.{name} is `{value}`", shape.pool, shape.instance_type))?;
    }
    equipment.virtual_memory = equipment.virtual_memory.or(equipment.memory);
    equipment.properties = equipment.properties.into_iter().unique().collect();
    Ok(equipment)
}

impl Equipment {
    fn configure(&mut self, name: &str, value: &str) -> Result<()> {
        let size = || bytes(value).context("write a size such as 30gb");
        match name {
            "mem" => self.memory = Some(size()?),
            "vmem" => self.virtual_memory = Some(size()?),
            "gpus" => self.gpus = value.parse().context("write a whole number")?,
            "arch" => self.architecture = Some(value.into()),
            "properties" => {
                for property in value.split([' ', ':']).filter(|property| !property.is_empty()) {
                    self.properties.push(word(property)?.into());
                }
            }
            _ => bail!("Torque's nodes have only mem, vmem, gpus, arch and properties; remove the key"),
        }
        Ok(())
    }

    fn empty_offer(&self, queue_instances: SmallVec<[QueueInstance; 1]>) -> Offer {
        let totals = [
            (ResourceId::SLOTS, Some(self.slots.into())),
            (MEMORY, self.memory),
            (VIRTUAL_MEMORY, self.virtual_memory),
            (GPUS, Some(self.gpus.into())),
        ];
        let labels = vec![
            Label { resource: PROPERTIES, values: self.properties.clone() },
            Label { resource: ARCHITECTURE, values: self.architecture.iter().cloned().collect() },
        ];
        Offer {
            stock: totals.into_iter().filter_map(|(resource, total)| Some(Stock::full(resource, total?))).collect(),
            traits: Arc::new(Traits { labels, ..Traits::default() }),
            queue_instances,
        }
    }
}

/// The execution queues, each as a queue instance on an empty node.
pub struct QueueInstances<'a> {
    server: &'a Server,
    engine: PolicyEngine,
    all: Vec<(QueueInstance, &'a Attributes)>,
}

impl<'a> QueueInstances<'a> {
    pub fn new(server: &'a Server, engine: PolicyEngine) -> Self {
        let scheduling = engine != PolicyEngine::Builtin || server.settings.is("scheduling");
        let queue_instance = |name: &Name, queue: &Attributes| QueueInstance {
            queue: name.clone(),
            state: if scheduling && queue.is("started") { QueueState::Open } else { QueueState::Disabled },
            stock: SmallVec::new(),
            rules: Arc::new(queue.rules(name)),
        };
        Self {
            server,
            engine,
            all: server.execution_queues().map(|(name, queue)| (queue_instance(name, queue), queue)).collect(),
        }
    }

    pub fn shape_offer(&self, equipment: &Equipment, pool: &Pool) -> Offer {
        let queues = self.server.queues_of(pool);
        let queue_instances = self
            .all
            .iter()
            .map(|(queue_instance, _)| queue_instance)
            .filter(|queue_instance| queues.contains_key(&queue_instance.queue));
        equipment.empty_offer(queue_instances.cloned().collect())
    }

    /// What `node` would offer with no job. It serves every queue that the site has not tied to others.
    pub fn offer(&self, node: &Node, disabled: bool) -> Offer {
        let serves = |queue: &Attributes| {
            !queue.is_kept_off(&node.equipment, self.engine)
                && (!queue.maps_hosts(self.engine) || queue.lists_host(&node.name))
        };
        let queue_instances = self.all.iter().filter(|(_, queue)| serves(queue)).map(|(queue_instance, _)| {
            let state = match queue_instance.state {
                _ if disabled || node.is("reserve") => QueueState::Disabled,
                QueueState::Open if node.is("busy") => QueueState::Alarm,
                state => state,
            };
            QueueInstance { state, ..queue_instance.clone() }
        });
        node.equipment.empty_offer(queue_instances.collect())
    }
}

/// One job's part of one host.
#[derive(Clone, Copy)]
pub struct JobShare<'a> {
    pub run: &'a Run,
    pub slots: u32,
}

impl JobShare<'_> {
    pub fn is_running(&self) -> bool {
        self.run.state == RunState::Running
    }
}

pub type SharesByHost<'a> = FxHashMap<&'a str, Vec<JobShare<'a>>>;

pub fn shares_by_host(running: &[Run]) -> SharesByHost<'_> {
    let mut shares = SharesByHost::default();
    for run in running {
        for share in &run.shares {
            shares.entry(&share.host).or_default().push(JobShare { run, slots: share.slots });
        }
    }
    shares
}

pub fn slots<'a>(shares: impl Iterator<Item = &'a JobShare<'a>>) -> f64 {
    shares.map(|share| f64::from(share.slots)).sum()
}

/// Takes what `shares` use or need to resume, and the rest of active reservations, from `offer`.
pub fn deduct(
    offer: &mut Offer,
    node: &Node,
    shares: &[JobShare<'_>],
    reserved: &[(&Reservation, u32)],
    cluster: &Cluster,
) {
    let unused = reserved.iter().map(|(reservation, reserved)| {
        let inside = shares.iter().filter(|JobShare { run, .. }| {
            reservation.access.admits(&cluster[run.owner]) || reservation.queues.contains(&run.shares[0].queue)
        });
        (f64::from(*reserved) - slots(inside)).max(0.0)
    });
    let running = slots(shares.iter().filter(|share| share.is_running())).max(node.used_slots.into());
    let taken_slots = running + slots(shares.iter().filter(|share| !share.is_running())) + unused.sum::<f64>();
    let full = node.is("job-exclusive") || shares.iter().any(|share| cluster.terms_of(share.run.request).exclusive);
    for stock in &mut offer.stock {
        let used =
            |share: &JobShare<'_>| Some(cluster[share.run.request].ask(stock.resource)?.used(share.slots, false));
        let taken = match stock.resource {
            ResourceId::SLOTS if full => stock.total,
            ResourceId::SLOTS => taken_slots,
            _ => shares.iter().filter_map(used).sum(),
        };
        stock.free = (stock.total - taken).max(0.0);
    }
}
