//! A first look at a scheduler, from which `gridtide init` drafts a configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::{gridengine, slurm, torque};
use crate::config::{Config, PolicyEngine, SchedulerKind};
use crate::head::Head;
use crate::model::{Name, Span};

/// What only the dialect knows. The queues and hosts come from an ordinary reading.
#[derive(Debug, Default, Serialize)]
pub struct Survey {
    /// Its name and version, for people.
    pub product: String,
    /// What the site calls the cluster.
    pub name: Option<Name>,
    /// Where a job goes that names no queue.
    pub default_queue: Option<Name>,
    /// They pass their jobs on, so a reading does not list them.
    pub routing_queues: Vec<Name>,
    pub policy_engine: Option<PolicyEngine>,
    /// With one placeholder, it would refuse some jobs that a node could run.
    pub needs_more_names: bool,
    /// What an instance type's `resources` can set here.
    pub resources: Vec<Name>,
    /// For the user data, where the head differs from its defaults. Nodes are taken to be alike.
    pub vars: BTreeMap<&'static str, String>,
}

pub fn survey(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Survey> {
    match config.scheduler.kind {
        SchedulerKind::Gridengine => gridengine::survey(config, head),
        SchedulerKind::Slurm => slurm::survey(config, head),
        SchedulerKind::Torque => torque::survey(config, head),
    }
}

/// All that must change in the scheduler's own configuration for these pools, as one instruction.
pub fn setup_advice(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Option<String>> {
    match config.scheduler.kind {
        SchedulerKind::Slurm => slurm::setup_advice(config, head),
        SchedulerKind::Gridengine => gridengine::setup_advice(config, head),
        SchedulerKind::Torque => Ok(None),
    }
}

/// Fails, in the command's own words, unless a scheduler of this kind answers.
pub fn ping(kind: SchedulerKind, head: &dyn Head, timeout: Span) -> Result<()> {
    let (program, args): (_, &[_]) = match kind {
        SchedulerKind::Gridengine => ("qconf", &["-sm"]),
        SchedulerKind::Slurm => ("scontrol", &["show", "config"]),
        SchedulerKind::Torque => ("qmgr", &["-c", "print server"]),
    };
    super::command(kind, program, timeout).args(args).text(head).map(drop)
}
