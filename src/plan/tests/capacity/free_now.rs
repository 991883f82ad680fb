//! The slots that could be had at once. The first tests have the figures of a grid site in 2010.

use std::sync::Arc;

use super::*;

#[test]
fn a_cap_of_1500_with_623_running_leaves_877() {
    let mut world = candidate_of(2000);
    world.cap_group("atlas", 1500);
    world.run(job_of("atlas").tasks(623), "big");
    let told = world.told("atlas");
    assert_eq!((told.running, told.cap, told.free_now), (623, Some(1500), 877));
    assert_eq!(told.limited_by, limited_by("cap of atlas"));
}

#[test]
fn a_cap_that_was_lowered_below_what_runs_leaves_nothing() {
    let mut world = candidate_of(2000);
    world.run(job_of("atlas").tasks(1600), "big");
    world.cap_group("atlas", 1500);
    let told = world.told("atlas");
    assert_eq!((told.running, told.cap, told.free_now, told.free_after_growth), (1600, Some(1500), 0, 0));
}

#[test]
fn reserved_slots_are_not_offered_to_others() {
    let mut world = World::new(NO_GROWTH);
    for (host, slots) in [("open", 1536 - 96 - 288), ("for-ops", 96), ("internal", 288)] {
        world.add_static(host, slots, "");
    }
    world.set_aside("for-ops", "ops", Span::ZERO);
    world.set_aside("internal", "staff", Span::ZERO);
    world.cap_group("lhcb", 960);
    for (group, running) in [("atlas", 867), ("cms", 254), ("lhcb", 7)] {
        world.run(job_of(group).tasks(running), "open");
    }
    // 408 slots are unused.
    assert_eq!(["lhcb", "ops", "staff"].map(|vo| world.told(vo).free_now), [24, 24 + 96, 24 + 288]);
    assert_eq!(world.told_of_queue("all.q").free_now, 24);
}

#[test]
fn a_vo_whose_own_jobs_wait_has_nothing_and_others_have_what_those_leave() {
    let mut world = candidate_of(400);
    world.add_group_members(&["dech", "lhcb"], 1);
    ["hone", "dech"].iter().for_each(|group| world.cap_group(group, 6));
    world.submit(job_of("hone").tasks(3));
    let hone = world.told("hone");
    assert_eq!((hone.waiting, hone.free_now, hone.free_after_growth), (3, 0, 0));
    assert_eq!(hone.limited_by, Bottleneck::OwnJobsWait);
    assert_eq!(["dech", "lhcb"].map(|vo| world.told(vo).free_now), [6, 397]);
}

#[test]
fn held_jobs_neither_wait_nor_take_room() {
    let mut world = candidate_of(8);
    world.submit(job_of("atlas").blocked(Block::Held));
    world.submit(job_of("atlas").blocked(Block::Dependency));
    world.submit(job_of("atlas").blocked(Block::StartTime(None)));
    let told = world.told("atlas");
    assert_eq!((told.waiting, told.free_now), (1, 8));
}

#[test]
fn slots_are_counted_and_not_jobs() {
    let mut world = candidate_of(100);
    world.cap_group("cms", 20);
    world.run(job_of("cms").slots(8).tasks(2), "big");
    let told = world.told("cms");
    assert_eq!((told.running, told.running_slots, told.free_now), (2, 16, 4));
}

#[test]
fn vos_share_the_cap_of_a_queue() {
    let mut world = candidate_of(100);
    world.cap_slots("cap of all.q", vec![filter(Facet::Queue, "all.q")], 10);
    world.cap_group("cms", 4);
    world.add_group_members(&["atlas", "cms", "lhcb"], 3);
    world.run(job_of("atlas").tasks(4), "big");
    world.run(job_of("cms").tasks(3), "big");
    assert_eq!(["atlas", "cms", "lhcb"].map(|vo| world.told(vo).free_now), [3, 1, 3]);
    assert_eq!(world.told("lhcb").limited_by, limited_by("cap of all.q"));
    let queue = world.told_of_queue("all.q");
    assert_eq!((queue.running, queue.cap, queue.free_now), (7, Some(10), 3));
}

