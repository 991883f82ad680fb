//! The `scheduler` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SiteCommand;
use super::quoted::maybe_quoted;
use crate::model::{Name, Span};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SchedulerSettings {
    pub kind: SchedulerKind,
    /// The longest that one scheduler command may take. It also applies to the commands that you configure.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    #[serde(default)]
    pub host_names: HostNames,
    /// A hosts file on the head in which gridtide keeps the names of nodes and placeholders.
    pub hosts_file: Option<PathBuf>,
    /// Unused names that resolve on the head node. Without a hosts file, gridtide gives them to its
    /// placeholders, the dummy hosts that make the scheduler accept jobs while there is no node.
    #[serde(default)]
    pub placeholder_names: Vec<Name>,
    /// A command that is run before a node is registered, and repeated until it succeeds.
    #[serde(default, skip_serializing)]
    pub before_register: Option<SiteCommand>,
    /// A command that is run after a node has left the scheduler.
    #[serde(default, skip_serializing)]
    pub after_remove: Option<SiteCommand>,
    /// For how many nodes `before_register`, `after_remove` or `scale_down.veto_command` may run at the same time.
    #[serde(default = "one", deserialize_with = "maybe_quoted")]
    pub site_commands_at_once: u32,
    /// The scheduler's record of finished jobs, where it is not in its usual place.
    pub accounting: Option<PathBuf>,
    /// Torque only: the program that places its jobs.
    pub policy_engine: Option<PolicyEngine>,
    /// Reach the head node by ssh. Commands, state, lock and hosts file are then all there.
    #[serde(default, skip_serializing)]
    pub ssh: Option<SshSettings>,
}

/// How to reach the head node. What is left out comes from ssh's own configuration.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SshSettings {
    pub host: String,
    pub user: Option<String>,
    #[serde(default, deserialize_with = "maybe_quoted")]
    pub port: Option<u16>,
    /// A private key without a passphrase. A relative path starts at the configuration file.
    pub identity_file: Option<PathBuf>,
    /// A file that holds the head's key. An unknown or changed key is always refused.
    pub known_hosts: Option<PathBuf>,
    /// For commands on the head, such as `PATH` and `SGE_ROOT`: ssh reads no login profile.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub env: BTreeMap<String, String>,
}

impl SshSettings {
    /// `destination` is `[USER@]HOST`.
    pub fn to(destination: &str) -> Self {
        let (user, host) = destination.rsplit_once('@').map_or((None, destination), |(user, host)| (Some(user), host));
        Self { host: host.into(), user: user.map(Into::into), ..Self::default() }
    }
}

fn one() -> u32 {
    1
}

fn default_timeout() -> Span {
    Span::minutes(1)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SchedulerKind {
    Slurm,
    Gridengine,
    Torque,
}

/// How much of an instance's private DNS name is its host name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HostNames {
    /// The first label, but `hosts_file` gives the full name first if the scheduler needs that.
    #[default]
    Auto,
    /// The first label.
    Short,
    /// All of it.
    Full,
}

impl HostNames {
    pub fn of(self, dns_name: &str) -> &str {
        match self {
            Self::Auto | Self::Short => dns_name.split('.').next().unwrap_or(dns_name),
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
