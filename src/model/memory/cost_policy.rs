//! What past jobs have taught the cost policy. It is part of the state, and losing it only costs money.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Sparse;
use crate::model::{JobId, Name, Span, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CostPolicyMemory {
    pub experience: Experience,
    pub pools: Sparse<Name, PoolInterest>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolInterest {
    /// By instance type.
    pub interest: BTreeMap<Name, Interest>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Experience {
    /// When the first job was seen to end.
    pub since: Option<Time>,
    pub jobs_ended: u32,
    /// Fading sums of the run times in seconds, and of their squares.
    pub run_times: (f64, f64),
    /// By user, for those whose latest jobs were brief.
    pub brief: BTreeMap<Name, BriefJobs>,
    /// The highest id at the last tick. A job with a higher one has arrived since.
    pub newest_job: Option<JobId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BriefJobs {
    pub in_a_row: u32,
    pub usual: Span,
    pub last: Time,
}

/// The ticks in which new jobs wanted one shape.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interest {
    /// The last of them.
    pub at: Time,
    /// Their number as of then, fading within minutes ...
    pub recent: f64,
    /// ... and within a day.
    pub usual: f64,
    /// When a node of the shape last fell empty, until the next job wants one.
    pub emptied: Option<Time>,
    /// How often that job came at once, from 0 to 1.
    pub followed: f64,
}
