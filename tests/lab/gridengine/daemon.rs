//! The daemon's signals, its patience with the cloud, and its end.

use super::{CONFIGURATION, add_queue};
use crate::harness::{BINARY, Lab, stdout_of, wait_until};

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

#[test]
#[ignore = "needs the lab: run tests/run"]
fn teardown_asks_waits_for_jobs_and_leaves_the_cell_as_it_was() {
    let lab = Lab::gridengine();
    add_queue(&lab, "long.q");
    lab.control("add-node static1 -s 1");
    let cell = || lab.run(&format!("{CONFIGURATION}; cat /etc/hosts"));
    let untouched = cell();
    lab.install(
        "
        scheduler: {hosts_file: /etc/hosts}
        pools:
          - {hostgroup: '@allhosts', min_nodes: 1, max_nodes: 2, submit_hosts: true}
          - {name: long, queues: [long.q], max_nodes: 2}",
    );
    let job = lab.submit("-q long.q");
    lab.tick_until("both nodes are ready", || !job.started_on().is_empty() && lab.registered_hosts().len() == 2);
    let (busy, installed) = (job.wait_for_start(), cell());

    let teardown = format!("'{BINARY}' teardown -c gridtide.yaml");
    for no in ["true", "echo", "echo no"] {
        let output = lab.try_run(&format!("{no} | {teardown}"));
        let question = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && question.contains("2 nodes of cluster lab"), "{output:?}");
    }
    assert_eq!((cell(), lab.running_instances().len()), (installed, 2));

    let mut yes = lab.spawn("teardown", "root", &format!("{teardown} <<<y"));
    wait_until("the idle node has gone", || lab.running_hosts() == [busy.clone()]);
    yes.wait_for_log(&format!("job {}", job.id));
    assert!(yes.is_running());
    lab.finish(&job);
    assert!(yes.wait().success(), "{}", yes.log());
    assert!(lab.is_at_zero());
    assert_eq!(cell(), untouched);
    assert_eq!(lab.submit("").wait_for_start(), "static1");

    stdout_of(lab.try_run(&format!("{teardown} --yes")));
    assert_eq!(cell(), untouched, "a second teardown has nothing to do");
}
