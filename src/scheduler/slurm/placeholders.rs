//! `FUTURE` nodes, which make Slurm accept the jobs that some shape could run, and which run nothing.

use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::client::Client;
use super::declared::size_of;
use super::deletion;
use super::marks::{PLACEHOLDER_FEATURE, Role};
use super::node::{Node, Size};
use super::text::MIB;
use crate::config::Config;
use crate::model::{Name, Shape, Topology, count, digest};
use crate::scheduler::MOST_EXACT_PLACEHOLDERS;

/// The placeholders that stand for one shape. In a pool of many types, similar shapes have the same ones.
pub struct Wanted {
    /// The shape's own.
    pub size: Size,
    /// The placeholders are larger than that.
    pub is_shared: bool,
    /// Arguments for `scontrol create`.
    settings: Arc<[String]>,
    /// Holds a digest of the settings, so that a changed shape gets new nodes before the old ones go.
    stem: String,
    count: u32,
}

/// Whether one placeholder can stand for both: they differ only in size, and in the feature that names their type.
fn are_alike(a: &(Size, &Shape), b: &(Size, &Shape)) -> bool {
    fn features<'a>((size, shape): &'a (Size, &Shape)) -> impl Iterator<Item = &'a Name> {
        size.features.iter().filter(|feature| **feature != shape.instance_type)
    }
    let layout = |it: &Topology| (it.sockets, it.threads_per_core, it.slots_per_core);
    // With `CPUs` alone each is a socket.
    let is_flat = |it: &Topology| it.cores_per_socket == 1 && it.threads_per_core == 1;
    let (ours, theirs) = (&a.0.topology, &b.0.topology);
    (layout(ours) == layout(theirs) || (is_flat(ours) && is_flat(theirs)))
        && a.0.gres == b.0.gres
        && features(a).eq(features(b))
}

/// A node that can run whatever one of these can.
fn largest<'a>(sizes: impl Iterator<Item = &'a Size> + Clone) -> Size {
    Size {
        memory: sizes.clone().map(|size| size.memory).fold(0.0, f64::max),
        disk: sizes.clone().map(|size| size.disk).fold(0.0, f64::max),
        features: sizes.clone().flat_map(|size| &size.features).unique().cloned().collect(),
        ..sizes.max_by(|a, b| a.cpus.total_cmp(&b.cpus)).cloned().unwrap_or_default()
    }
}

impl Wanted {
    /// One for each shape.
    pub fn for_shapes(config: &Config, shapes: &[Shape]) -> Result<Vec<Self>> {
        let mut wanted = Vec::with_capacity(shapes.len());
        for own in shapes.chunk_by(|a, b| a.pool == b.pool) {
            let count = config.pool(&own[0].pool).map_or(1, |pool| pool.widest_job());
            let sized: Vec<_> = own.iter().map(|it| size_of(config, it).map(|size| (size, it))).try_collect()?;
            if own.len() <= MOST_EXACT_PLACEHOLDERS {
                wanted.extend(sized.into_iter().map(|(size, _)| Self::new(size, count)));
                continue;
            }
            let mut shared: Vec<(&(Size, &Shape), Self)> = Vec::new();
            for one in &sized {
                let place = shared.iter().position(|(first, _)| are_alike(first, one)).unwrap_or(shared.len());
                if place == shared.len() {
                    let alike = sized.iter().filter(|other| are_alike(one, other));
                    shared.push((one, Self::new(largest(alike.map(|(size, _)| size)), count)));
                }
                let Self { settings, stem, .. } = &shared[place].1;
                wanted.push(Self {
                    size: one.0.clone(),
                    is_shared: true,
                    settings: settings.clone(),
                    stem: stem.clone(),
                    count,
                });
            }
        }
        Ok(wanted)
    }

    fn new(size: Size, count: u32) -> Self {
        let mut settings = vec![
            format!("CPUs={}", size.cpus),
            format!("RealMemory={}", size.memory / MIB),
            format!("TmpDisk={}", size.disk / MIB),
            format!("Features={},{PLACEHOLDER_FEATURE}", size.features.join(",")),
        ];
        settings.extend((!size.gres.is_empty()).then(|| format!("Gres={}", size.gres)));
        // With `CPUs` alone each is a socket, and the placeholders of earlier user data keep their names.
        let Topology { sockets, cores_per_socket: cores, threads_per_core: threads, .. } = size.topology;
        if cores > 1 || threads > 1 {
            let counts = [("SocketsPerBoard", sockets), ("CoresPerSocket", cores), ("ThreadsPerCore", threads)];
            settings.extend(counts.map(|(key, count)| format!("{key}={count}")));
        }
        let stem = format!("gridtide-{:08x}-", digest(&settings.join(" ")));
        Self { size, is_shared: false, settings: settings.into(), stem, count }
    }

