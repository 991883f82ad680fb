//! The scheduler's caps on what may run at once. The planner counts their use from running jobs.

use serde::{Deserialize, Serialize};

use super::{Name, Pattern, ResourceId};

/// A list of rules of which only the first that matches a job applies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LimitSet {
    pub rules: Vec<Limit>,
}

impl From<Limit> for LimitSet {
    fn from(limit: Limit) -> Self {
        Self { rules: vec![limit] }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// What an administrator would look up, such as `maxujobs` or `peruser/1`.
    pub name: Name,
    pub filters: Vec<Filter>,
    pub caps: Vec<Cap>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub facet: Facet,
    pub pattern: Pattern,
    /// Each matching user, queue or host has the cap to itself, instead of sharing it.
    pub each: bool,
}

/// The side of a job that a filter looks at. A job that lacks that side matches no word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    /// A word that starts with `@` stands for the users of that Unix group.
    User,
    Group,
    Project,
    Qos,
    Environment,
    Queue,
    /// Words match the host's name or any of its groups.
    Host,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub measure: Measure,
    pub most: f64,
    /// Makes `most` a multiple of the host's total of this resource, as in `slots=$num_proc`.
    pub times: Option<ResourceId>,
}

impl Cap {
    pub fn new(measure: Measure, most: f64) -> Self {
        Self { measure, most, times: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// Each task of an array is a job.
    Jobs,
    Hosts,
    /// A resource that is only compared is capped for each job; any other, for all together.
    Resource(ResourceId),
}
