//! How a request for nodes stands.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::text::clause;
use crate::model::{Name, Time, count};

#[derive(Debug, Clone, Default, Serialize)]
pub struct RequestedNodesReport {
    pub pool: Name,
    pub nodes: u32,
    /// `None` if no node is asked for.
    pub until: Option<Time>,
    /// Who made the request that stood before, and why.
    pub replaces: Option<Name>,
    /// The hosts that take jobs.
    pub ready: Vec<Name>,
    /// What keeps the others from being launched.
    pub obstacle: Option<Name>,
    /// No gridtide has ticked lately.
    pub lacks_controller: bool,
}

impl Display for RequestedNodesReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { pool, nodes, replaces, ready, .. } = self;
        let Some(until) = self.until else {
            return match replaces {
                Some(by) => {
                    write!(f, "The nodes of pool {pool} that were requested by {by} now go once they are idle.")
                }
                None => write!(f, "No nodes had been requested in pool {pool}."),
            };
        };
        writeln!(f, "Pool {pool} keeps {} until {until}, and has {} ready.", count(nodes, "node"), ready.len())?;
        if let Some(by) = replaces {
            writeln!(f, "This replaces the request by {}.", clause(by))?;
        }
        if let Some(why) = &self.obstacle {
            writeln!(f, "For now no more can be launched: {}.", clause(why))?;
        }
        if self.lacks_controller {
            writeln!(f, "No gridtide has ticked lately, and nothing is launched until `gridtide run` does.")?;
        }
        writeln!(f, "Run `gridtide launch {pool} --nodes 0` to end this sooner.")
    }
}
