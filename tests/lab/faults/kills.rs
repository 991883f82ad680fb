//! `kill -9` at random moments, from before the first tick until the cluster is back at zero.

use std::time::{Duration, Instant};

use crate::harness::slurm_conf::DEFAULT_MEMORY;
use crate::harness::{BINARY, Lab};

const PATIENCE: Duration = Duration::from_secs(400);

struct Killer<'lab> {
    lab: &'lab Lab,
    chance: fastrand::Rng,
    /// The longest that a tick may live, in seconds. It adapts, so that on any machine most are
    /// killed but some come to their end.
    longest: f64,
    kills: u32,
}

impl Killer<'_> {
    /// True if it came to its end and succeeded.
    fn tick(&mut self) -> bool {
        let life = self.longest * (0.2 + 0.8 * self.chance.f64());
        let tick = format!("'{BINARY}' -c $LAB_DIR/gridtide.yaml run --once 2>>$LAB_DIR/log/gridtide");
        let status = self.lab.try_run(&format!("timeout --foreground -s KILL {life:.3} {tick}")).status;
        let killed = status.code() == Some(128 + 9);
        self.kills += u32::from(killed);
        self.longest *= if killed { 1.15 } else { 0.75 };
        status.success()
    }

    #[track_caller]
    fn until(&mut self, what: &str, holds: impl Fn(bool) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self.tick()) {
            assert!(Instant::now() < deadline, "timed out waiting until {what}");
        }
    }
}

fn converges(lab: &Lab, array_of_ten: &str) {
    lab.configure_quick("");
    let mut killer = Killer { lab, chance: fastrand::Rng::with_seed(5), longest: 0.5, kills: 0 };
    killer.until("the scheduler is set up", |succeeded| succeeded);
    let job = lab.submit(array_of_ten);
    killer.until("all ten tasks run", |_| job.started_on().len() == 10);
    job.release();
    killer.until("the cluster is back at zero", |succeeded| succeeded && lab.is_at_zero());

    assert_eq!((job.started_on().len(), job.finished_on().len()), (10, 10));
    assert_eq!(lab.instances().len(), 3, "none was launched twice");
    assert!(killer.kills >= 5, "only {} ticks were killed", killer.kills);
    eprintln!("{} ticks were killed", killer.kills);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn killed_again_and_again_it_takes_grid_engine_through_a_whole_cycle() {
    converges(&Lab::gridengine(), "-t 1-10");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn killed_again_and_again_it_takes_slurm_through_a_whole_cycle() {
    converges(&Lab::slurm_with(DEFAULT_MEMORY), "-a 1-10");
}
