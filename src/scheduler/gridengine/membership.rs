//! Users' default projects, and what a job gets that asks for nothing.

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::GridEngine;
use super::object::words;
use crate::model::{Ask, Charge, Cluster, Name, Owner, ResourceId, UNLIMITED};

impl GridEngine {
    pub(super) fn fill_membership(&mut self, cluster: &mut Cluster, members: Vec<Owner>) -> Result<()> {
        let settings = self.cell.settings(&self.client)?;
        let projects = if settings.has_projects { self.default_projects(&members)? } else { FxHashMap::default() };
        cluster.add_members(members.into_iter().map(|it| Owner { project: projects.get(&it.user).cloned(), ..it }));

        let duration = settings.default_duration.filter(|seconds| *seconds < UNLIMITED);
        let time = duration.map(|seconds| Ask::new(ResourceId::TIME, seconds, Charge::Compared));
        // The settings may have been read again since the cluster was.
        let known = |ask: &&Ask| usize::from(ask.resource.0) < cluster.resources.len();
        let asks = settings.complexes.defaults.iter().filter(known).copied().chain(time).collect_vec();
        cluster.membership.default_asks = cluster.queues.iter().map(|queue| (queue.clone(), asks.clone())).collect();
        Ok(())
    }

    fn default_projects(&self, members: &[Owner]) -> Result<FxHashMap<Name, Name>> {
        let wanted: FxHashSet<&Name> = members.iter().map(|member| &member.user).collect();
        let users = self.client.names("-suserl")?.into_iter().filter(|user| wanted.contains(user)).collect_vec();
        let shown = self.client.show("-suser", &users)?;
        Ok(shown.iter().filter_map(|it| Some((it.name(), words(it.get("default_project")).next()?.into()))).collect())
    }
}
