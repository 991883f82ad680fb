//! gridtide on a real Slurm, from the first job to the teardown.

mod faults;
mod growth;
mod removal;

use crate::harness::{Job, Lab, wait_until};

/// Every node that Slurm knows, with gridtide's hidden ones.
fn all_nodes(lab: &Lab) -> String {
    lab.run("scontrol --future show node")
}

/// The state and the reason of a node, as in `drained: repairs`.
fn condition(lab: &Lab, host: &str) -> String {
    lab.run(&format!("sinfo -h -N -n {host} -o '%T: %E'")).replace('*', "")
}

/// The final state of each attempt at a job, from Slurm's own log.
fn endings(lab: &Lab) -> Vec<String> {
    lab.run("sed 's/.* JobState=//; s/ .*//' slurm/state/jobcomp.txt").lines().map(String::from).collect()
}

fn wait_for_state(lab: &Lab, job: &Job, state: &str) {
    wait_until(&format!("job {} is {state}", job.id), || {
        lab.run(&format!("squeue -h -t all -j {} -o %T", job.id)) == state
    });
}

/// Running jobs that each have a node to themselves, with that node.
fn occupy<const N: usize>(lab: &Lab) -> [(Job, String); N] {
    [(); N].map(|()| lab.submit("--exclusive")).map(|job| {
        let host = job.wait_for_start();
        (job, host)
    })
}

fn sorted(hosts: &[&String]) -> Vec<String> {
    let mut hosts: Vec<String> = hosts.iter().copied().cloned().collect();
    hosts.sort();
    hosts
}
