//! A pool's minimum through the week.

use std::str::FromStr;

use chrono::{Datelike, Timelike, Weekday};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::quoted::maybe_quoted;
use super::values::written_as_text;
use crate::model::Time;

const DAY: u32 = 24 * 60;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// A name from the tz database, such as Europe/Berlin.
    pub time_zone: TimeZone,
    /// Where periods overlap, the largest minimum applies. Outside them, the pool's `min_nodes` does.
    pub periods: Vec<Period>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Period {
    /// The days on which it begins.
    pub days: Days,
    pub from: TimeOfDay,
    /// If this is not after `from`, it is on the next day.
    pub to: TimeOfDay,
    #[serde(deserialize_with = "maybe_quoted")]
    pub min_nodes: u32,
}

impl Schedule {
    /// `None` outside every period.
    pub fn min_nodes_at(&self, now: Time) -> Option<u32> {
        let local = now.utc().with_timezone(&self.time_zone.0);
        let (day, minute) = (local.weekday(), local.hour() * 60 + local.minute());
        self.periods.iter().filter(|period| period.covers(day, minute)).map(|period| period.min_nodes).max()
    }

    /// The minimum stays as it is until then, at least.
    pub fn next_edge(&self, now: Time) -> Time {
        let local = now.utc().with_timezone(&self.time_zone.0);
        let minute = local.hour() * 60 + local.minute();
        let edges = self.periods.iter().flat_map(|period| [period.from.0, period.to.0]);
        // Clocks are moved on a quarter of an hour, which may skip an edge.
        let minutes = edges.map(|edge| (edge + DAY - minute - 1) % DAY + 1).fold(15 - minute % 15, u32::min);
        Time::from_unix(now.unix() - i64::from(local.second()) + i64::from(minutes) * 60)
    }
}

impl Period {
    fn covers(&self, day: Weekday, minute: u32) -> bool {
        let end = if self.to.0 > self.from.0 { self.to.0 } else { self.to.0 + DAY };
        let began_on = |day, minute| self.days.0.contains(&day) && (self.from.0..end).contains(&minute);
        began_on(day, minute) || began_on(day.pred(), minute + DAY)
    }
}

#[derive(Debug, Clone, Copy, displaydoc::Display)]
#[displaydoc("{0}")]
pub struct TimeZone(Tz);

impl FromStr for TimeZone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(text.trim()));
        known.copied().map(Self).ok_or_else(|| format!("`{text}` is not a time zone; write one such as Europe/Berlin"))
    }
}

/// `mon-fri`, `sat, sun`.
#[derive(Debug, Clone)]
pub struct Days(Vec<Weekday>);

impl FromStr for Days {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (Weekday, Weekday) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            Some(std::iter::successors(Some(first), move |day| (*day != last).then(|| day.succ())))
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        let days =
            ranges.ok_or_else(|| format!("`{text}` is not a set of days; write it like mon-fri or \"sat, sun\""))?;
        Ok(Self(days.into_iter().flatten().collect()))
    }
}

impl std::fmt::Display for Days {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&itertools::join(&self.0, ","))
    }
}

/// Minutes after midnight, written `8:00` or `24:00`.
#[derive(Debug, Clone, Copy)]
pub struct TimeOfDay(u32);

impl FromStr for TimeOfDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().split_once(':').map(|(hours, minutes)| (hours.parse::<u32>(), minutes.parse::<u32>())) {
            Some((Ok(hours @ 0..24), Ok(minutes @ 0..60))) => Ok(Self(hours * 60 + minutes)),
            Some((Ok(24), Ok(0))) => Ok(Self(DAY)),
            _ => Err(format!("`{text}` is not a time of day; write it like 08:00 or 17:30")),
        }
    }
}

impl std::fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / 60, self.0 % 60)
    }
}

written_as_text!(TimeZone, "Europe/Berlin");
written_as_text!(Days, "mon-fri");
written_as_text!(TimeOfDay, "08:00");

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Span;

    fn schedule(periods: &str) -> Schedule {
        serde_yaml::from_str(&format!("{{ time_zone: Europe/Berlin, periods: [{periods}] }}")).unwrap()
    }

    fn at(utc: &str) -> Time {
        utc.parse::<chrono::DateTime<chrono::Utc>>().unwrap().into()
    }

    #[test]
    fn working_hours_follow_the_zone_through_summer_time() {
        let office = schedule("{ days: Mon-Fri, from: 8:00, to: 18:00, min_nodes: 4 }");
        for (utc, expected) in [
            ("2026-01-05T06:59:59Z", None),
            ("2026-01-05T07:00:00Z", Some(4)),
            ("2026-01-05T17:00:00Z", None),
            ("2026-07-06T06:00:00Z", Some(4)),
            ("2026-07-04T10:00:00Z", None),
        ] {
            assert_eq!(office.min_nodes_at(at(utc)), expected, "{utc}");
        }
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_begins() {
        let nights = schedule("{ days: sat-sun, from: 22:00, to: 06:00, min_nodes: 2 }");
        assert_eq!(nights.min_nodes_at(at("2026-01-05T02:00:00Z")), Some(2), "early on Monday");
        assert_eq!(nights.min_nodes_at(at("2026-01-03T02:00:00Z")), None, "early on Saturday");
    }

    #[test]
    fn the_minimum_never_changes_before_the_next_edge() {
        let odd = schedule(
            "{ days: 'sun, tue', from: 02:20, to: 02:20, min_nodes: 1 }, { days: fri-mon, from: 7:07, to: 24:00, min_nodes: 3 }",
        );
        let mut now = at("2026-03-26T00:00:31Z");
        while now < at("2026-04-02T00:00:00Z") {
            let edge = odd.next_edge(now);
            assert!(edge > now);
            assert_eq!(odd.min_nodes_at(edge - Span::seconds(1)), odd.min_nodes_at(now), "{now}");
            now = edge;
        }
    }

    #[test]
    fn no_text_makes_a_value_panic() {
        let mut rng = fastrand::Rng::with_seed(9);
        let parts = ["mon", "Sunday", "-", ",", ":", " ", "0", "24", "4294967295", "é"];
        for _ in 0..5000 {
            let text: String = (0..rng.usize(..5)).map(|_| parts[rng.usize(..parts.len())]).collect();
            if let Ok(days) = text.parse::<Days>() {
                assert_eq!(days.to_string().parse::<Days>().unwrap().0, days.0);
            }
            assert!(text.parse::<TimeOfDay>().ok().is_none_or(|time| time.0 <= DAY));
        }
    }
}
