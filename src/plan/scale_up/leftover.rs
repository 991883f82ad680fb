//! Room on coming nodes that multi-host jobs leave to others, or others to them, before more is bought.
//!
//! Between such jobs it is also counted as a share of the node: a step of which the node takes `n` uses
//! `1/n` of it. Any steps whose shares add up to at most 1 fit together, whatever their resources.

use itertools::Itertools;

use super::packing::Load;
use super::{Buyer, Progress};
use crate::model::{Charge, Name};
use crate::plan::matching::demand::{Demand, Item, MultiHostJob};

const ROUNDING: f64 = 1e-9;
/// A multi-host job gives up after so many nodes that are of no use to it, so that a flood's time stays linear.
const MOST_MISSES: usize = 256;

/// A node that is booting or being bought.
#[derive(Debug)]
pub struct Leftover {
    pub shape: usize,
    pub zone: Option<Name>,
    /// Its share that no multi-host job has taken.
    left: f64,
    /// What is not taken, in each of the demand's dimensions.
    room: Vec<f64>,
    /// Counts up, so that a task can tell the nodes that it has looked at.
    serial: u64,
}

/// Those with room, the newest last.
#[derive(Debug, Default)]
pub struct Leftovers {
    nodes: Vec<Leftover>,
    pub added: u64,
}

/// What one task of a multi-host job would still lack after taking `parts`: so many slots on each of some leftovers.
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

impl Leftover {
    fn slots_for(&self, demand: &Demand, multi_host: &MultiHostJob) -> u32 {
        if multi_host.alone && !self.is_untouched(demand) {
            return 0;
        }
        let mut slots = self.room[0].min(multi_host.slots_on[self.shape].into());
        if self.left < 1.0 {
            slots = slots.min(self.left * f64::from(multi_host.steps_on[self.shape]) * f64::from(multi_host.step));
        }
        for (&room, &resource) in self.room.iter().zip(&demand.dimensions) {
            match multi_host.asks.iter().find(|ask| ask.resource == resource && ask.amount > 0.0) {
                Some(ask) if ask.charge == Charge::PerSlot => slots = slots.min(room / ask.amount),
                Some(ask) if ask.charge == Charge::PerHost && ask.amount > room => return 0,
                _ => {}
            }
        }
        (slots + ROUNDING) as u32 / multi_host.step * multi_host.step
    }

    fn load(&mut self, item: &Item, tasks: u32) {
        self.room.iter_mut().zip(&item.size).for_each(|(room, size)| *room -= size * f64::from(tasks));
        if item.alone {
            self.room[0] = 0.0;
        }
    }

    fn give(&mut self, demand: &Demand, multi_host: &MultiHostJob, slots: u32) {
        self.left -= f64::from(slots.div_ceil(multi_host.step)) / f64::from(multi_host.steps_on[self.shape]);
        for (room, resource) in self.room.iter_mut().zip(&demand.dimensions) {
            *room -=
                multi_host.asks.iter().find(|ask| ask.resource == *resource).map_or(0.0, |ask| ask.used(slots, true));
        }
        self.room[0] = if multi_host.alone { 0.0 } else { self.room[0] - f64::from(slots) };
    }

    fn is_untouched(&self, demand: &Demand) -> bool {
        self.room[0] >= demand.rooms[self.shape][0]
    }

    fn is_full(&self) -> bool {
        self.room[0] < 1.0
    }
}

impl Leftovers {
    pub fn add_empty(&mut self, demand: &Demand, shape: usize, zone: Option<Name>) {
        self.added += 1;
        self.nodes.push(Leftover { shape, zone, left: 1.0, room: demand.rooms[shape].clone(), serial: self.added });
    }

    /// The shape of each node of which nothing is taken.
    pub fn untouched(&self, demand: &Demand) -> impl Iterator<Item = usize> {
        self.nodes.iter().filter(|node| node.is_untouched(demand)).map(|node| node.shape)
    }

    /// Adds one of the load's nodes.
    pub fn add_loaded(&mut self, demand: &Demand, load: &Load, zone: Option<Name>) {
        self.add_empty(demand, load.shape, zone);
        self.nodes.pop_if(|node| {
            load.tasks.iter().for_each(|&(item, tasks)| node.load(&demand.items[item], tasks));
            node.is_full()
        });
    }

    /// Adds a node that gives a task as much as it can of the `missing` slots.
    pub fn add_for(
        &mut self,
        demand: &Demand,
        multi_host: &MultiHostJob,
        missing: &mut u32,
        shape: usize,
        zone: Option<Name>,
    ) {
        self.add_empty(demand, shape, zone);
        let slots = multi_host.slots_on[shape].min(*missing);
        *missing -= slots;
        self.nodes.pop_if(|node| {
            node.give(demand, multi_host, slots);
            node.is_full()
        });
    }

    /// Lessens `lack` by the nodes of one zone that were added after the first `seen`. Nothing is taken yet.
    pub fn lessen(&self, demand: &Demand, multi_host: &MultiHostJob, mut lack: Lack, seen: u64) -> Lack {
        let mut misses = 0;
        for (index, node) in self.nodes.iter().enumerate().rev().take_while(|(_, node)| node.serial > seen) {
            let slots = node.slots_for(demand, multi_host).min(lack.slots);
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

    pub fn take(&mut self, demand: &Demand, multi_host: &MultiHostJob, lack: &Lack) {
        for &(index, slots) in &lack.parts {
            self.nodes[index].give(demand, multi_host, slots);
            if self.nodes[index].is_full() {
                self.nodes.remove(index);
            }
        }
    }
}

impl Buyer<'_> {
    /// Gives one-host tasks the leftover room, the largest first. True if any got some.
    pub(super) fn fill_leftovers(&mut self, credit: fn(&mut Progress) -> &mut u32) -> bool {
        let mut filled = false;
        let mut nodes = std::mem::take(&mut self.leftovers.nodes);
        for shape in nodes.iter().map(|node| node.shape).unique().collect_vec() {
            let items = &self.demand.items;
            let fitting = (0..items.len()).filter(|&item| items[item].most[shape] > 0 && !items[item].alone);
            let largest_first = fitting.sorted_by_key(|&item| items[item].most[shape]).collect_vec();
            for node in nodes.iter_mut().filter(|node| node.shape == shape) {
                for &item in &largest_first {
                    let Item { size, most, .. } = &self.demand.items[item];
                    let wanted = self.counts[item].min(most[shape].into()) as u32;
                    let rooms = node.room.iter().zip(size).filter(|(_, size)| wanted > 0 && **size > 0.0);
                    let tasks = rooms.map(|(room, size)| (room / size + ROUNDING) as u32).fold(wanted, u32::min);
                    if tasks > 0 {
                        node.load(&self.demand.items[item], tasks);
                        self.serve(&Load { shape, tasks: vec![(item, tasks)], nodes: 1 }, &[], credit);
                        filled = true;
                    }
                }
            }
        }
        nodes.retain(|node| !node.is_full());
        self.leftovers.nodes = nodes;
        filled
    }
}
