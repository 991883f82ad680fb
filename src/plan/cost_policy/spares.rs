//! Keeping nodes warm, and launching some ahead of a stream of jobs, where recent arrivals say that it pays.
//!
//! An idle node pays for itself if the next job is due sooner than a boot. Beyond that, `haste` lets
//! a share of what the busy nodes cost go to the shapes that are wanted more than usual just now.

use super::tuning::Tuning;
use super::{Advice, CostPolicy, Terms};
use crate::model::{Cause, CostPolicyMemory, Interest, Name, Span, Time, Verdicts};
use crate::plan::inventory::Node;
use crate::plan::matching::demand::Demand;
use crate::plan::matching::{Claims, Outcome};

const DAY: Span = Span::hours(24);
/// No spare is launched until jobs have been watched for this long.
const WATCH_FIRST: Span = Span::hours(1);
/// Arrivals come in bursts that are mostly over by the time they are noticed, so their rate is discounted.
const DISCOUNT: f64 = 3.0;
/// A pool counts as having at least so many arrivals a day, or a lone job would look like a rush.
const FEWEST_A_DAY: f64 = 50.0;
/// A job that comes this soon after a node fell empty is taken for the next step of a pipeline.
const AT_ONCE: Span = Span::minutes(1);
/// If it happens this often, waiting for it costs less than booting for it.
const OFTEN: f64 = 0.3;
/// The weight of the latest case in that.
const LATEST: f64 = 0.25;

fn faded(count: f64, age: Span, within: Span) -> f64 {
    count * (-age.as_seconds() / within.as_seconds()).exp()
}

/// The case for spare nodes of one shape. Rates are per second.
struct Case {
    tuning: &'static Tuning,
    at: Time,
    rate: f64,
    /// The rate at which one idle node pays for itself.
    paying: f64,
    /// That of all the pool's shapes, over a day.
    usual: f64,
    /// How many nodes of this shape the pool's allowance for spares would pay for.
    allowance: f64,
}

impl Case {
    /// Until when the rate stays above `needed`, if no more jobs come.
    fn lasts(&self, needed: f64) -> Option<Time> {
        (self.rate > needed)
            .then(|| self.at + Span::from_seconds(self.tuning.recency.as_seconds() * (self.rate / needed).ln()))
    }

    fn affords(&self, rank: u32, weight: f64) -> Option<Time> {
        self.lasts(self.usual * f64::from(rank).powi(self.tuning.steepness) / (self.allowance * weight))
    }

    fn keeps(&self, rank: u32) -> Option<Time> {
        self.lasts(self.paying * f64::from(rank)).max(self.affords(rank, 1.0))
    }
}

