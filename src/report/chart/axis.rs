//! Where a value falls on an axis, and the round values that are marked on it.

use chrono::{Offset, Timelike};

use super::seconds;
use crate::model::Time;
use crate::report::zone::local;

/// As many labels as fit across a phone.
const MOST_MARKS: i64 = 5;
const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

pub struct Axis {
    low: f64,
    high: f64,
    marks: Vec<(f64, String)>,
}

impl Axis {
    /// Ends at the first round value that covers them all.
    pub fn up_from_zero(values: impl Iterator<Item = f64>) -> Self {
        let (mut most, mut whole) = (0f64, true);
        for value in values.filter(|value| value.is_finite()) {
            (most, whole) = (most.max(value), whole && value.fract() == 0.0);
        }
        let most = if most > 0.0 { most } else { 1.0 };
        let least_step = (most / (MOST_MARKS - 1) as f64).max(if whole { 1.0 } else { 1e-6 });
        let power = 10f64.powf(least_step.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|step| *step >= least_step);
        let step = step.unwrap_or(10.0 * power);
        let steps = (most / step).ceil();
        let marks = (0..=steps as u32).map(|index| f64::from(index) * step).map(|value| (value, brief(value)));
        Self { low: 0.0, high: steps * step, marks: marks.collect() }
    }

    /// Marked in the reader's zone.
    pub fn of_time(first: Time, last: Time) -> Self {
        let offset = i64::from(local(last).offset().fix().local_minus_utc());
        let (from, to) = (first.unix() + offset, last.unix() + offset);
        let within_a_day = [1, 5, 15, 30].into_iter().chain([1, 2, 5, 10, 15, 30].map(|minutes| minutes * MINUTE));
        let steps = within_a_day.chain([1, 2, 3, 6, 12].map(|hours| hours * HOUR));
        let mut steps = steps.chain([1, 2, 4, 7, 14, 28, 56, 91, 182, 364].map(|days| days * DAY));
        let step = steps.find(|step| (to - from) / step < MOST_MARKS).unwrap_or((to - from) / (MOST_MARKS - 1));
        let marks = (from.div_euclid(step)..=to.div_euclid(step)).map(|index| {
            let at = Time::from_unix(index * step - offset);
            let format = match step {
                ..MINUTE => "%H:%M:%S",
                _ if step > 56 * DAY => "%b %Y",
                _ if step >= DAY || local(at).num_seconds_from_midnight() == 0 => "%-d %b",
                _ => "%H:%M",
            };
            (seconds(at), local(at).format(format).to_string())
        });
        let (low, high) = (seconds(first), seconds(last).max(seconds(first) + 1.0));
        Self { low, high, marks: marks.filter(|(at, _)| *at >= low).collect() }
    }

    pub fn percent(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low) * 100.0
    }

    pub fn marks(&self) -> impl Iterator<Item = (f64, &str)> {
        self.marks.iter().map(|(value, label)| (self.percent(*value), label.as_str()))
    }
}

/// `0.2`, `500`, `1.5k`, `2M`.
pub fn brief(value: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (unit, letter) = units.into_iter().find(|(unit, _)| value >= *unit).unwrap_or((1.0, ""));
    let decimals = if value / unit >= 1.0 { 1e2 } else { 1e6 };
    format!("{}{letter}", (value / unit * decimals).round() / decimals)
}
