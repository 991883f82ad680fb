//! Torque's spellings of ids, sizes, times and lists.

use std::fmt;

use smallvec::SmallVec;

use crate::model::{JobId, Time};

/// A job, or one member of an array: `12.server`, `12[3].server`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    pub job: JobId,
    pub task: Option<u32>,
}

impl TaskId {
    pub fn parse(text: &str) -> Option<Self> {
        let (job, task) = match text.split('.').next()?.split_once('[') {
            None => (text.split('.').next()?, None),
            Some((job, "]")) => (job, None),
            Some((job, task)) => (job, Some(task.strip_suffix(']')?.parse().ok()?)),
        };
        Some(Self { job: JobId(job.parse().ok()?), task })
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            Some(task) => write!(f, "{}[{task}]", self.job),
            None => self.job.fmt(f),
        }
    }
}

pub fn epoch(text: &str) -> Option<Time> {
    text.parse().ok().map(Time::from_unix)
}

pub fn is_true(text: &str) -> bool {
    text.eq_ignore_ascii_case("true")
}

/// `2gb`, `512M`, `4kw` or plain bytes, in powers of 1024.
pub fn bytes(text: &str) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let (prefix, word) = match unit.strip_suffix('w') {
        Some(prefix) => (prefix, 8.0),
        None => (unit.trim_end_matches(['i', 'b']), 1.0),
    };
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
    let amount = number.trim().parse::<f64>().ok()? * word * 1024f64.powi(power as i32);
    (amount.is_finite() && amount >= 0.0).then_some(amount)
}

/// `[[[DD:]HH:]MM:]SS`.
pub fn seconds(text: &str) -> Option<f64> {
    let mut units = [1.0, 60.0, 3600.0, 86400.0].into_iter();
    let whole = text.split('.').next()?;
    whole.rsplit(':').map(|part| Some(part.parse::<u64>().ok()? as f64 * units.next()?)).sum()
}

/// The first and last number of each part of `0-3,7`. Parts that are no numbers are passed over.
pub fn ranges(text: &str) -> impl Iterator<Item = (u32, u32)> {
    text.split(',').filter_map(|part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some((first.trim().parse().ok()?, last.trim().parse().ok()?)).filter(|(first, last)| first <= last)
    })
}

/// How many numbers of `0-3,7` are `from` or more.
pub fn count_from(text: &str, from: u32) -> u32 {
    let counts = ranges(text).filter_map(|(first, last)| last.checked_sub(first.max(from)));
    counts.fold(0, |sum, gaps| sum.saturating_add(gaps).saturating_add(1))
}

/// The hosts of `n1/0+n1/1` or `n1/0-1,5+n2/0` with their slots, the leading one first.
pub fn exec_hosts(text: &str) -> SmallVec<[(&str, u32); 1]> {
    let mut hosts = indexmap::IndexMap::<&str, u32, rustc_hash::FxBuildHasher>::default();
    for part in text.split('+').map(str::trim).filter(|part| !part.is_empty()) {
        let (host, slots) = part.split_once('/').unwrap_or((part, ""));
        let sum = hosts.entry(host).or_default();
        *sum = sum.saturating_add(count_from(slots, 0).max(1));
    }
    hosts.into_iter().collect()
}
