//! Whether a site's calendar lets a queue start jobs, as calendar_conf(5) defines it.

use chrono::{Datelike, Month, NaiveDate, NaiveDateTime, Timelike, Weekday};

/// `None` if the calendar cannot be read. `now` is qmaster's local time.
pub fn is_on(year: &str, week: &str, now: NaiveDateTime) -> Option<bool> {
    let today = now.date();
    let in_year = |first: &str, last: &str| Some((date(first)?..=date(last)?).contains(&today));
    let in_week = |first: &str, last: &str| {
        let first: Weekday = first.parse().ok()?;
        Some(today.weekday().days_since(first) <= last.parse::<Weekday>().ok()?.days_since(first))
    };
    let second = now.num_seconds_from_midnight();
    // A day that the year mentions is not looked up in the week.
    Some(verdict(year, &in_year, second)?.or(verdict(week, &in_week, second)?).unwrap_or(true))
}

type Covers<'a> = &'a dyn Fn(&str, &str) -> Option<bool>;

/// `Some(None)` if no entry is about today.
fn verdict(entries: &str, days_cover: Covers<'_>, second: u32) -> Option<Option<bool>> {
    let hours_cover = |first: &str, last: &str| {
        let (first, last) = (time_of_day(first)?, time_of_day(last)?);
        Some(if first < last { (first..last).contains(&second) } else { second >= first || second < last })
    };
    let (mut about_today, mut on, mut off) = (false, false, false);
    for entry in entries.to_lowercase().split_whitespace().filter(|entry| *entry != "none") {
        let (mut today, mut now, mut switches_on) = (true, true, false);
        for part in entry.split('=') {
            match part {
                "on" | "off" | "suspended" => switches_on = part == "on",
                _ if part.contains(|letter: char| letter == '.' || letter.is_alphabetic()) => {
                    today = any(part, days_cover)?
                }
                _ => now = any(part, &hours_cover)?,
            }
        }
        about_today |= today;
        on |= today && now && switches_on;
        off |= today && now && !switches_on;
    }
    Some(about_today.then_some(on || !off))
}

fn any(ranges: &str, covers: Covers<'_>) -> Option<bool> {
    ranges.split(',').try_fold(false, |found, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(covers(first, last)? || found)
    })
}

fn date(text: &str) -> Option<NaiveDate> {
    let (day, month, year) = itertools::Itertools::collect_tuple(text.split('.'))?;
    let month = month.parse().ok().or_else(|| Some(month.parse::<Month>().ok()?.number_from_month()))?;
    NaiveDate::from_ymd_opt(year.parse().ok()?, month, day.parse().ok()?)
}

fn time_of_day(text: &str) -> Option<u32> {
    text.split(':').zip([3600, 60, 1]).map(|(part, length)| Some(u32::from(part.parse::<u8>().ok()?) * length)).sum()
}
