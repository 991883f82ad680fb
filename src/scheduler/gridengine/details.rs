//! What the job listing lacks: throttles, start times, reservations and owners' groups.

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::client::{BATCH, Client};
use super::values;
use crate::head::Accounts;
use crate::model::{JobId, Name, Owner, Tables, Time};

/// The bits of `JB_type` for qsh, qlogin, qrsh and qrlogin.
const INTERACTIVE: u64 = 2 | 4 | 8 | 16;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Detail {
    pub throttle: Option<u32>,
    pub start: Option<Time>,
    pub reservation: Option<u64>,
    /// `None` leaves it to the queue.
    pub rerun: Option<bool>,
    pub interactive: bool,
}

/// Jobs that have ended are left out.
pub fn read(client: &Client, jobs: &[JobId]) -> Result<FxHashMap<JobId, Detail>> {
    let mut details = FxHashMap::default();
    for batch in jobs.chunks(BATCH) {
        let (mut job, mut detail) = (None, Detail::default());
        let args = ["-xml", "-j", &batch.iter().join(",")];
        client.xml("qstat", &args, &["detailed_job_info", "unknown_jobs"], |element| {
            let number = element.text().parse::<u64>().ok().filter(|&number| number > 0);
            match (element.depth(), element.name()) {
                (3, "JB_job_number") => job = number.map(JobId),
                (3, "JB_ja_task_concurrency") => detail.throttle = number.and_then(|most| most.try_into().ok()),
                (3, "JB_execution_time") => detail.start = number.and_then(values::epoch),
                (3, "JB_ar") => detail.reservation = number,
                (3, "JB_restart") => detail.rerun = number.map(|choice| choice == 1),
                (3, "JB_type") => detail.interactive = number.is_some_and(|bits| bits & INTERACTIVE != 0),
                (2, _) => details.extend(job.take().zip(Some(std::mem::take(&mut detail)))),
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(details)
}

/// The jobs that wait for their `-a` time. In the full listing they look like any other.
pub fn not_yet_due(client: &Client) -> Result<FxHashSet<JobId>> {
    let mut jobs = FxHashSet::default();
    client.xml("qstat", &["-xml", "-u", "*", "-s", "ha"], &["job_info"], |element| {
        if element.name() == "JB_job_number" {
            jobs.insert(JobId(element.text().parse()?));
        }
        Ok(())
    })?;
    Ok(jobs)
}

#[derive(Debug, Default)]
pub struct DetailCache(FxHashMap<JobId, (Detail, Instant)>);

impl DetailCache {
    pub fn get(&self, job: JobId) -> Option<&Detail> {
        self.0.get(&job).map(|(detail, _)| detail)
    }

    /// Reads those of `jobs` that are new. As qalter can change a job, it also reads one batch of
    /// the oldest that have expired.
    pub fn fetch(&mut self, client: &Client, jobs: impl Iterator<Item = JobId>, expiry: Duration) -> Result<()> {
        let (known, mut due): (Vec<_>, Vec<_>) = jobs.unique().partition(|job| self.0.contains_key(job));
        let expired = known.into_iter().map(|job| (self.0[&job].1, job)).filter(|(read, _)| read.elapsed() >= expiry);
        due.extend(expired.k_smallest(BATCH).map(|(_, job)| job));
        let (details, now) = (read(client, &due)?, Instant::now());
        self.0.extend(due.into_iter().map(|job| (job, (details.get(&job).copied().unwrap_or_default(), now))));
        Ok(())
    }

    pub fn keep_only(&mut self, unfinished: impl Iterator<Item = JobId>) {
        if !self.0.is_empty() {
            self.0 = unfinished.filter_map(|job| Some((job, *self.0.get(&job)?))).collect();
        }
    }
}

/// Users' primary groups, which are all that Grid Engine's access lists look at.
#[derive(Debug, Default)]
pub struct UnixGroups(FxHashMap<Name, Option<Name>>);

impl UnixGroups {
    /// Gives every owner its group. Their ids stay as they are.
    pub fn fill(&mut self, client: &Client, tables: &mut Tables) -> Result<()> {
        let users = tables.owners.iter().map(|owner| owner.user.clone());
        let new = users.filter(|user| !self.0.contains_key(user)).unique().collect_vec();
        let groups = Accounts { head: &*client.head, timeout: client.timeout }.primary_groups(&new)?;
        self.0.extend(new.into_iter().map(|user| (user.clone(), groups.get(&user).cloned())));
        for owner in std::mem::take(&mut tables.owners).iter() {
            tables.owner(Owner { group: self.0[&owner.user].clone(), ..owner.clone() });
        }
        Ok(())
    }
}
