//! The room that multi-host jobs leave on their nodes, which other jobs get before more is bought.
//!
//! It is counted as a share of the node: a task of which the node takes `n` uses `1/n` of it. Any
//! tasks whose shares add up to at most 1 fit together, whatever their resources.

use super::{Buyer, Progress};
use crate::model::Name;
use crate::plan::demand::Gang;
use crate::plan::packing::Load;

const ROUNDING: f64 = 1e-9;
/// A gang gives up after so many nodes that are of no use to it, so that a flood's time stays linear.
const MOST_MISSES: usize = 256;

/// A node that is booting or being bought.
#[derive(Debug)]
pub struct Spare {
    pub shape: usize,
    pub zone: Option<Name>,
    left: f64,
    /// Counts up, so that a task can tell the nodes that it has looked at.
    serial: u64,
}

/// Those with room, the newest last.
#[derive(Debug, Default)]
pub struct Spares {
    nodes: Vec<Spare>,
    pub added: u64,
}

/// What one task of a gang would still lack after taking `parts`: so many slots on each of some spares.
#[derive(Debug, Clone)]
pub struct Lack {
    pub slots: u32,
    pub zone: Option<Name>,
    parts: Vec<(usize, u32)>,
}

impl Lack {
    pub fn of(slots: u32, zone: Option<Name>) -> Self {
        Self { slots, zone, parts: Vec::new() }
    }
}

impl Spare {
    fn slots_for(&self, gang: &Gang) -> u32 {
        let steps = (self.left * f64::from(gang.steps_on[self.shape]) + ROUNDING) as u32;
        let most = gang.slots_on[self.shape];
        if self.left >= 1.0 { most } else { most.min(steps.saturating_mul(gang.step)) }
    }

    fn give(&mut self, gang: &Gang, slots: u32) {
        self.left -= f64::from(slots.div_ceil(gang.step)) / f64::from(gang.steps_on[self.shape]);
    }
}

impl Spares {
    pub fn add_empty(&mut self, shape: usize, zone: Option<Name>) {
        self.added += 1;
        self.nodes.push(Spare { shape, zone, left: 1.0, serial: self.added });
    }

    /// Adds a node that gives a task as much as it can of the `missing` slots.
    pub fn add_for(&mut self, gang: &Gang, missing: &mut u32, shape: usize, zone: Option<Name>) {
        self.add_empty(shape, zone);
        let slots = gang.slots_on[shape].min(*missing);
        *missing -= slots;
        self.nodes.pop_if(|node| {
            node.give(gang, slots);
            node.left < ROUNDING
        });
    }

    /// Lessens `lack` by the nodes of one zone that were added after the first `seen`. Nothing is taken yet.
    pub fn lessen(&self, gang: &Gang, mut lack: Lack, seen: u64) -> Lack {
        let mut misses = 0;
        for (index, node) in self.nodes.iter().enumerate().rev().take_while(|(_, node)| node.serial > seen) {
            let slots = node.slots_for(gang).min(lack.slots);
            if slots > 0 && (lack.zone.is_none() || node.zone.is_none() || lack.zone == node.zone) {
                lack.parts.push((index, slots));
                (lack.slots, lack.zone) = (lack.slots - slots, lack.zone.or(node.zone.clone()));
            } else {
                misses += 1;
            }
            if lack.slots == 0 || misses == MOST_MISSES {
                break;
            }
        }
        lack
    }

    pub fn take(&mut self, gang: &Gang, lack: &Lack) {
        for &(index, slots) in &lack.parts {
            self.nodes[index].give(gang, slots);
            if self.nodes[index].left < ROUNDING {
                self.nodes.remove(index);
            }
        }
    }
}

impl Buyer<'_, '_> {
    /// Gives one-host tasks the spare room, the largest first. True if any got some.
    pub(super) fn fill_spares(&mut self, credit: fn(&mut Progress) -> &mut u32) -> bool {
        let mut filled = false;
        let mut nodes = std::mem::take(&mut self.spares.nodes);
        for shape in 0..self.outlets.len() {
            let fitting = self.demand.items.iter().map(|item| item.most[shape]).zip(0..).filter(|(most, _)| *most > 0);
            let mut items: Vec<(u32, usize)> = fitting.collect();
            items.sort_unstable();
            for node in nodes.iter_mut().filter(|node| node.shape == shape) {
                for &(most, item) in &items {
                    let tasks = ((node.left * f64::from(most) + ROUNDING) as u64).min(self.counts[item]) as u32;
                    if tasks > 0 {
                        node.left -= f64::from(tasks) / f64::from(most);
                        self.serve(&Load { shape, tasks: vec![(item, tasks)], nodes: 1 }, &[], credit);
                        filled = true;
                    }
                }
            }
        }
        nodes.retain(|node| node.left >= ROUNDING);
        self.spares.nodes = nodes;
        filled
    }
}
