//! Turning demand into launches: booting nodes first, then the cheapest new ones within every cap.

mod ahead;
mod booting;
mod crowding;
mod gpus;
mod leftover;
mod multi_host_jobs;
mod priority;
mod sharing;
mod starvation;
mod thresholds;
mod top_up;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::caps::{self, Caps};
use super::offerings::{self, Offering, Wanted};
use super::packing::{Load, NodeType};
use crate::model::{Action, Cause, Job, JobId, Name, Reason};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::Fleet;
use crate::plan::matching::demand::Demand;
use crate::plan::matching::supply::Claim;

/// How far the tasks of one want or multi-host job have been served.
#[derive(Debug, Clone, Default)]
struct Progress {
    left: u32,
    booting: u32,
    bought: u32,
}

struct Buyer<'b, 'a> {
    tick: &'b mut Context<'a>,
    fleet: &'b Fleet<'b>,
    demand: &'b mut Demand,
    caps: Caps<'a>,
    /// For each shape.
    offerings: Vec<Result<Offering, Cause>>,
    /// For each shape, the threshold that its pool's demand has not passed.
    below_threshold: Vec<Option<Cause>>,
    /// Parallel to the demand's wants.
    wants: Vec<Progress>,
    /// For each item: its wants, the earliest last, and its tasks that are not served yet.
    queues: Vec<Vec<u32>>,
    counts: Vec<u64>,
    multi_host_jobs: Vec<multi_host_jobs::MultiHostProgress>,
    multi_host_options: multi_host_jobs::Options,
    leftovers: leftover::Leftovers,
    /// By shape: the nodes that one-host tasks get, and the slots that they are for.
    bought: BTreeMap<usize, (Offering, u64, u64)>,
    /// For each shape, the booting nodes that no waiting job needs.
    unclaimed: Vec<u64>,
    /// By pool, for whatever reason.
    launched: BTreeMap<Name, u64>,
}

/// `trials` are the shapes that tests lack a node of, and `ahead` those that should have nodes on their way.
pub fn buy(
    tick: &mut Context<'_>,
    fleet: &Fleet<'_>,
    demand: &mut Demand,
    trials: Vec<(usize, Reason)>,
    ahead: &[(usize, u64)],
) {
    if demand.wants.is_empty()
        && demand.multi_host_jobs.is_empty()
        && trials.is_empty()
        && ahead.is_empty()
        && !top_up::is_due(tick, fleet)
    {
        tick.memory.starving = None;
        return;
    }
    let mut buyer = Buyer::new(tick, fleet, demand);
    buyer.launch_for_trials(trials);
    buyer.count_on_booting_nodes();
    buyer.keep_gpus_for_jobs_that_need_them();
    buyer.apply_thresholds();
    let starving = buyer.tick.memory.starving;
    buyer.serve_the_starving_job();
    while buyer.buy_a_round() {
        buyer.apply_thresholds();
    }
    buyer.order_for_one_host_tasks();
    buyer.top_up();
    buyer.launch_ahead(ahead);
    buyer.make_room();
    if buyer.tick.memory.starving != starving {
        buyer.tick.timers.stay_awake();
    }
    buyer.give_verdicts();
}

impl<'b, 'a> Buyer<'b, 'a> {
    fn new(tick: &'b mut Context<'a>, fleet: &'b Fleet<'b>, demand: &'b mut Demand) -> Self {
        let (mut queues, mut counts) = (vec![Vec::new(); demand.items.len()], vec![0; demand.items.len()]);
        for (index, want) in demand.wants.iter().enumerate().rev() {
            queues[want.item as usize].push(index as u32);
            counts[want.item as usize] += u64::from(want.tasks);
        }
        let shapes = tick.snapshot.shapes.len();
        Self {
            caps: Caps::of(tick, fleet),
            offerings: (0..shapes).map(|shape| offerings::best(tick, shape, Wanted::default())).collect(),
            below_threshold: vec![None; shapes],
            unclaimed: vec![0; shapes],

            wants: demand.wants.iter().map(|want| Progress { left: want.tasks, ..Progress::default() }).collect(),
            queues,
            counts,
            multi_host_jobs: demand
                .multi_host_jobs
                .iter()
                .map(|multi_host| multi_host_jobs::MultiHostProgress::new(multi_host, fleet))
                .collect(),
            multi_host_options: multi_host_jobs::Options::default(),
            leftovers: leftover::Leftovers::default(),
            bought: BTreeMap::new(),
            launched: BTreeMap::new(),
            tick,
            fleet,
            demand,
        }
    }

