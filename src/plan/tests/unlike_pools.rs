//! Pools that differ in priority, thresholds, patience and hours.

use super::*;

/// The first is dearer for each slot.
fn two_pools(first: &str, second: &str) -> World {
    World::new(&format!(
        "pools:
         - {{ name: first, priority: 1, instance_types: [{{ name: r7i.xlarge, price: 0.3 }}], {first} }}
         - {{ name: second, instance_types: [{{ name: m7i.xlarge, price: 0.2 }}], {second} }}"
    ))
}

#[test]
fn a_pool_of_higher_priority_is_used_up_first_whatever_it_costs() {
    let mut world = two_pools("max_nodes: 2", "");
    world.submit(job().tasks(8));
    assert_eq!(world.clone().plan().bought(), "2 r7i.xlarge");
    world.submit(job().tasks(4));
    assert_eq!(world.plan().bought(), "1 m7i.xlarge, 2 r7i.xlarge");
}

#[test]
fn a_later_pool_takes_over_from_a_paused_one_but_not_from_one_that_waits_for_its_thresholds() {
    let mut world = two_pools("min_wait: 1m", "");
    let id = world.submit(job());
    let plan = world.plan();
    assert_eq!((plan.bought(), plan.why(id)), ("nothing".into(), "below_min_wait".into()));

    let (mut paused, kind) = (world.clone(), OperatorAction::PauseLaunches { pool: Some("first".into()) });
    paused.snapshot.operator_requests.push(OperatorRequest {
        kind,
        by: "root".into(),
        why: None,
        at: world.snapshot.now,
    });
    assert_eq!(paused.plan().bought(), "1 m7i.xlarge");
    world.wait("1m");
    assert_eq!(world.plan().bought(), "1 r7i.xlarge");
}

#[test]
fn a_multi_host_job_follows_priority_too() {
    let mut world = two_pools("", "");
    world.submit(job().spread(8, Spread::PerHost(4)));
    assert_eq!(world.plan().bought(), "2 r7i.xlarge");
}

#[test]
fn each_pool_has_its_own_idle_time() {
    let mut world = two_pools("idle_after: 1h", "idle_after: 1m");
    let nodes = ["r7i.xlarge", "m7i.xlarge"].map(|kind| world.add_node(kind));
    world.plan();
    world.wait("1m");
    let plan = world.plan();
    assert_eq!(nodes.map(|node| plan.reasons(&node)), [["idle_until"], ["idle"]]);
}

#[test]
fn only_a_job_that_a_static_host_could_run_waits_for_one() {
    let mut world = World::new("pools: [{ wait_for_static: 10m }]");
    world.add_static("static1", 2, "");
    world.run(job().tasks(2), "static1");
    let (small, large) = (world.submit(job()), world.submit(job().slots(4)));
    let plan = world.plan_and_launch();
    assert_eq!([plan.why(small), plan.why(large)], ["waits_for_static", "node_launching"]);
    world.wait("10m");
    let plan = world.plan();
    assert!(!plan.why(small).contains("static") && plan.bought() == "1 m7i.xlarge", "{}", plan.says(small));
}

#[test]
fn a_pool_that_the_scheduler_does_not_guard_buys_nothing_and_takes_no_new_work() {
    let mut world = World::new("pools: [{ users: [alice] }]");
    let node = world.add_node("m7i.xlarge");
    world.run(job(), &node);
    world.cluster().unenforced.insert("general".into(), "the fix".into());
    let id = world.submit(job());
    let plan = world.plan();
    assert_eq!(
        (plan.did(), plan.why(id), plan.alert_codes()),
        (vec!["close"], "not_enforced".into(), vec!["not_enforced"])
    );
}

#[test]
fn warm_nodes_follow_the_hours_of_their_time_zone() {
    // The world starts on a Thursday, at seven in the morning in New York.
    let mut world = World::new(
        "pools:
         - idle_after: 0s
           schedule: { time_zone: America/New_York, periods: [{ days: mon-fri, from: '08:00', to: '18:00', min_nodes: 1 }] }",
    );
    assert_eq!(world.plan().bought(), "nothing");
    world.wait("1h");
    assert_eq!(world.plan_and_launch().bought(), "1 m7i.xlarge");
    world.join(0);
    world.wait("599m");
    assert_eq!(world.plan().reasons("node1"), ["min_nodes"]);
    world.wait("1m");
    assert_eq!(world.plan().reasons("node1"), ["idle"]);
    world.wait("2d");
    assert_eq!(world.plan().reasons("node1"), ["idle"], "Saturday");
}
