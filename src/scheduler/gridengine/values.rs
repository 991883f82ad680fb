//! Grid Engine's spelling of amounts, ranges, instants and host names.

use chrono::NaiveDate;

use crate::model::{Name, Time, UNLIMITED, Unit};

/// A finite amount, as a user or Grid Engine writes it.
pub fn amount(text: &str, unit: Unit) -> Option<f64> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    let amount = match unit {
        Unit::Text => return None,
        Unit::Flag if is("true") => 1.0,
        Unit::Flag if is("false") => 0.0,
        _ if is("infinity") => UNLIMITED,
        Unit::Seconds if text.contains(':') => seconds(text)?,
        // A resource map is a count with its members' names: `2(gpu0 gpu1)`.
        _ => scaled(text.split_once('(').map_or(text, |(count, _)| count))?,
    };
    amount.is_finite().then_some(amount)
}

fn scaled(text: &str) -> Option<f64> {
    let factor = multiplier(text);
    let digits = if factor == 1.0 { text } else { &text[..text.len() - 1] };
    let number = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hexadecimal) => u64::from_str_radix(hexadecimal, 16).ok()? as f64,
        None => digits.parse().ok()?,
    };
    Some(number * factor)
}

/// Small letters are powers of 1000, and capitals of 1024.
fn multiplier(text: &str) -> f64 {
    let Some(suffix) = text.bytes().last() else { return 1.0 };
    let base: f64 = if suffix.is_ascii_lowercase() { 1000.0 } else { 1024.0 };
    b"kmgt".iter().position(|letter| *letter == suffix.to_ascii_lowercase()).map_or(1.0, |at| base.powi(at as i32 + 1))
}

/// `[days:]hours:minutes:seconds`, in which an empty part is 0.
fn seconds(text: &str) -> Option<f64> {
    let mut lengths = [1.0, 60.0, 3600.0, 86400.0].into_iter();
    let mut part = |part: &str| Some(lengths.next()? * if part.is_empty() { 0.0 } else { part.parse::<f64>().ok()? });
    text.rsplit(':').map(&mut part).sum()
}

/// How far an amount that qhost shows, to three decimals of its multiplier, can be from the truth.
pub fn rounding_error(text: &str) -> f64 {
    Some(multiplier(text)).filter(|&factor| factor > 1.0).map_or(0.0, |factor| factor / 2000.0)
}

/// The likeliest truth behind a rounded amount: a round figure, or else the most that it can be,
/// so that a job which asks for exactly what is there is seen to fit.
pub fn unrounded(amount: f64, error: f64) -> f64 {
    if error == 0.0 {
        return amount;
    }
    let step = error * 2000.0 / 16.0;
    let round = (amount / step).round() * step;
    if (round - amount).abs() <= error { round } else { (amount + error).floor() }
}

/// One part of a list such as `1-9:2,12`.
#[derive(Debug, Clone, Copy)]
pub struct Range {
    first: u32,
    last: u32,
    step: u32,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (span, step) = text.trim().split_once(':').unwrap_or((text.trim(), "1"));
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        let range = Self { first: first.parse().ok()?, last: last.parse().ok()?, step: step.parse().ok()? };
        (range.first <= range.last && range.step > 0).then_some(range)
    }

    pub fn list(text: &str) -> Option<smallvec::SmallVec<[Self; 2]>> {
        text.split(',').map(Self::parse).collect()
    }

    pub fn count(self) -> u32 {
        ((self.last - self.first) / self.step).saturating_add(1)
    }

    /// Its least member that is a positive multiple of `factor`.
    pub fn least_multiple(self, factor: u32) -> Option<u32> {
        // Remainders repeat after `factor` steps.
        let members = (self.first..=self.last).step_by(self.step as usize).filter(|&member| member > 0);
        members.take(factor as usize).find(|member| member % factor == 0)
    }
}

/// `2026-12-25T15:24:14` in UTC. Any fraction is dropped.
pub fn instant(text: &str) -> Option<Time> {
    let digits = text.as_bytes().get(..19)?;
    let number = |from: usize, length: usize| {
        let add = |sum: u32, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0'));
        digits[from..from + length].iter().try_fold(0, add)
    };
    let date = NaiveDate::from_ymd_opt(number(0, 4)? as i32, number(5, 2)?, number(8, 2)?)?;
    Some(date.and_hms_opt(number(11, 2)?, number(14, 2)?, number(17, 2)?)?.and_utc().into())
}

/// A count since 1970, which flavours give in seconds, milliseconds or microseconds. 0 is none.
pub fn epoch(mut count: u64) -> Option<Time> {
    while count >= 100_000_000_000 {
        count /= 1000;
    }
    (count > 0).then(|| Time::from_unix(count as i64))
}

/// What all spellings of a host's name have in common. A host group's name is its own key.
pub fn host_key(name: &str) -> Name {
    match name.split_once('.') {
        _ if name.starts_with('@') => name.into(),
        Some((label, _)) => smol_str::StrExt::to_ascii_lowercase_smolstr(label),
        None => smol_str::StrExt::to_ascii_lowercase_smolstr(name),
    }
}
