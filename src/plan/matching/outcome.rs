//! What becomes of waiting tasks, and of the nodes that they count on.

use rustc_hash::FxHashMap;

use crate::model::{JobId, Verdicts};

#[derive(Default)]
pub struct Outcome {
    pub verdicts: Verdicts,
    pub claims: Claims,
    /// The new nodes that cannot take the jobs that claim them, as indices into the fleet's nodes.
    pub unfit_nodes: Vec<usize>,
}

/// A waiting job that can use a node.
#[derive(Debug, Clone, Copy)]
pub struct Claim {
    pub job: JobId,
    /// The job has all that it needs, so it should start there by itself.
    pub ready: bool,
}

/// By index into the fleet's nodes. The first job to claim a node speaks for it.
#[derive(Debug, Default)]
pub struct Claims(FxHashMap<usize, Claim>);

impl Claims {
    pub fn add(&mut self, node: Option<usize>, claim: Claim) {
        node.map(|node| self.0.entry(node).or_insert(claim));
    }

    /// These jobs wait for nodes that are coming, whatever room they have already.
    pub fn postpone(&mut self, waits: impl Fn(JobId) -> bool) {
        self.0.values_mut().filter(|claim| waits(claim.job)).for_each(|claim| claim.ready = false);
    }

    pub fn of(&self, node: usize) -> Option<Claim> {
        self.0.get(&node).copied()
    }
}
