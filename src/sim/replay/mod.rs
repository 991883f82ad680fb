//! Running a trace under gridtide's own controller and under its peers' rules.

#[cfg(test)]
mod conditions_tests;
mod driver;
mod estimates;
#[cfg(test)]
mod policy_tests;
mod score;
mod site;
mod spot;
mod submissions;
mod tally;
#[cfg(test)]
pub mod tests;

use std::sync::Arc;

use anyhow::{Context, Result};

pub(super) use driver::Rule;
pub use estimates::Estimates;
pub use score::{Score, peak_demand};
pub use site::{Conditions, Stage, reference};
pub use spot::{SpotModel, SpotRule, SpotScore, put_on_spot, reference_for_spot};

use self::tally::Tally;
use super::baselines::{CycleCloud, Fixed, ParallelCluster, Slurm, StarCluster};
use super::trace::Arrival;
use super::{Setup, Sim};
use crate::config::Config;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum RuleName {
    Gridtide,
    StarCluster,
    ParallelCluster2,
    Slurm,
    CycleCloud,
    Fixed,
}

impl Stage {
    /// `arrived` is called for each job as it is submitted.
    pub fn run(&self, name: RuleName, jobs: &[Arrival], arrived: impl Fn()) -> Result<Score> {
        let sim = self.sim(jobs);
        let mut rule: Box<dyn Rule> = match name {
            RuleName::Gridtide => Box::new(sim.controller()),
            RuleName::StarCluster => Box::new(StarCluster::new(self)),
            RuleName::ParallelCluster2 => Box::new(ParallelCluster::new(self)),
            RuleName::Slurm => Box::new(Slurm::new(self)),
            RuleName::CycleCloud => Box::new(CycleCloud::new(self)),
            RuleName::Fixed => Box::new(Fixed::new(self)),
        };

        let mut tally = Tally::new(self);
        let at_arrival = || {
            arrived();
            let now = sim.world().now();
            sim.world().forget_machines(|machine| tally.add(machine, now));
        };
        let submissions = driver::drive(&sim, self, &mut *rule, jobs, at_arrival)
            .with_context(|| format!("the replay of {name} failed"))?;
        let world = sim.world();
        Ok(Score::of(tally, &world, jobs, &submissions.pipeline_times(&world)))
    }

    fn sim(&self, jobs: &[Arrival]) -> Sim {
        let start = jobs.first().map_or(self.setup.start, |job| job.at);
        let sim = Sim::new(Arc::<Config>::clone(&self.config), Setup { start, ..self.setup.clone() });
        sim.world().disk.discards = true;
        if self.conditions.launch_limits {
            sim.world().limit_launches();
        }
        sim
    }
}
