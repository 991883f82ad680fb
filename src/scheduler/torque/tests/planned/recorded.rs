//! Real output. What was true in each scenario is in `tests/recorded/torque/README.md`.

use super::*;

fn tick(scenario: &'static str, queues: &str) -> Tick {
    Planner::new(queues, |command| Ok(replay(scenario, command))).tick()
}

#[test]
fn each_waiting_job_of_a_mixed_queue_has_its_cause() {
    let tick = tick("jobs-mixed", "batch");
    let expected = [
        (304, "node_launching"),
        (305, "node_launching"),
        (306, "held"),
        (307, "waits_for_host"),
        (308, "scheduler_block"),
        (309, "no_shape_fits"),
        (310, "no_shape_fits"),
        (312, "held"),
        (313, "dependency"),
        (314, "start_time"),
        (316, "held"),
    ];
    assert_eq!(expected.map(|(job, _)| (job, tick.cause(job).code())), expected);
    assert_eq!(tick.nodes_bought(), 3 + 8);
}

#[test]
fn a_throttled_array_buys_nothing_and_a_wide_one_buys_for_each_member() {
    let tick = tick("array", "batch");
    assert_eq!(tick.causes(317), [(95, Cause::ArrayThrottle { most: 5 })]);
    assert_eq!(tick.causes(318), [(4, Cause::NodeLaunching)]);
    assert_eq!(tick.nodes_bought(), 4 * 3 - 1, "one host is idle");
}

#[test]
fn a_deferred_job_gets_its_nodes_and_is_not_released_before_they_come() {
    let tick = tick("deferred", "batch");
    assert_eq!((tick.cause(84), tick.actions(), tick.nodes_bought()), (Cause::NodeLaunching, vec!["launch"], 2));
}

#[test]
fn jobs_at_a_cap_are_told_which_and_buy_nothing() {
    // Whether or not a pool serves their queues.
    let ticks = [tick("caps", "batch, capped, maxrun"), tick("caps", "batch")];
    let expected = [
        (331, "GROUPCFG[atlas] MAXPROC"),
        (332, "GROUPCFG[cms] MAXJOB"),
        (333, "GROUPCFG[atlas] MAXPROC"),
        (334, "GROUPCFG[cms] MAXJOB"),
        (336, "CLASSCFG[capped] MAXPROC"),
        (337, "CLASSCFG[capped] MAXPROC"),
        (339, "max_running of maxrun"),
    ];
    for tick in ticks {
        assert_eq!(expected.map(|(job, _)| tick.cause(job)), expected.map(|(_, cap)| limit(cap)));
        assert_eq!(tick.nodes_bought(), 0);
    }
}

#[test]
fn a_routing_queue_buys_only_for_what_its_destination_admits() {
    let tick = tick("routing", "route, stopped");
    assert_eq!((tick.cause(321), tick.nodes_bought()), (Cause::NodeLaunching, 1));
    assert_eq!([322, 323, 324].map(|job| tick.cause(job)), [(); 3].map(|()| limit("max_queuable of feed")));
    assert_eq!(tick.cause(326), Cause::QueueClosed { queue: "stopped".into(), state: QueueState::Disabled });
}

#[test]
fn cores_that_are_reserved_for_others_are_no_supply() {
    let tick = tick("reservations", "batch");
    assert_eq!((tick.cause(340), tick.nodes_bought()), (Cause::NodeLaunching, 1));
    assert!(tick.reasons("tqn3").contains(&"reservation"));
}

#[test]
fn a_suspended_job_is_told_of_its_preemptor_and_buys_nothing() {
    let preempted = tick("suspended", "batch, low, debug");
    assert_eq!(preempted.cause(292).to_string(), "it is suspended: job 293 preempted it and still runs on tqn1");
    assert_eq!(preempted.nodes_bought(), 0);
    assert_eq!(tick("only-suspended", "batch").reasons("tqn1"), ["static", "suspended_job"]);
}
