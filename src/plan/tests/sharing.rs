//! A flood starves nobody.

use super::*;

#[test]
fn the_last_job_of_a_long_queue_is_considered() {
    let mut world = World::with_types("{ name: m7i.xlarge, price: 0.2 }, { name: g5.xlarge, price: 1 }");
    (0..20_000).for_each(|_| _ = world.submit(job().slots(5)));
    world.submit(job().asks("gpu=1"));
    assert_eq!(world.plan().bought(), "1 g5.xlarge");
}

#[test]
fn the_only_node_under_a_cap_goes_to_the_short_queue() {
    let pools = "pools: [{ name: a, queues: [long.q] }, { name: b, queues: [short.q] }]";
    let mut world = World::new(&format!("budget: {{ max_cores: 4 }}\n{pools}"));
    (0..100).for_each(|_| _ = world.submit(job().queues("long.q").tasks(1000)));
    let short = world.submit(job().queues("short.q"));
    assert_eq!(world.plan().why(short), "node_launching");
}

#[test]
fn users_get_equal_shares_of_a_cap_with_what_they_run_counted() {
    let mut world = World::new("pools: [{ max_nodes: 6 }]");
    for _ in 0..2 {
        let node = world.add_node("m7i.xlarge");
        world.run(job().slots(4), &node);
    }
    let ids = ["alice", "bob"].map(|user| world.submit(job().by(user).tasks(100)));
    let plan = world.plan();
    assert_eq!(ids.map(|id| plan.why(id)), ["96 max_nodes, 4 node_launching", "88 max_nodes, 12 node_launching"]);
}

#[test]
fn where_max_nodes_binds_the_nodes_are_larger() {
    let types = "instance_types: [{ name: m7i.xlarge, price: 0.2 }, { name: m7i.4xlarge, price: 0.9 }]";
    for (max_nodes, bought) in
        [(8, "8 m7i.xlarge"), (5, "1 m7i.4xlarge, 4 m7i.xlarge"), (2, "2 m7i.4xlarge"), (1, "1 m7i.4xlarge")]
    {
        let mut world = World::new(&format!("pools: [{{ max_nodes: {max_nodes}, {types} }}]"));
        world.submit(job().tasks(32));
        assert_eq!(world.plan().bought(), bought);
    }
}

#[test]
fn the_room_under_max_nodes_is_used_for_the_cheaper_shape() {
    let types = "instance_types: [{ name: c7i.2xlarge, price: 0.357 }, { name: r7i.4xlarge, price: 1.0584 }]";
    let mut world = World::new(&format!("pools: [{{ max_nodes: 8, {types} }}]"));
    world.submit(job().tasks(72));
    assert_eq!(world.plan().bought(), "7 c7i.2xlarge, 1 r7i.4xlarge");
}

#[test]
fn a_wide_job_that_only_waits_for_jobs_to_end_drains_no_node() {
    let mut world = World::new("pools: [{ max_nodes: 3 }]");
    for _ in 0..2 {
        let node = world.add_node("m7i.xlarge");
        world.run(job().slots(4), &node);
    }
    let wide = world.submit(job().spread(12, Spread::PerHost(4)));
    world.wait("1h");
    let plan = world.plan();
    assert_eq!((plan.why(wide), plan.did()), ("max_nodes".into(), vec![]));
}

#[test]
fn no_node_is_drained_for_a_wide_job_while_the_rest_of_its_hosts_are_joining() {
    let mut world = World::new("pools: [{ max_nodes: 2 }]");
    let first = world.add_node("m7i.xlarge");
    (0..2).for_each(|_| _ = world.submit(job().spread(8, Spread::PerHost(4))));
    world.plan();
    world.wait("1h");
    assert_eq!(world.plan_and_launch().bought(), "1 m7i.xlarge");
    let joining = world.join(1);
    (joining.half_registered, joining.offer) = (true, Offer::default());
    assert_eq!(world.plan().reasons(&first), ["awaited"]);
}

#[test]
fn a_node_is_drained_for_a_job_that_none_under_the_cap_can_run_and_the_room_is_kept() {
    let mut world = World::new(
        "budget: { max_cores: 4 }
pools: [{ instance_types: [{ name: m7i.xlarge, price: 0.2 }, { name: g5.xlarge, price: 1 }] }]",
    );
    let node = world.add_node("m7i.xlarge");
    world.run(job().slots(4), &node);
    world.submit(job().tasks(1000));
    let gpu = world.submit(job().asks("gpu=1"));
    assert_eq!(world.plan().reasons(&node), ["running_job"]);
    world.wait("15m");
    let plan = world.plan();
    assert_eq!((plan.did(), plan.reasons(&node)), (vec!["close"], vec!["running_job", "making_room"]));

    world.cluster().running.clear();
    world.remove_all();
    let plan = world.plan();
    assert_eq!([plan.why(gpu), plan.bought()], ["node_launching", "1 g5.xlarge"]);
}
