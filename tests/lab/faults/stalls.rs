//! Nodes that do not lead to a start.

use crate::harness::{Lab, each, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_job_that_no_new_node_takes_costs_one_node_and_shows_in_check() {
    let lab = Lab::gridengine();
    lab.install("scale_up: {start_timeout: 5s}");
    let job = lab.submit("");
    lab.tick_until("a node is bought", || !lab.instances().is_empty());
    // It is in load alarm from its first report, which nothing could have foretold.
    let host = lab.running_hosts().remove(0);
    wait_until("the node has booted", || lab.path(format!("nodes/{host}/loadavg")).exists());
    lab.control(&format!("set-load {host} 99"));
    let daemon = lab.daemon("run");
    daemon.wait_for_log("job_stalled");
    lab.wait_for_zero();
    lab.wait_for_ticks(1);

    assert_eq!((lab.instances().len(), job.started_on().len()), (1, 0));
    assert_eq!(each(&lab.gridtide_json(&format!("explain {}", job.id))["waiting"], "/cause/code"), ["stalled"]);
    let findings = String::from_utf8(lab.try_gridtide("check").stdout).unwrap();
    assert!(findings.contains(&format!("job {} did not start on the nodes", job.id)), "{findings}");
}
