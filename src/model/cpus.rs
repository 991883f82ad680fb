//! Sockets, cores and threads, for schedulers that give jobs whole cores. Counts of 0 are not set.

use serde::{Deserialize, Serialize};

/// How a host's slots lie on its processors.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Topology {
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
    /// Its threads, or 1 where a slot is a whole core.
    pub slots_per_core: u32,
}

/// What a queue allocates. No two jobs share a core in any case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allocation {
    /// A job is charged only for the slots that it asks for.
    Slots,
    #[default]
    Cores,
    Sockets,
}

/// What a job asks of each host's processors. It binds only on a host with a [`Topology`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuRequest {
    pub slots_per_task: u16,
    /// It takes at least so many, however few of its tasks are there.
    pub slots_per_host: u16,
    pub tasks_per_core: u16,
    pub tasks_per_socket: u16,
    /// The host must have so many, and the job uses no more.
    pub threads_per_core: u16,
    /// The host must have so many.
    pub sockets: u16,
    /// Likewise.
    pub cores_per_socket: u16,
    /// Left to the system.
    pub spare_cores: u16,
    /// Likewise.
    pub spare_threads: u16,
    /// It is charged for all slots of its hosts.
    pub whole_hosts: bool,
}
