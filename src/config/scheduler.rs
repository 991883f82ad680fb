//! The `scheduler` section.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SiteCommand;
use crate::model::{Name, Span};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SchedulerSettings {
    pub kind: SchedulerKind,
    /// The longest that one command may take. It holds for the site's commands too.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    #[serde(default)]
    pub host_names: HostNames,
    /// A hosts file on the head in which gridtide keeps the names of nodes and placeholders.
    pub hosts_file: Option<PathBuf>,
    /// Names that resolve on the head and belong to no machine, for exact placeholders without a
    /// hosts file.
    #[serde(default)]
    pub placeholder_names: Vec<Name>,
    /// Run before a node is registered, again until it succeeds.
    #[serde(default, skip_serializing)]
    pub before_register: Option<SiteCommand>,
    /// Run after a node has left the scheduler.
    #[serde(default, skip_serializing)]
    pub after_remove: Option<SiteCommand>,
    /// The scheduler's record of finished jobs, where it is not in its usual place.
    pub accounting: Option<PathBuf>,
    /// Torque only: the program that places its jobs.
    pub policy_engine: Option<PolicyEngine>,
}

fn default_timeout() -> Span {
    Span::minutes(1)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SchedulerKind {
    Gridengine,
    Slurm,
    Torque,
}

/// How much of an instance's private DNS name is its host name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HostNames {
    /// The first label.
    #[default]
    Short,
    /// All of it.
    Full,
}

impl HostNames {
    pub fn of(self, dns_name: &str) -> &str {
        match self {
            Self::Short => dns_name.split('.').next().unwrap_or(dns_name),
            Self::Full => dns_name,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PolicyEngine {
    #[default]
    Maui,
    Moab,
    /// Torque's own `pbs_sched`.
    Builtin,
}
