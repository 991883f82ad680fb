//! A cloud that loses replies, runs short, and takes instances away.

use serde_json::Value;

use crate::harness::{Lab, each, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_lost_reply_launches_once_and_no_capacity_leads_to_another_zone_then_market() {
    let lab = Lab::gridengine();
    lab.install("pools: [{market: prefer_spot, subnets: ['${subnet_a}', '${subnet_b}'], instance_types: [{name: m7i.xlarge, price: 0.2, slots: 1}]}]");
    let first = lab.submit("");
    lab.inject("drop-reply");
    lab.inject("hide 8");
    lab.gridtide_fails(1, "run --once");
    lab.control("cloud clear-faults");
    let _daemon = lab.daemon("run");
    first.wait_for_start();
    let launches: Value = serde_json::from_str(&lab.control("cloud launches")).unwrap();
    let tokens = each(&launches, "/ClientToken");
    assert!(tokens.iter().all(|token| *token == tokens[0] && !token.is_empty()), "{tokens:?}");
    assert_eq!(lab.instances().len(), 1);

    lab.inject(&format!("error InsufficientInstanceCapacity --subnet {}", lab.instances()[0].subnet));
    lab.submit("").wait_for_start();
    lab.inject("error InsufficientInstanceCapacity --market spot");
    lab.submit("").wait_for_start();
    let instances = lab.instances();
    assert_ne!(instances[1].subnet, instances[0].subnet);
    assert_eq!(instances.iter().map(|it| it.lifecycle == "spot").collect::<Vec<_>>(), [true, true, false]);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_jobs_of_an_ended_instance_are_rerun_or_ended_and_an_interrupted_one_is_replaced_at_once() {
    let lab = Lab::gridengine();
    lab.install("pools: [{market: prefer_spot}]");
    let _daemon = lab.daemon("run");
    let rerunnable = lab.submit("-r y");
    let host = rerunnable.wait_for_start();
    lab.run_as("alice", "touch hold-1");
    let mut pipeline = lab.spawn("pipeline", "alice", "$LAB_DIR/drmaa/submit python 1");
    wait_until("both jobs run", || lab.run("qstat -u '*' -s r | awk '$5 == \"r\"' | wc -l") == "2");

    lab.control(&format!("cloud end {}", lab.instances()[0].id));
    assert!(!pipeline.wait().success(), "its wait ends, with a failure");
    let second = rerunnable.wait_for_tasks(2).remove(1);
    assert_ne!(second, host);
    wait_until("the lost host has gone", || lab.registered_hosts() == [second.as_str()]);

    let interrupted = lab.node(&second).instance;
    lab.control(&format!("cloud interrupt {interrupted} --after 3600"));
    wait_until("a node stands by", || lab.nodes().iter().any(|node| node.has_reason("stands_by")));
    assert_eq!(lab.node(&second).stage, "draining");
    lab.control(&format!("cloud end {interrupted} --reason Server.SpotInstanceTermination"));
    rerunnable.wait_for_tasks(3);
    assert_eq!(lab.instances().len(), 3);
    rerunnable.release();
    lab.wait_for_zero();
    assert_eq!(rerunnable.finished_on().len(), 1);
}
