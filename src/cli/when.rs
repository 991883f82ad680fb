//! The value of `--since` and `--until`.

use std::str::FromStr;

use chrono::NaiveDate;
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use crate::model::{Span, Time};
use crate::plan::cost::start_of;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum When {
    Ago(Span),
    Date(NaiveDate),
    At(Time),
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let when = text
            .parse()
            .map(Self::Date)
            .or_else(|_| text.parse().map(Self::At))
            .or_else(|_| text.parse().map(Self::Ago));
        when.map_err(
            |_| "write a date such as 2026-03-01, a time such as 2026-03-01T09:00:00Z, or a duration such as 7d",
        )
    }
}

impl When {
    pub fn start(self, now: Time, zone: Tz) -> Option<Time> {
        match self {
            Self::Ago(span) => Some(now - span).map(|at| at.max(Time::default())),
            Self::Date(date) => start_of(date, zone),
            Self::At(at) => Some(at),
        }
    }

    /// A date includes its whole day.
    pub fn end(self, now: Time, zone: Tz) -> Option<Time> {
        if let Self::Date(date) = self { start_of(date.succ_opt()?, zone) } else { self.start(now, zone) }
    }
}
