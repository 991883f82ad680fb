//! Jobs whose parts start together on different hosts: nothing is bought for one part unless all can run.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Triage;
use super::ways::Kind;
use crate::model::{Cause, Job, JobId};

impl Triage<'_> {
    /// By whole job, why one of its parts can never start or cannot yet.
    pub(super) fn obstacles_of_parts(&self) -> FxHashMap<JobId, Cause> {
        let cluster = &self.snapshot.cluster;
        if cluster.tables.terms.iter().all(|terms| terms.part_of.is_none()) {
            return FxHashMap::default();
        }
        let parts = cluster.waiting.iter().filter_map(|job| Some((cluster.terms_of(job.request).part_of?, job)));
        let wholes = parts.into_group_map().into_iter();
        wholes.filter_map(|(whole, parts)| Some((whole, self.obstacle_of(&parts)?))).collect()
    }

    fn obstacle_of(&self, parts: &[&Job]) -> Option<Cause> {
        let Self { snapshot, config, fleet, prospects, fitter, .. } = self;
        if let Some(block) = parts.iter().find_map(|part| part.block()) {
            // Tasks of one array may differ in this, and do not wait for each other.
            return (!parts.iter().map(|part| part.id).all_equal()).then(|| block.into());
        }
        let (cluster, mut hosts) = (&snapshot.cluster, 0);
        for part in parts {
            let kind = Kind::new(snapshot, config, fitter, prospects, part.owner, &cluster[part.request]);
            match kind.without_shape(snapshot, config, fleet, prospects, fitter) {
                Cause::WaitsForHost => hosts += u64::from(kind.fewest_hosts(fleet, fitter)),
                cause => return Some(cause.clone()),
            }
        }
        let most = fleet.statics.len() as u64 + config.pools.iter().map(|pool| u64::from(pool.max_nodes)).sum::<u64>();
        (hosts > most).then_some(Cause::TooManyHosts { hosts, most })
    }
}
