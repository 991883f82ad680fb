//! Which waiting jobs a closed large node is reopened for.
//!
//! A job keeps the whole node alive for as long as it outlasts the jobs that are there. So it gets the
//! room only if that costs no more than a node of its own and the wait for it, or if no such node can be had.

use std::cell::{LazyCell, RefCell};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{CostPolicy, Terms, lengths};
use crate::model::{Eligibility, JobId, Name, Offer, Run, Span, Stage};
use crate::plan::matching::fit::{Candidate, Fitter, Need};
use crate::plan::matching::supply::Guard;
use crate::plan::matching::{Claims, eligibility};
use crate::plan::offerings::caps::Caps;
use crate::plan::offerings::{Offerings, Wanted};
use crate::plan::tick::Tick;

/// A job that has waited for so many boots gets any room, whatever has kept a node from it.
const BOOTS_OF_PATIENCE: u32 = 2;
/// Most jobs end long before their time limits, so the cost of giving one the room is overstated about so many times.
const OVERSTATED: f64 = 6.0;

struct LargeNode<'a> {
    index: usize,
    cost: f64,
    is_idle: bool,
    /// Its idle time is up.
    is_due: bool,
    /// Whose next step may have it.
    user: Option<&'a Name>,
    /// Until its present jobs are expected to have ended.
    busy_for: Span,
    choices: Rc<Choices<'a>>,
}

/// What one pool could buy instead.
struct Choices<'a> {
    /// Each with its cost, and how many nodes the caps allow beyond one for every other waiting task.
    shapes: Vec<(&'a Offer, f64, u64)>,
    boot: Span,
    /// What it is worth to spare a job that boot, in cost times seconds.
    favour: f64,
    /// For a job without a time limit.
    typical: Span,
    overdue: FxHashSet<JobId>,
    /// Nothing has been launched for any later job.
    newest_job: Option<JobId>,
    withheld: &'a RefCell<FxHashSet<usize>>,
}

impl Guard for LargeNode<'_> {
    fn admits(&self, fitter: &Fitter<'_>, job: JobId, need: Need<'_>, slots: u32) -> bool {
        let admits = self.user == Some(&need.owner.user)
            || (self.is_due && Some(job) > self.choices.newest_job)
            || self.is_worth_it(fitter, job, need, slots);
        if self.is_idle && !admits {
            self.choices.withheld.borrow_mut().insert(self.index);
        }
        admits
    }
}

impl LargeNode<'_> {
    fn is_worth_it(&self, fitter: &Fitter<'_>, job: JobId, need: Need<'_>, slots: u32) -> bool {
        let Choices { shapes, boot, favour, typical, overdue, .. } = &*self.choices;
        let spans = need.step() < need.layout.slots;
        let elsewhere = shapes.iter().filter(|(_, cost, _)| *cost < self.cost).filter_map(|&(offer, cost, most)| {
            let each = fitter.fit(need, Candidate::new_node(offer)).ok()?.slots;
            (most >= need.layout.slots.div_ceil(each).into()).then(|| cost * f64::from(slots) / f64::from(each))
        });
        let Some(own_node) = elsewhere.reduce(f64::min).filter(|_| !overdue.contains(&job)) else { return true };
        let length = lengths::time_limit(need.asks).unwrap_or(*typical);
        // A job on several nodes may have to wait for the others, and so start later.
        let alone = length.less(if spans { self.busy_for.less(*boot) } else { self.busy_for });
        let favour = favour * f64::from(slots) / f64::from(need.layout.slots);
        self.cost * alone.as_seconds() <= own_node * (length + *boot).as_seconds() + favour
    }
}

impl CostPolicy<'_> {
    /// Gives the guard of each closed large node, by its index into the fleet's nodes.
    pub fn guards<'s>(
        &'s self,
        offerings: &'s Offerings<'_>,
        shape_offers: &'s [Offer],
        eligibility: &'s Eligibility,
    ) -> impl FnMut(usize) -> Option<Rc<dyn Guard + 's>> {
        let mut by_pool: FxHashMap<&Name, Rc<Choices<'s>>> = FxHashMap::default();
        // Jobs that arrive or claim nodes in this tick can only make these later.
        let idle_times = LazyCell::new(|| self.idle_times(&Claims::default(), |_| true));
        move |index| {
            let node = &self.fleet.nodes[index];
            let terms = self.of(node.shape).filter(|terms| terms.guarded && node.stage == Stage::Draining)?;
            if !node.busy && self.tick.config.idle_after(Some(terms.pool)).is_some() {
                return None;
            }
            let runs = self.fleet.host_use.runs(node.host?);
            let choices = || Rc::new(self.choices(offerings, shape_offers, eligibility, terms));
            let choices = by_pool.entry(&terms.pool.name).or_insert_with(choices).clone();
            let busy_for = runs.iter().map(|run| time_left(self.tick, run)).max().unwrap_or_default();
            let is_due = !node.busy && idle_times.get(&index).is_some_and(|&until| until <= self.tick.now());
            let user = self.last_user(node).filter(|user| !node.busy || self.has_just_ended_a_job(user));
            Some(Rc::new(LargeNode { index, cost: terms.cost, is_idle: !node.busy, is_due, user, busy_for, choices }))
        }
    }

    fn choices<'s>(
        &'s self,
        offerings: &Offerings<'_>,
        shape_offers: &'s [Offer],
        eligibility: &Eligibility,
        &Terms { pool, boot, wait, worth, .. }: &Terms<'_>,
    ) -> Choices<'s> {
        let Self { tick, fleet, .. } = self;
        let eligible = || tick.cluster().waiting.iter().filter(|job| job.block().is_none());
        let booting = fleet.nodes.iter().filter(|node| node.is_booting()).count() as u64;
        let others = eligible().map(|job| u64::from(job.tasks)).sum::<u64>().saturating_sub(booting + 1);
        let caps = Caps::of(offerings, fleet).without_pace();
        let own = self.shapes.iter().enumerate().filter(|(_, terms)| terms.pool.name == pool.name);
        let shapes: Vec<_> = own
            .filter_map(|(shape, terms)| {
                let most = caps.most_of(&offerings.best(shape, Wanted::default()).ok()?).checked_sub(others)?;
                Some((&shape_offers[shape], terms.cost, most))
            })
            .collect();
        let overdue = eligible().take_while(|_| !shapes.is_empty()).filter(|job| {
            let since = eligibility::since(eligibility, job, tick.now());
            tick.timers.passed(since + boot * BOOTS_OF_PATIENCE)
        });
        let overdue = overdue.map(|job| job.id).collect();
        let (favour, known) = (OVERSTATED * worth * wait.as_seconds(), &self.memory.experience);
        let (typical, newest_job) = (lengths::typical(known), known.newest_job);
        Choices { shapes, boot: wait, favour, typical, overdue, newest_job, withheld: &self.withheld }
    }
}

/// Without a limit a job is taken to go on for about as long as it has run. That is counted in
/// doublings, so that the plan knows when it next changes.
fn time_left(tick: &Tick<'_>, run: &Run) -> Span {
    if let Some(limit) = lengths::time_limit(&tick.cluster()[run.request].asks) {
        return run.started + limit - tick.now();
    }
    let ages = (0..20).map(|doublings| Span::minutes(1 << doublings));
    ages.take_while(|&age| tick.timers.passed(run.started + age)).last().unwrap_or_default()
}
