//! The simulated scheduler's own placement, which shares nothing with the planner's: first fit in
//! the order of arrival, on the fullest hosts that have room.

use std::ops::Bound;

use smallvec::SmallVec;

use super::hosts::ExecHost;
use super::{JobSpec, World};
use crate::model::{Name, QueueState, Share, Spread};

impl World {
    /// Starts every waiting job that has room.
    pub fn dispatch(&mut self) {
        if !self.master_is_up || !std::mem::take(&mut self.unsettled) || self.waiting.is_empty() {
            return;
        }
        let mut roomy: Vec<usize> = (0..self.hosts.len()).filter(|&index| self.has_room(&self.hosts[index])).collect();
        let mut after = Bound::Unbounded;
        while !roomy.is_empty() {
            roomy.sort_by_key(|&index| (self.hosts[index].free_slots, index));
            let free = || roomy.iter().map(|&index| self.hosts[index].free_slots);
            let (in_all, on_one) = (free().sum::<u32>(), free().max().unwrap_or(0));
            let startable = self.waiting.range((after, Bound::Unbounded)).find_map(|(&id, job)| {
                let hopeful = !job.held && job.spec.slots <= in_all && job.spec.step() <= on_one;
                Some((id, hopeful.then(|| self.shares_for(&job.spec, &roomy))??))
            });
            let Some((id, shares)) = startable else { return };
            self.start_at(id, shares, self.now());
            after = Bound::Excluded(id);
            roomy.retain(|&index| self.hosts[index].free_slots > 0);
        }
    }

    fn has_room(&self, host: &ExecHost) -> bool {
        host.free_slots > 0 && !host.closed && host.state == QueueState::Open && self.is_reachable(host)
    }

    fn shares_for(&self, spec: &JobSpec, roomy: &[usize]) -> Option<SmallVec<[Share; 1]>> {
        let (mut shares, mut missing) = (SmallVec::new(), spec.slots);
        for (name, host) in roomy.iter().filter_map(|&index| self.hosts.get_index(index)) {
            let slots = spec.slots_on(host).min(missing);
            let allowed = slots > 0 && spec.host.as_ref().is_none_or(|named| named == name);
            let Some(queue) = spec.queue_on(host).filter(|_| allowed) else { continue };
            shares.push(Share { host: name.clone(), queue: queue.clone(), slots });
            missing -= slots;
            if missing == 0 {
                return Some(shares);
            }
        }
        None
    }
}

impl JobSpec {
    /// The fewest slots that it can use on one host.
    fn step(&self) -> u32 {
        match self.spread {
            Spread::OneHost => self.slots,
            Spread::PerHost(slots) | Spread::Anywhere(slots) => slots,
        }
        .max(1)
    }

    /// The most of the host's free slots that it can use.
    pub fn slots_on(&self, host: &ExecHost) -> u32 {
        let by_memory = host.free_memory.checked_div(self.memory_per_slot).unwrap_or(u64::MAX);
        let steps = by_memory.min(host.free_slots.into()) as u32 / self.step();
        self.step() * if matches!(self.spread, Spread::Anywhere(_)) { steps } else { steps.min(1) }
    }

    pub fn queue_on<'h>(&self, host: &'h ExecHost) -> Option<&'h Name> {
        let admitted = host.users.is_empty() || host.users.contains(&self.user);
        host.queues.iter().find(|queue| admitted && self.queue.as_ref().is_none_or(|asked| asked == *queue))
    }
}
