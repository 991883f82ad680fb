//! What is remembered of waiting jobs, and of what new nodes really offer them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Sparse;
use crate::model::{InstanceId, JobId, Name, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MatchingMemory {
    pub eligibility: Eligibility,
    pub suspended_since: BTreeMap<JobId, Time>,
    pub stalls: Vec<Stall>,
    /// Waiting jobs that nodes were launched for, and how often such a node went to another user instead.
    pub launched_for: BTreeMap<JobId, u32>,
    pub pools: Sparse<Name, PoolReports>,
    pub nodes: Sparse<InstanceId, NodeWait>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolReports {
    /// What nodes really offered, by instance type.
    pub reported: BTreeMap<Name, Reported>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeWait {
    /// Since when the node has been idle and open beside a job that should start on it.
    pub awaited_since: Option<Time>,
    /// That job, at the last tick.
    pub awaited_by: Option<JobId>,
    /// It was seen to boot, and has neither had a job nor waited a whole `start_timeout` for one.
    pub untried: bool,
}

/// By resource name, because ids differ from reading to reading.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reported {
    pub at: Time,
    pub from_empty_node: bool,
    pub amounts: BTreeMap<Name, f64>,
    pub labels: BTreeMap<Name, Vec<Name>>,
}

/// When jobs became eligible, for schedulers that do not say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Eligibility {
    /// Jobs that were not eligible at the last tick.
    pub blocked: Vec<JobRange>,
    /// Sorted by id.
    pub released: Vec<(JobRange, Time)>,
}

/// Both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRange(pub JobId, pub JobId);

/// A job that did not start on the nodes that were there for it. It stands for its owner's like jobs
/// up to `newest`, for as long as it waits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub job: JobId,
    pub newest: JobId,
    pub since: Time,
    pub strikes: u32,
    /// One that covered the node. The stall ends with it.
    #[serde(default)]
    pub reservation: Option<Name>,
}
