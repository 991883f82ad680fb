//! A replay on a spot market that has prices, shortages and interruptions.

mod market;
mod provider;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;

use self::provider::{Provider, SpotCloud};
use super::driver::{self, Rule};
use super::tally::Tally;
use super::{Score, Stage};
use crate::config::{Billing, Config, ConfigError, MarketChoice, Pool};
use crate::control::{Controller, Fate, Mode, Ports};
use crate::model::{Action, Ending, Market, Span, Time};
use crate::sim::trace::Arrival;
use crate::sim::{Sim, World};

#[derive(Debug, Clone, Copy, Serialize)]
pub struct SpotModel {
    pub seed: u64,
    /// Multiplies the published rates of interruption.
    pub interruptions: f64,
}

/// How nodes are bought.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum SpotRule {
    #[strum(serialize = "gridtide")]
    Gridtide,
    #[strum(serialize = "gridtide with spot_advisor")]
    Advised,
    #[strum(serialize = "cheapest spot")]
    Cheapest,
    #[strum(serialize = "on demand")]
    OnDemand,
}

#[derive(Debug, Clone, Serialize)]
pub struct SpotScore {
    pub bill: f64,
    /// Of the attempts that an interruption cut short.
    pub lost_slot_hours: f64,
    pub nodes_interrupted: usize,
    /// Of the slot-hours that were rented.
    pub on_demand_share: f64,
    /// Until a job's last start.
    pub mean_wait_s: f64,
    pub p95_wait_s: f64,
    pub launches: usize,
    pub jobs_never_finished: usize,
}

/// The reference set-up, in four families and three zones.
pub fn reference_for_spot(max_cores: u32) -> Result<Config, ConfigError> {
    let sizes = [1, 2, 4, 8, 16].into_iter().filter(|&cores| cores <= max_cores);
    let types = ('a'..='d').cartesian_product(sizes);
    let types = types.map(|(family, cores)| format!("{{name: {family}-{cores}, slots: {cores}}}")).join(", ");
    let pool = super::reference(max_cores)?.with(&format!("pools[0].instance_types=[{types}]"))?;
    pool.with("pools[0].subnets=[subnet-a, subnet-b, subnet-c]")
}

/// If no pool uses spot, all that can prefer it. Every job that is interrupted runs again, as its user would see to.
pub fn put_on_spot(config: &mut Config) {
    if !config.uses_spot() {
        let pools = config.pools.iter_mut().filter(|pool| pool.capacity_reservation.is_none());
        pools.for_each(|pool| pool.market = MarketChoice::PreferSpot);
    }
    config.lost_nodes.rerun_all = true;
}

impl SpotRule {
    fn apply(self, config: &mut Config) {
        let mut change = |change: fn(&mut Pool)| config.pools.iter_mut().for_each(change);
        match self {
            Self::Gridtide => {}
            // The model gives the rates, so no file is read.
            Self::Advised => config.cloud.spot_advisor = Some(Path::new("simulated").into()),
            Self::Cheapest => change(|pool| (pool.spot_caution, pool.on_demand_over) = (0.0, None)),
            Self::OnDemand => change(|pool| (pool.market, pool.on_demand_over) = (MarketChoice::OnDemand, None)),
        }
    }
}

struct OnSpot {
    controller: Controller,
    provider: Rc<RefCell<Provider>>,
    /// A job that is interrupted again and again is given up then.
    deadline: Time,
}

impl Rule for OnSpot {
    fn interval(&self) -> Span {
        self.controller.config().interval
    }

    fn act(&mut self, sim: &Sim) -> Result<Option<Time>> {
        if sim.world().now() > self.deadline {
            sim.world().give_up_jobs();
        }
        let next_event = self.provider.borrow_mut().advance(&mut sim.world());
        let tick = self.controller.tick()?;
        let mut failed = tick.outcomes.iter().filter(|it| matches!(it.result, Fate::Failed { .. }));
        ensure!(failed.all(|it| matches!(it.step.action, Action::Launch(_))), "an action failed: {:?}", tick.outcomes);
        Ok(Some(tick.plan.wake_at.map_or(next_event, |wake| wake.min(next_event))))
    }
}

/// How long after the end that the trace itself gives its jobs they may go on being tried.
const PATIENCE: Span = Span::hours(365 * 24);

impl World {
    fn give_up_jobs(&mut self) {
        for job in self.running.keys().chain(self.waiting.keys()).copied().collect_vec() {
            self.end_job(job, Ending::Stopped);
            self.record(job).ended = None;
        }
    }
}

