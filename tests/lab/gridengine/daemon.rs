//! The daemon's signals, and its patience with the cloud.

use crate::harness::{Lab, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_daemon_reloads_outlives_errors_and_finishes_its_step() {
    let lab = Lab::gridengine();
    lab.install("");
    let mut daemon = lab.daemon("run");
    daemon.wait_for_log("watches cluster");

    lab.configure_quick("pools: [{min_nodes: 2, max_node: 3}]");
    daemon.signal("HUP");
    daemon.wait_for_log("did you mean `max_nodes`?");
    lab.configure_quick("cluster: renamed\npools: [{min_nodes: 2}]");
    daemon.signal("HUP");
    daemon.wait_for_log("cluster cannot change");
    let job = lab.submit("");
    job.wait_for_start();
    assert_eq!(lab.instances().len(), 1, "the old file is in force");

    lab.inject("error UnauthorizedOperation --action *");
    daemon.wait_for_log("UnauthorizedOperation");
    lab.control("cloud clear-faults");
    daemon.wait_for_log("ticks succeed again");
    lab.inject("error UnauthorizedOperation --action TerminateInstances");
    lab.finish(&job);
    daemon.wait_for_log("could not remove");
    lab.control("cloud clear-faults");
    lab.wait_for_zero();

    let launches = || lab.calls().iter().filter(|call| *call == "RunInstances").count();
    lab.inject("stall 5");
    lab.configure_quick("pools: [{min_nodes: 2}]");
    daemon.reload();
    wait_until("a launch is under way", || launches() == 2);
    daemon.signal("TERM");
    assert!(daemon.wait().success());
    let launch = lab.journal("launch").pop().unwrap();
    assert_eq!((launch["outcome"].as_str(), launch["count"].as_u64()), (Some("launched"), Some(2)));
    assert_eq!(lab.running_instances().len(), 2, "stopping leaves the nodes");
}
