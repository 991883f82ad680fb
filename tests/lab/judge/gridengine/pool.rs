//! A pool's instance types.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::json;

use super::Draw;
use super::cell::{Cell, GROUP};

#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub name: &'static str,
    pub cpus: u32,
    pub gib: u32,
    pub gpus: u32,
    price: f64,
}

const fn machine(name: &'static str, cpus: u32, gib: u32, gpus: u32, price: f64) -> Machine {
    Machine { name, cpus, gib, gpus, price }
}

/// Small, large, memory and GPU.
const FAMILIES: [[Machine; 2]; 4] = [
    [machine("c7i.large", 2, 4, 0, 0.09), machine("c7i.xlarge", 4, 8, 0, 0.18)],
    [machine("m7i.2xlarge", 8, 32, 0, 0.4), machine("c7i.4xlarge", 16, 32, 0, 0.71)],
    [machine("r7i.xlarge", 4, 32, 0, 0.26), machine("r7i.2xlarge", 8, 64, 0, 0.53)],
    [machine("g4dn.xlarge", 4, 16, 1, 0.53), machine("g4dn.12xlarge", 48, 192, 4, 3.91)],
];

#[derive(Debug)]
pub struct Pool {
    pub max_nodes: usize,
    pub types: Vec<InstanceType>,
    hosts_file: bool,
}

#[derive(Debug)]
pub struct InstanceType {
    pub machine: Machine,
    pub slots: u32,
    /// Each `NAME=VALUE`.
    pub resources: Vec<String>,
}

impl Pool {
    pub fn draw(rng: &mut Rng, cell: &Cell) -> Self {
        let mut families = FAMILIES;
        rng.shuffle(&mut families);
        let count = rng.one_of(&[1, 2, 2, 3, 3]);
        let types = families[..count].iter().map(|family| InstanceType::draw(rng, cell, family)).collect_vec();
        Self { max_nodes: rng.one_of(&[1, 2, 2, 3, 3]), types, hosts_file: rng.bool() || cell.needs_hosts_file() }
    }

    pub fn configuration(&self, cell: &Cell) -> String {
        let instance_type = |InstanceType { machine, slots, resources }: &InstanceType| {
            let resources = resources.iter().filter_map(|it| it.split_once('='));
            let resources: serde_json::Map<_, _> = resources.map(|(name, value)| (name.into(), value.into())).collect();
            json!({"name": machine.name, "price": machine.price, "slots": slots, "resources": resources})
        };
        let pool = json!({
            "queues": cell.pool_queues().collect_vec(),
            "hostgroup": cell.has_group.then_some(GROUP),
            "max_nodes": self.max_nodes,
            "instance_types": self.types.iter().map(instance_type).collect_vec(),
        });
        format!("scheduler: {}\npools: [{pool}]", json!({"hosts_file": self.hosts_file.then_some("/etc/hosts")}))
    }
}

impl InstanceType {
    fn draw(rng: &mut Rng, cell: &Cell, family: &[Machine]) -> Self {
        let machine = rng.one_of(family);
        let slots = rng.rarely(6, &[machine.cpus / 2, machine.cpus * 2]).unwrap_or(machine.cpus);
        let resources = [
            cell.value(rng, "scratch", 2, &["10G", "100G"]),
            cell.value(rng, "ssd", 2, &["true", "true", "false"]),
            cell.value(rng, "site", 2, &["north", "South"]),
            cell.value(rng, "speed", 2, &["2.5", "3"]),
            cell.value(rng, "excl", 2, &["true"]),
        ];
        Self { machine, slots, resources: resources.into_iter().flatten().collect() }
    }
}
