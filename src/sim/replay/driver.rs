//! Taking turns between the trace, the world and one rule, and skipping the ticks in which nothing can happen.

use anyhow::{Result, ensure};

use super::Stage;
use super::submissions::Submissions;
use crate::control::Controller;
use crate::model::{Span, Time};
use crate::sim::trace::Arrival;
use crate::sim::{JobSpec, Sim, World};

/// With no job running and none to come, those that wait are given up after this long. A monthly
/// budget has been renewed by then.
const PATIENCE: Span = Span::hours(24 * 32);

/// Whatever launches and ends nodes.
pub trait Rule {
    fn interval(&self) -> Span;

    /// One tick. It returns the time until which it will do nothing unless the world changes; `None` is for ever.
    fn act(&mut self, sim: &Sim) -> Result<Option<Time>>;

    /// Only for measuring: a job is about to be submitted.
    fn foresee(&mut self, _: &Sim, _: &JobSpec) -> Result<()> {
        Ok(())
    }
}

impl Rule for Controller {
    fn interval(&self) -> Span {
        self.config().interval
    }

    fn act(&mut self, _: &Sim) -> Result<Option<Time>> {
        let tick = self.tick()?;
        ensure!(!tick.failed(), "an action failed at {}: {:?}", tick.plan.at, tick.outcomes);
        Ok(tick.plan.wake_at)
    }
}

/// Runs until the jobs have ended and the nodes have gone.
pub fn drive<'j>(
    sim: &Sim,
    stage: &Stage,
    rule: &mut dyn Rule,
    jobs: &'j [Arrival],
    mut arrived: impl FnMut(),
) -> Result<Submissions<'j>> {
    let mut jobs = Submissions::of(jobs);
    let (mut now, interval) = (sim.world().now(), rule.interval());
    let mut quiet_since = None;
    loop {
        while let Some(job) = jobs.next_by(now, sim) {
            let spec = stage.adapt(&job.spec);
            rule.foresee(sim, &spec)?;
            sim.world().submit(spec);
            arrived();
        }
        sim.world().advance_to(now);
        let wake = rule.act(sim)?;

        let mut world = sim.world();
        let (event, arrival) = (world.next_event(), jobs.next_time());
        if arrival.is_some() || !world.running.is_empty() {
            quiet_since = None;
        } else if is_at_rest(&world) || now - *quiet_since.get_or_insert(now) > PATIENCE {
            return Ok(jobs);
        }
        let Some(next) = [wake, event, arrival].into_iter().flatten().min() else { return Ok(jobs) };
        let ticks = ((next - now).as_seconds() / interval.as_seconds() - 1e-9).ceil().max(1.0);
        now = now + Span::from_seconds(ticks * interval.as_seconds());
    }
}

fn is_at_rest(world: &World) -> bool {
    let minimum: usize = world.config.pools.iter().map(|pool| pool.min_nodes_at(world.now()) as usize).sum();
    world.waiting.is_empty() && world.hosts.len() <= minimum && world.events.is_empty()
}
