//! For `keep_for_dependents`: which jobs ran on each node, and which unfinished jobs depend on them.

use itertools::Itertools;

use super::dependents::{Dependents, DependentsIndex, with_predecessors};
use super::unseen_jobs;
use crate::config::Config;
use crate::model::{Cluster, Memory, Predecessor, ScaleDownMemory};
use crate::plan::inventory::Fleet;
use crate::plan::tick::Tick;

pub fn note_dependencies(tick: &Tick<'_>, fleet: &Fleet<'_>, memory: &mut ScaleDownMemory) {
    unseen_jobs::note(tick, fleet, memory);
    let index = DependentsIndex::default();
    let dependents = Dependents::new(&fleet.host_use, &index);
    for node in &fleet.nodes {
        if node.pool.is_some_and(|pool| pool.keep_for_dependents) {
            memory.nodes.update(node.id(), |stay| match (node.host, &node.name) {
                (Some(host), _) => dependents.remember_jobs(host, stay),
                (None, Some(name)) if node.is_alive() => dependents.remember_jobs_of_deleted_host(name, stay),
                (None, _) => {}
            });
        } else if let Some(stay) = memory.nodes.get_mut(node.id()) {
            (stay.ran, stay.unseen_jobs) = Default::default();
        }
    }
    let needed = must_remember_predecessors(tick.config, tick.cluster());
    let jobs = needed.then(|| with_predecessors(tick.cluster())).into_iter().flatten();
    memory.predecessors = jobs.map(|(job, _, after)| (job, after.clone())).collect();
}

fn must_remember_predecessors(config: &Config, cluster: &Cluster) -> bool {
    cluster.quirks.forgets_met_dependencies && config.pools.iter().any(|pool| pool.keep_for_dependents)
}

/// Gives a reading's jobs back the predecessors that the scheduler has forgotten.
pub fn restore_predecessors(config: &Config, cluster: &mut Cluster, memory: &Memory) {
    if !must_remember_predecessors(config, cluster) {
        return;
    }
    let restore = |known: &[Predecessor], shown: &mut Vec<Predecessor>| {
        *shown = known.iter().chain(&*shown).unique().cloned().collect();
    };
    for job in &mut cluster.waiting {
        if let Some(known) = memory.scale_down.predecessors.get(&job.id) {
            restore(known, &mut job.extra_mut().after);
        }
    }
    for run in &mut cluster.running {
        if let Some(known) = memory.scale_down.predecessors.get(&run.job) {
            restore(known, &mut run.after);
        }
    }
}
