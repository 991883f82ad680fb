//! Jobs that need several hosts: they get all their nodes or none, from one pool and in one zone.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::leftover::Lack;
use super::{Buyer, Progress};
use crate::model::{Action, Cause, JobId, Name, Reason};
use crate::plan::inventory::{Booting, Fleet};
use crate::plan::matching::demand::{Choice, MultiHostJob};
use crate::plan::offerings::{Offering, Wanted};

type Basket = Vec<(Offering, u64)>;

/// The ways to buy so many slots in a zone, cheapest first, kept because a flood repeats them.
pub type Options = FxHashMap<(u32, Vec<u32>, Choice, Option<Name>), Result<Vec<Basket>, Cause>>;

pub struct MultiHostProgress {
    pub progress: Progress,
    /// What its next task still lacks.
    missing: u32,
    /// Where that task's other nodes are.
    zone: Option<Name>,
    /// How many nodes with leftover room there had been when that task last took some.
    seen: u64,
}

impl MultiHostProgress {
    pub fn new(multi_host: &MultiHostJob, fleet: &Fleet<'_>) -> Self {
        let zone = multi_host.nodes.last().map(|&node| fleet.nodes[node].instance.zone.clone());
        let progress = Progress { left: multi_host.tasks, ..Progress::default() };
        Self { progress, missing: multi_host.missing, zone, seen: 0 }
    }

    fn next_task(&mut self, multi_host: &MultiHostJob) {
        self.progress.left -= 1;
        (self.missing, self.zone, self.seen) = (multi_host.missing, None, 0);
    }
}

