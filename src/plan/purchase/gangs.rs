//! Jobs that need several hosts: they get all their nodes or none, from one pool and in one zone.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::leftover::Lack;
use super::{Buyer, Progress};
use crate::model::{Action, Cause, JobId, Name, Reason};
use crate::plan::demand::{Choice, Gang};
use crate::plan::fleet::{Booting, Fleet};
use crate::plan::outlets::{self, Outlet, Wanted};

type Basket = Vec<(Outlet, u64)>;

/// The ways to buy so many slots in a zone, cheapest first, kept because a flood repeats them.
pub type Options = FxHashMap<(u32, Vec<u32>, Choice, Option<Name>), Result<Vec<Basket>, Cause>>;

pub struct GangProgress {
    pub progress: Progress,
    /// What its next task still lacks.
    missing: u32,
    /// Where that task's other nodes are.
    zone: Option<Name>,
    /// How many nodes with leftover room there had been when that task last took some.
    seen: u64,
}

impl GangProgress {
    pub fn new(gang: &Gang, fleet: &Fleet<'_>) -> Self {
        let zone = gang.nodes.last().map(|&node| fleet.nodes[node].instance.zone.clone());
        Self { progress: Progress { left: gang.tasks, ..Progress::default() }, missing: gang.missing, zone, seen: 0 }
    }

    fn next_task(&mut self, gang: &Gang) {
        self.progress.left -= 1;
        (self.missing, self.zone, self.seen) = (gang.missing, None, 0);
    }
}

impl Buyer<'_, '_> {
    fn job_of(&self, gang: usize) -> JobId {
        self.tick.cluster().waiting[self.demand.gangs[gang].job].id
    }

    /// What the gang's next task would lack, were it given all the leftover room that it can use.
    fn lack(&self, gang: usize) -> Lack {
        let GangProgress { missing, zone, seen, .. } = &self.gangs[gang];
        self.leftovers.lessen(self.demand, &self.demand.gangs[gang], Lack::of(*missing, zone.clone()), *seen)
    }

    /// Goes through the gangs as when they were bought for: each task has leftover room, then its own nodes.
    pub(super) fn give_gangs_their_own(&mut self, coming: &mut [Booting]) {
        let mut own: FxHashMap<JobId, Vec<&mut Booting>> = FxHashMap::default();
        for it in coming.iter_mut().rev() {
            if let Some(job) = it.job {
                own.entry(job).or_default().push(it);
            }
        }
        for index in 0..self.gangs.len() {
            let own = own.entry(self.job_of(index)).or_default();
            while self.gangs[index].progress.left > 0 {
                let slots_on = &self.demand.gangs[index].slots_on;
                while own.pop_if(|it| it.nodes == 0 || slots_on[it.shape] == 0).is_some() {}
                if let Some(next) = own.last() {
                    self.gangs[index].zone.clone_from(&next.zone);
                }
                let lack = self.lack(index);
                if (lack.slots > 0 && own.is_empty()) || !self.give_booting(index, lack, own) {
                    break;
                }
            }
        }
    }

    pub(super) fn give_gangs_what_is_left_over(&mut self) {
        for index in 0..self.gangs.len() {
            while self.gangs[index].progress.left > 0 && self.give_booting(index, self.lack(index), &mut []) {}
        }
    }

    /// True if that completes the gang's next task. Of `own`, the last is used first.
    fn give_booting(&mut self, index: usize, mut lack: Lack, own: &mut [&mut Booting]) -> bool {
        let (gang, state) = (&self.demand.gangs[index], &mut self.gangs[index]);
        self.leftovers.take(self.demand, gang, &lack);
        for it in own.iter_mut().rev().filter(|it| gang.slots_on[it.shape] > 0) {
            while it.nodes > 0 && lack.slots > 0 {
                it.nodes -= 1;
                self.leftovers.add_for(self.demand, gang, &mut lack.slots, it.shape, it.zone.clone());
            }
            if lack.slots == 0 {
                break;
            }
        }
        (state.missing, state.zone, state.seen) = (lack.slots, lack.zone, self.leftovers.added);
        if lack.slots == 0 {
            state.progress.booting += 1;
            state.next_task(gang);
        }
        lack.slots == 0
    }

    /// The leftover room, and the cheapest nodes that the caps allow, for the gang's next task if it has one.
    pub(super) fn choose_for_gang(&mut self, gang: usize) -> Result<(Lack, Basket), Cause> {
        if self.gangs[gang].progress.left == 0 {
            return Ok((Lack::of(0, None), Vec::new()));
        }
        let (lack, options) = self.options_for_gang(gang)?;
        let mut obstacle = None;
        for basket in options {
            match self.caps.check(&basket, true) {
                Ok(()) => return Ok((lack, basket)),
                Err(cause) => obstacle.get_or_insert(cause),
            };
        }
        Err(obstacle.unwrap_or(Cause::NoPool))
    }

