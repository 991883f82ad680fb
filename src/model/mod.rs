//! The vocabulary: plain data, with no I/O and no clock.
//!
//! A *host* is what the scheduler lists, an *instance* is what the cloud lists, and a *node* is an
//! instance of ours, with its host once it has one. A *shape* is an instance type in one pool.
//! A *slot* is the scheduler's unit of CPU, and a *seat* is one queue on one host.

mod access;
mod cause;
mod census;
mod cluster;
mod cpus;
mod edition;
mod experience;
mod finding;
mod host;
mod instance;
mod job;
#[cfg(test)]
pub mod junk;
mod limit;
mod memory;
mod pattern;
mod plan;
mod reason;
mod resource;
mod snapshot;
mod text;
mod time;
mod wish;

pub use access::*;
pub use cause::*;
pub use census::*;
pub use cluster::*;
pub use cpus::*;
pub use edition::*;
pub use experience::*;
pub use finding::*;
pub use host::*;
pub use instance::*;
pub use job::*;
pub use limit::*;
pub use memory::*;
pub use pattern::*;
pub use plan::*;
pub use reason::*;
pub use resource::*;
pub use snapshot::*;
pub use text::*;
pub use time::*;
pub use wish::*;

/// A short text that is cheap to copy: a host, queue, user or pool.
pub type Name = smol_str::SmolStr;
