//! Nodes as `pbsnodes -x` lists them.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use super::marks::{Closure, NodeMark};
use super::values::{bytes, count_from};
use crate::model::Name;
use crate::scheduler::xml;

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub name: Name,
    state: Name,
    pub equipment: Equipment,
    /// What its own list of jobs takes. Suspended jobs are missing from it.
    pub used_slots: u32,
    pub note: String,
    pub mark: Option<NodeMark>,
    pub closure: Option<Closure>,
}

/// What a node has, or what a new one will have.
#[derive(Debug, Clone, Default)]
pub struct Equipment {
    pub slots: u32,
    pub gpus: u32,
    /// Known once its daemon has reported.
    pub memory: Option<f64>,
    pub virtual_memory: Option<f64>,
    pub architecture: Option<Name>,
    pub properties: Vec<Name>,
}

impl Node {
    pub fn is(&self, state: &str) -> bool {
        self.state.split(',').any(|flag| flag == state)
    }

    /// A new node is `offline` for a few seconds without anybody having asked for it.
    pub fn is_new(&self) -> bool {
        self.is("MOM-list-not-sent")
    }

    pub fn is_offline(&self) -> bool {
        self.is("offline") && !self.is_new()
    }

    pub fn is_reachable(&self) -> bool {
        !(self.is("down") || self.is("state-unknown") || self.is_new())
    }

    fn set(&mut self, field: &str, text: &str) -> Result<()> {
        match field {
            "name" => self.name = text.into(),
            "state" => self.state = text.into(),
            "np" => self.equipment.slots = text.parse().context("np is not a number")?,
            "gpus" => self.equipment.gpus = text.parse().context("gpus is not a number")?,
            "properties" => self.equipment.properties = text.split(',').map(Name::from).collect(),
            "jobs" if !text.is_empty() => {
                // Commas separate both slots and jobs: `1/136.s,0,3/138.s`.
                let slots = text.split(',').filter_map(|part| part.split('/').next()).map(|slots| count_from(slots, 0));
                self.used_slots = slots.fold(0, u32::saturating_add).max(1);
            }
            "note" => (self.note, self.closure) = (text.into(), Closure::find(text)?),
            "requestid" => self.mark = NodeMark::find(text)?,
            "status" => {
                let value = |key| text.split(',').find_map(|pair| pair.trim().strip_prefix(key));
                self.equipment.memory = value("physmem=").and_then(bytes);
                self.equipment.virtual_memory = value("totmem=").and_then(bytes);
                self.equipment.architecture = value("arch=").map(Name::from);
            }
            _ => {}
        }
        Ok(())
    }
}

/// `None` if the output is blank.
pub fn parse(input: &mut dyn BufRead) -> Result<Option<Vec<Node>>> {
    let (mut nodes, mut node) = (Vec::new(), Node::default());
    let root = xml::read(input, |element| {
        match element.depth() {
            2 => node.set(element.name(), element.text()).with_context(|| format!("node {}", node.name))?,
            1 => {
                ensure!(!node.name.is_empty() && !node.state.is_empty(), "a node has no name or no state");
                nodes.push(std::mem::take(&mut node));
            }
            _ => {}
        }
        Ok(())
    })?;
    ensure!(root.as_deref().is_none_or(|root| root == "Data"), "it is not a list of nodes");
    Ok(root.map(|_| nodes))
}
