//! Workload logs: when each job arrived, what it asked for, and how long it really ran.

mod formats;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use itertools::Itertools;
use serde::Serialize;

use super::JobSpec;
use crate::model::{Span, Time};
use formats::Format;

const MOST_JOBS: usize = 10_000_000;
const LONGEST_LINE: u64 = 1 << 20;
/// A log shows its kind within this many lines, comments aside.
const MOST_STRANGE_LINES: u64 = 100;
const LONGEST_RUN: Span = Span::hours(24 * 366);
/// The year 2200.
const LAST_DATE: Time = Time::from_unix(7_258_118_400);
const GZIP: &[u8] = &[0x1f, 0x8b];

#[derive(Debug, Clone, PartialEq)]
pub struct Arrival {
    pub at: Time,
    pub spec: JobSpec,
}

/// Why a row gives no job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, displaydoc::Display)]
#[serde(rename_all = "snake_case")]
pub enum Unusable {
    /// damaged, or not the record of a job that ran
    Unreadable,
    /// without a run time
    NoRunTime,
    /// without processors
    NoSlots,
    /// with an impossible date or run time
    ImpossibleTime,
    /// wider than the limits allow
    TooWide,
}

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// In the order of arrival.
    pub jobs: Vec<Arrival>,
    pub unusable: BTreeMap<Unusable, u64>,
}

impl Trace {
    /// A directory stands for the files in it, as Torque keeps one for each day.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut trace = Self::default();
        for path in paths {
            for file in files_of(path).with_context(|| format!("cannot read {}", path.display()))? {
                let mut read = || trace.read(BufReader::new(File::open(&file)?));
                read().with_context(|| format!("cannot read {}", file.display()))?;
            }
        }
        trace.jobs.sort_by_key(|job| job.at);
        Ok(trace)
    }

    pub fn ensure_has_jobs(&self) -> Result<()> {
        ensure!(!self.jobs.is_empty() || !self.unusable.is_empty(), "the trace holds no finished job");
        ensure!(!self.jobs.is_empty(), "the trace holds no usable job: {}", self.unusable_rows());
        Ok(())
    }

    /// `3 without a run time, 1 without processors`.
    pub fn unusable_rows(&self) -> String {
        self.unusable.iter().map(|(why, rows)| format!("{rows} {why}")).join(", ")
    }

    fn read(&mut self, mut source: impl BufRead) -> Result<()> {
        match source.fill_buf()?.starts_with(GZIP) {
            true => self.read_lines(BufReader::new(MultiGzDecoder::new(source))).context("it is a gzip file"),
            false => self.read_lines(source),
        }
    }

    fn read_lines(&mut self, mut source: impl BufRead) -> Result<()> {
        let (mut format, mut bytes) = (None, Vec::new());
        let (mut strange, mut epoch) = (0, Time::default());
        let mut first_strange = String::new();
        while (&mut source).take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 && strange < MOST_STRANGE_LINES {
            ensure!((bytes.len() as u64) < LONGEST_LINE, "it has a line of over 1 MiB, so it is no workload log");
            let text = String::from_utf8_lossy(&bytes);
            let line = text.trim_start_matches('\u{feff}').trim();
            if line.is_empty() || line.starts_with([';', '#']) {
                epoch = formats::swf_epoch(line).unwrap_or(epoch);
            } else {
                if format.is_none() {
                    format = Format::of(line)?;
                }
                match &mut format {
                    Some(format) => format.take(line, epoch).map_or(Ok(()), |row| self.add(row))?,
                    None => {
                        strange += 1;
                        if first_strange.is_empty() {
                            first_strange = line.to_owned();
                        }
                    }
                }
            }
            bytes.clear();
        }
        if strange > 0 && format.is_none() {
            bail!(
                "{}; replay reads the Standard Workload Format, Grid Engine's accounting file, Slurm's job \
                 completion log or `sacct -P`, and Torque's accounting log",
                formats::what_it_is(&first_strange)
            );
        }
        self.leave_out(Unusable::Unreadable, strange);
        Ok(())
    }

    fn add(&mut self, row: Result<Arrival, Unusable>) -> Result<()> {
        match row {
            Err(why) => self.leave_out(why, 1),
            Ok(job) if job.spec.run_time == Span::ZERO => self.leave_out(Unusable::NoRunTime, 1),
            Ok(job) if job.spec.slots == 0 => self.leave_out(Unusable::NoSlots, 1),
            Ok(job) if job.spec.run_time > LONGEST_RUN || !(Time::default()..LAST_DATE).contains(&job.at) => {
                self.leave_out(Unusable::ImpossibleTime, 1);
            }
            Ok(job) => self.jobs.push(job),
        }
        ensure!(self.jobs.len() <= MOST_JOBS, "it holds more than {MOST_JOBS} jobs; replay a part of it");
        Ok(())
    }

    pub(super) fn leave_out(&mut self, why: Unusable, rows: u64) {
        if rows > 0 {
            *self.unusable.entry(why).or_default() += rows;
        }
    }
}

fn files_of(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries: Vec<PathBuf> = fs::read_dir(path)?.map_ok(|entry| entry.path()).try_collect()?;
    Ok(entries.into_iter().filter(|entry| entry.is_file()).sorted().collect())
}