    /// One node from the offering, or what stops it.
    fn available(&self, shape: usize) -> Result<&Offering, Cause> {
        let offering = self.offerings[shape].as_ref().map_err(Cause::clone)?;
        self.below_threshold[shape].clone().map_or(Ok(()), Err)?;
        self.caps.check(&[(offering.clone(), 1)], false).map(|()| offering)
    }

    fn node_types<'o>(&'o self, offerings: impl Iterator<Item = &'o Offering>) -> Vec<NodeType<'o>> {
        offerings
            .map(|offering| NodeType {
                shape: offering.shape,
                room: &self.demand.rooms[offering.shape],
                price: offering.cost,
            })
            .collect()
    }

    fn basket(&self, loads: &[Load]) -> Vec<(Offering, u64)> {
        loads.iter().filter_map(|load| Some((self.offerings[load.shape].clone().ok()?, load.nodes))).collect()
    }

    /// Buys what the caps allow of one packing. True if another may get further.
    fn buy_a_round(&mut self) -> bool {
        let loads = self.pack(&self.counts);
        let mut everything = self.basket(&loads);
        for multi_host in 0..self.multi_host_jobs.len() {
            let tasks = u64::from(self.multi_host_jobs[multi_host].progress.left);
            everything.extend(
                self.choose_for_multi_host(multi_host)
                    .into_iter()
                    .flat_map(|it| it.1)
                    .map(|(offering, nodes)| (offering, nodes * tasks)),
            );
        }
        if self.caps.check(&everything, false).is_err() {
            return self.share_out(loads);
        }
        for multi_host in 0..self.multi_host_jobs.len() {
            while self.buy_for_multi_host(multi_host).is_some() {}
        }
        if self.fill_leftovers(|progress| &mut progress.bought) {
            return true;
        }
        loads.iter().for_each(|load| self.buy_load(load, &[]));
        false
    }

    /// `favoured` wants are served before the earlier ones of their items.
    fn buy_load(&mut self, load: &Load, favoured: &[u32]) {
        let Ok(offering) = self.offerings[load.shape].clone() else { return };
        self.take(&[(offering.clone(), load.nodes)]);
        let slots = self.serve(load, favoured, |progress| &mut progress.bought);
        let (_, nodes, for_slots) = self.bought.entry(load.shape).or_insert((offering, 0, 0));
        *nodes += load.nodes;
        *for_slots += slots;
    }

    fn take(&mut self, basket: &[(Offering, u64)]) {
        self.caps.take(basket);
        for (offering, nodes) in basket {
            *self.launched.entry(self.tick.snapshot.shapes[offering.shape].pool.clone()).or_default() += nodes;
        }
    }

    /// Credits the load's tasks to wants, and returns their slots.
    fn serve(&mut self, load: &Load, favoured: &[u32], credit: fn(&mut Progress) -> &mut u32) -> u64 {
        let mut slots = 0;
        for &(item, each) in &load.tasks {
            let mut tasks = (u64::from(each) * load.nodes).min(self.counts[item]);
            self.counts[item] -= tasks;
            slots += tasks * self.demand.items[item].size[0] as u64;
            let mut favoured = favoured.iter().filter(|&&want| self.demand.wants[want as usize].item as usize == item);
            while tasks > 0 {
                let queue = &mut self.queues[item];
                while queue.pop_if(|want| self.wants[*want as usize].left == 0).is_some() {}
                let Some(&want) = favoured.next().or(queue.last()) else { break };
                let progress = &mut self.wants[want as usize];
                let served = tasks.min(progress.left.into()) as u32;
                progress.left -= served;
                *credit(progress) += served;
                tasks -= u64::from(served);
            }
        }
        slots
    }