impl CostPolicy<'_> {
    /// Notes the shapes that the jobs which are new in this tick want, or have taken.
    pub(super) fn note_interest(&mut self, demand: &Demand) {
        let (snapshot, cluster, fleet, now) = (self.tick.snapshot, self.tick.cluster(), self.fleet, self.tick.now());
        let ids = cluster.waiting.iter().map(|job| job.id).chain(cluster.running.iter().map(|run| run.job));
        let newest = ids.max();
        let seen = std::mem::replace(&mut self.memory.experience.newest_job, newest);
        if newest <= seen && snapshot.exits.is_empty() {
            return;
        }
        let is_new = |id| Some(id) > seen;
        let (mut wanted, mut emptied) = (vec![false; self.shapes.len()], vec![false; self.shapes.len()]);
        let mut items = vec![false; demand.items.len()];
        for want in demand.wants.iter().filter(|want| is_new(cluster.waiting[want.job as usize].id)) {
            items[want.item as usize] = true;
        }
        let of_items = demand.items.iter().zip(items).filter(|(_, new)| *new).map(|(item, _)| self.home_of(&item.most));
        let multi_host_jobs =
            demand.multi_host_jobs.iter().filter(|multi_host| is_new(cluster.waiting[multi_host.job].id));
        let of_multi_host_jobs =
            multi_host_jobs.map(|multi_host| (0..self.shapes.len()).max_by_key(|&shape| multi_host.slots_on[shape]));
        of_items.chain(of_multi_host_jobs).flatten().for_each(|shape| wanted[shape] = true);
        for (index, node) in fleet.nodes.iter().enumerate() {
            let (Some(shape), Some(host)) = (node.shape.filter(|&it| it < wanted.len()), node.host) else { continue };
            let jobs =
                fleet.host_use.runs(host).iter().map(|run| run.job).chain(fleet.host_use.exits(host).map(|it| it.job));
            wanted[shape] |= jobs.chain(demand.outcome.claims.of(index).map(|claim| claim.job)).any(is_new);
            emptied[shape] |= !node.busy && fleet.host_use.saw_exit(host);
        }
        for ((shape, wanted), emptied) in snapshot.shapes.iter().zip(wanted).zip(emptied) {
            if wanted || emptied {
                self.memory.pools.update(&shape.pool, |pool| {
                    let interest = pool.interest.entry(shape.instance_type.clone()).or_default();
                    if wanted {
                        count_arrival(interest, now, self.tuning.recency);
                    }
                    interest.emptied = emptied.then_some(now).or(interest.emptied);
                });
            }
        }
    }

    /// `None` where an idle time is set, and until there is something to go by.
    fn case(&self, shape: usize) -> Option<Case> {
        let Self { tick, fleet, .. } = self;
        let terms = self.of(Some(shape)).filter(|it| self.chooses_idle_time(it))?;
        let all = &self.memory.pools.get(&terms.pool.name)?.interest;
        let own = all.get(&tick.snapshot.shapes[shape].instance_type)?;
        let latest = all.values().map(|it| it.at).max()?;
        let usual: f64 = all.values().map(|it| faded(it.usual, latest - it.at, DAY)).sum();
        let in_pool = |other: &&Terms<'_>| std::ptr::eq(other.pool, terms.pool);
        let busy = fleet.nodes.iter().filter(|node| node.busy).filter_map(|node| self.of(node.shape)).filter(in_pool);
        let dearest = self.shapes.iter().filter(in_pool).map(|it| it.cost).fold(0.0, f64::max);
        let tuning = self.tuning;
        let cost = busy.fold(dearest * tuning.floor, |sum, it| sum + it.cost);
        Some(Case {
            tuning,
            at: own.at.min(tick.now()),
            rate: own.recent / tuning.recency.as_seconds(),
            paying: DISCOUNT / terms.boot.as_seconds().max(1.0),
            usual: usual.max(FEWEST_A_DAY) / DAY.as_seconds(),
            allowance: tuning.share * cost / terms.cheapest / (terms.cost / terms.cheapest).powf(tuning.smallness),
        })
    }

    fn chooses_idle_time(&self, terms: &Terms<'_>) -> bool {
        self.has_learnt && self.tick.config.idle_after(Some(terms.pool)).is_none() && !terms.pool.keep_for_dependents
    }

    /// By shape: the usable nodes that no waiting job has claimed and that a new one could use, the busy first.
    fn with_room(&self, claims: &Claims) -> Vec<Vec<(usize, &Node<'_>)>> {
        let mut by_shape = vec![Vec::new(); self.shapes.len()];
        for (index, node) in self.fleet.nodes.iter().enumerate().filter(|(_, node)| node.is_usable()) {
            let (Some(shape), Some(terms)) = (node.shape, self.of(node.shape)) else { continue };
            let has_room = !node.busy || (!terms.guarded && node.host.is_some_and(|it| it.offer.slots().free > 0.0));
            if has_room && claims.of(index).is_none() {
                by_shape[shape].push((index, node));
            }
        }
        by_shape.iter_mut().for_each(|nodes| nodes.sort_by_key(|(_, node)| !node.busy));
        by_shape
    }

    pub(super) fn spares_lacking(&self, claims: &Claims) -> Vec<(usize, u64)> {
        let tick = self.tick;
        let watched = self.memory.experience.since.is_some_and(|since| tick.timers.passed(since + WATCH_FIRST));
        if !watched {
            return Vec::new();
        }
        let lacking = |(shape, present): (usize, Vec<_>)| {
            let case = self.case(shape).filter(|_| self.shapes[shape].prompt)?;
            let ranks = present.len() as u32 + 1..=self.shapes[shape].pool.max_nodes;
            // Interest only fades, so time alone never calls for a launch.
            let wanted =
                |&rank: &u32| case.affords(rank, self.tuning.for_launch).is_some_and(|until| until > tick.now());
            Some((shape, ranks.take_while(wanted).count() as u64)).filter(|(_, nodes)| *nodes > 0)
        };
        self.with_room(claims).into_iter().enumerate().filter_map(lacking).collect()
    }

    pub(super) fn advise_idling(&self, Outcome { claims, verdicts, .. }: &Outcome, advice: &mut [Advice]) {
        let tick = self.tick;
        for (shape, nodes) in self.with_room(claims).into_iter().enumerate() {
            let terms = &self.shapes[shape];
            if nodes.iter().all(|(_, node)| node.busy) || !self.chooses_idle_time(terms) {
                continue;
            }
            let may_stay = !is_short_of_room(verdicts, &terms.pool.name);
            let case = self.case(shape).filter(|_| may_stay);
            let interest = self.memory.pools.get(&terms.pool.name).filter(|_| may_stay);
            let interest = interest.and_then(|pool| pool.interest.get(&tick.snapshot.shapes[shape].instance_type));
            let next_step = interest.filter(|it| it.followed >= OFTEN).and_then(|it| it.emptied);
            let next_step = next_step.map(|emptied| emptied.min(tick.now()) + AT_ONCE);
            for (rank, (index, _)) in (1..).zip(nodes).filter(|(_, (_, node))| !node.busy) {
                let until = case.as_ref().and_then(|case| case.keeps(rank)).max(next_step.filter(|_| rank == 1));
                advice[index].idle_until = Some(until.unwrap_or_default());
            }
        }
    }
}

/// An arrival that stayed in the future would not fade, and would keep idle nodes until the clock caught up.
pub fn follow_clock_back(memory: &mut CostPolicyMemory, now: Time) {
    for interest in memory.pools.values_mut().flat_map(|pool| pool.interest.values_mut()) {
        interest.at = interest.at.min(now);
        interest.emptied.take_if(|emptied| *emptied > now);
    }
}

fn count_arrival(interest: &mut Interest, now: Time, recency: Span) {
    let age = now - std::mem::replace(&mut interest.at, now);
    interest.recent = faded(interest.recent, age, recency) + 1.0;
    interest.usual = faded(interest.usual, age, DAY) + 1.0;
    if let Some(emptied) = interest.emptied.take() {
        interest.followed += LATEST * (f64::from(now - emptied <= AT_ONCE) - interest.followed);
    }
}

/// Jobs wait for the room under a limit that the pool's idle nodes take up.
fn is_short_of_room(verdicts: &Verdicts, pool: &Name) -> bool {
    verdicts.causes.iter().any(|cause| match cause {
        Cause::MaxNodes { pool: full, .. } => full == pool,
        cause => matches!(cause, Cause::MaxCores { .. } | Cause::HourlyBudget { .. } | Cause::MonthlyBudget { .. }),
    })
}
