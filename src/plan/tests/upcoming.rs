//! Launching one boot ahead of a job that may start at a known time. A boot is taken to last three minutes.

use std::sync::Arc;

use super::*;

fn starting_in(world: &World, span: &str) -> JobSpec {
    job().blocked(Block::StartTime(Some(world.snapshot.now + span.parse::<Span>().unwrap())))
}

fn after(predecessor: JobId) -> JobSpec {
    job().blocked(Block::Dependency).with(|job| job.extra.after = vec![Predecessor::Id(predecessor)])
}

/// `node1` is filled by a job that has three minutes left.
fn with_ending_job(spec: JobSpec) -> (World, JobId) {
    let mut world = World::new("scale_down: { idle_after: 0s }");
    let node = world.add_node("m7i.xlarge");
    let job = world.run(spec.asks("h_rt=1h"), &node);
    world.plan();
    world.wait("57m");
    (world, job)
}

#[test]
fn a_node_is_launched_one_boot_before_a_start_time_and_kept_however_fast_it_boots() {
    let mut world = World::new("scale_down: { idle_after: 0s }\nscale_up: { start_timeout: 1m }");
    let (job, noon) = (world.submit(starting_in(&world, "1h")), world.snapshot.now);
    let plan = world.plan();
    assert_eq!((plan.did(), plan.wake_at), (vec![], Some(noon + Span::seconds(3600 - 190))));
    world.wait("57m");
    let plan = world.plan_and_launch();
    assert_eq!((plan.bought(), plan.why(job)), ("1 m7i.xlarge".into(), "start_time".into()));
    assert_eq!(plan.actions[0].reason.to_string(), "job 1 is expected to need it at 2026-01-15T13:00:00Z");
    assert_eq!(world.plan().bought(), "nothing");
    world.wait("10s");
    world.join(0);
    for _ in 0..17 {
        let plan = world.plan();
        assert_eq!((plan.did(), plan.reasons("node1"), plan.alert_codes()), (vec![], vec!["upcoming"], vec![]));
        world.wait("10s");
    }

    let (mut postponed, mut stuck) = (world.clone(), world.clone());
    world.cluster().waiting[0].extra = None;
    let plan = world.plan();
    assert_eq!((plan.reasons("node1"), plan.alert_codes()), (vec!["awaited"], vec![]));
    postponed.cluster().waiting[0].extra_mut().block = Some(Block::StartTime(Some(noon + Span::hours(2))));
    assert_eq!(postponed.plan().did(), ["remove"]);
    stuck.wait("5m");
    assert_eq!((stuck.plan().did(), stuck.memory.scale_up.launched_ahead.len()), (vec!["remove"], 0));
}

#[test]
fn upcoming_jobs_use_the_room_that_others_leave_and_take_none_from_them() {
    for (max_nodes, tasks, bought, for_upcoming) in [(9, 2, 1, 0), (9, 3, 2, 1), (1, 9, 1, 0)] {
        let mut world = World::new(&format!("pools: [{{ max_nodes: {max_nodes} }}]"));
        world.submit(starting_in(&world, "1m").tasks(tasks));
        let now = world.submit(job().tasks(2).by("bob"));
        let plan = world.plan_and_launch();
        assert_eq!((plan.bought(), plan.why(now)), (format!("{bought} m7i.xlarge"), "node_launching".into()));
        assert_eq!(plan.actions.iter().filter(|step| step.reason.code() == "upcoming").count(), for_upcoming);
        assert_eq!(world.plan().bought(), "nothing");
    }
}

#[test]
fn an_upcoming_job_gets_what_it_would_get_if_it_could_start() {
    let world = World::new("");
    let soon = || starting_in(&world, "1m");
    for (spec, bought) in [
        (soon().tasks(100).with(|job| job.extra.throttle = Some(6)), "2 m7i.xlarge"),
        (soon().spread(12, Spread::PerHost(4)), "3 m7i.xlarge"),
        (soon().slots(64), "nothing"),
        (soon().with(|job| job.extra.next_block = Some(Block::Reservation)), "nothing"),
    ] {
        let mut world = world.clone();
        world.submit(spec);
        assert_eq!([world.plan_and_launch().bought(), world.plan().bought()], [bought, "nothing"]);
    }
    let mut patient = World::new("scale_up: { min_wait: 5m }");
    patient.submit(soon());
    assert_eq!(patient.plan().bought(), "nothing");
}

#[test]
fn each_pool_goes_by_its_own_boot_time() {
    let mut world = World::new("pools: [{}, { name: slow, queues: [slow.q] }]");
    world.memory.health.pools.get_mut("slow").unwrap().boot_time = Some(Span::minutes(10));
    for queue in ["all.q", "slow.q"] {
        world.submit(starting_in(&world, "9m").queues(queue));
    }
    assert_eq!(world.plan().orders().map(|order| order.pool.as_str()).collect::<Vec<_>>(), ["slow"]);
}

