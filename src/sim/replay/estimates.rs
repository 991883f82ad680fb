//! How near the response time that `capacity` estimates as a job arrives comes to the job's real wait.

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::Stage;
use super::driver::{Rule, drive};
use super::score::{mean, quantile};
use crate::control::{Controller, Mode, Preview};
use crate::model::{Span, Spread, Time};
use crate::plan::capacity::{self, Question, Trial};
use crate::sim::trace::Arrival;
use crate::sim::{JobSpec, Sim, World};

/// At most so many jobs are asked about, evenly spread over the trace.
const MOST_SAMPLES: usize = 10_000;

#[derive(Debug, Clone, Serialize)]
pub struct Estimates {
    pub jobs: usize,
    pub capacity: Error,
    pub lcg_info_dynamic_scheduler: Error,
}

/// The distance between estimate and wait.
#[derive(Debug, Clone, Serialize)]
pub struct Error {
    pub mean_s: f64,
    pub median_s: f64,
}

struct Sample {
    /// An index into the world's records.
    job: usize,
    ours: f64,
    theirs: f64,
}

struct Estimator {
    controller: Controller,
    every: usize,
    /// How many jobs ran when any last waited, which the old tool takes for the cluster's size.
    full_at: Option<usize>,
    samples: Vec<Sample>,
}

impl Stage {
    /// From a run under gridtide.
    pub fn estimates(&self, jobs: &[Arrival], arrived: impl Fn()) -> Result<Estimates> {
        let (sim, every) = (self.sim(jobs), jobs.len().div_ceil(MOST_SAMPLES));
        let mut estimator = Estimator { controller: sim.controller(), every, full_at: None, samples: Vec::new() };
        drive(&sim, self, &mut estimator, jobs, arrived)?;
        let records = &sim.world().records;
        let waited =
            |sample: &Sample| Some((records[sample.job].started? - records[sample.job].submitted).as_seconds());
        let error = |estimate: fn(&Sample) -> f64| {
            let errors = estimator.samples.iter().filter_map(|sample| Some((estimate(sample) - waited(sample)?).abs()));
            let errors = errors.sorted_by(f64::total_cmp).collect_vec();
            Error { mean_s: mean(&errors), median_s: quantile(&errors, 0.5) }
        };
        Ok(Estimates {
            jobs: estimator.samples.iter().filter_map(waited).count(),
            capacity: error(|sample| sample.ours),
            lcg_info_dynamic_scheduler: error(|sample| sample.theirs),
        })
    }
}

impl Rule for Estimator {
    fn interval(&self) -> Span {
        self.controller.interval()
    }

    fn act(&mut self, sim: &Sim) -> Result<Option<Time>> {
        self.controller.act(sim)
    }

    fn foresee(&mut self, sim: &Sim, spec: &JobSpec) -> Result<()> {
        let job = {
            let world = sim.world();
            if !world.waiting.is_empty() {
                self.full_at = Some(world.running.len());
            }
            world.records.len()
        };
        if job.is_multiple_of(self.every) {
            let theirs = self.old_formula(&sim.world());
            let ours = self.ask_capacity(sim, spec)?;
            self.samples.extend(ours.map(|ours| Sample { job, ours, theirs }));
        }
        Ok(())
    }
}

impl Estimator {
    /// As `gridtide capacity --slots N` would answer, for the job's queue or else the soonest.
    fn ask_capacity(&self, sim: &Sim, spec: &JobSpec) -> Result<Option<f64>> {
        sim.world().disk.state = Some(self.controller.memory().clone());
        let reader = Controller::new(self.controller.config().clone(), sim.ports(), Mode::DryRun);
        let Preview { config, memory, snapshot } = reader.preview()?;
        let job = Trial { slots: spec.slots, one_host: spec.spread == Spread::OneHost, duration: None };
        let question = Question { queue: spec.queue.clone(), job, ..Question::new(config.capacity.clone()) };
        let queues = capacity::capacity(&config, snapshot, memory, &question)?.queues;
        Ok(queues.iter().filter_map(|queue| queue.figures.estimated_response_s).min().map(|seconds| seconds as f64))
    }

    /// Version 2.5's: the running jobs' mean age, times the number of rounds that the queue makes.
    fn old_formula(&self, world: &World) -> f64 {
        let (running, cycle) = (world.running.len(), world.config.capacity.cycle_time.as_seconds());
        if running == 0 {
            return 0.0;
        }
        let full_at = self.full_at.unwrap_or(running).max(1);
        let ages = world.running.values().map(|run| (world.now() - run.started).as_seconds()).collect_vec();
        let estimate = (world.waiting.len().div_ceil(full_at) + 1) as f64 * mean(&ages);
        if running < full_at || estimate < cycle { (cycle / 2.0).floor() } else { estimate }
    }
}
