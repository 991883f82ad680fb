//! Each flag's meaning, on the simulated cluster. Its nodes have 4 slots and boot in three minutes.

use clap::Parser;

use super::*;
use crate::cli::{Cli, Command};
use crate::model::Time;
use crate::sim::tests::sim;
use crate::sim::{JobSpec, Sim};

fn parse(flags: &str) -> Args {
    match Cli::parse_from(format!("gridtide loadbalance {flags}").split_whitespace()).command {
        Command::Loadbalance(args) => args,
        other => panic!("{other:?}"),
    }
}

/// In minutes from the start.
#[derive(Debug, Default, PartialEq)]
struct Story {
    launches: Vec<u64>,
    ends: Vec<u64>,
    exit: Option<u64>,
}

/// Three hours, with jobs that each fill a node: the minute of its submission, and its run time.
fn balance(flags: &str, jobs: &[(u32, u32)]) -> Story {
    let (args, sim): (_, Sim) = (parse(flags), sim(&[4], ""));
    let config = args.lay_over(&sim.world().config).unwrap();
    sim.world().config = config.into();
    let (mut controller, mut kill_cluster, start) = (sim.controller(), KillCluster::default(), sim.world().now());
    let exit = (0..180).find(|&minute| {
        sim.world().advance_to(start + Span::minutes(minute));
        for (_, minutes) in jobs.iter().filter(|(submitted, _)| *submitted == minute) {
            sim.world().submit(JobSpec::new(4, Span::minutes(*minutes)));
        }
        sim.world().dispatch();
        let tick = controller.tick().unwrap();
        args.kill_cluster && kill_cluster.is_done(&mut controller, &tick)
    });
    let (world, minute) = (sim.world(), |at: Time| (at - start).duration().as_secs() / 60);
    assert_eq!((world.jobs_lost(), world.waiting.len()), (0, 0));
    Story {
        launches: world.machines.iter().map(|machine| minute(machine.instance.launched)).collect(),
        ends: world.machines.iter().filter_map(|machine| machine.ended.map(minute)).collect(),
        exit: exit.map(u64::from),
    }
}

#[test]
fn by_default_the_first_node_comes_at_once_and_the_others_one_by_one_after_the_wait() {
    assert_eq!(balance("", &[(0, 100); 3]).launches, [0, 15, 20]);
}

#[test]
fn the_flags_set_the_wait_the_step_and_the_stabilization() {
    assert_eq!(balance("-w 300 -s 600 -a 2", &[(0, 100), (1, 100), (1, 100), (1, 100)]).launches, [0, 12, 12, 24]);
    assert_eq!(balance("--job_wait_time 300 --stabilization_time 0", &[(0, 100); 3]).launches, [0, 5, 6]);
}

#[test]
fn an_idle_node_goes_only_late_in_each_of_its_hours() {
    for (flags, run_time, ends) in
        [("", 5, &[45][..]), ("", 50, &[53]), ("", 57, &[105]), ("-k 20", 5, &[20]), ("-k 60", 5, &[])]
    {
        assert_eq!(balance(flags, &[(0, run_time)]).ends, ends, "`{flags}` and a job of {run_time} minutes");
    }
}

#[test]
fn the_limits_count_the_head() {
    assert_eq!(balance("-m 3 -a 9", &[(0, 30); 4]).launches, [0, 0]);
    assert_eq!(balance("-n 2", &[]), Story { launches: vec![0], ..Story::default() });
    let refusal = parse("-n 5 -m 3").lay_over(&sim(&[4], "").world().config).unwrap_err();
    assert!(refusal.to_string().contains("--min_nodes is 5"));
}

#[test]
fn kill_cluster_serves_the_queue_then_drains_at_once_and_exits() {
    assert_eq!(balance("-K -n 3", &[(0, 10)]), Story { launches: vec![0], ends: vec![14], exit: Some(15) });
    assert_eq!(balance("-K", &[]).exit, Some(1));
}

#[test]
fn kill_cluster_serves_work_that_comes_during_the_drain() {
    let story = balance("-K -w 0 -s 0", &[(0, 10), (15, 10)]);
    assert_eq!(story, Story { launches: vec![0, 16], ends: vec![14, 30], exit: Some(31) });
}
