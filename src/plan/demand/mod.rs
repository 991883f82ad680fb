//! Going through the queue in the scheduler's order: which tasks no node can help, which have room
//! already, and which want a new node.

mod ways;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::context::{Context, Timers};
use super::fit::{Fitter, Need, Site};
use super::fleet::Fleet;
use super::kinds::Kinds;
use super::limits::{Allowance, Ledger, Spot, Usage};
use super::packing::Item;
use super::supply::{Claim, Claims, Search, Supply};
use super::{eligibility, health, stalls};
use crate::config::Config;
use crate::model::{
    Action, Ask, Cause, Eligibility, Job, JobId, Name, Offer, OwnerId, Reason, ResourceId, Snapshot, Stock, Time,
    UNLIMITED, Verdicts,
};
use ways::{Kind, Way};

/// What is left for new nodes to serve.
#[derive(Default)]
pub struct Demand {
    /// The resources that an item's size counts, slots first.
    pub dimensions: Vec<ResourceId>,
    /// What an empty node of each shape has of them.
    pub rooms: Vec<Vec<f64>>,
    /// The distinct one-host requests.
    pub items: Vec<Item>,
    /// In the scheduler's order.
    pub wants: Vec<Want>,
    pub gangs: Vec<Gang>,
    /// The queue and user that each flow stands for. Room under a cap is shared among flows.
    pub flows: Vec<(Name, Name)>,
    pub claims: Claims,
}

/// One-host tasks of one job.
#[derive(Debug, Clone, Copy)]
pub struct Want {
    /// An index into the cluster's waiting jobs.
    pub job: u32,
    pub tasks: u32,
    pub item: u32,
    pub flow: u32,
}

/// Multi-host tasks of one job.
#[derive(Debug, Clone)]
pub struct Gang {
    pub job: usize,
    pub tasks: u32,
    pub flow: u32,
    /// The slots that each task lacks.
    pub missing: u32,
    /// The slots that one node of each shape gives it.
    pub slots_on: Vec<u32>,
    /// The nodes that hold the rest of its slots.
    pub nodes: Vec<usize>,
}

pub fn assess(tick: &mut Context<'_>, fleet: &Fleet<'_>, prospects: &[Offer]) -> Demand {
    let cluster = tick.cluster();
    if cluster.waiting.is_empty() {
        tick.memory.stalls.clear();
        return Demand::default();
    }
    let mut kinds = Kinds::of(cluster, prospects);
    let stalled = stalls::in_force(tick, &kinds);
    let mut triage = Triage::new(tick, fleet, prospects);
    let failing = health::failing_arrays(tick.memory);
    for (index, job) in cluster.waiting.iter().enumerate() {
        if let Some(block) = job.block() {
            triage.verdicts.record(index, job.tasks, &block.into());
            continue;
        }
        let refusal = match stalled.get(&kinds.key(job)).filter(|(newest, _)| job.id <= *newest) {
            Some(&(_, until)) => Some(Cause::Stalled { until }),
            None => failing.get(&job.id).map(|&failed| Cause::OnlyFails { failed }),
        };
        let number = kinds.number(job);
        if number == triage.kinds.len() {
            triage.kinds.push(Kind::new(cluster, &triage.fitter, prospects, job.owner, kinds.request(job)));
        }
        match refusal {
            Some(cause) => triage.verdicts.record(index, job.tasks, &cause),
            None => triage.consider(index, job, number),
        }
    }
    let (demand, verdicts, deferred) = triage.finish();
    tick.plan.verdicts = verdicts;
    if !deferred.is_empty() {
        tick.act(Action::Nudge { jobs: deferred }, Reason::RoomForDeferred);
    }
    demand
}

/// How one-host tasks are told apart: by kind and layout, and by how many one node of each shape takes.
type ItemKey = (usize, usize, SmallVec<[u32; 8]>);

