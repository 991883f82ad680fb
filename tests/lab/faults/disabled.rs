//! A node that an administrator disables. `slurm/nodes.rs` has the same on Slurm.

use crate::harness::{Lab, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_node_that_is_disabled_in_grid_engine_is_replaced_for_min_nodes() {
    let lab = Lab::gridengine();
    lab.install("pools: [{min_nodes: 1, max_nodes: 2}]");
    let _daemon = lab.daemon("run");
    let job = lab.submit("");
    let host = job.wait_for_start();
    lab.run(&format!("qmod -d all.q@{host}"));
    wait_until("another takes its place", || lab.nodes().iter().map(|node| &node.stage).eq(["disabled", "ready"]));
    lab.finish(&job);
    assert_ne!(lab.wait_for_nodes(1)[0].host, host);
}
