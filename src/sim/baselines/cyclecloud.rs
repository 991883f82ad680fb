//! CycleCloud's autoscaler for Grid Engine, with its shapes listed smallest first.

use anyhow::Result;

use super::fleet::BaselineFleet;
use crate::model::{Span, Spread, Time};
use crate::sim::replay::{Rule, Stage};
use crate::sim::{JobSpec, Sim, World};

const IDLE_TIMEOUT: Span = Span::minutes(5);

pub struct CycleCloud<'s> {
    fleet: BaselineFleet<'s>,
}

/// The slots that earlier jobs of this pass have left on a node, and the node's index.
type Room = (u32, usize);

impl<'s> CycleCloud<'s> {
    pub fn new(stage: &'s Stage) -> Self {
        Self { fleet: BaselineFleet::new(stage) }
    }

    /// Gives the job room on existing or planned nodes of its shape, and plans those that it lacks.
    fn serve(&mut self, world: &mut World, rooms: &mut Vec<Room>, spec: &JobSpec) {
        let fleet = &mut self.fleet;
        let suits = |&(free, node): &Room| {
            let shape = &fleet.stage.shapes[fleet.nodes[node].shape];
            let is_its_size = || free >= spec.slots && fleet.size_for(spec) == Some(shape.slots);
            (spec.spread != Spread::OneHost || is_its_size()) && spec.queue_on(&world.hosts[node]).is_some()
        };
        let (mut missing, mut taken) = (spec.slots, Vec::new());
        for (position, &(free, _)) in rooms.iter().enumerate().filter(|(_, room)| suits(room)) {
            taken.push((position, free.min(missing)));
            missing -= free.min(missing);
            if missing == 0 {
                break;
            }
        }
        // No shape holds a job that spans nodes, and it gets whole ones of the largest.
        let largest = fleet.largest(spec.queue.as_ref());
        let Some(planned) = fleet.launch_for(world, spec, missing, largest) else { return };
        for node in planned {
            let free = world.hosts[node].slots;
            taken.push((rooms.len(), free.min(missing)));
            missing -= free.min(missing);
            rooms.push((free, node));
        }
        for (position, slots) in taken {
            let (free, node) = &mut rooms[position];
            *free -= slots;
            fleet.nodes[*node].wanted = fleet.nodes[*node].wanted.max(world.now());
        }
        rooms.retain(|(free, _)| *free > 0);
    }
}

impl Rule for CycleCloud<'_> {
    fn interval(&self) -> Span {
        Span::minutes(1)
    }

    fn act(&mut self, sim: &Sim) -> Result<Option<Time>> {
        let world = &mut *sim.world();
        let now = world.now();
        self.fleet.keep_minimum(world, 0..self.fleet.stage.shapes.len());
        let rooms = world.hosts.values().map(|host| host.free_slots).zip(0..);
        let mut rooms: Vec<Room> = rooms.filter(|(free, _)| *free > 0).collect();
        let waiting = std::mem::take(&mut world.waiting);
        for job in waiting.values() {
            if rooms.is_empty() && self.fleet.is_full() {
                break;
            }
            self.serve(world, &mut rooms, &job.spec);
        }
        world.waiting = waiting;
        self.fleet.end(world, |node, host| now - node.wanted.max(host.since) >= IDLE_TIMEOUT);
        Ok(self.fleet.wake(world))
    }
}
