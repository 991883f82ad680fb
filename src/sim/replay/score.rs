//! What a replay cost, and how long its jobs waited.

use itertools::Itertools;
use serde::Serialize;

use super::tally::{Tally, Waste};
use crate::model::{Shape, Span, Time};
use crate::sim::World;
use crate::sim::trace::Arrival;

/// The steps of a [`Course`].
const STEPS: usize = 120;

#[derive(Debug, Clone, Serialize)]
pub struct Score {
    /// In money if every type has a price, and else in core-hours.
    pub bill: f64,
    /// Work is the part of the bill that is for slots while jobs ran in them.
    pub bill_over_work: f64,
    /// Shares of the work. Together they are `bill_over_work` less 1.
    pub waste: Waste,
    pub mean_wait_s: f64,
    pub median_wait_s: f64,
    pub p95_wait_s: f64,
    pub launches: usize,
    /// Of standbys.
    pub starts: usize,
    pub peak_nodes: u64,
    pub peak_cores: u64,
    pub jobs_lost: usize,
    pub jobs_never_started: usize,
    /// From each pipeline's first submission to its last end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pipeline_times_s: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_pipeline_time_s: Option<f64>,
    #[serde(skip)]
    pub course: Course,
}

/// Mean slots in each of equal steps of time.
#[derive(Debug, Clone)]
pub struct Course {
    /// Of running and waiting jobs.
    pub demand: Vec<(Time, f64)>,
    pub capacity: Vec<(Time, f64)>,
}

/// So many of something, from one time to another.
type Stretch = (Time, Time, u32);

impl Score {
    /// `tally` has the machines that the world has forgotten.
    pub(super) fn of(mut tally: Tally<'_>, world: &World, jobs: &[Arrival], pipeline_times: &[Span]) -> Self {
        let now = world.now();
        world.earlier_runs.iter().chain(world.machines.iter()).for_each(|machine| tally.add(machine, now));
        let Tally { bill, work, waste, runs, lives, .. } = tally;
        let alive = |each: fn(&Shape) -> u32| lives.iter().map(move |it| (it.from, it.to, it.count * each(it.shape)));
        let share = |cost: f64| if work > 0.0 { (cost / work).max(0.0) } else { 0.0 };

        let waits = world.records.iter().filter_map(|job| Some(job.started? - job.submitted));
        let waits = waits.sorted_unstable().map(Span::as_seconds).collect_vec();
        let demand = world.records.iter().map(|job| (job.submitted, job.ended.unwrap_or(now), job.slots));
        let pipeline_times_s = pipeline_times.iter().map(|time| time.as_seconds()).collect_vec();
        let period = (world.setup.start, now);
        Self {
            bill,
            bill_over_work: share(bill),
            waste: Waste {
                boot: share(waste.boot),
                idle: share(waste.idle),
                partly_empty: share(waste.partly_empty),
                standby: share(waste.standby),
                volumes: share(waste.volumes),
            },
            mean_wait_s: mean(&waits),
            median_wait_s: quantile(&waits, 0.5),
            p95_wait_s: quantile(&waits, 0.95),
            launches: world.machines.len(),
            starts: runs - world.machines.len(),
            peak_nodes: peak(alive(|_| 1)),
            peak_cores: peak(alive(|shape| shape.hardware.vcpus)),
            jobs_lost: world.jobs_lost(),
            jobs_never_started: jobs.len() - waits.len(),
            mean_pipeline_time_s: (!pipeline_times_s.is_empty()).then(|| mean(&pipeline_times_s)),
            pipeline_times_s,
            course: Course { demand: means(period, demand), capacity: means(period, alive(|shape| shape.slots)) },
        }
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The least of the sorted values that `share` of them do not pass.
pub(super) fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted.get(((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied().unwrap_or(0.0)
}

/// The most slots in use at once, were every job to start as it arrives.
pub fn peak_demand(jobs: &[Arrival]) -> u64 {
    peak(jobs.iter().map(|job| (job.at, job.at + job.spec.run_time, job.spec.slots)))
}

fn peak(stretches: impl Iterator<Item = Stretch>) -> u64 {
    let changes = stretches.flat_map(|(from, to, amount)| [(from, i64::from(amount)), (to, -i64::from(amount))]);
    let levels = changes.sorted_unstable().scan(0, |level, (_, change)| {
        *level += change;
        Some(*level)
    });
    levels.max().unwrap_or(0).unsigned_abs()
}

fn means((first, last): (Time, Time), stretches: impl Iterator<Item = Stretch>) -> Vec<(Time, f64)> {
    let step = (last - first).as_seconds().max(1.0) / STEPS as f64;
    let mut means = vec![0.0; STEPS];
    for (from, to, amount) in stretches {
        let [from, to] = [from, to].map(|time| (time - first).as_seconds() / step);
        for (index, mean) in means.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
            *mean += f64::from(amount) * (to.min(index as f64 + 1.0) - from.max(index as f64));
        }
    }
    means.into_iter().enumerate().map(|(index, mean)| (first + Span::from_seconds(step * index as f64), mean)).collect()
}
