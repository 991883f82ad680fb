//! A node that swallows jobs, one that vanishes, and one that someone else has drained.

use crate::harness::slurm_conf::{BLACK_HOLES, COMPLETION_LOG, DEFAULT_MEMORY};
use crate::harness::{Job, Lab, each, wait_until};

/// The state and the reason of a node, as in `drained: repairs`.
fn condition(lab: &Lab, host: &str) -> String {
    lab.run(&format!("sinfo -h -N -n {host} -o '%T: %E'")).replace('*', "")
}

fn wait_for_state(lab: &Lab, job: &Job, state: &str) {
    wait_until(&format!("job {} is {state}", job.id), || {
        lab.run(&format!("squeue -h -t all -j {} -o %T", job.id)) == state
    });
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_black_hole_is_quarantined_and_its_neighbour_is_not() {
    let lab = Lab::slurm_with(&[BLACK_HOLES, DEFAULT_MEMORY, COMPLETION_LOG].concat());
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
    assert!(lab.gridtide(&format!("explain {}", bad.host)).contains("Jobs that ended there right after starting:"));

    lab.run("scancel -u alice");
    lab.control(&format!("black-hole {} off", bad.host));
    lab.gridtide(&format!("release {}", bad.host));
    wait_until("it is back in service", || condition(&lab, &bad.host).starts_with("idle"));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_lost_nodes_jobs_are_requeued_or_ended_and_its_name_is_used_again() {
    let lab = Lab::slurm_with(DEFAULT_MEMORY);
    lab.install("pools: [{max_nodes: 1}]");
    let _daemon = lab.daemon("run");
    let (rerun, once) = (lab.submit("--requeue"), lab.submit("--no-requeue"));
    let host = rerun.wait_for_start();
    once.wait_for_start();

    lab.control("cloud reuse-addresses");
    lab.control(&format!("cloud end {}", lab.node(&host).instance));
    wait_for_state(&lab, &once, "NODE_FAIL");
    wait_for_state(&lab, &rerun, "PENDING");
    wait_until("the tick has ended and written the journal", || !lab.journal("evict").is_empty());
    assert_eq!(each(&lab.journal("evict").into(), "/host")[0], host, "it did not wait for Slurm to notice");
    // Slurm would make it wait for two minutes.
    lab.run(&format!("scontrol update JobId={} StartTime=now", rerun.id));
    assert_eq!(rerun.wait_for_tasks(2), [host.as_str(); 2]);
    assert_eq!(lab.node(&host).instance, lab.instances()[1].id);

    rerun.release();
    wait_for_state(&lab, &rerun, "COMPLETED");
    lab.wait_for_zero();
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_drain_by_someone_else_is_neither_undone_nor_overwritten() {
    let lab = Lab::slurm_with(DEFAULT_MEMORY);
    lab.install("");
    let _daemon = lab.daemon("run");
    let (first, drain) = (lab.submit(""), "State=DRAIN Reason='new disk'");
    let host = first.wait_for_start();
    lab.run(&format!("scontrol update NodeName={host} {drain}"));

    let second = lab.submit("");
    assert_ne!(second.wait_for_start(), host, "its three free slots are no capacity");
    lab.gridtide(&format!("drain {host}"));
    wait_until("gridtide has closed it too", || lab.node(&host).stage == "draining");
    assert_eq!(condition(&lab, &host), "draining: new disk");

    lab.gridtide(&format!("pin {host}"));
    lab.finish(&first);
    lab.finish(&second);
    wait_until("the other node has gone", || lab.running_hosts() == [host.as_str()]);
    assert_eq!(condition(&lab, &host), "drained: new disk");
    lab.gridtide(&format!("unpin {host}"));
    lab.wait_for_zero();
}