    fn names(&self) -> impl Iterator<Item = Name> {
        (1..=self.count).map(|number| format!("{}{number}", self.stem).into())
    }

    /// One that exists. Slurm has put it in the partitions that a real node would be in.
    pub fn example<'a>(&self, nodes: &'a [Node]) -> Option<&'a Node> {
        nodes.iter().find(|node| node.role == Role::Placeholder && node.name.starts_with(&self.stem))
    }
}

/// The difference between the placeholders that are and those that should be.
#[derive(Default)]
pub struct Changes<'a> {
    missing: Vec<(&'a Wanted, Vec<Name>)>,
    surplus: Vec<Name>,
    /// As after `scontrol update NodeName=ALL State=RESUME`.
    woken: Vec<Name>,
}

impl<'a> Changes<'a> {
    pub fn between(nodes: &[Node], wanted: &'a [Wanted]) -> Self {
        let placeholders = || nodes.iter().filter(|node| node.role == Role::Placeholder);
        let present: FxHashSet<&Name> = placeholders().map(|node| &node.name).collect();
        let distinct = || wanted.iter().unique_by(|wanted| &wanted.stem);
        let needed: FxHashSet<Name> = distinct().flat_map(Wanted::names).collect();
        let missing =
            distinct().map(|shape| (shape, shape.names().filter(|name| !present.contains(name)).collect_vec()));
        let woken = nodes
            .iter()
            .filter(|node| matches!(node.role, Role::Placeholder | Role::Record | Role::Padding) && !node.is("FUTURE"));
        Self {
            missing: missing.filter(|(_, names)| !names.is_empty()).collect(),
            surplus: placeholders().map(|node| node.name.clone()).filter(|name| !needed.contains(name)).collect(),
            woken: woken.map(|node| node.name.clone()).collect(),
        }
    }

    /// Leaves the surplus placeholders that something still needs.
    pub fn sparing(mut self, needed: &FxHashSet<Name>) -> Self {
        self.surplus.retain(|name| !needed.contains(name));
        self
    }

    pub fn to_create(&self) -> usize {
        self.missing.iter().map(|(_, names)| names.len()).sum()
    }

    pub fn to_delete(&self) -> usize {
        self.surplus.len()
    }

    pub fn setup_changes(&self) -> impl Iterator<Item = String> {
        let counts = [("create", self.to_create()), ("delete", self.to_delete()), ("hide", self.woken.len())];
        let needed = counts.into_iter().filter(|(_, count)| *count > 0);
        needed.map(|(verb, nodes)| format!("{verb} {}", count(nodes, "placeholder node")))
    }

    /// `room` is how many more nodes `MaxNodeCount` allows.
    pub fn apply(&self, client: &Client, room: usize) -> Result<()> {
        ensure!(
            self.to_create() <= room.saturating_add(self.to_delete()),
            "Slurm has no room for {} placeholder nodes; raise MaxNodeCount in slurm.conf and restart slurmctld, \
             or lower max_job_nodes",
            self.to_create()
        );
        // An update stops at a name that has gone meanwhile. What is left undone is a set-up change of the next tick.
        batches(client, &self.woken).try_for_each(|names| client.update_node(&names, &["State=FUTURE"]))?;
        let delete = || deletion::delete(client, &self.surplus);
        // Slurm holds a waiting job at any instant at which no node could run it, so the old go last.
        let crowded = self.to_create() > room;
        if crowded {
            delete()?;
        }
        for (shape, names) in &self.missing {
            batches(client, names).try_for_each(|names| create(client, &names, &shape.settings))?;
        }
        if crowded { Ok(()) } else { delete() }
    }
}

pub fn create(client: &Client, names: &str, settings: &[String]) -> Result<()> {
    let command = client.command("scontrol").args(["create", &format!("NodeName={names}")]).args(settings);
    command.args(["State=FUTURE"]).text(&*client.head).map(drop)
}

fn batches(client: &Client, names: &[Name]) -> impl Iterator<Item = String> {
    names.chunks(client.limits().size).map(|names| names.join(","))
}
