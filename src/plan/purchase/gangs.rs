//! Jobs that need several hosts: they get all their nodes or none, from one pool and in one zone.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::booting::Coming;
use super::{Buyer, Progress};
use crate::model::{Action, Cause, JobId, Name, Reason};
use crate::plan::demand::Gang;
use crate::plan::fleet::Fleet;
use crate::plan::outlets::{self, Outlet, Wanted};

type Basket = Vec<(Outlet, u64)>;

/// The ways to buy so many slots in a zone, cheapest first, kept because a flood repeats them.
pub type Options = FxHashMap<(u32, Vec<u32>, Option<Name>), Result<Vec<Basket>, Cause>>;

pub struct GangProgress {
    pub progress: Progress,
    /// What its next task still lacks.
    missing: u32,
    /// Where that task's other nodes are.
    zone: Option<Name>,
}

impl GangProgress {
    pub fn new(gang: &Gang, fleet: &Fleet<'_>) -> Self {
        let zone = gang.nodes.last().map(|&node| fleet.nodes[node].instance.zone.clone());
        Self { progress: Progress { left: gang.tasks, ..Progress::default() }, missing: gang.missing, zone }
    }

    fn next_task(&mut self, gang: &Gang) {
        self.progress.left -= 1;
        (self.missing, self.zone) = (gang.missing, None);
    }
}

impl Buyer<'_, '_> {
    fn job_of(&self, gang: usize) -> JobId {
        self.tick.cluster().waiting[self.demand.gangs[gang].job].id
    }

    /// Gives each gang the booting nodes that were bought for it; or, without `own`, any that are left.
    pub(super) fn give_gangs(&mut self, coming: &mut Vec<Coming>, own: bool) {
        for index in 0..self.gangs.len() {
            coming.retain(|it| it.nodes > 0);
            let job = self.job_of(index);
            let (gang, state) = (&self.demand.gangs[index], &mut self.gangs[index]);
            for it in coming.iter_mut().filter(|it| gang.slots_on[it.shape] > 0 && (!own || it.job == Some(job))) {
                while it.nodes > 0 && state.progress.left > 0 {
                    it.nodes -= 1;
                    state.missing = state.missing.saturating_sub(gang.slots_on[it.shape]);
                    state.zone.clone_from(&it.zone);
                    if state.missing == 0 {
                        state.progress.booting += 1;
                        state.next_task(gang);
                    }
                }
            }
        }
    }

    /// The cheapest nodes for the gang's next task that the caps allow; none if it has no task left.
    pub(super) fn choose_for_gang(&mut self, gang: usize) -> Result<Basket, Cause> {
        if self.gangs[gang].progress.left == 0 {
            return Ok(Vec::new());
        }
        let mut obstacle = None;
        for basket in self.options_for_gang(gang)? {
            match self.caps.check(&basket, true) {
                Ok(()) => return Ok(basket),
                Err(cause) => obstacle.get_or_insert(cause),
            };
        }
        Err(obstacle.unwrap_or(Cause::NoPool))
    }

    pub(super) fn options_for_gang(&mut self, gang: usize) -> Result<Vec<Basket>, Cause> {
        let GangProgress { missing, zone, .. } = &self.gangs[gang];
        let key = (*missing, self.demand.gangs[gang].slots_on.clone(), zone.clone());
        if !self.gang_options.contains_key(&key) {
            let options = match self.options(gang, zone.as_ref()) {
                // Its other nodes are in a zone that its pools do not reach.
                Err(Cause::NoPool) => self.options(gang, None),
                options => options,
            };
            self.gang_options.insert(key.clone(), options);
        }
        self.gang_options[&key].clone()
    }

    /// Nodes of one shape, the last of which may be swapped for a smaller one.
    fn options(&self, gang: usize, zone: Option<&Name>) -> Result<Vec<Basket>, Cause> {
        let (slots_on, missing, job) = (&self.demand.gangs[gang].slots_on, self.gangs[gang].missing, self.job_of(gang));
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
            if let Some(zone) = catalogue.zone_of(main.subnet.as_ref()).filter(|_| nodes > 1) {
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
            (
                Reverse(self.priority(basket[0].0.shape)),
                (cost * 1e9).round() as u64,
                basket.iter().map(|(_, nodes)| nodes).sum::<u64>(),
            )
        });
        if options.is_empty() { Err(obstacle) } else { Ok(options) }
    }

    /// Buys for one task, and returns the slots bought for.
    pub(super) fn buy_for_gang(&mut self, gang: usize) -> Option<u32> {
        let basket = self.choose_for_gang(gang).ok().filter(|basket| !basket.is_empty())?;
        self.take(&basket);
        let job = self.job_of(gang);
        for (outlet, nodes) in basket {
            let order = outlet.order(&self.tick.snapshot.shapes, nodes as u32, Some(job));
            self.tick.act(Action::Launch(order), Reason::MultiHostJob { job });
        }
        let state = &mut self.gangs[gang];
        let slots = state.missing;
        state.progress.bought += 1;
        state.next_task(&self.demand.gangs[gang]);
        Some(slots)
    }
}
