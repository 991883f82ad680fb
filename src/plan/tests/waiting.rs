//! How long jobs wait before a node is bought.

use super::*;

#[test]
fn a_pool_grows_once_enough_slots_have_waited_long_enough() {
    let mut world = World::new("scale_up: { min_pending_slots: 4, min_wait: 5m }");
    let first = world.submit(job().tasks(3));
    world.submit(job().tasks(9).blocked(Block::Held));
    assert_eq!(world.plan().why(first), "below_min_pending_slots");
    world.wait("4m");
    world.submit(job());
    let plan = world.plan();
    assert_eq!((&*plan.why(first), plan.wake_at), ("below_min_wait", Some(plan.at + Span::minutes(1))));
    world.wait("1m");
    assert_eq!(world.plan().bought(), "1 m7i.xlarge");
}

#[test]
fn waiting_time_runs_from_when_a_job_became_eligible() {
    let mut world = World::new("scale_up: { min_wait: 5m }");
    let id = world.submit(job().blocked(Block::Dependency));
    world.plan();
    world.wait("1h");
    world.cluster().waiting[0].extra = None;
    let released = world.plan().at;
    world.wait("299s");
    let plan = world.plan();
    assert_eq!((&*plan.why(id), plan.plan.waiting[0].oldest), ("below_min_wait", released));
    world.wait("1s");
    assert_eq!(world.plan().why(id), "node_launching");
}

#[test]
fn a_suspended_job_keeps_its_node_and_its_room_and_ages() {
    let mut world = World::new("scale_up: { min_wait: 5m }");
    let node = world.add_node("m7i.xlarge");
    world.run(job().slots(4), &node);
    world.cluster().running[0].state = RunState::Suspended(None);
    let suspended = world.plan().at;
    world.wait("5m");
    let id = world.submit(job());
    let plan = world.plan();
    assert_eq!((&*plan.why(id), plan.reasons(&node)), ("node_launching", vec!["suspended_job"]));
    let group = plan.plan.waiting.iter().find(|group| group.cause.code() == "suspended").unwrap();
    assert_eq!((group.slots, group.oldest), (4, suspended));
}
