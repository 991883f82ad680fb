//! With a topology plugin, a node that is on no switch or in no block gets no job.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::client::Client;
use super::marks::Role;
use super::node::Node;
use super::release::Release;
use super::settings::{Settings, setting};
use super::text::Record;
use crate::model::Name;

/// The leaf switch or block of gridtide's nodes.
const UNIT: &str = "gridtide";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Topology {
    /// No plugin, or one that jobs need not follow.
    #[default]
    Free,
    /// From 25.05 a node can be given its place.
    Placed,
    /// Earlier, only the nodes in topology.conf have one.
    FixedTree,
    FixedBlocks,
    /// Likewise, and messages follow the tree.
    FixedRoutes,
}

impl Topology {
    /// Reads `scontrol show config`.
    pub fn of(text: &str, version: (u32, u32)) -> Self {
        let has = |key, word| setting(text, key).to_lowercase().contains(word);
        let (tree, blocks) = (has("TopologyPlugin", "tree"), has("TopologyPlugin", "block"));
        match () {
            () if version >= (25, 5) => Self::Placed,
            () if blocks => Self::FixedBlocks,
            () if !tree => Self::Free,
            () if has("TopologyParam", "routetree") || has("RoutePlugin", "topology") => Self::FixedRoutes,
            () if has("TopologyParam", "topooptional") => Self::Free,
            () => Self::FixedTree,
        }
    }

    pub fn obstacle(self, release: Release) -> Option<String> {
        let (problem, fix) = match self {
            Self::Free | Self::Placed => return None,
            Self::FixedTree => {
                ("topology/tree gives no job to a node that is on no switch", "add TopoOptional to TopologyParam")
            }
            Self::FixedBlocks => {
                ("topology/block gives no job to a node that is in no block", "take out TopologyPlugin")
            }
            Self::FixedRoutes => (
                "messages follow topology/tree and miss a node that is on no switch",
                "set TopologyParam=TopoOptional without RouteTree, and take out RoutePlugin",
            ),
        };
        Some(format!(
            "{problem}, and Slurm {release} cannot place dynamic nodes; {fix} in slurm.conf, or upgrade to 25.05"
        ))
    }
}

/// The setting that puts a node in its place, if it needs one.
pub fn place(client: &Client, settings: &Settings) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Entry {
        topology: String,
    }
    if settings.topology != Topology::Placed {
        return Ok(None);
    }
    let path = settings.path.with_file_name("topology.yaml");
    let entries = match client.head.read(&path)? {
        Some(yaml) => serde_yaml::from_slice(&yaml).with_context(|| format!("cannot read {}", path.display()))?,
        None => vec![Entry { topology: "default".into() }],
    };
    let mut places = Vec::new();
    for Entry { topology } in entries {
        let unit = unit_in(&client.text("scontrol", &["show", "topology", &topology])?)?;
        places.extend(unit.map(|unit| format!("{topology}:{unit}")));
    }
    Ok((!places.is_empty()).then(|| format!("Topology={}", places.join(","))))
}

/// Placeholders need a place too, or Slurm refuses every job at zero nodes.
pub fn unplaced(nodes: &[Node]) -> impl Iterator<Item = &Name> {
    let needs_place = |node: &&Node| matches!(node.role, Role::Placeholder | Role::Rented { .. }) && !node.is_joining();
    nodes.iter().filter(needs_place).filter(|node| !node.has_place).map(|node| &node.name)
}

/// Reads `scontrol show topology`.
fn unit_in(text: &str) -> Result<Option<String>> {
    let blocks = || Record::all(text, "BlockName").filter_map(|block| block.get("BlockName"));
    if blocks().next().is_some() {
        let fix = format!(
            "gridtide's nodes need a block of their own; add `BlockName={UNIT}` to topology.conf, or that block to topology.yaml"
        );
        return blocks().find(|name| *name == UNIT).map(|name| Some(name.into())).context(fix);
    }
    let switches =
        Record::all(text, "SwitchName").filter_map(|it| Some((it.number("Level")? as u32, it.get("SwitchName")?)));
    let switches: Vec<_> = switches.collect();
    Ok(match switches.iter().copied().max() {
        None if text.trim().is_empty() => None,
        None => {
            bail!("gridtide can place nodes only in a tree or in blocks; use one of those as the topology, or none")
        }
        _ if switches.contains(&(0, UNIT)) => Some(UNIT.into()),
        Some((0, leaf)) => Some(leaf.into()),
        // Slurm creates the leaf.
        Some((_, root)) => Some(format!("{root}:{UNIT}")),
    })
}
