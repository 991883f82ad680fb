//! Nodes that the cost policy wants ahead of the jobs.

use super::Buyer;
use crate::model::{Action, Reason};

impl Buyer<'_> {
    /// Only once every waiting job is served, and into at most half of the room that the caps leave.
    pub(super) fn launch_ahead(&mut self, lacking: &[(usize, u64)]) {
        if self.counts.iter().any(|&left| left > 0)
            || self.multi_host_jobs.iter().any(|multi_host| multi_host.progress.left > 0)
        {
            return;
        }
        for &(shape, nodes) in lacking {
            let Ok(offering) = self.best[shape].clone() else { continue };
            let nodes = nodes.min(self.caps.most_of(&offering) / 2).saturating_sub(self.unclaimed[shape]);
            if nodes > 0 {
                let order = offering.order(&self.tick.snapshot.shapes, nodes as u32, None);
                self.decided.act(Action::Launch(order), Reason::Spare);
                self.take(&[(offering, nodes)]);
            }
        }
    }
}
