//! Each rule on a few jobs, worked out by hand from its description. A boot takes 180 s.

use crate::sim::replay::RuleName;
use crate::sim::replay::tests::{arrival, stage};

/// The launches, the core-minutes billed, and the longest wait in seconds. Jobs are `(arrival, slots, run time)`.
fn outcome(rule: RuleName, max_cores: u32, jobs: &[(u32, u32, u32)]) -> (usize, u32, u32) {
    let jobs: Vec<_> = jobs.iter().map(|&(at, slots, run_time)| arrival(at, slots, run_time)).collect();
    let score = stage(max_cores, &[]).run(rule, &jobs, || ()).unwrap();
    assert_eq!((score.jobs_lost, score.jobs_never_started), (0, 0));
    assert!(score.peak_cores <= max_cores.into());
    (score.launches, (score.bill * 60.0).round() as u32, score.p95_wait_s as u32)
}

#[test]
fn starcluster_ends_an_idle_node_only_from_minute_45_of_its_hour() {
    assert_eq!(outcome(RuleName::StarCluster, 64, &[(0, 1, 60)]), (1, 16 * 45, 180));
    assert_eq!(outcome(RuleName::StarCluster, 64, &[(0, 1, 3600)]), (1, 16 * 105, 180));
}

#[test]
fn starcluster_adds_after_15_minutes_and_only_for_a_whole_node_of_slots() {
    assert_eq!(outcome(RuleName::StarCluster, 64, &[(0, 16, 7200), (0, 16, 60)]).2, 16 * 60 + 180);
    assert_eq!(outcome(RuleName::StarCluster, 64, &[(0, 16, 7200), (0, 15, 60)]).2, 7380);
}

#[test]
fn parallelcluster_buys_whole_nodes_for_the_pending_slots_and_ends_them_after_ten_idle_checks() {
    assert_eq!(outcome(RuleName::ParallelCluster2, 64, &[(0, 16, 60), (0, 1, 60)]), (2, 2 * 16 * 13, 180));
}

#[test]
fn cyclecloud_buys_the_smallest_shape_that_holds_a_job_and_drains_it_after_five_minutes() {
    assert_eq!(outcome(RuleName::CycleCloud, 64, &[(0, 3, 60), (0, 2, 60)]), (2, (4 + 2) * 9, 180));
    assert_eq!(outcome(RuleName::CycleCloud, 64, &[(0, 18, 60)]), (2, 32 * 9, 180));
}

#[test]
fn slurm_binds_a_job_to_its_booting_node_although_another_comes_free() {
    let jobs = [(0, 1, 30), (190, 1, 30)];
    assert_eq!(outcome(RuleName::Slurm, 64, &jobs), (2, 27, 180));
    assert_eq!(outcome(RuleName::Slurm, 64, &[(0, 18, 60)]), (18, 18 * 14, 180));
}

#[test]
fn a_fixed_cluster_has_every_core_from_the_first_job_to_the_last() {
    assert_eq!(outcome(RuleName::Fixed, 20, &[(0, 1, 60), (540, 20, 60)]), (2, 20 * 10, 0));
}
