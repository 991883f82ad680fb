//! How long a job waits when other jobs must end first.
//!
//! A running job is expected to go on for as long as it has run, and at worst up to its time limit.
//! Each slot that comes free then works through the jobs ahead.

use super::backlog::Load;
use crate::model::Span;

/// A longer wait than this, about 30 years, is no bound at all.
const FOR_EVER: f64 = 1e9;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Wait {
    pub expected: Span,
    /// `None` if nothing bounds it.
    pub worst: Option<Span>,
}

impl Wait {
    pub const NONE: Self = Self { expected: Span::ZERO, worst: Some(Span::ZERO) };

    pub fn after(self, delay: Span) -> Self {
        Self { expected: self.expected + delay, worst: self.worst.map(|worst| worst + delay) }
    }

    pub fn at_least(self, expected: Span, worst: Span) -> Self {
        let expected = self.expected.max(expected);
        Self { expected, worst: self.worst.map(|own| own.max(worst).max(expected)) }
    }
}

/// A running job that has what is wanted. Times are in seconds.
pub struct Holder {
    pub slots: f64,
    pub age: f64,
    pub limit: f64,
}

/// So many slots, in so many seconds.
pub type Release = (f64, f64);

/// What stands between a job and its start.
pub struct Line {
    pub holders: Vec<Holder>,
    /// Slots that come free at a known time.
    pub certain: Vec<Release>,
    /// Tasks that are about to start, and then hold slots too.
    pub starting: Load,
    pub ahead: Load,
    /// The time limit of a task that has none of its own.
    pub queue_limit: f64,
    /// How long a task is taken to last while none runs.
    pub usual_run: f64,
}

impl Line {
    /// `None` if so many slots are not in sight.
    pub fn wait_for(&self, slots: f64) -> Option<Wait> {
        let usual_run = self.median_age().unwrap_or(self.usual_run).max(1.0);
        let usual = |load: Load| usual_run.min(load.mean_limit(self.queue_limit));
        let expected = self.releases(|job| job.age.min(job.limit - job.age), usual(self.starting));
        let expected =
            time_until(&expected, slots, |since| 1.0 + since / usual(self.ahead).max(1.0), self.ahead.slots + slots)?;

        let worst = self.releases(|job| job.limit - job.age, self.starting.mean_limit(self.queue_limit));
        let work = self.ahead.slots * self.ahead.mean_limit(self.queue_limit);
        let worst = time_until(&worst, slots, |since| since, work);
        Some(Wait { expected, worst })
    }

    fn median_age(&self) -> Option<f64> {
        let mut ages: Vec<f64> = self.holders.iter().map(|job| job.age).collect();
        let middle = ages.len() / 2;
        (!ages.is_empty()).then(|| *ages.select_nth_unstable_by(middle, f64::total_cmp).1)
    }

    fn releases(&self, time_left: impl Fn(&Holder) -> f64, of_starting: f64) -> Vec<Release> {
        let of_holders = self.holders.iter().map(|job| (job.slots, time_left(job).max(0.0)));
        of_holders.chain(self.certain.iter().copied()).chain([(self.starting.slots, of_starting)]).collect()
    }
}

/// When `slots` have come free, and all that have come free have together achieved `goal`.
/// `achieved` says what one slot does in so many seconds.
fn time_until(releases: &[Release], slots: f64, achieved: impl Fn(f64) -> f64, goal: f64) -> Option<Span> {
    let is_enough = |time: f64| {
        let past = releases.iter().filter(|(_, at)| *at <= time);
        let (freed, done) = past.fold((0.0, 0.0), |(freed, done), (n, at)| (freed + n, done + n * achieved(time - at)));
        freed >= slots && done >= goal
    };
    let (mut early, mut late) = (-1.0, FOR_EVER);
    while late - early > 1.0 {
        let middle = f64::floor((early + late) / 2.0);
        *(if is_enough(middle) { &mut late } else { &mut early }) = middle;
    }
    (late < FOR_EVER).then(|| Span::from_seconds(late))
}