#[test]
fn only_the_dependents_that_their_predecessors_node_cannot_hold_get_nodes() {
    for (predecessor, tasks, bought) in
        [(job().slots(4), 4, "nothing"), (job().slots(4), 9, "2 m7i.xlarge"), (job().tasks(4), 5, "1 m7i.xlarge")]
    {
        let (mut world, first) = with_ending_job(predecessor);
        world.submit(after(first).tasks(tasks));
        assert_eq!([world.plan_and_launch().bought(), world.plan().bought()], [bought, "nothing"]);
    }
}

#[test]
fn a_dependent_keeps_its_node_after_a_quick_boot_although_another_has_the_predecessors() {
    let (mut world, first) = with_ending_job(job().slots(4));
    for _ in 0..2 {
        world.submit(after(first).slots(4));
    }
    assert_eq!([world.plan_and_launch().bought(), world.plan().bought()], ["1 m7i.xlarge", "nothing"]);
    world.wait("10s");
    world.join(1);
    assert_eq!(world.plan().reasons("node2"), ["upcoming"]);
}

#[test]
fn a_predecessor_frees_its_own_share_of_a_node_and_of_a_limit() {
    let (mut world, first) = with_ending_job(job().slots(2));
    world.run(job().slots(2).by("bob"), "node1");
    let idle = world.add_node("m7i.xlarge");
    let mut wider = world.clone();
    world.submit(after(first).slots(2));
    assert_eq!(world.plan().reasons(&idle), ["idle"]);

    let cap = Cap { measure: Measure::Jobs, most: 2.0, times: None };
    let limit = Limit { name: "two_jobs".into(), filters: Vec::new(), caps: [cap].into_iter().collect() };
    wider.cluster().limits.push(LimitSet { rules: vec![limit] });
    wider.submit(after(first).slots(3).tasks(5));
    let plan = wider.plan();
    assert_eq!((plan.reasons(&idle), plan.bought()), (vec!["upcoming"], "nothing".into()));
}

#[test]
fn a_job_that_needs_only_one_of_its_predecessors_is_bought_for_before_the_first_ends() {
    let (mut world, first) = with_ending_job(job().slots(4));
    let held = world.submit(job().blocked(Block::Held));
    let dependent = after(first).tasks(8).with(|job| job.extra.after.push(Predecessor::Id(held)));
    world.submit(dependent.with(|job| job.extra.any_one = true));
    assert_eq!(world.plan().bought(), "1 m7i.xlarge");
}

#[test]
fn nothing_is_launched_for_a_dependent_whose_time_is_not_known_or_not_near() {
    let (world, first) = with_ending_job(job().slots(4));
    let tomorrow = Block::StartTime(Some(world.snapshot.now + Span::hours(24)));
    let changes: [&dyn Fn(&mut World); 6] = [
        &|world| world.snapshot.now = world.snapshot.now - Span::minutes(1),
        &|world| world.wait("9m"),
        &|world| world.cluster().running[0].state = RunState::Suspended(None),
        &|world| world.cluster().waiting[0].extra_mut().next_block = Some(tomorrow.clone()),
        &|world| world.cluster().waiting[0].extra_mut().condition = Some("afterok, singleton".into()),
        &|world| {
            let held = world.submit(job().blocked(Block::Held));
            world.cluster().waiting[0].extra_mut().after.push(Predecessor::Id(held));
        },
    ];
    for (case, change) in changes.iter().enumerate() {
        let mut world = world.clone();
        world.submit(after(first).tasks(8));
        assert_eq!(world.clone().plan().bought(), "1 m7i.xlarge");
        change(&mut world);
        assert_eq!(world.plan().bought(), "nothing", "{case}");
    }
}

#[test]
fn a_queues_time_limit_counts_and_the_nodes_outlast_the_predecessors_end() {
    let mut world = World::new("scale_down: { idle_after: 0s }");
    let node = world.add_node("m7i.xlarge");
    Arc::make_mut(&mut world.host(&node).offer.queue_instances[0].rules).bounds.push((ResourceId::TIME, 120.0));
    let mut ended = world.host(&node).clone();
    let first = world.run(job().slots(4), &node);
    world.submit(after(first).tasks(8));
    assert_eq!(world.plan_and_launch().bought(), "1 m7i.xlarge");
    world.join(1);
    world.cluster().running.clear();
    std::mem::swap(world.host(&node), &mut ended);
    let plan = world.plan();
    assert_eq!([plan.reasons("node1"), plan.reasons("node2")], [["upcoming"]; 2]);
}

#[test]
fn a_node_is_launched_before_a_calendar_opens_its_queue() {
    let mut world = World::new("scale_down: { idle_after: 0s }");
    let opens = world.snapshot.now + Span::minutes(10);
    world.cluster().shape_offers[0].queue_instances[0].state = QueueState::OffHours;
    world.cluster().queue_openings.insert("all.q".into(), opens);
    let job = world.submit(job());
    assert_eq!(world.plan().bought(), "nothing");
    world.wait("7m");
    let plan = world.plan_and_launch();
    assert_eq!((plan.bought(), plan.why(job)), ("1 m7i.xlarge".into(), "queue_closed".into()));
    world.join(0);
    let plan = world.plan();
    assert_eq!((plan.did(), plan.reasons("node1")), (vec![], vec!["upcoming"]));
}
