//! What nodes offer to jobs, and what nodes of each shape would.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::marks::{Role, pool_feature};
use super::node::{Node, Size};
use super::partition::Partition;
use super::resources::{DISK, FEATURES, MEMORY, Resources};
use super::text::{Gres, Record};
use crate::config::Pool;
use crate::model::{
    Allocation, Cluster, Host, Installation, Label, Name, Offer, QueueInstance, QueueRules, QueueState, ResourceId,
    Run, RunState, Stock, Time, Traits,
};

pub struct Offers<'a> {
    pub partitions: &'a [Partition],
    pools: &'a [Pool],
    resources: &'a mut Resources,
    traits: FxHashSet<Arc<Traits>>,
}

impl<'a> Offers<'a> {
    pub fn new(partitions: &'a [Partition], pools: &'a [Pool], resources: &'a mut Resources) -> Self {
        Self { partitions, pools, resources, traits: FxHashSet::default() }
    }

    /// `cluster` holds the installation, the running jobs and the reservations.
    pub fn hosts(&mut self, nodes: &[&Node], cluster: &Cluster, now: Time) -> Vec<Host> {
        let mut set_aside: FxHashMap<&str, f64> = FxHashMap::default();
        let mut in_partition: FxHashMap<(&str, &str), f64> = FxHashMap::default();
        for run in &cluster.running {
            for share in &run.shares {
                *in_partition.entry((&share.host, &share.queue)).or_default() += f64::from(share.slots);
                // Slurm frees a suspended job's CPUs, though not its memory.
                if run.state != RunState::Running {
                    *set_aside.entry(&share.host).or_default() += f64::from(share.slots);
                }
            }
        }
        let reservations = cluster.reservations.iter();
        let active = reservations.filter(|held| held.start <= now && held.end.is_none_or(|end| now < end));
        for reserved in active.flat_map(|reservation| &reservation.hosts) {
            *set_aside.entry(&reserved.host).or_default() += f64::from(reserved.slots);
        }

        let host = |node: &&Node| {
            let mut offer = self.empty(&node.size, &node.partitions);
            let cpus = node.used_cpus + set_aside.get(&*node.name).unwrap_or(&0.0);
            let gres = self.gres(&node.used_gres).into_iter().map(|used| (used.resource, used.total));
            for (resource, amount) in [(ResourceId::SLOTS, cpus), (MEMORY, node.used_memory)].into_iter().chain(gres) {
                use_up(&mut offer.stock, resource, amount);
            }
            for queue_instance in &mut offer.queue_instances {
                let used = in_partition.get(&(&*node.name, &*queue_instance.queue));
                use_up(&mut queue_instance.stock, ResourceId::SLOTS, *used.unwrap_or(&0.0));
                if node.queue_state() != QueueState::Open {
                    queue_instance.state = node.queue_state();
                }
            }
            let ours = |id: &Name| cluster.installation.as_ref().is_none_or(|mark: &Installation| mark.id == *id);
            let instance = match &node.role {
                Role::Rented { installation, instance } if ours(installation) => Some(instance.clone()),
                _ => None,
            };
            Host {
                name: node.name.clone(),
                // Nobody will undrain another installation's node.
                reachable: node.reachable(now) && (instance.is_some() || !node.is_joining()),
                half_registered: instance.is_some() && node.is_joining(),
                instance,
                gate: node.gate(),
                occupied: node.occupied(),
                clients: Vec::new(),
                offer,
            }
        };
        nodes.iter().map(host).collect()
    }

    /// As jobs count them. Under `CR_CPU` a node counts whole cores and a job only its own threads, each of which may
    /// have a core to itself.
    pub fn slots_in_use(&self, nodes: &[&Node], running: &[Run]) -> Vec<u32> {
        let counts_threads = self.partitions.iter().any(|partition| partition.rules.allocation == Allocation::Slots);
        let shares = running.iter().filter(|_| counts_threads).flat_map(|run| &run.shares);
        let threads = shares.map(|share| (&share.host, f64::from(share.slots))).into_grouping_map().sum();
        let in_use = |node: &&Node| {
            let of_jobs = threads.get(&node.name).copied().unwrap_or(0.0);
            let most_idle = of_jobs * (f64::from(node.size.topology.slots_per_core) - 1.0);
            (node.used_cpus - most_idle).max(of_jobs.min(node.used_cpus)) as u32
        };
        nodes.iter().map(in_use).collect()
    }

    /// The offer of an idle node of this size in these partitions.
    pub fn empty(&mut self, size: &Size, partitions: &[Name]) -> Offer {
        let mut stock: SmallVec<_> =
            smallvec![Stock::full(ResourceId::SLOTS, size.cpus), Stock::full(MEMORY, size.memory)];
        stock.extend((size.disk > 0.0).then(|| Stock::full(DISK, size.disk)));
        stock.extend(self.gres(&size.gres));
        let labels = vec![Label { resource: FEATURES, values: size.features.clone() }];
        let traits = Arc::new(Traits { labels, topology: Some(size.topology), ..Traits::default() });
        let traits = self.traits.get(&traits).cloned().unwrap_or(traits);
        self.traits.insert(traits.clone());
        let requires = self
            .pools
            .iter()
            .find_map(|pool| pool.requires.as_ref().filter(|_| size.features.contains(&pool_feature(&pool.name))));
        let queue_instances =
            self.partitions.iter().filter(|partition| partitions.contains(&partition.name)).map(|partition| {
                let slots = partition.max_cpus_per_node.map_or(size.cpus, |most| most.min(size.cpus));
                let state = if partition.open { QueueState::Open } else { QueueState::Disabled };
                let stock = smallvec![Stock::full(ResourceId::SLOTS, slots)];
                let narrower = requires
                    .map(|name| Arc::new(QueueRules { requires: Some(name.clone()), ..(*partition.rules).clone() }));
                QueueInstance {
                    queue: partition.name.clone(),
                    state,
                    stock,
                    rules: narrower.unwrap_or_else(|| partition.rules.clone()),
                }
            });
        Offer { stock, traits, queue_instances: queue_instances.collect() }
    }

    fn gres(&mut self, list: &str) -> Vec<Stock> {
        let mut stocks: Vec<Stock> = Vec::new();
        for gres in Gres::list(list) {
            for resource in gres.names().filter_map(|name| self.resources.gres(name)) {
                match stocks.iter_mut().find(|stock| stock.resource == resource) {
                    Some(stock) => *stock = Stock::full(resource, stock.total + gres.count),
                    None => stocks.push(Stock::full(resource, gres.count)),
                }
            }
        }
        stocks
    }

    /// Reads `scontrol show licenses`.
    pub fn licences(&mut self, text: &str) -> Vec<Stock> {
        let stock = |record: Record<'_>| {
            let resource = self.resources.licence(record.get("LicenseName")?)?;
            let free = record.number("Free")? - record.number("Reserved").unwrap_or(0.0);
            Some(Stock { resource, total: record.number("Total")?, free: free.max(0.0) })
        };
        Record::all(text, "LicenseName").filter_map(stock).collect()
    }
}

fn use_up(stocks: &mut [Stock], resource: ResourceId, amount: f64) {
    if let Some(stock) = stocks.iter_mut().find(|stock| stock.resource == resource) {
        stock.free = (stock.free - amount).max(0.0);
    }
}
