//! How a node goes, and how it is called back.

use super::queue_state;
use crate::harness::{BINARY, Lab, each, wait_until};

/// One idle node, which the next tick would remove.
fn idle_node(lab: &Lab, scale_down: &str) -> String {
    lab.install("scale_down: {idle_after: 1h}");
    let job = lab.submit("");
    lab.tick_until("the job starts", || !job.started_on().is_empty());
    lab.finish(&job);
    let host = job.wait_for_start();
    lab.gridtide("run --once");
    assert_eq!(lab.node(&host).reasons, ["idle_until"]);
    lab.configure_quick(&format!("scale_down: {{idle_after: 0s, {scale_down}}}"));
    host
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_node_on_its_way_out_is_reopened_for_new_work() {
    let lab = Lab::gridengine();
    let host = idle_node(&lab, "veto_command: '${lab}/meanwhile'");

    // A job lands after the read that found the node idle.
    let job = lab.submit("-h");
    lab.write_script(
        "meanwhile",
        &format!("qrls {0}; until qstat -u alice -s r | grep -q .; do sleep 0.2; done", job.id),
    );
    let outcomes = lab.gridtide_json("run --once")["outcomes"].take();
    assert_eq!([each(&outcomes, "/outcome"), each(&outcomes, "/objection/code")], [["stopped"], ["running_job"]]);
    assert_eq!(queue_state(&lab, &host), "");
    lab.finish(&job);

    // The removal stops half way, and leaves the host closed.
    lab.write_script("meanwhile", "");
    lab.inject("error UnauthorizedOperation --action CreateTags --times 1");
    lab.gridtide_fails(1, "run --once");
    assert_eq!([queue_state(&lab, &host), lab.node(&host).stage], ["D", "draining"]);
    let job = lab.submit("");
    assert_eq!(each(&lab.gridtide_json("run --once")["outcomes"], "/action"), ["open"]);
    assert_eq!((job.wait_for_start(), lab.instances().len()), (host.clone(), 1));

    // Closing and reopening leave an administrator's `qmod -d` as it is.
    lab.run(&format!("qmod -d all.q@{host}"));
    lab.gridtide(&format!("drain {host}"));
    lab.gridtide("run --once");
    assert!(["Dd", "dD"].contains(&&*queue_state(&lab, &host)));
    lab.gridtide(&format!("release {host}"));
    lab.gridtide("run --once");
    assert_eq!(queue_state(&lab, &host), "d");

    lab.finish(&job);
    lab.tick_until("the cluster is back at zero", || lab.is_at_zero());
    assert!(!lab.run("qconf -sq all.q -shgrp @gridtide_general").contains(&host));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_pin_outlives_the_state_and_status_shows_it() {
    let lab = Lab::gridengine();
    lab.control("add-node static1");
    lab.run("qmod -d all.q@static1");
    let host = idle_node(&lab, "");
    assert!(lab.gridtide_fails(1, "pin static1").contains("static host"));
    assert!(lab.gridtide_fails(1, "pin nowhere").contains("there is no host or instance `nowhere`"));
    assert!(lab.gridtide(&format!("unpin {host}")).contains("was not pinned"));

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

    lab.gridtide(&format!("unpin {}", lab.node(&host).instance));
    let _daemon = lab.daemon("run");
    wait_until("the node has gone", || lab.is_at_zero());
    assert_eq!(queue_state(&lab, "static1"), "d", "a static host is left alone");
}