impl Buyer<'_> {
    fn job_of(&self, multi_host: usize) -> JobId {
        self.tick.cluster().waiting[self.demand.multi_host_jobs[multi_host].job].id
    }

    /// What the multi-host job's next task would lack, were it given all the leftover room that it can use.
    fn lack(&self, multi_host: usize) -> Lack {
        let MultiHostProgress { missing, zone, seen, .. } = &self.multi_host_jobs[multi_host];
        let job = &self.demand.multi_host_jobs[multi_host];
        self.leftovers.lessen(&self.demand, job, Lack::of(*missing, zone.clone()), *seen)
    }

    /// Goes through the multi-host jobs as when they were bought for: each task has leftover room, then its own nodes.
    pub(super) fn give_multi_host_jobs_their_own(&mut self, coming: &mut [Booting]) {
        let mut own: FxHashMap<JobId, Vec<&mut Booting>> = FxHashMap::default();
        for it in coming.iter_mut().rev() {
            if let Some(job) = it.job {
                own.entry(job).or_default().push(it);
            }
        }
        for index in 0..self.multi_host_jobs.len() {
            let own = own.entry(self.job_of(index)).or_default();
            while self.multi_host_jobs[index].progress.left > 0 {
                let slots_on = &self.demand.multi_host_jobs[index].slots_on;
                while own.pop_if(|it| it.nodes == 0 || slots_on[it.shape] == 0).is_some() {}
                if let Some(next) = own.last() {
                    self.multi_host_jobs[index].zone.clone_from(&next.zone);
                }
                let lack = self.lack(index);
                if (lack.slots > 0 && own.is_empty()) || !self.give_booting(index, lack, own) {
                    break;
                }
            }
        }
    }

    pub(super) fn give_multi_host_jobs_what_is_left_over(&mut self) {
        for index in 0..self.multi_host_jobs.len() {
            while self.multi_host_jobs[index].progress.left > 0 && self.give_booting(index, self.lack(index), &mut []) {
            }
        }
    }

    /// True if that completes the multi-host job's next task. Of `own`, the last is used first.
    fn give_booting(&mut self, index: usize, mut lack: Lack, own: &mut [&mut Booting]) -> bool {
        let (multi_host, state) = (&self.demand.multi_host_jobs[index], &mut self.multi_host_jobs[index]);
        self.leftovers.take(&self.demand, multi_host, &lack);
        for it in own.iter_mut().rev().filter(|it| multi_host.slots_on[it.shape] > 0) {
            while it.nodes > 0 && lack.slots > 0 {
                it.nodes -= 1;
                self.leftovers.add_for(&self.demand, multi_host, &mut lack.slots, it.shape, it.zone.clone());
            }
            if lack.slots == 0 {
                break;
            }
        }
        (state.missing, state.zone, state.seen) = (lack.slots, lack.zone, self.leftovers.added);
        if lack.slots == 0 {
            state.progress.booting += 1;
            state.next_task(multi_host);
        }
        lack.slots == 0
    }

    /// The leftover room, and the cheapest nodes that the caps allow, for the multi-host job's next task if it has one.
    pub(super) fn choose_for_multi_host(&mut self, multi_host: usize) -> Result<(Lack, Basket), Cause> {
        if self.multi_host_jobs[multi_host].progress.left == 0 {
            return Ok((Lack::of(0, None), Vec::new()));
        }
        let (lack, options) = self.options_for_multi_host(multi_host)?;
        let mut obstacle = None;
        for basket in options {
            match self.caps.check(&basket, true) {
                Ok(()) => return Ok((lack, basket)),
                Err(cause) => obstacle.get_or_insert(cause),
            };
        }
        Err(obstacle.unwrap_or(Cause::NoPool))
    }

    pub(super) fn options_for_multi_host(&mut self, multi_host: usize) -> Result<(Lack, Vec<Basket>), Cause> {
        let mut lack = self.lack(multi_host);
        if lack.slots == 0 {
            return Ok((lack, vec![Vec::new()]));
        }
        match self.known_options(multi_host, &lack) {
            // Its other nodes are in a zone that its pools do not reach.
            Err(Cause::NoPool) => lack.zone = None,
            // That zone has run out, so it starts afresh in another.
            Err(Cause::BackingOff { .. }) if lack.zone.is_some() => {
                lack = Lack::of(self.demand.multi_host_jobs[multi_host].slots, None)
            }
            options => return Ok((lack, options?)),
        }
        let options = self.known_options(multi_host, &lack)?;
        Ok((lack, options))
    }

    fn known_options(&mut self, multi_host: usize, lack: &Lack) -> Result<Vec<Basket>, Cause> {
        let MultiHostJob { slots_on, choice, .. } = &self.demand.multi_host_jobs[multi_host];
        let key = (lack.slots, slots_on.clone(), *choice, lack.zone.clone());
        if !self.multi_host_options.contains_key(&key) {
            let options = self.options(multi_host, lack.slots, lack.zone.as_ref());
            self.multi_host_options.insert(key.clone(), options);
        }
        self.multi_host_options[&key].clone()
    }

    /// Nodes of one shape, the last of which may be swapped for smaller ones.
    fn options(&self, multi_host: usize, missing: u32, zone: Option<&Name>) -> Result<Vec<Basket>, Cause> {
        let (MultiHostJob { slots_on, choice, .. }, job) =
            (&self.demand.multi_host_jobs[multi_host], self.job_of(multi_host));
        let (shapes, catalogue) = (&self.tick.snapshot.shapes, &self.tick.snapshot.catalogue);
        let offering = |shape: usize, nodes: u32, zone: Option<&Name>| match &self.below_threshold[shape] {
            Some(cause) => Err(cause.clone()),
            None => self.offerings.best(shape, Wanted { zone, together: Some((nodes, job)) }),
        };
        let (mut options, mut obstacle) = (Vec::new(), Cause::NoPool);
        let fitting = || (0..shapes.len()).filter(|&shape| slots_on[shape] > 0);
        let ripening = fitting().filter(|&shape| self.below_threshold[shape].is_some() && self.is_in_reach(shape));
        let awaited = ripening.map(|shape| self.priority(shape)).max();
        for shape in fitting().filter(|&shape| Some(self.priority(shape)) >= awaited) {
            let nodes = missing.div_ceil(slots_on[shape]);
            let Ok(main) = offering(shape, nodes, zone).map_err(|cause| obstacle = cause) else { continue };
            let rest = missing - (nodes - 1) * slots_on[shape];
            if let Some(zone) = catalogue.zone_of(main.subnet.as_ref()).filter(|_| nodes > 1 && !choice.one_shape) {
                let others = fitting().filter(|&other| other != shape && shapes[other].pool == shapes[shape].pool);
                let others =
                    others.filter_map(|other| offering(other, 1, Some(zone)).ok()).filter(|it| it.cost < main.cost);
                let whole = vec![(main.clone(), u64::from(nodes - 1))];
                // The cloud may have refused several together of a type of which it has one.
                let is_on_offer = |(it, nodes): &(Offering, u64)| {
                    offering(it.shape, *nodes as u32, Some(zone)).is_ok_and(|best| best.market == it.market)
                };
                let mixed = with_smaller_nodes(whole, rest, &others.collect_vec(), slots_on);
                options.extend(mixed.into_iter().filter(|basket| basket[1..].iter().all(is_on_offer)));
            }
            options.push(vec![(main, nodes.into())]);
        }
        // At the same cost fewer nodes win: more of the job's traffic stays inside a host.
        options.sort_by_key(|basket: &Basket| {
            let cost: f64 = basket.iter().map(|(offering, nodes)| offering.cost * *nodes as f64).sum();
            let nodes = basket.iter().map(|(_, nodes)| nodes).sum::<u64>();
            let priority = Reverse(self.priority(basket[0].0.shape));
            (priority, choice.fewest_nodes.then_some(nodes), (cost * 1e9).round() as u64, nodes)
        });
        if options.is_empty() { Err(obstacle) } else { Ok(options) }
    }

    /// Buys for one task, and returns the slots bought for.
    pub(super) fn buy_for_multi_host(&mut self, index: usize) -> Option<u32> {
        let chosen = self.choose_for_multi_host(index);
        // Were smaller launches to go on using all that the rate allows, there would never be enough for it.
        if let Err(cause @ Cause::LaunchRate { .. }) = &chosen {
            self.caps.reserve(cause);
        }
        let (mut lack, basket) = chosen.ok().filter(|_| self.multi_host_jobs[index].progress.left > 0)?;
        // A job that is wider than the cloud's burst gets its nodes in parts, or it would never get any.
        let mut allowed = self.caps.left_at_launch_rate();
        self.take(&basket);
        let (job, multi_host, snapshot) = (self.job_of(index), &self.demand.multi_host_jobs[index], self.tick.snapshot);
        self.leftovers.take(&self.demand, multi_host, &lack);
        for (offering, nodes) in basket {
            let zone = snapshot.catalogue.zone_of(offering.subnet.as_ref());
            (0..nodes).for_each(|_| {
                self.leftovers.add_for(&self.demand, multi_host, &mut lack.slots, offering.shape, zone.cloned())
            });
            let order = offering.order(&snapshot.shapes, nodes.min(allowed) as u32, Some(job));
            allowed = allowed.saturating_sub(nodes);
            if order.count > 0 {
                self.decided.act(Action::Launch(order), Reason::MultiHostJob { job });
            }
        }
        let state = &mut self.multi_host_jobs[index];
        let slots = state.missing;
        state.progress.bought += 1;
        state.next_task(multi_host);
        Some(slots)
    }
}

/// The ways to add `rest` slots: with one node, or with the largest that they fill and one more, and so on.
fn with_smaller_nodes(mut basket: Basket, mut rest: u32, others: &[Offering], slots_on: &[u32]) -> Vec<Basket> {
    let (mut options, by_cost) = (Vec::new(), |a: &&Offering, b: &&Offering| a.cost.total_cmp(&b.cost));
    loop {
        let last = others.iter().filter(|it| slots_on[it.shape] >= rest).min_by(by_cost);
        options.extend(last.map(|last| [&basket[..], &[(last.clone(), 1)]].concat()));
        let filled = others.iter().filter(|it| slots_on[it.shape] < rest);
        let Some(next) = filled.min_by(|a, b| slots_on[b.shape].cmp(&slots_on[a.shape]).then(by_cost(a, b))) else {
            return options;
        };
        let nodes = (rest - 1) / slots_on[next.shape];
        rest -= nodes * slots_on[next.shape];
        basket.push((next.clone(), nodes.into()));
    }
}
