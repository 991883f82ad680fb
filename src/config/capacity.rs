//! The `capacity` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Name, Span};

/// What `gridtide capacity` reports.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CapacitySettings {
    /// The free slots that the `ldif` and `vomaxjobs` formats give.
    pub publish: Publish,
    /// The scheduler's cycle. An estimated response time is at least half of it, and a worst response time at
    /// least all of it.
    pub cycle_time: Span,
    /// The virtual organisations (VOs), by name. A group that none of them lists is a VO of its own.
    pub vos: BTreeMap<Name, Vo>,
    /// The files with the GLUE entries that the `ldif` format reports on.
    pub static_ldif: Vec<PathBuf>,
}

impl Default for CapacitySettings {
    fn default() -> Self {
        Self { publish: Publish::AfterGrowth, cycle_time: Span::minutes(1), vos: BTreeMap::new(), static_ldif: vec![] }
    }
}

impl CapacitySettings {
    pub fn vo_of<'a>(&'a self, group: &'a Name) -> &'a Name {
        self.vos.iter().find(|(_, vo)| vo.groups.contains(group)).map_or(group, |(name, _)| name)
    }

    /// Every name here that may be a Unix group's.
    pub fn group_names(&self) -> impl Iterator<Item = &Name> {
        self.vos.iter().flat_map(|(name, vo)| vo.groups.iter().chain([name]))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Publish {
    /// What could start at once.
    Now,
    /// What could start at once, and what new nodes could add.
    AfterGrowth,
}

/// A virtual organisation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Vo {
    /// The Unix groups of its jobs, besides one of its own name.
    pub groups: Vec<Name>,
    /// The queues that it submits to. By default, all.
    pub queues: Vec<Name>,
}
