//! Slurm's power saving, with ParallelCluster 3's idle time and the smallest shapes weighted first.

use anyhow::Result;
use smallvec::SmallVec;

use super::fleet::BaselineFleet;
use crate::model::{JobId, Share, Span, Time};
use crate::sim::replay::{Rule, Stage};
use crate::sim::{JobSpec, Sim, World};

const SUSPEND_TIME: Span = Span::minutes(10);

pub struct Slurm<'s> {
    fleet: BaselineFleet<'s>,
}

impl<'s> Slurm<'s> {
    pub fn new(stage: &'s Stage) -> Self {
        Self { fleet: BaselineFleet::new(stage) }
    }

    /// Gives the job room on nodes that are up or powering up, and resumes those that it lacks. It
    /// stays bound to them while they boot, whatever comes free meanwhile.
    fn allocate(&mut self, world: &mut World, roomy: &mut Vec<usize>, id: JobId, spec: &JobSpec) -> Option<()> {
        let take = |world: &World, index: usize, missing: &mut u32| {
            let (name, host) = world.hosts.get_index(index)?;
            let slots = spec.slots_on(host).min(*missing);
            let share = Share { host: name.clone(), queue: spec.queue_on(host).filter(|_| slots > 0)?.clone(), slots };
            *missing -= slots;
            Some((index, share))
        };
        let mut missing = spec.slots;
        let mut taken: Vec<_> = roomy.iter().filter_map(|&index| take(world, index, &mut missing)).collect();
        let by_weight = self.fleet.stage.shapes_for(spec.queue.as_ref()).map(|(shape, _)| shape);
        for index in self.fleet.launch_for(world, spec, missing, by_weight)? {
            roomy.push(index);
            taken.extend(take(world, index, &mut missing));
        }
        let ready = taken.iter().map(|(index, _)| self.fleet.nodes[*index].ready).fold(world.now(), Time::max);
        world.start_at(id, taken.into_iter().map(|(_, share)| share).collect::<SmallVec<_>>(), ready);
        roomy.retain(|&index| world.hosts[index].free_slots > 0);
        Some(())
    }
}

impl Rule for Slurm<'_> {
    fn interval(&self) -> Span {
        Span::seconds(10)
    }

    fn act(&mut self, sim: &Sim) -> Result<Option<Time>> {
        let world = &mut *sim.world();
        let now = world.now();
        self.fleet.end(world, |_, host| now - host.since >= SUSPEND_TIME);
        self.fleet.keep_minimum(world, 0..self.fleet.stage.shapes.len());
        let mut roomy: Vec<usize> = (0..world.hosts.len()).filter(|&index| world.hosts[index].free_slots > 0).collect();
        roomy.sort_by_key(|&index| world.hosts[index].free_slots);
        // Room only shrinks in a pass, so a job like one that failed is not tried.
        let mut failed = Vec::new();
        for id in world.waiting.keys().copied().collect::<Vec<_>>() {
            let spec = &world.waiting[&id].spec;
            if !failed.iter().any(|(slots, queue)| *slots == spec.slots && *queue == spec.queue) {
                let spec = spec.clone();
                if self.allocate(world, &mut roomy, id, &spec).is_none() {
                    failed.push((spec.slots, spec.queue));
                }
            }
        }
        let idle = world.hosts.values().filter(|host| host.is_empty()).map(|host| host.since + SUSPEND_TIME);
        Ok(idle.filter(|&due| due > now).min())
    }
}