struct Triage<'a> {
    snapshot: &'a Snapshot,
    config: &'a Config,
    eligibility: &'a Eligibility,
    timers: &'a Timers,
    fleet: &'a Fleet<'a>,
    prospects: &'a [Offer],
    fitter: Fitter<'a>,
    ledger: Ledger<'a>,
    supply: Supply<'a>,
    kinds: Vec<Kind<'a>>,
    /// Under local limits, owners of one kind no longer fail on the same hosts. Each cursor comes with
    /// the limit that kept earlier jobs off the hosts that it has passed.
    cursors: FxHashMap<(usize, usize, OwnerId), (usize, Option<Allowance<'a>>)>,
    /// Tasks of throttled arrays that run or are about to.
    under_way: FxHashMap<JobId, u32>,
    items: FxHashMap<ItemKey, u32>,
    /// What each item uses up.
    item_asks: Vec<SmallVec<[(ResourceId, f64); 4]>>,
    flows: FxHashMap<(Name, &'a Name), u32>,
    /// For each gang, its kind and layout.
    gang_ways: Vec<(usize, usize)>,
    deferred: Vec<JobId>,
    demand: Demand,
    verdicts: Verdicts,
}

impl<'a> Triage<'a> {
    fn new<'t: 'a>(tick: &'a Context<'t>, fleet: &'a Fleet<'a>, prospects: &'a [Offer]) -> Self {
        let cluster = tick.cluster();
        let mut under_way = FxHashMap::default();
        for run in cluster.running.iter().filter(|run| run.task.is_some()) {
            *under_way.entry(run.job).or_default() += 1;
        }
        Self {
            snapshot: tick.snapshot,
            config: tick.config,
            eligibility: &tick.memory.eligibility,
            timers: &tick.timers,
            fleet,
            prospects,
            fitter: Fitter::new(cluster, tick.now()),
            ledger: Ledger::new(cluster),
            supply: Supply::of(tick, fleet),
            kinds: Vec::new(),
            cursors: FxHashMap::default(),
            under_way,
            items: FxHashMap::default(),
            item_asks: Vec::new(),
            flows: FxHashMap::default(),
            gang_ways: Vec::new(),
            deferred: Vec::new(),
            demand: Demand::default(),
            verdicts: Verdicts::default(),
        }
    }

    fn consider(&mut self, index: usize, job: &Job, kind: usize) {
        let mut left = job.tasks;
        let throttle = job.extra.as_ref().and_then(|extra| extra.throttle);
        if let Some(most) = throttle {
            let under_way = self.under_way.entry(job.id).or_default();
            left = left.min(most.saturating_sub(*under_way));
            *under_way += left;
        }
        let throttled = job.tasks - left;
        let mut bar = None;
        let ways = 0..self.kinds[kind].ways.len();
        let before = left;
        for way in ways.clone() {
            left -= self.place(job, kind, way, left, &mut bar);
        }
        self.verdicts.record(index, before - left, &Cause::FitsNow);
        if before > left && job.extra.as_ref().is_some_and(|extra| extra.deferred) {
            self.deferred.push(job.id);
        }
        for way in ways {
            while let Some(wanted @ 1..) = self.want(index, job, (kind, way), left, &mut bar) {
                left -= wanted;
            }
        }
        if left > 0 {
            let Self { snapshot, config, fleet, prospects, fitter, .. } = &*self;
            let kind = &self.kinds[kind];
            let hopeless = kind.without_shape(snapshot, config, fleet, prospects, fitter);
            // A job that could never run is not waiting for a limit, even if it is past one.
            let cause = bar.as_ref().filter(|_| *hopeless == Cause::WaitsForHost).unwrap_or(hopeless);
            self.verdicts.record(index, left, cause);
        }
        if let Some(most) = throttle {
            self.verdicts.record(index, throttled, &Cause::ArrayThrottle { most });
        }
    }

    /// Puts tasks into the free room of existing hosts, and says how many.
    fn place(&mut self, job: &Job, kind: usize, way_index: usize, tasks: u32, bar: &mut Option<Cause>) -> u32 {
        let cluster = &self.snapshot.cluster;
        let Kind { owner, terms, asks, ways, .. } = &mut self.kinds[kind];
        let way = &mut ways[way_index];
        let usage = way.usage(job.owner, &cluster[job.request].asks);
        let allowance = self.ledger.allowance(usage, None);
        if allowance.tasks < tasks {
            *bar = allowance.cause();
        }
        let tasks = tasks.min(allowance.tasks);
        let (need, spans_hosts) = (Need { owner, terms, asks, layout: way.layout }, way.spans_hosts());
        let (cursor, barred) = match self.ledger.has_local_limits() {
            true => {
                let (cursor, barred) = self.cursors.entry((kind, way_index, job.owner)).or_default();
                (cursor, barred)
            }
            false => (&mut way.cursor, &mut None),
        };
        let mut search =
            Search { fitter: &self.fitter, ledger: &mut self.ledger, job: job.id, need, usage, barred: *barred };
        let mut placed = 0;
        while spans_hosts && placed < tasks && *cursor < self.supply.bins.len() {
            let pieces = search.gather(&self.supply, cursor);
            if pieces.iter().map(|piece| piece.slots).sum::<u32>() < need.layout.slots {
                *cursor = self.supply.bins.len();
                break;
            }
            search.take(&mut self.supply, &pieces);
            for piece in pieces {
                self.supply.claims.add(self.supply.bins[piece.bin].node, Claim { job: job.id, ready: true });
            }
            placed += 1;
        }
        if !spans_hosts {
            placed = search.place(&mut self.supply, cursor, tasks);
        }
        *barred = search.barred;
        if let Some(barred) = barred {
            *bar = barred.cause();
        }
        self.ledger.charge(usage, None, placed);
        placed
    }

    /// Asks for new nodes for as many of the tasks as the limits let start there.
    fn want(
        &mut self,
        index: usize,
        job: &Job,
        at: (usize, usize),
        tasks: u32,
        bar: &mut Option<Cause>,
    ) -> Option<u32> {
        let cluster = &self.snapshot.cluster;
        let kind = &self.kinds[at.0];
        let way = &kind.ways[at.1];
        if tasks == 0
            || way.berths.is_empty()
            || kind.is_too_wide(way, self.snapshot, self.config, self.fleet, &self.fitter)
        {
            return None;
        }
        let usage = way.usage(job.owner, &cluster[job.request].asks);
        let mut tasks = tasks.min(self.ledger.allowance(usage, None).tasks);
        let mut capacity: SmallVec<[u32; 8]> = smallvec::smallvec![0; self.prospects.len()];
        let mut first: Option<Spot<'_>> = None;
        for &(shape, berth) in &way.berths {
            if let Some(until) = self.waits_for_static(job, kind, way, shape) {
                *bar = Some(Cause::WaitsForStatic { until });
                continue;
            }
            let offer = &self.prospects[shape];
            let spot = Spot { queue: &offer.seats[berth.seat].queue, site: Site::new_node(offer) };
            let mut steps = u32::MAX;
            if self.ledger.has_local_limits() {
                let [in_all, _] = self.ledger.allowance_on_new_nodes(usage, spot);
                let [_, on_each] =
                    self.ledger.allowance_on_new_nodes(Usage { slots: way.step(), hosts: 1, ..usage }, spot);
                if let Some(spent) = [in_all, on_each].iter().find(|allowance| allowance.tasks == 0) {
                    *bar = spent.cause();
                    continue;
                }
                steps = on_each.tasks;
                tasks = if first.is_none() { tasks.min(in_all.tasks) } else { tasks };
            }
            first.get_or_insert(spot);
            capacity[shape] = capacity[shape].max(way.capacity(berth, steps));
        }
        let spot = first.filter(|_| tasks > 0)?;
        self.ledger.charge(usage, None, tasks);
        self.ledger.charge(usage, Some(spot), tasks);

        let user = &cluster[job.owner].user;
        let flow = *self.flows.entry((spot.queue.clone(), user)).or_insert_with(|| {
            self.demand.flows.push((spot.queue.clone(), user.clone()));
            self.demand.flows.len() as u32 - 1
        });
        if way.is_gang {
            let (missing, slots_on) = (way.layout.slots, capacity.to_vec());
            self.demand.gangs.push(Gang { job: index, tasks, flow, missing, slots_on, nodes: Vec::new() });
            self.gang_ways.push(at);
            return Some(tasks);
        }
        let item = *self.items.entry((at.0, at.1, capacity)).or_insert_with_key(|(_, _, most)| {
            let used = |ask: &Ask| (ask.resource, ask.used(way.layout.slots, true));
            let slots = (ResourceId::SLOTS, f64::from(way.layout.slots));
            self.item_asks.push([slots].into_iter().chain(kind.asks.iter().map(used)).collect());
            self.demand.items.push(Item { size: Vec::new(), most: most.to_vec(), alone: kind.terms.exclusive });
            self.demand.items.len() as u32 - 1
        });
        self.demand.wants.push(Want { job: index as u32, tasks, item, flow });
        Some(tasks)
    }

    /// Until when the pool of `shape` leaves the job to the static hosts.
    fn waits_for_static(&self, job: &Job, kind: &Kind<'_>, way: &Way<'_>, shape: usize) -> Option<Time> {
        if self.fleet.statics.is_empty() {
            return None;
        }
        let patience = self.config.pool(&self.snapshot.shapes[shape].pool)?.wait_for_static?;
        let until = eligibility::since(self.eligibility, job, self.snapshot.now) + patience;
        (kind.fits_static_hosts(way, self.fleet, &self.fitter) && !self.timers.passed(until)).then_some(until)
    }

    fn finish(mut self) -> (Demand, Verdicts, Vec<JobId>) {
        self.give_gangs_what_is_left();
        self.measure_items();
        self.demand.claims = self.supply.claims;
        (self.demand, self.verdicts, self.deferred)
    }

    /// Only now, because a job that cannot start yet keeps no other job from free room.
    fn give_gangs_what_is_left(&mut self) {
        let cluster = &self.snapshot.cluster;
        let mut cursors: FxHashMap<(usize, usize), usize> = FxHashMap::default();
        let mut gangs = Vec::new();
        for (mut gang, at) in std::mem::take(&mut self.demand.gangs).into_iter().zip(&self.gang_ways) {
            let (job, kind) = (&cluster.waiting[gang.job], &self.kinds[at.0]);
            let way: &Way<'_> = &kind.ways[at.1];
            let (need, usage) = (kind.need(way), way.usage(job.owner, &kind.asks));
            // Its limits are counted already.
            let ledger = &mut Ledger::without_limits(cluster);
            let mut search = Search { fitter: &self.fitter, ledger, job: job.id, need, usage, barred: None };
            let pieces = search.gather(&self.supply, cursors.entry(*at).or_default());
            let found: u32 = pieces.iter().map(|piece| piece.slots).sum();
            if (1..gang.missing).contains(&found) {
                search.take(&mut self.supply, &pieces);
                let nodes = pieces.iter().filter_map(|piece| self.supply.bins[piece.bin].node).collect();
                gangs.push(Gang { tasks: 1, missing: gang.missing - found, nodes, ..gang.clone() });
                gang.tasks -= 1;
            }
            gangs.extend((gang.tasks > 0).then_some(gang));
        }
        self.demand.gangs = gangs;
    }

    /// Puts items and shapes into the same dimensions, and makes one item of those that are alike.
    fn measure_items(&mut self) {
        let demand = &mut self.demand;
        let local = |resource| self.prospects.iter().any(|offer| Stock::find(&offer.stock, resource).is_some());
        demand.dimensions = vec![ResourceId::SLOTS];
        for &(resource, used) in self.item_asks.iter().flatten() {
            if used > 0.0 && !demand.dimensions.contains(&resource) && local(resource) {
                demand.dimensions.push(resource);
            }
        }
        let room = |offer: &Offer, resource| match resource {
            ResourceId::SLOTS => offer.slots().total,
            _ => Stock::find(&offer.stock, resource).map_or(UNLIMITED, |stock| stock.total),
        };
        demand.rooms =
            self.prospects.iter().map(|offer| demand.dimensions.iter().map(|&it| room(offer, it)).collect()).collect();

        let mut distinct: FxHashMap<(Vec<u64>, Vec<u32>, bool), u32> = FxHashMap::default();
        let mut renumbering = Vec::new();
        for (mut item, asks) in std::mem::take(&mut demand.items).into_iter().zip(&self.item_asks) {
            let used =
                |resource: &ResourceId| asks.iter().find(|(it, _)| it == resource).map_or(0.0, |(_, used)| *used);
            item.size = demand.dimensions.iter().map(used).collect();
            let key = (item.size.iter().map(|size| size.to_bits()).collect(), item.most.clone(), item.alone);
            renumbering.push(*distinct.entry(key).or_insert_with(|| {
                demand.items.push(item);
                demand.items.len() as u32 - 1
            }));
        }
        demand.wants.iter_mut().for_each(|want| want.item = renumbering[want.item as usize]);
    }
}
