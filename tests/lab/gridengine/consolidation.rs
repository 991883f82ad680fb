//! A steady stream of small jobs, which the scheduler would spread over all nodes for ever.

use std::collections::{BTreeSet, VecDeque};

use crate::harness::{Job, Lab};

/// The oldest job ends and a new one arrives.
fn turn_over(lab: &Lab, jobs: &mut VecDeque<Job>) {
    lab.finish(&jobs.pop_front().unwrap());
    lab.gridtide("run --once");
    let job = lab.submit("");
    job.wait_for_start();
    jobs.push_back(job);
    lab.gridtide("run --once");
}

fn hosts(jobs: &VecDeque<Job>) -> BTreeSet<String> {
    jobs.iter().map(Job::wait_for_start).collect()
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn three_overlapping_jobs_on_three_nodes_end_up_on_one() {
    let lab = Lab::gridengine();
    lab.install("pools: [{min_nodes: 3}]");
    lab.tick_until("three nodes are ready", || lab.nodes().iter().filter(|node| node.stage == "ready").count() == 3);
    // The emptiest host gets the next job, as it does by load on real machines.
    lab.run("qconf -ssconf | sed 's/^load_formula.*/load_formula -slots/' >file; qconf -Msconf file");
    lab.configure_quick("scale_down: {idle_after: 1h, consolidate: false}");
    let mut jobs: VecDeque<Job> =
        lab.registered_hosts().iter().map(|host| lab.submit(&format!("-l h={host}"))).collect();
    assert_eq!(hosts(&jobs).len(), 3);
    (0..6).for_each(|_| turn_over(&lab, &mut jobs));
    assert_eq!((hosts(&jobs).len(), lab.journal("close").len()), (3, 0));

    lab.configure_quick("scale_down: {idle_after: 1h}");
    lab.tick_until("two nodes are closed", || lab.journal("close").len() == 2);
    (0..3).for_each(|_| turn_over(&lab, &mut jobs));
    let hosts = Vec::from_iter(hosts(&jobs));
    assert_eq!(hosts.len(), 1);
    assert_eq!(lab.nodes().iter().filter(|node| node.has_reason("consolidating")).count(), 2);

    // Work that needs the room reopens one of them, and nothing is bought.
    let wide = lab.submit("-pe smp 4");
    lab.tick_until("the wide job starts", || !wide.started_on().is_empty());
    lab.finish(&wide);
    assert_eq!(lab.instances().len(), 3);

    lab.configure_quick("scale_down: {idle_after: 0s}");
    lab.tick_until("one node is left", || lab.running_hosts() == hosts);
    jobs.iter().for_each(|job| lab.finish(job));
}
