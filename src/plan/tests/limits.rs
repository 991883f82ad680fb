//! No node is bought for tasks that the scheduler would not let start.

use super::*;

fn filter(facet: Facet, word: &str, each: bool) -> Filter {
    Filter { facet, pattern: Pattern::word(word), each }
}

fn slots(most: f64) -> Cap {
    Cap::new(Measure::Resource(ResourceId::SLOTS), most)
}

fn rule(filter: Filter, cap: Cap) -> Limit {
    Limit { name: "the quota".into(), filters: vec![filter], caps: vec![cap] }
}

fn limited(yaml: &str, filter: Filter, cap: Cap) -> World {
    let mut world = World::new(yaml);
    world.cluster().limits.push(rule(filter, cap).into());
    world
}

fn jobs_per_user(yaml: &str, most: f64) -> World {
    limited(yaml, filter(Facet::User, "*", true), Cap::new(Measure::Jobs, most))
}

#[test]
fn each_block_is_told_and_buys_nothing() {
    let mut world = World::new("");
    let blocks = [
        (Block::Held, "held"),
        (Block::Dependency, "dependency"),
        (Block::Error, "job_error"),
        (Block::StartTime(None), "start_time"),
        (Block::Reservation, "reservation"),
        (Block::Unseen("why".into()), "unseen_by_scheduler"),
        (Block::Other("why".into()), "scheduler_block"),
        (Block::Unreadable("what".into()), "unreadable"),
    ];
    for (block, code) in blocks {
        let id = world.submit(job().tasks(5).blocked(block));
        let plan = world.plan();
        assert_eq!([plan.why(id), plan.bought()], [code, "nothing"]);
        assert_eq!(plan.totals.eligible_slots, 0);
    }
}

#[test]
fn an_array_is_served_up_to_its_throttle_with_its_running_tasks_counted() {
    let mut world = World::new("");
    world.add_static("static1", 2, "");
    let array = world.submit(job().tasks(4_000_000_000).with(|job| job.extra.throttle = Some(6)));
    world.start(array, "static1");
    let plan = world.plan();
    assert_eq!(plan.why(array), "3999999994 array_throttle, 1 fits_now, 4 node_launching");
    assert_eq!(plan.bought(), "1 m7i.xlarge");
}

#[test]
fn a_limit_for_each_user_counts_running_jobs_and_spares_other_users() {
    let mut world = jobs_per_user("", 3.0);
    world.add_static("static1", 1, "");
    world.run(job(), "static1");
    let (alice, bob) = (world.submit(job().tasks(100)), world.submit(job().by("bob").tasks(2)));
    let plan = world.plan();
    assert_eq!([plan.why(alice), plan.why(bob)], ["98 limit, 2 node_launching", "node_launching"]);
    assert_eq!(plan.bought(), "1 m7i.xlarge");
}

#[test]
fn only_the_first_rule_that_matches_applies() {
    let mut world = World::new("");
    let rules =
        vec![rule(filter(Facet::User, "bob", false), slots(8.0)), rule(filter(Facet::User, "*", false), slots(1.0))];
    world.cluster().limits.push(LimitSet { rules });
    let ids = ["alice", "bob", "carol"].map(|user| world.submit(job().tasks(8).by(user)));
    let plan = world.plan();
    assert_eq!(ids.map(|id| plan.why(id)), ["7 limit, 1 node_launching", "node_launching", "limit"]);
}

#[test]
fn a_parallel_environments_slots_bind_only_its_jobs() {
    let mut world = limited("", filter(Facet::Environment, "smp", false), slots(6.0));
    let ids = [job().slots(4).tasks(2), job().slots(2), job().tasks(2)].map(|spec| world.submit(spec));
    let plan = world.plan();
    assert_eq!(ids.map(|id| plan.why(id)), ["1 limit, 1 node_launching", "node_launching", "node_launching"]);
    assert_eq!(plan.bought(), "2 m7i.xlarge");
}

