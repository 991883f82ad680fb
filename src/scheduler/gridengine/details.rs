//! What the job listing lacks: throttles, start times, reservations and checkpointing.

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::client::{BATCH, Client};
use super::values;
use crate::model::{JobId, Name, Time};

/// The bits of `JB_type` for qsh, qlogin, qrsh and qrlogin.
const INTERACTIVE: u64 = 2 | 4 | 8 | 16;
/// Enough to single out a few jobs of a full batch. The next tick goes on from there.
const MOST_FAILURES: usize = 32;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Detail {
    pub throttle: Option<u32>,
    pub start: Option<Time>,
    pub reservation: Option<u64>,
    /// `None` leaves it to the queue.
    pub rerun: Option<bool>,
    pub interactive: bool,
    /// It asked for a signal before it is killed.
    pub notify: bool,
    pub checkpoint: Option<Name>,
}

/// A job's details, or why they could not be read.
pub type Reading = Result<Detail, Name>;

/// Reads each of `jobs`, or as many as it gets to. One that has ended has the default details.
///
/// One job can spoil the answer for a whole batch, so a batch that fails is split until that job
/// stands alone. Failures take about one command's timeout in all.
pub fn read(client: &Client, jobs: &[JobId]) -> FxHashMap<JobId, Reading> {
    let mut readings = FxHashMap::default();
    let mut batches = jobs.chunks(BATCH).rev().collect_vec();
    let (mut failures, mut lost) = (0, Duration::ZERO);
    while let Some(batch) = batches.pop().filter(|_| failures < MOST_FAILURES && lost < client.timeout.duration()) {
        let begun = Instant::now();
        match read_batch(client, batch) {
            Ok(found) => {
                readings.extend(batch.iter().map(|job| (*job, Ok(found.get(job).cloned().unwrap_or_default()))))
            }
            Err(error) => {
                (failures, lost) = (failures + 1, lost + begun.elapsed());
                match batch.split_at(batch.len() / 2) {
                    ([], &[job]) => _ = readings.insert(job, Err(format!("{error:#}").into())),
                    (first, second) => batches.extend([second, first]),
                }
            }
        }
    }
    readings
}

pub(super) fn read_batch(client: &Client, jobs: &[JobId]) -> Result<FxHashMap<JobId, Detail>> {
    let (mut details, mut job, mut detail) = (FxHashMap::default(), None, Detail::default());
    let args = ["-xml", "-j", &jobs.iter().join(",")];
    client.xml("qstat", &args, &["detailed_job_info", "unknown_jobs"], |element| {
        let number = element.text().parse::<u64>().ok().filter(|&number| number > 0);
        match (element.depth(), element.name()) {
            (3, "JB_job_number") => job = number.map(JobId),
            (3, "JB_ja_task_concurrency") => detail.throttle = number.and_then(|most| most.try_into().ok()),
            (3, "JB_execution_time") => detail.start = number.and_then(values::epoch),
            (3, "JB_ar") => detail.reservation = number,
            (3, "JB_restart") => detail.rerun = number.map(|choice| choice == 1),
            (3, "JB_type") => detail.interactive = number.is_some_and(|bits| bits & INTERACTIVE != 0),
            (3, "JB_notify") => detail.notify = element.text() == "true",
            (3, "JB_checkpoint_name") => detail.checkpoint = Some(element.text().into()),
            (2, _) => details.extend(job.take().zip(Some(std::mem::take(&mut detail)))),
            _ => {}
        }
        Ok(())
    })?;
    Ok(details)
}

/// The jobs that wait for their `-a` time. In the full listing they look like any other.
pub fn not_yet_due(client: &Client) -> Result<FxHashSet<JobId>> {
    in_state(client, "ha")
}

/// The jobs that a user, an operator or the system holds. In the full listing a dependency hides that.
pub fn held(client: &Client) -> Result<FxHashSet<JobId>> {
    // Asked for together, they bring in every job that waits for another.
    ["hu", "ho", "hs"].into_iter().map(|state| in_state(client, state)).flatten_ok().collect()
}

fn in_state(client: &Client, state: &str) -> Result<FxHashSet<JobId>> {
    let mut jobs = FxHashSet::default();
    client.xml("qstat", &["-xml", "-u", "*", "-s", state], &["job_info"], |element| {
        if element.name() == "JB_job_number" {
            jobs.insert(JobId(element.text().parse()?));
        }
        Ok(())
    })?;
    Ok(jobs)
}

#[derive(Debug, Default)]
pub struct DetailCache(FxHashMap<JobId, (Reading, Instant)>);

impl DetailCache {
    pub fn get(&self, job: JobId) -> Option<&Detail> {
        self.0.get(&job)?.0.as_ref().ok()
    }

    /// Reads those of `jobs` that are new. As qalter can change a job, it also reads one batch of
    /// the oldest that have expired. Returns a warning if some of `jobs` stay unknown.
    pub fn fetch(&mut self, client: &Client, jobs: impl Iterator<Item = JobId>, expiry: Duration) -> Option<String> {
        let jobs = jobs.unique().collect_vec();
        let (known, mut due): (Vec<JobId>, Vec<JobId>) = jobs.iter().partition(|job| self.0.contains_key(job));
        let expired = known.into_iter().map(|job| (self.0[&job].1, job)).filter(|(read, _)| read.elapsed() >= expiry);
        due.extend(expired.k_smallest(BATCH).map(|(_, job)| job));
        // Those that failed before come last, so that they cannot use up the turn of the others.
        let (sound, failed): (Vec<JobId>, Vec<JobId>) =
            due.iter().partition(|job| self.0.get(job).is_none_or(|(reading, _)| reading.is_ok()));
        for (job, reading) in read(client, &sound).into_iter().chain(read(client, &failed)) {
            let earlier = self.get(job).cloned();
            self.0.insert(job, (reading.or_else(|why| earlier.ok_or(why)), Instant::now()));
        }
        let unknown = jobs.into_iter().filter(|&job| self.get(job).is_none()).collect_vec();
        let why = unknown.iter().find_map(|job| self.0.get(job)?.0.as_ref().err());
        let why = why.map_or("qstat failed or took too long", Name::as_str);
        let more = if unknown.len() > 1 { format!(" and {} more", unknown.len() - 1) } else { String::new() };
        unknown.first().map(|job| {
            format!(
                "the details of job {job}{more} cannot be read ({why:.300}), so an array among them gets a node for \
                 only one task at a time; see what `qstat -xml -j {job}` prints"
            )
        })
    }

    pub fn keep_only(&mut self, unfinished: impl Iterator<Item = JobId>) {
        if !self.0.is_empty() {
            self.0 = unfinished.filter_map(|job| self.0.remove_entry(&job)).collect();
        }
    }
}