#[test]
fn a_cap_on_each_user_adds_up_over_a_group_and_does_not_bind_the_queue() {
    let mut world = candidate_of(100);
    world.cap_slots("each user", vec![filter(Facet::User, "*")], 5);
    world.add_group_members(&["atlas"], 3);
    world.run(job_of("atlas").tasks(5), "big");
    // It waits for its owner's cap, which does not keep the other two.
    world.submit(job_of("atlas"));
    let told = world.told("atlas");
    assert_eq!((told.waiting, told.cap, told.free_now), (1, Some(15), 10));
    let queue = world.told_of_queue("all.q");
    assert_eq!((queue.cap, queue.free_now), (None, 95));
}

#[test]
fn hosts_that_are_down_disabled_quarantined_or_draining_offer_nothing() {
    let mut world = World::new("pools: [{ max_nodes: 1 }]\nblack_hole: { close_static_hosts: true }");
    world.add_group_members(&["atlas"], 1);
    for (host, slots) in [("sound", 8), ("down", 16), ("disabled", 32), ("quarantined", 64)] {
        world.add_static(host, slots, "");
    }
    let node = world.add_node("m7i.xlarge");
    world.run(job(), &node);
    assert_eq!(world.told("atlas").free_now, 8 + 16 + 32 + 64 + 3);

    world.host("down").reachable = false;
    world.host("disabled").offer.queue_instances[0].state = QueueState::Disabled;
    let quarantine = Quarantine { since: world.snapshot.now, instance: None, evidence: "".into(), swallowed: vec![] };
    world.memory.health.quarantines.insert("quarantined".into(), quarantine);
    world.host(&node).gate = Gate::Closed;
    let told = world.told("atlas");
    assert_eq!((told.free_now, told.free_after_growth), (8, 8 + 3), "a job would have the node reopened");
}

#[test]
fn a_queue_offers_nothing_to_those_whom_it_keeps_out() {
    let mut world = candidate_of(8);
    world.add_group_members(&["atlas", "cms"], 1);
    let list = Access { name: "acl".into(), allow: Some(vec![Principal::Group("atlas".into())]), deny: Vec::new() };
    world.cluster().shape_offers[0].queue_instances.clear();
    Arc::make_mut(&mut world.host("big").offer.queue_instances[0].rules).access.push(list);
    assert_eq!([world.told("atlas").free_now, world.told_of_queue("all.q").free_now], [8, 8]);
    let cms = world.told("cms");
    assert_eq!((cms.free_now, cms.estimated_response_s), (0, None));
    assert_eq!(cms.limited_by, Bottleneck::Misfit { misfit: Misfit::AccessDenied { list: "acl".into() } });
}

#[test]
fn a_reservation_that_must_be_asked_for_is_free_to_nobody() {
    let mut world = candidate_of(8);
    world.add_static("booked", 4, "");
    world.set_aside("booked", "ops", Span::ZERO).automatic = false;
    assert_eq!(world.told("ops").free_now, 8);
}

#[test]
fn a_host_in_two_queues_counts_once_for_a_vo() {
    let mut world = candidate_of(0);
    world.host("big").offer = resources::offer(&["all.q".into(), "long.q".into()], 8, "");
    world.add_group_members(&["atlas"], 1);
    let vo = world.try_to_answer(&world.question()).unwrap().vos.remove(0);
    assert_eq!([&vo.queues[0].figures, &vo.queues[1].figures, &vo.figures].map(|it| it.free_now), [8, 8, 8]);
}

#[test]
fn what_a_queue_gives_by_default_is_counted() {
    let mut world = World::new(NO_GROWTH);
    world.add_static("lean", 8, "mem=10G");
    world.cluster().membership.default_asks.insert("all.q".into(), job().asks("mem=4G").asks);
    assert_eq!(world.told_of_queue("all.q").free_now, 2);
}

#[test]
fn a_host_that_is_too_small_does_not_speak_for_a_busy_one_that_is_not() {
    let mut world = World::new("pools: [{ queues: [other.q] }]");
    let lean = world.add_static("lean", 1, "mem=1G").offer.queue_instances.clone();
    world.add_static("fat", 1, "mem=8G").offer.queue_instances = lean;
    world.run(job(), "fat");
    world.cluster().membership.default_asks.insert("all.q".into(), job().asks("mem=4G").asks);
    let told = world.told_of_queue("all.q");
    assert_eq!((told.limited_by, told.estimated_response_s.is_some()), (Bottleneck::Hosts, true));
}
