//! How long jobs wait before a node is bought, and when buying for them stops.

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

/// Leaves so many new nodes idle for `start_timeout`, and plans the tick after that.
fn idle_beside_the_queue(world: &mut World, nodes: usize) -> Outcome {
    (0..nodes).for_each(|_| _ = world.add_node("m7i.xlarge"));
    assert_eq!(world.plan().bought(), "nothing");
    world.wait("2m");
    world.plan();
    world.wait("10s");
    let plan = world.plan();
    world.remove_all();
    plan
}

#[test]
fn buying_rests_ever_longer_for_jobs_that_leave_their_nodes_idle() {
    let mut world = World::new("scale_down: { idle_after: 1m }");
    let ids = [(); 2].map(|()| world.submit(job().slots(4)));
    for rest in ["14m", "29m"] {
        let plan = idle_beside_the_queue(&mut world, 2);
        assert_eq!(ids.map(|id| plan.why(id)), ["stalled"; 2]);
        assert_eq!((plan.did(), plan.alert_codes()), (vec!["remove"; 2], vec!["job_stalled"]));
        world.wait(rest);
        assert_eq!(world.plan().bought(), "nothing");
        world.wait("1m");
        assert_eq!(world.plan().bought(), "2 m7i.xlarge");
    }
}

#[test]
fn a_stall_spares_other_requests_and_gives_later_like_ones_one_try() {
    let mut world = World::new("");
    world.submit(job().slots(4));
    idle_beside_the_queue(&mut world, 1);
    let later = world.submit(job().slots(4));
    assert_eq!(world.plan().why(later), "node_launching");
    idle_beside_the_queue(&mut world, 1);
    let (third, other) = (world.submit(job().slots(4)), world.submit(job()));
    let plan = world.plan();
    assert_eq!([plan.why(third), plan.why(other)], ["stalled", "node_launching"]);
}

#[test]
fn time_in_which_the_scheduler_did_not_answer_stalls_no_job() {
    let mut world = World::new("");
    world.add_node("m7i.xlarge");
    let id = world.submit(job());
    world.plan();
    world.wait("10m");
    world.memory.last_failed_read = Some(world.snapshot.now);
    world.wait("10s");
    world.plan();
    assert_eq!(world.plan().why(id), "fits_now");
}
