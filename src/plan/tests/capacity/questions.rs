//! VOs, and questions about one queue, one group or one kind of job.

use super::*;
use crate::plan::query::capacity::Trial;

fn about(world: &World, slots: u32, one_host: bool, duration: Option<Span>) -> Figures {
    world.answer("atlas", &Question { job: Trial { slots, one_host, duration }, windows: true, ..world.question() })
}

#[test]
fn a_wide_job_gets_whole_multiples_of_its_size() {
    let mut world = World::new("pools: [{ max_nodes: 2 }]");
    world.add_group_members(&["atlas"], 1);
    world.add_static("static1", 7, "");
    world.add_static("static2", 6, "");
    let free = |slots, one_host| {
        let told = about(&world, slots, one_host, None);
        (told.free_now, told.free_after_growth)
    };
    assert_eq!([free(4, true), free(4, false), free(20, false), free(22, false)], [(8, 16), (12, 20), (0, 20), (0, 0)]);
    let too_wide = about(&world, 8, true, None);
    assert!(matches!(too_wide.limited_by, Bottleneck::Misfit { misfit: Misfit::TooLittle { .. } }), "{too_wide:?}");
}

#[test]
fn slots_are_free_until_a_reservation_for_others_begins() {
    let mut world = candidate_of(2);
    world.add_group_members(&["atlas"], 1);
    for (host, group, hours) in [("soon", "ops", 1), ("later", "ops", 5), ("own", "atlas", 3)] {
        world.add_static(host, 4, "");
        world.set_aside(host, group, Span::hours(hours));
    }
    let windows = about(&world, 1, false, None).windows.unwrap();
    let windows: Vec<_> = windows.iter().map(|it| (it.slots, it.duration_s)).collect();
    assert_eq!(windows, [(14, Some(3600)), (10, Some(5 * 3600)), (6, None)]);
    let free_for = |minutes| about(&world, 1, false, Some(Span::minutes(minutes))).free_now;
    assert_eq!([60, 61, 300, 301].map(free_for), [14, 10, 10, 6]);
}

#[test]
fn a_job_past_the_time_limit_of_a_queue_finds_nothing_there() {
    let mut world = candidate_of(8);
    world.add_group_members(&["atlas"], 1);
    std::sync::Arc::make_mut(&mut world.host("big").offer.queue_instances[0].rules)
        .bounds
        .push((ResourceId::TIME, 7200.0));
    assert_eq!([2, 3].map(|hours| about(&world, 1, false, Some(Span::hours(hours))).free_now), [8, 0]);
    assert_eq!(about(&world, 1, false, None).windows.unwrap()[0].duration_s, Some(7200));
}

fn with_vos() -> World {
    let mut world = World::new(
        "pools: [{ max_nodes: 0 }]
capacity: { vos: { atlas: { groups: [atlprd, atlsgm] }, ops: { queues: [short.q] } } }",
    );
    world.add_static("big", 100, "");
    world.add_static("small", 0, "").offer = resources::offer(&["short.q".into()], 2, "");
    world.run(job_of("atlprd").tasks(3), "big");
    world.run(job_of("atlsgm"), "big");
    world
}

#[test]
fn groups_make_up_a_vo_and_a_vo_keeps_to_its_queues() {
    let mut world = with_vos();
    world.cap_group("atlprd", 10);
    world.cap_group("atlsgm", 2);
    let atlas = world.told("atlas");
    assert_eq!((atlas.running, atlas.cap, atlas.free_now), (4, Some(12), 8));
    assert_eq!(world.told("ops").free_now, 2);
    let one_group = Question { group: Some("atlsgm".into()), ..world.question() };
    assert_eq!(world.answer("atlsgm", &one_group).free_now, 1);
}

#[test]
fn the_caps_of_a_command_add_up_over_a_vo() {
    let world = with_vos();
    let question = Question { group_caps: [("atlprd".into(), 1), ("atlsgm".into(), 5)].into(), ..world.question() };
    let atlas = world.answer("atlas", &question);
    assert_eq!((atlas.cap, atlas.free_now), (Some(6), 2));
    assert_eq!(atlas.limited_by, limited_by("vo_max_jobs_cmd for atlas"));
}

#[test]
fn an_unknown_queue_or_group_is_named() {
    let world = with_vos();
    let refusal = |question| world.try_to_answer(&question).unwrap_err().to_string();
    let queue = Question { queue: Some("al.q".into()), ..world.question() };
    assert_eq!(refusal(queue), "there is no queue `al.q`; the queues are all.q, short.q");
    assert_eq!(
        refusal(Question { group: Some("atlsa".into()), ..world.question() }),
        "no VO or group `atlsa` is known"
    );
}
