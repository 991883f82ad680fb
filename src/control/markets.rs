//! What a reading needs for jobs that are bound to a market.

use itertools::Itertools;

use super::Controller;
use crate::model::Snapshot;
use crate::plan::markets;

impl Controller {
    pub(super) fn bind_jobs_to_markets(&mut self, snapshot: &mut Snapshot) {
        let mut pools = self.config.pools.iter().filter(|pool| pool.on_demand_over.is_some()).peekable();
        if pools.peek().is_some() {
            let mut due = Vec::new();
            for pool in pools {
                let long = markets::long_jobs(pool, snapshot);
                match if long.is_empty() { Ok(long) } else { self.ports.scheduler.cannot_rerun(&long, pool) } {
                    Ok(jobs) => due.extend(jobs),
                    Err(error) => snapshot.cluster.warnings.push(format!(
                        "long jobs may get spot nodes, because it is not known which can be requeued: {error:#}"
                    )),
                }
            }
            markets::hold_for_on_demand(&self.config, &mut snapshot.cluster, due.into_iter().unique().collect());
        }
        markets::split_shapes(&self.config, snapshot);
    }
}
