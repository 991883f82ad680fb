//! What stands in the way of a removal: an administrator's word, and a reservation.

use crate::harness::{BINARY, Lab, each};
use crate::stories::second_read::idle_node;

/// The state letters of a host's instance of `all.q`, such as `d`.
fn queue_state(lab: &Lab, host: &str) -> String {
    lab.run(&format!("qhost -q -h {host} | awk '$1 == \"all.q\" {{ print $4 }}'"))
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_pin_outlives_the_state_and_a_disabled_queue_stays_disabled() {
    let lab = Lab::gridengine();
    lab.control("add-node static1");
    lab.run("qmod -d all.q@static1");
    let host = idle_node(&lab, "");
    assert!(lab.gridtide_fails(1, "pin static1").contains("static host"));
    assert!(lab.gridtide_fails(1, "pin nowhere").contains("there is no host or instance `nowhere`"));
    assert!(lab.gridtide(&format!("unpin {host}")).ends_with("is not pinned."));

    lab.gridtide(&format!("pin {host} --why 'ticket 7'"));
    lab.run("rm -r state");
    lab.gridtide("run --once");
    lab.submit("-h -t 1-3");
    let status = lab.gridtide("status");
    for part in ["Cluster lab: 1 node and 1 static host", "0.20 an hour", "is pinned by", "ticket 7", "it is held"] {
        assert!(status.contains(part), "{part}:\n{status}");
    }
    for command in ["status", "plan --format json"] {
        let output = lab.try_run(&format!("set -o pipefail; '{BINARY}' {command} -c gridtide.yaml | true"));
        assert!(output.status.success() && output.stderr.is_empty(), "a closed pipe: {output:?}");
    }

    lab.run(&format!("qmod -d all.q@{host}"));
    lab.gridtide(&format!("drain {host}"));
    lab.gridtide("run --once");
    assert!(["Dd", "dD"].contains(&&*queue_state(&lab, &host)));
    lab.gridtide(&format!("release {host}"));
    lab.gridtide("run --once");
    assert_eq!(queue_state(&lab, &host), "d");

    lab.gridtide(&format!("unpin {}", lab.node(&host).instance));
    lab.tick_until("the node has gone", || lab.is_at_zero());
    assert_eq!(queue_state(&lab, "static1"), "d", "a static host is left alone");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_lost_node_with_a_reservation_gives_up_its_jobs() {
    let lab = Lab::gridengine();
    lab.install("");
    let job = lab.submit("-r n");
    lab.tick_until("the job starts", || !job.started_on().is_empty());
    let node = lab.nodes().remove(0);
    lab.run(&lab.scheduler.reserve_in_2037("future", &node.host));

    lab.control(&format!("cloud end {}", node.instance));
    assert_eq!(each(&lab.gridtide_json("run --once")["outcomes"], "/action"), ["evict", "save_console"]);
    assert_eq!(lab.job_state(&job.id), "");
    lab.gridtide("run --once");
    assert_eq!(lab.node(&node.host).reasons, ["instance_gone", "reservation"]);
    lab.run(&lab.scheduler.delete_reservation("future"));
    lab.tick_until("its host has gone", || lab.is_at_zero());
}
