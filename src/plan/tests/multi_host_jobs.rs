//! Jobs that span hosts.

use super::*;

const TWO_SIZES: &str = "{ name: m7i.xlarge, price: 0.2 }, { name: m7i.4xlarge, price: 0.79 }";

fn anywhere(slots: u32) -> JobSpec {
    job().spread(slots, Spread::Anywhere(1))
}

/// What is bought for `specs`, after which nothing more is.
fn bought(mut world: World, specs: impl IntoIterator<Item = JobSpec>) -> String {
    specs.into_iter().for_each(|spec| _ = world.submit(spec));
    let bought = world.plan_and_launch().bought();
    assert_eq!(world.plan().bought(), "nothing");
    bought
}

fn runs_out(world: &mut World, subnet: &str) {
    let (pool, instance_type, subnet) = ("general".into(), "m7i.xlarge".into(), Some(subnet.into()));
    let order = Order { pool, instance_type, subnet, market: Market::OnDemand, count: 1, job: None };
    let Snapshot { catalogue, now, .. } = &world.snapshot;
    crate::plan::note_refusal(&mut world.memory.health, catalogue, &order, Refusal::Capacity, "none left", *now);
}

#[test]
fn a_job_gets_its_nodes_in_one_order_that_names_it() {
    let mut world = World::new("");
    let id = world.submit(anywhere(10));
    let plan = world.plan();
    assert_eq!(plan.orders().map(|order| (order.count, order.job)).collect::<Vec<_>>(), [(3, Some(id))]);
}

#[test]
fn a_fixed_allocation_rule_decides_the_number_of_nodes() {
    assert_eq!(bought(World::new(""), [job().spread(6, Spread::PerHost(2))]), "3 m7i.xlarge");
    assert_eq!(bought(World::new(""), [job().spread(10, Spread::PerHost(5))]), "nothing");
    assert_eq!(bought(World::new(""), [anywhere(6).asks("mem=8G")]), "3 m7i.xlarge");
}

#[test]
fn the_cheapest_nodes_are_chosen_even_if_one_larger_would_hold_it() {
    assert_eq!(bought(World::with_types(TWO_SIZES), [anywhere(8)]), "2 m7i.xlarge");
    assert_eq!(bought(World::with_types(TWO_SIZES), [anywhere(16)]), "1 m7i.4xlarge");
    assert_eq!(bought(World::with_types(TWO_SIZES), [anywhere(36)]), "2 m7i.4xlarge, 1 m7i.xlarge");
}

#[test]
fn what_fills_no_large_node_goes_on_smaller_ones() {
    let types = format!("{TWO_SIZES}, {{ name: m7i.2xlarge, price: 0.398 }}");
    assert_eq!(bought(World::with_types(&types), [anywhere(44)]), "1 m7i.2xlarge, 2 m7i.4xlarge, 1 m7i.xlarge");
    assert_eq!(bought(World::with_types(&types), [anywhere(45)]), "3 m7i.4xlarge");
}

#[test]
fn jobs_share_the_room_that_they_leave_on_their_nodes() {
    assert_eq!(bought(World::new(""), [anywhere(6), anywhere(6)]), "3 m7i.xlarge");
    assert_eq!(bought(World::new(""), [anywhere(3).tasks(4)]), "3 m7i.xlarge");
    assert_eq!(bought(World::new(""), [job().spread(2, Spread::PerHost(1)).tasks(8)]), "4 m7i.xlarge");
    assert_eq!(bought(World::new(""), [job().tasks(3), anywhere(5)]), "2 m7i.xlarge");
    let small = [job().asks("mem=7G"), job().asks("mem=2G")];
    assert_eq!(bought(World::new(""), small.into_iter().chain([anywhere(6).asks("mem=1G")])), "2 m7i.xlarge");
    let alone = anywhere(6).with(|job| job.terms.exclusive = true);
    assert_eq!(bought(World::new(""), [alone, anywhere(6)]), "4 m7i.xlarge");
}

#[test]
fn under_a_cap_it_gets_all_its_nodes_or_none() {
    let mut world = World::new("budget: { max_cores: 12 }");
    let (first, second) = (world.submit(anywhere(8)), world.submit(anywhere(8)));
    let plan = world.plan();
    assert_eq!([plan.why(first), plan.why(second), plan.bought()], ["node_launching", "max_cores", "2 m7i.xlarge"]);
}