impl Stage {
    /// `arrived` is called for each job as it is submitted.
    pub fn run_on_spot(
        &self,
        rule: SpotRule,
        model: SpotModel,
        jobs: &[Arrival],
        arrived: impl Fn(),
    ) -> Result<SpotScore> {
        let stage = self.priced(rule);
        let sim = stage.sim(jobs);
        let provider = Rc::new(RefCell::new(Provider::new(&stage, &sim.world(), model)));
        let ports =
            Ports { cloud: Box::new(SpotCloud { sim: sim.clone(), provider: provider.clone() }), ..sim.ports() };
        let deadline = jobs.iter().map(|job| job.at + job.spec.run_time).max().unwrap_or_default() + PATIENCE;
        let controller = Controller::new(stage.config.clone(), ports, Mode::Act);
        driver::drive(&sim, &stage, &mut OnSpot { controller, provider: provider.clone(), deadline }, jobs, arrived)?;
        Ok(score(&stage, &sim.world(), &provider.borrow(), jobs))
    }

    /// Under `rule`. Unless all types have prices, a core costs 1 for an hour on demand.
    fn priced(&self, rule: SpotRule) -> Self {
        let (mut config, mut shapes) = (Config::clone(&self.config), self.shapes.clone());
        rule.apply(&mut config);
        if !self.is_priced() {
            shapes.iter_mut().for_each(|shape| shape.price = Some(shape.hardware.vcpus.into()));
            for kind in config.pools.iter_mut().flat_map(|pool| &mut pool.instance_types) {
                kind.price = self.setup.types.get(&kind.name).map(|hardware| hardware.vcpus.into());
            }
        }
        Self { config: Arc::new(config), setup: self.setup.clone(), shapes, ..*self }
    }
}

fn score(stage: &Stage, world: &World, provider: &Provider, jobs: &[Arrival]) -> SpotScore {
    let (mut bill, mut rented, mut on_demand) = (0.0, 0.0, 0.0);
    for (machine, &(price, slots)) in world.machines.iter().zip(&provider.bought) {
        let instance = &machine.instance;
        let billing = stage.config.pool(&instance.tags.pool).map_or(Billing::PerSecond, |pool| pool.billing);
        let hours = billing.billed(machine.ended.unwrap_or(world.now()) - instance.launched).as_hours();
        bill += price * hours;
        rented += f64::from(slots) * hours;
        on_demand += if instance.market == Market::OnDemand { f64::from(slots) * hours } else { 0.0 };
    }
    let finished =
        jobs.iter().zip(&world.records).filter(|(_, record)| record.ended.is_some()).map(|(job, _)| &job.spec);
    let needed: f64 = finished.clone().map(|job| job.run_time.as_seconds() * f64::from(job.slots)).sum();
    let used: f64 = world.machines.iter().map(|machine| machine.slot_seconds).sum();
    let Score { mean_wait_s, p95_wait_s, launches, .. } = Score::of(Tally::new(stage), world, jobs, &[]);
    SpotScore {
        bill,
        lost_slot_hours: (used - needed).round().max(0.0) / 3600.0,
        nodes_interrupted: world.machines.iter().filter(|machine| machine.instance.noticed.is_some()).count(),
        on_demand_share: if rented > 0.0 { on_demand / rented } else { 0.0 },
        mean_wait_s,
        p95_wait_s,
        launches,
        jobs_never_finished: jobs.len() - finished.count(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::JobSpec;

    fn run(rule: SpotRule, changes: &[&str], interruptions: f64) -> SpotScore {
        let mut config = reference_for_spot(16).unwrap();
        put_on_spot(&mut config);
        let config = changes.iter().fold(config, |config, change| config.with(change).unwrap());
        let arrival = |day: u32| {
            Arrival::new(Time::from_unix(1_767_225_600) + Span::hours(24 * day), JobSpec::new(4, Span::hours(20)))
        };
        let (stage, model) = (Stage::new(config, Span::minutes(3)).unwrap(), SpotModel { seed: 1, interruptions });
        stage.run_on_spot(rule, model, &(0..40).map(arrival).collect_vec(), || ()).unwrap()
    }

    #[test]
    fn interrupted_jobs_run_again_and_only_spot_loses_work() {
        let on_demand = run(SpotRule::OnDemand, &[], 100.0);
        assert_eq!((on_demand.lost_slot_hours, on_demand.on_demand_share), (0.0, 1.0));
        assert!((3200.0..3250.0).contains(&on_demand.bill), "{on_demand:?}");
        let calm = run(SpotRule::Cheapest, &[], 0.0);
        assert!(calm.lost_slot_hours == 0.0 && calm.bill < 0.5 * on_demand.bill, "{calm:?}");
        let rough = run(SpotRule::Gridtide, &[], 500.0);
        assert!(rough.nodes_interrupted > 0 && rough.lost_slot_hours > 0.0 && rough.bill > calm.bill, "{rough:?}");
        assert_eq!(rough.jobs_never_finished, 0);
    }

    #[test]
    fn long_jobs_that_are_sent_on_demand_lose_nothing() {
        let safe = run(SpotRule::Gridtide, &["pools[0].on_demand_over=1h"], 100.0);
        assert_eq!((safe.lost_slot_hours, safe.on_demand_share, safe.jobs_never_finished), (0.0, 1.0, 0));
    }
}
