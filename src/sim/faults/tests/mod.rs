mod seeds;

use super::Rig;
use crate::model::{Memory, Span};
use crate::sim::JobSpec;

/// One pool of up to four two-core nodes, with more keys for it and for the top level.
fn rig(pool: &str, settings: &str) -> Rig {
    let pools = format!(
        "pools: [{{name: p, queues: [q], image: ami-1, max_nodes: 4, instance_types: [{{name: c2}}], {pool}}}]"
    );
    Rig::new(&format!("{pools}\n{settings}"), 0)
}

impl Rig {
    #[track_caller]
    fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        for _ in 0..500 {
            self.step().unwrap_or_else(|breach| panic!("{what}: {breach}"));
            if holds(self) {
                return;
            }
        }
        panic!("it never happened that {what}");
    }
}
