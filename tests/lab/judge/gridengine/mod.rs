//! Grid Engine as judge.

mod cell;
mod jobs;
mod pool;
mod truth;

use fastrand::Rng;

use self::cell::Cell;
use self::pool::Pool;
use super::{Cluster, Truth, judge};
use crate::harness::Lab;

#[derive(Debug)]
struct GridEngine {
    cell: Cell,
    pool: Pool,
}

impl GridEngine {
    fn draw(rng: &mut Rng) -> Self {
        let cell = Cell::draw(rng);
        Self { pool: Pool::draw(rng, &cell), cell }
    }
}

impl Cluster for GridEngine {
    fn draw_job(&self, rng: &mut Rng) -> String {
        jobs::draw(rng, &self.cell)
    }

    fn truths(&self, jobs: &[String]) -> Vec<Truth> {
        truth::Hosts::boot(self.start(), &self.cell, &self.pool).truths(jobs)
    }

    fn start(&self) -> Lab {
        let lab = Lab::gridengine();
        self.cell.apply(&lab);
        lab
    }

    fn pools(&self) -> String {
        self.pool.configuration(&self.cell)
    }

    fn has_gpus(&self, instance_type: &str) -> bool {
        self.pool.types.iter().any(|it| it.machine.name == instance_type && it.machine.gpus > 0)
    }
}

/// Draws from lists of choices. A choice that is listed twice is twice as likely.
trait Draw {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T;

    /// One of `choices` in one case of `odds`.
    fn rarely<T: Copy>(&mut self, odds: u8, choices: &[T]) -> Option<T>;
}

impl Draw for Rng {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())]
    }

    fn rarely<T: Copy>(&mut self, odds: u8, choices: &[T]) -> Option<T> {
        (self.u8(..odds) == 0).then(|| self.one_of(choices))
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn grid_engine_starts_what_is_bought_for_and_nothing_is_bought_in_vain() {
    // Many cells take few of their jobs, and such cases are quick.
    judge(0..6, GridEngine::draw);
}