#[test]
fn a_quota_on_a_queue_sends_the_rest_to_another() {
    let pools = "pools: [{ name: a, queues: [a.q] }, { name: b, queues: [b.q] }]";
    let mut world = limited(pools, filter(Facet::Queue, "a.q", false), slots(4.0));
    let (bound, free) = (world.submit(job().queues("a.q").tasks(9)), world.submit(job().tasks(4)));
    let plan = world.plan();
    assert_eq!([plan.why(bound), plan.why(free)], ["5 limit, 4 node_launching", "node_launching"]);
    assert_eq!(plan.orders().map(|order| (&*order.pool, order.count)).collect::<Vec<_>>(), [("a", 1), ("b", 1)]);
}

#[test]
fn a_quota_for_each_host_lessens_what_hosts_and_new_nodes_take() {
    let mut world = limited("", filter(Facet::Host, "*", true), slots(2.0));
    world.add_static("static1", 4, "");
    let (array, wide) = (world.submit(job().tasks(6)), world.submit(job().slots(3)));
    let plan = world.plan();
    assert_eq!([plan.why(array), plan.why(wide)], ["2 fits_now, 4 node_launching", "limit"]);
    assert_eq!(plan.bought(), "2 m7i.xlarge");
}

#[test]
fn a_quota_for_each_host_spreads_a_job_that_may_span_them() {
    let mut world = limited("", filter(Facet::Host, "*", true), slots(2.0));
    let id = world.submit(job().spread(4, Spread::Anywhere(1)));
    assert_eq!(world.plan_and_launch().bought(), "2 m7i.xlarge");
    world.join(0);
    let plan = world.plan();
    assert_eq!([plan.why(id), plan.bought()], ["node_booting", "nothing"]);
}

#[test]
fn the_parts_of_a_multi_host_job_count_against_a_quota_together() {
    let mut world = limited("", filter(Facet::Queue, "all.q", false), slots(6.0));
    world.add_static("static1", 4, "");
    world.add_static("static2", 4, "");
    let [wide, narrow] = [8, 6].map(|slots| world.submit(job().spread(slots, Spread::Anywhere(1))));
    let plan = world.plan();
    assert_eq!([plan.why(wide), plan.why(narrow), plan.bought()], ["limit", "fits_now", "nothing"]);
}

#[test]
fn every_job_that_a_quota_keeps_off_a_static_host_is_told_so() {
    let mut world = limited("", filter(Facet::Host, "static1", false), slots(1.0));
    world.add_static("static1", 4, "");
    let ids = [(); 3].map(|()| world.submit(job().queues("all.q@static1")));
    let plan = world.plan();
    assert_eq!(ids.map(|id| plan.why(id)), ["fits_now", "limit", "limit"]);
}

#[test]
fn licences_are_counted_for_the_whole_cluster() {
    let mut world = World::new("");
    world.cluster().shared.push(Stock::full(resources::id("licence"), 3.0));
    world.add_static("static1", 1, "");
    world.run(job().asks("licence=1"), "static1");
    let (array, greedy) = (world.submit(job().asks("licence=1").tasks(50)), world.submit(job().asks("licence=4")));
    let plan = world.plan();
    assert_eq!([plan.why(array), plan.why(greedy)], ["2 node_launching, 48 shared_resource", "no_shape_fits"]);
    assert_eq!(plan.bought(), "1 m7i.xlarge");
}

#[test]
fn a_job_that_can_start_now_takes_the_limit_before_an_earlier_one_that_cannot() {
    let mut world = jobs_per_user("", 1.0);
    world.add_static("static1", 1, "");
    let (large, small) = (world.submit(job().slots(4)), world.submit(job()));
    let plan = world.plan();
    assert_eq!([plan.why(large), plan.why(small), plan.bought()], ["limit", "fits_now", "nothing"]);
}

#[test]
fn jobs_that_wait_for_a_full_pool_leave_the_limit_to_those_that_can_have_a_node() {
    let mut world = jobs_per_user("pools: [{ name: a, queues: [a.q], max_nodes: 1 }, { name: b, queues: [b.q] }]", 1.0);
    let node = world.add_node("m7i.xlarge");
    world.run(job().slots(4).by("bob"), &node);
    let (stuck, free) = (world.submit(job().queues("a.q")), world.submit(job().queues("b.q")));
    let plan = world.plan();
    assert_eq!([plan.why(stuck), plan.why(free)], ["limit", "node_launching"]);
}