    pub(super) fn options_for_gang(&mut self, gang: usize) -> Result<(Lack, Vec<Basket>), Cause> {
        let mut lack = self.lack(gang);
        if lack.slots == 0 {
            return Ok((lack, vec![Vec::new()]));
        }
        match self.known_options(gang, &lack) {
            // Its other nodes are in a zone that its pools do not reach.
            Err(Cause::NoPool) => lack.zone = None,
            // That zone has run out, so it starts afresh in another.
            Err(Cause::BackingOff { .. }) if lack.zone.is_some() => {
                lack = Lack::of(self.demand.gangs[gang].slots, None)
            }
            options => return Ok((lack, options?)),
        }
        let options = self.known_options(gang, &lack)?;
        Ok((lack, options))
    }

    fn known_options(&mut self, gang: usize, lack: &Lack) -> Result<Vec<Basket>, Cause> {
        let Gang { slots_on, choice, .. } = &self.demand.gangs[gang];
        let key = (lack.slots, slots_on.clone(), *choice, lack.zone.clone());
        if !self.gang_options.contains_key(&key) {
            let options = self.options(gang, lack.slots, lack.zone.as_ref());
            self.gang_options.insert(key.clone(), options);
        }
        self.gang_options[&key].clone()
    }

    /// Nodes of one shape, the last of which may be swapped for a smaller one.
    fn options(&self, gang: usize, missing: u32, zone: Option<&Name>) -> Result<Vec<Basket>, Cause> {
        let (Gang { slots_on, choice, .. }, job) = (&self.demand.gangs[gang], self.job_of(gang));
        let (shapes, catalogue) = (&self.tick.snapshot.shapes, &self.tick.snapshot.catalogue);
        let outlet = |shape: usize, nodes: u32, zone: Option<&Name>| match &self.unripe[shape] {
            Some(cause) => Err(cause.clone()),
            None => outlets::best(self.tick, shape, Wanted { zone, together: Some((nodes, job)) }),
        };
        let (mut options, mut obstacle) = (Vec::new(), Cause::NoPool);
        let fitting = || (0..shapes.len()).filter(|&shape| slots_on[shape] > 0);
        let ripening = fitting().filter(|&shape| self.unripe[shape].is_some() && self.is_in_reach(shape));
        let awaited = ripening.map(|shape| self.priority(shape)).max();
        for shape in fitting().filter(|&shape| Some(self.priority(shape)) >= awaited) {
            let nodes = missing.div_ceil(slots_on[shape]);
            let Ok(main) = outlet(shape, nodes, zone).map_err(|cause| obstacle = cause) else { continue };
            let rest = missing - (nodes - 1) * slots_on[shape];
            if let Some(zone) = catalogue.zone_of(main.subnet.as_ref()).filter(|_| nodes > 1 && !choice.one_shape) {
                let others =
                    (0..shapes.len()).filter(|&other| other != shape && shapes[other].pool == shapes[shape].pool);
                let lasts = others
                    .filter(|&other| slots_on[other] >= rest)
                    .filter_map(|other| outlet(other, 1, Some(zone)).ok());
                let last = lasts.filter(|last| last.cost < main.cost).min_by(|a, b| a.cost.total_cmp(&b.cost));
                options.extend(last.map(|last| vec![(main.clone(), u64::from(nodes - 1)), (last, 1)]));
            }
            options.push(vec![(main, nodes.into())]);
        }
        // At the same cost fewer nodes win: more of the job's traffic stays inside a host.
        options.sort_by_key(|basket: &Basket| {
            let cost: f64 = basket.iter().map(|(outlet, nodes)| outlet.cost * *nodes as f64).sum();
            let nodes = basket.iter().map(|(_, nodes)| nodes).sum::<u64>();
            let priority = Reverse(self.priority(basket[0].0.shape));
            (priority, choice.fewest_nodes.then_some(nodes), (cost * 1e9).round() as u64, nodes)
        });
        if options.is_empty() { Err(obstacle) } else { Ok(options) }
    }

    /// Buys for one task, and returns the slots bought for.
    pub(super) fn buy_for_gang(&mut self, index: usize) -> Option<u32> {
        let (mut lack, basket) = self.choose_for_gang(index).ok().filter(|_| self.gangs[index].progress.left > 0)?;
        self.take(&basket);
        let (job, gang, snapshot) = (self.job_of(index), &self.demand.gangs[index], self.tick.snapshot);
        self.leftovers.take(self.demand, gang, &lack);
        for (outlet, nodes) in basket {
            let zone = snapshot.catalogue.zone_of(outlet.subnet.as_ref());
            (0..nodes)
                .for_each(|_| self.leftovers.add_for(self.demand, gang, &mut lack.slots, outlet.shape, zone.cloned()));
            let order = outlet.order(&snapshot.shapes, nodes as u32, Some(job));
            self.tick.act(Action::Launch(order), Reason::MultiHostJob { job });
        }
        let state = &mut self.gangs[index];
        let slots = state.missing;
        state.progress.bought += 1;
        state.next_task(gang);
        Some(slots)
    }
}
