//! What is remembered of launches and removals that are under way, and of what an administrator has started.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::Sparse;
use crate::model::{InstanceId, JobId, LaunchFingerprint, Name, Predecessor, Span, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorMemory {
    /// By pool.
    pub trials: BTreeMap<Name, Trial>,
    /// Under `loadbalance`: the number of nodes, and since when it has been stable in this process.
    #[serde(skip)]
    pub resized: Option<(usize, Time)>,
}

/// The node of a `gridtide launch --test`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    #[serde(rename = "wished")]
    pub requested: Time,
    pub instance: InstanceId,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScaleUpMemory {
    /// The job that room is being made for.
    pub starving: Option<JobId>,
    /// The jobs that were upcoming when nodes were launched ahead, each with the time at which it may start.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub launched_ahead: BTreeMap<JobId, Time>,
    pub nodes: Sparse<InstanceId, NodeSuccession>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSuccession {
    /// The cloud is taking it back, and another has been launched for its jobs.
    pub replaced: bool,
    /// It is being drained for the starving job.
    pub making_room: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScaleDownMemory {
    /// The state was lost, and the nodes have not been marked with [`UnseenJobs`] yet.
    pub history_lost: bool,
    /// Of unfinished jobs, for a scheduler that forgets them. Only if a pool keeps nodes for dependents.
    pub predecessors: BTreeMap<JobId, Vec<Predecessor>>,
    /// Of the jobs that keep idle nodes, since when each has been unable to start.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stuck_since: BTreeMap<JobId, Time>,
    pub pools: Sparse<Name, PoolRollout>,
    pub nodes: Sparse<InstanceId, NodeStay>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolRollout {
    /// One for each image.
    pub proofs: Vec<Proof>,
}

/// The latest node with this fingerprint that has joined.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    #[serde(rename = "edition")]
    pub fingerprint: LaunchFingerprint,
    pub launched: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeStay {
    /// It is being drained because it is out of date.
    pub superseded: bool,
    /// It has shown that the outdated nodes can be replaced, and is kept in their place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takes_over_until: Option<Time>,
    /// How often it has been put back in service after a reboot or a silence.
    pub resumed: u32,
    pub veto: Option<Veto>,
    /// For how long it has outlived the attempts to terminate it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overdue: Option<Span>,
    /// The jobs that ran there, oldest first. Only in pools that keep nodes for dependents.
    pub ran: VecDeque<PastJob>,
    pub unseen_jobs: Option<UnseenJobs>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Veto {
    pub at: Time,
    pub said: Name,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PastJob {
    pub id: JobId,
    pub user: Name,
    pub name: Name,
}

/// The end of a time in which jobs may have run on a node without being noted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UnseenJobs {
    pub newest_unfinished: JobId,
    /// One that was submitted afterwards, so that every unseen job has a lower id.
    pub later_job: Option<JobId>,
}
