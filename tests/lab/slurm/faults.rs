//! A controller that is away, a node that swallows jobs, and one that vanishes.

use std::fs;

use serde_json::Value;

use super::{condition, occupy, sorted, wait_for_state};
use crate::harness::{Lab, each, wait_until};

fn wait_for_failed_reads(lab: &Lab, count: usize) {
    let last = || {
        let state = fs::read(lab.path("state/state.json")).unwrap();
        serde_json::from_slice::<Value>(&state).unwrap()["last_failed_read"].take()
    };
    for _ in 0..count {
        let before = last();
        wait_until("a read fails", || last() != before);
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn nothing_is_ended_while_the_controller_is_frozen_or_stopped() {
    let lab = Lab::slurm();
    lab.install("");
    let mut daemon = lab.daemon("run");
    let [(long, busy)] = occupy(&lab);
    let reload = |changes: &str| {
        lab.configure_quick(changes);
        daemon.signal("HUP");
    };

    for (away, back) in [("freeze", "thaw"), ("stop", "start")] {
        reload("scale_down: {idle_after: 1h}");
        let [(short, idle)] = occupy(&lab);
        lab.finish(&short);
        lab.control(&format!("master {away}"));
        let calls = lab.mutating_calls();
        reload("{scale_down: {idle_after: 0s}, lost_nodes: {grace: 10s}, pools: [{boot_timeout: 10s}]}");
        wait_for_failed_reads(&lab, 3);
        assert_eq!((lab.running_hosts(), lab.mutating_calls()), (sorted(&[&busy, &idle]), calls));

        lab.control(&format!("master {back}"));
        wait_until("the idle node goes", || lab.running_hosts() == [busy.as_str()]);
    }
    lab.finish(&long);
    lab.wait_for_zero();
    assert!(daemon.is_running());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_black_hole_is_quarantined_and_its_neighbour_is_not() {
    let lab = Lab::slurm();
    lab.install("pools: [{min_nodes: 2, max_nodes: 2}]");
    let _daemon = lab.daemon("run");
    let nodes = lab.wait_for_nodes(2);
    let (bad, good) = (&nodes[0], &nodes[1]);

    lab.control(&format!("black-hole {}", bad.host));
    lab.run_as("alice", "sbatch -a 1-1000 -c 2 -o /dev/null --wrap 'sleep 1'");
    wait_until("the black hole is closed", || condition(&lab, &bad.host) == "drained: gridtide.1: closed");
    let failures = || lab.run("grep -c JobState=FAILED slurm/state/jobcomp.txt");
    let swallowed = failures();
    lab.wait_for_ticks(3);
    assert_eq!(failures(), swallowed);
    assert_eq!(each(&lab.journal("quarantine").into(), "/host"), [bad.host.as_str()]);
    assert_eq!((lab.node(&bad.host).stage, lab.node(&good.host).stage), ("quarantined".into(), "ready".into()));
    assert!(lab.gridtide(&format!("explain {}", bad.host)).contains("It swallowed:"));

    lab.run("scancel -u alice");
    lab.control(&format!("black-hole {} off", bad.host));
    lab.gridtide(&format!("release {}", bad.host));
    wait_until("it is back in service", || condition(&lab, &bad.host) == "idle: none");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_lost_nodes_jobs_are_requeued_or_ended_and_its_name_is_used_again() {
    let lab = Lab::slurm();
    lab.install("pools: [{max_nodes: 1}]");
    let _daemon = lab.daemon("run");
    let (rerun, once) = (lab.submit("--requeue"), lab.submit("--no-requeue"));
    let host = rerun.wait_for_start();
    once.wait_for_start();

    lab.control("cloud reuse-addresses");
    lab.control(&format!("cloud end {}", lab.node(&host).instance));
    wait_for_state(&lab, &once, "NODE_FAIL");
    wait_for_state(&lab, &rerun, "PENDING");
    assert_eq!(each(&lab.journal("evict").into(), "/host")[0], host, "it did not wait for Slurm to notice");
    // Slurm would make it wait for two minutes.
    lab.run(&format!("scontrol update JobId={} StartTime=now", rerun.id));
    assert_eq!(rerun.wait_for_tasks(2), [host.as_str(); 2]);
    assert_eq!(lab.node(&host).instance, lab.instances()[1].id);

    rerun.release();
    wait_for_state(&lab, &rerun, "COMPLETED");
    lab.wait_for_zero();
}
