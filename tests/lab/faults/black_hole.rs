//! A user's mistake and a broken host, one after the other on the same Grid Engine nodes.

use crate::harness::{Lab, each, short_name, wait_until};

/// The hosts of the failed tasks of a job.
fn failures(lab: &Lab, job: &str) -> Vec<String> {
    let hosts = lab.run(&format!("awk -F : '$6 == {job} && $12 + $13 > 0 {{ print $2 }}' cell/common/accounting || :"));
    hosts.lines().map(short_name).collect()
}

fn submit_array(lab: &Lab, command: &str) -> String {
    lab.run_as("alice", &format!("qsub -terse -b y -o /dev/null -j y -t 1-2000 {command} | cut -d . -f 1"))
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn an_array_that_fails_everywhere_quarantines_nothing_but_a_black_hole_is_closed_and_replaced() {
    let pool = |most| format!("pools: [{{min_nodes: 2, max_nodes: {most}, instance_types: [{{name: m7i.large}}]}}]");
    let lab = Lab::gridengine();
    lab.install(&pool(2));
    let daemon = lab.daemon("run");
    let nodes = lab.wait_for_nodes(2);
    let (bad, good) = (&nodes[0].host, &nodes[1].host);

    let mistake = submit_array(&lab, "/bin/false");
    wait_until("both hosts have failed many tasks", || {
        let failures = failures(&lab, &mistake);
        [bad, good].iter().all(|host| failures.iter().filter(|it| it == host).count() >= 8)
    });
    lab.wait_for_ticks(1);
    lab.configure_quick(&pool(3));
    daemon.reload();
    lab.wait_for_ticks(2);
    assert!(each(&lab.gridtide_json("plan")["waiting"], "/cause/code").contains(&"only_fails".into()));
    assert_eq!((lab.journal("quarantine").len(), lab.instances().len()), (0, 2));

    lab.gridtide("pause --launches");
    lab.run(&format!("qdel {mistake} || :"));
    wait_until("the array has gone", || lab.job_state(&mistake).is_empty());
    lab.control(&format!("black-hole {bad}"));
    let sound = submit_array(&lab, "sleep 1");
    wait_until("a host is quarantined", || !lab.journal("quarantine").is_empty());
    assert_eq!((lab.node(bad).stage, lab.node(good).stage), ("quarantined".into(), "ready".into()));
    let swallowed = each(&lab.journal("quarantine")[0]["swallowed"], "");
    assert!(
        swallowed.len() >= 5 && swallowed.iter().all(|task| task.starts_with(&format!("{sound}."))),
        "{swallowed:?}"
    );
    assert!(lab.gridtide(&format!("explain {bad}")).contains(&swallowed[0]));
    eprintln!("it swallowed {} tasks", failures(&lab, &sound).len());

    lab.run(&format!("qdel {sound} || :"));
    lab.gridtide("resume");
    wait_until("it is replaced", || lab.nodes().iter().filter(|node| node.stage == "ready").count() == 2);
    assert_eq!(lab.running_instances().len(), 3, "it is kept for inspection");
    lab.control(&format!("black-hole {bad} off"));
    lab.gridtide(&format!("release {bad}"));
    wait_until("it is released", || !lab.journal("release").is_empty());
    lab.wait_for_nodes(2);
}