#[test]
fn its_first_nodes_stay_while_the_rest_boot() {
    let mut world = World::new("scale_down: { idle_after: 10s }");
    let id = world.submit(anywhere(12));
    world.plan_and_launch();
    world.join(0);
    world.plan();
    world.wait("5m");
    let plan = world.plan();
    assert_eq!((plan.reasons("node1"), plan.alert_codes()), (vec!["awaited"], vec![]));
    assert_eq!([plan.why(id), plan.bought()], ["node_booting", "nothing"]);
}

#[test]
fn when_other_jobs_take_its_first_node_it_gets_the_room_that_they_leave() {
    let mut world = World::new("");
    let wide = world.submit(anywhere(6));
    let small = world.submit(job().tasks(6));
    assert_eq!(world.plan_and_launch().bought(), "3 m7i.xlarge");
    world.join(0);
    (0..4).for_each(|_| world.start(small, "node1"));
    let plan = world.plan();
    assert_eq!([plan.why(wide), plan.why(small), plan.bought()], ["node_booting", "node_booting", "nothing"]);
}

#[test]
fn its_first_nodes_go_if_the_rest_cannot_be_had() {
    let mut world = World::new("scale_down: { idle_after: 10s }\nbudget: { max_cores: 8 }");
    let node = world.add_node("m7i.xlarge");
    world.submit(anywhere(12));
    world.plan();
    world.wait("10s");
    assert_eq!(world.plan().reasons(&node), ["idle"]);
}

#[test]
fn the_rest_are_bought_in_the_zone_of_the_first_unless_that_has_run_out() {
    let orders = |plan: Outcome| plan.orders().map(|it| (it.subnet.clone().unwrap(), it.count)).collect::<Vec<_>>();
    let mut world = World::new("");
    world.add_node("m7i.xlarge");
    world.snapshot.instances[0].zone = "us-east-1b".into();
    world.submit(anywhere(12));
    assert_eq!(orders(world.plan()), [("subnet-b".into(), 2)]);
    runs_out(&mut world, "subnet-b");
    assert_eq!(orders(world.plan_and_launch()), [("subnet-a".into(), 3)]);
    assert_eq!(world.plan().bought(), "nothing");
}

#[test]
fn free_slots_on_static_hosts_are_part_of_it() {
    let mut world = World::new("");
    world.add_static("static1", 6, "");
    assert_eq!(bought(world, [anywhere(10)]), "1 m7i.xlarge");
}

#[test]
fn only_its_first_host_needs_what_is_charged_per_job_or_named_as_its_master_queue() {
    let on_master = |job: &mut JobSpec| job.terms.leader_places = self::job().queues("all.q@special").terms.places;
    for spec in [anywhere(10).asks("gpu=1"), anywhere(10).with(on_master)] {
        let mut world = World::new("");
        world.add_static("plain", 4, "");
        world.add_static("special", 2, "gpu=1");
        let id = world.submit(spec);
        assert_eq!(world.plan_and_launch().bought(), "1 m7i.xlarge");
        world.join(0);
        assert_eq!(world.plan().why(id), "fits_now");
        world.run(job().slots(2), "special");
        let plan = world.plan();
        assert_eq!([plan.why(id), plan.bought()], ["waits_for_host", "nothing"]);
    }
}

#[test]
fn a_job_that_cannot_start_yet_keeps_no_other_from_free_room() {
    let mut world = World::new("");
    world.add_static("static1", 4, "");
    let (wide, small) = (world.submit(anywhere(8)), world.submit(job().tasks(4)));
    let plan = world.plan();
    assert_eq!([plan.why(wide), plan.why(small), plan.bought()], ["node_launching", "fits_now", "2 m7i.xlarge"]);
}

#[test]
fn a_placement_group_that_is_in_another_zone_sends_only_multi_host_jobs_there() {
    let mut world = World::new("pools: [{ placement_group: close }]");
    let wide = world.submit(anywhere(8));
    world.submit(job().slots(4));
    let mut refuse_the_wide_job = || {
        let plan = world.plan();
        let subnets: Vec<_> = plan.orders().map(|order| (order.job, order.subnet.clone().unwrap())).collect();
        let Snapshot { catalogue, now, .. } = &world.snapshot;
        for order in plan.orders().filter(|order| order.job.is_some()) {
            crate::plan::note_refusal(&mut world.memory.health, catalogue, order, Refusal::Placement, "in use", *now);
        }
        (subnets, plan.alert_codes())
    };
    let single = (None, "subnet-a".into());
    assert_eq!(refuse_the_wide_job(), (vec![(Some(wide), "subnet-a".into()), single.clone()], vec![]));
    assert_eq!(refuse_the_wide_job(), (vec![(Some(wide), "subnet-b".into()), single.clone()], vec![]));
    assert_eq!(refuse_the_wide_job(), (vec![single], vec!["launch_refused"]));
}