    fn order_for_one_host_tasks(&mut self) {
        for (offering, nodes, slots) in std::mem::take(&mut self.bought).into_values() {
            let order = offering.order(&self.tick.snapshot.shapes, nodes as u32, None);
            self.tick.act(Action::Launch(order), Reason::Demand { slots });
        }
    }

    /// Why no node is bought for an item: what stops the shape that it would get.
    fn obstacle(&self, item: usize) -> Cause {
        let fitting = (0..self.offerings.len()).filter(|&shape| self.demand.items[item].most[shape] > 0);
        let cost = |shape: &usize| self.offerings[*shape].as_ref().map_or(f64::MAX, |offering| offering.cost);
        let rank = |shape: &usize| (self.is_in_reach(*shape), self.priority(*shape));
        let cheapest = fitting.min_by(|a, b| rank(b).cmp(&rank(a)).then(cost(a).total_cmp(&cost(b))));
        cheapest.and_then(|shape| self.available(shape).err()).unwrap_or(Cause::NoPool)
    }

    fn give_verdicts(mut self) {
        let obstacles: Vec<Option<Cause>> =
            (0..self.counts.len()).map(|item| (self.counts[item] > 0).then(|| self.obstacle(item))).collect();
        let of_multi_host_jobs: Vec<Option<Cause>> =
            (0..self.multi_host_jobs.len()).map(|multi_host| self.choose_for_multi_host(multi_host).err()).collect();
        let wants = self
            .demand
            .wants
            .iter()
            .zip(&self.wants)
            .map(|(want, progress)| (want.job as usize, progress, &obstacles[want.item as usize]));
        let multi_host_jobs = self
            .demand
            .multi_host_jobs
            .iter()
            .zip(&self.multi_host_jobs)
            .zip(&of_multi_host_jobs)
            .map(|((multi_host, it), obstacle)| (multi_host.job, &it.progress, obstacle));
        let (cluster, mut incomplete) = (self.tick.cluster(), FxHashSet::default());
        let whole_of = |job: &Job| cluster.terms_of(job.request).part_of;
        let verdicts = &mut self.tick.plan.verdicts;
        for (job, progress, obstacle) in wants.chain(multi_host_jobs) {
            incomplete.extend(whole_of(&cluster.waiting[job]).filter(|_| progress.left == 0));
            verdicts.record(job, progress.booting, &Cause::NodeBooting);
            verdicts.record(job, progress.bought, &Cause::NodeLaunching);
            verdicts.record(job, progress.left, obstacle.as_ref().unwrap_or(&Cause::NoPool));
        }
        if !incomplete.is_empty() {
            let parts = cluster.waiting.iter().filter(|job| whole_of(job).is_some_and(|it| incomplete.contains(&it)));
            let parts: FxHashSet<JobId> = parts.map(|job| job.id).collect();
            self.demand.claims.postpone(|job| parts.contains(&job));
        }
        // A multi-host job keeps its first nodes only while the rest are really coming.
        for (multi_host, _) in
            self.demand.multi_host_jobs.iter().zip(&self.multi_host_jobs).filter(|(_, it)| it.progress.left == 0)
        {
            let claim = Claim { job: self.tick.cluster().waiting[multi_host.job].id, ready: false };
            multi_host.nodes.iter().for_each(|&node| self.demand.claims.add(Some(node), claim));
        }
        obstacles.iter().chain(&of_multi_host_jobs).flatten().for_each(|cause| caps::announce(self.tick, cause));
    }
}
