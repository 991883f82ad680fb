//! The slots that the pools would add.

use super::*;

fn with_atlas(yaml: &str) -> World {
    let mut world = World::new(yaml);
    world.add_group_members(&["atlas"], 1);
    world
}

fn free(world: &World) -> (u64, u64) {
    let told = world.told("atlas");
    (told.free_now, told.free_after_growth)
}

#[test]
fn an_empty_cluster_offers_all_that_its_pools_could_launch() {
    let mut world = with_atlas("pools: [{ max_nodes: 10 }]");
    assert_eq!(free(&world), (0, 40));
    assert_eq!(world.told("atlas").growth_limited_by.to_string(), "max_nodes of pool general");

    world.add_booting("m7i.xlarge");
    assert_eq!(free(&world), (0, 40));
    world.add_node("m7i.xlarge");
    world.add_static("static1", 8, "");
    assert_eq!(free(&world), (12, 48));
}

#[test]
fn the_budget_bounds_growth_and_the_shape_that_makes_most_of_it_counts() {
    let types = "[{ name: m7i.xlarge, price: 0.2 }, { name: r7i.4xlarge, price: 1.0 }]";
    let with = |budget| with_atlas(&format!("budget: {{ {budget} }}\npools: [{{ instance_types: {types} }}]"));
    assert_eq!(free(&with("")), (0, 100 * 16));
    assert_eq!(free(&with("per_hour: 2")), (0, 10 * 4));
    assert_eq!(free(&with("max_cores: 22")), (0, 20));
    assert_eq!(
        with("per_hour: 2").told("atlas").growth_limited_by,
        Bottleneck::Pools { cause: Cause::HourlyBudget { per_hour: 2.0 } }
    );
}

#[test]
fn the_schedulers_caps_bind_new_nodes_too() {
    let mut world = with_atlas("");
    world.add_static("static1", 4, "");
    world.run(job_of("atlas"), "static1");
    world.cap_group("atlas", 10);
    assert_eq!(free(&world), (3, 9));
    assert_eq!(world.told("atlas").growth_limited_by, limited_by("cap of atlas"));
}

#[test]
fn a_cap_on_each_host_thins_out_new_nodes() {
    let mut world = with_atlas("pools: [{ max_nodes: 10 }]");
    world.cap_slots("each host", vec![filter(Facet::Host, "*")], 3);
    assert_eq!(free(&world), (0, 30));
}

#[test]
fn waiting_jobs_take_their_share_of_growth_whether_or_not_it_is_bought_yet() {
    for scale_up in ["", "min_wait: 5m", "min_pending_slots: 50", "max_launches_per_tick: 1"] {
        let mut world = with_atlas(&format!("scale_up: {{ {scale_up} }}\npools: [{{ max_nodes: 10 }}]"));
        world.submit(job_of("cms").tasks(7));
        assert_eq!(free(&world), (0, 33), "{scale_up}");
        assert_eq!(world.told("cms").free_after_growth, 33, "{scale_up}");
        world.plan_and_launch();
        assert_eq!(free(&world), (0, 33), "{scale_up}");
    }
}

#[test]
fn jobs_that_wait_for_a_static_host_take_their_share_too() {
    let mut world = with_atlas("pools: [{ max_nodes: 10, wait_for_static: 10m }]");
    world.add_static("static1", 1, "");
    world.run(job_of("cms"), "static1");
    world.submit(job_of("cms").tasks(7));
    assert_eq!(free(&world), (0, 33));
}

#[test]
fn a_paused_pool_adds_nothing() {
    let mut world = with_atlas("");
    let (kind, at) = (OperatorAction::PauseLaunches { pool: None }, world.snapshot.now);
    world.snapshot.operator_requests.push(OperatorRequest { kind, by: "carol".into(), why: None, at });
    let told = world.told("atlas");
    assert_eq!((told.free_after_growth, told.estimated_response_s), (0, None));
    assert_eq!(told.growth_limited_by, Bottleneck::Pools { cause: Cause::LaunchesPaused { by: "carol".into() } });
}

#[test]
fn nothing_is_free_while_the_scheduler_takes_in_no_more_jobs() {
    let mut world = with_atlas("");
    world.add_static("static1", 4, "");
    world.submit(job_of("cms").blocked(Block::Unseen("its table is full".into())));
    assert_eq!(free(&world), (0, 0));
    assert_eq!(world.told("atlas").limited_by.to_string(), "its table is full");
}

#[test]
fn a_pool_adds_only_to_its_own_queues() {
    let world = World::new("pools: [{ max_nodes: 1 }, { name: long, queues: [long.q], max_nodes: 2 }]");
    assert_eq!(["all.q", "long.q"].map(|queue| world.told_of_queue(queue).free_after_growth), [4, 8]);
}

/// The planner is the judge: of one job more than it was told, it serves all but one.
#[test]
fn just_as_many_jobs_are_served_as_were_promised() {
    for seed in 0..60 {
        let mut dice = (1..).map(|throw: u32| (seed * 31 + throw).wrapping_mul(2_654_435_761) >> 16);
        let mut below = |bound: u32| dice.next().unwrap() % bound;
        let (cores, nodes) = (4 + below(40), below(8));
        let mut world = with_atlas(&format!("budget: {{ max_cores: {cores} }}\npools: [{{ max_nodes: {nodes} }}]"));
        world.add_static("static1", 8, "");
        world.add_static("static2", 1 + below(8), "");
        world.set_aside("static2", ["atlas", "ops"][below(2) as usize], Span::hours(below(2)));
        world.run(job_of("atlas").tasks(1 + below(3)), "static1");
        world.run(job_of("cms").tasks(1 + below(3)), "static1");
        world.submit(job_of("cms").tasks(1 + below(6)));
        world.cap_group("atlas", 1 + below(40));
        world.cap_slots("cap of all.q", vec![filter(Facet::Queue, "all.q")], 5 + below(40));

        let promised = world.told("atlas").free_after_growth as u32;
        world.submit(job_of("atlas").tasks(promised + 1));
        let plan = world.plan();
        let served = plan.verdicts.iter().filter(|(job, _, cause)| *job == 1 && cause.is_served());
        assert_eq!(served.map(|(_, tasks, _)| tasks).sum::<u32>(), promised, "seed {seed}");
    }
}
