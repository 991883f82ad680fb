//! When buying for a job stops, because its nodes do not lead to a start.

use super::*;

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

#[test]
fn one_users_stalled_jobs_leave_other_users_like_jobs_alone() {
    let mut world = World::new("");
    let stuck = [(); 2].map(|()| {
        let id = world.submit(job().slots(4));
        idle_beside_the_queue(&mut world, 1);
        id
    });
    let other = world.submit(job().slots(4).by("bob"));
    let plan = world.plan();
    assert_eq!([plan.why(stuck[0]), plan.why(stuck[1]), plan.why(other)], ["stalled", "stalled", "node_launching"]);
}

#[test]
fn a_job_is_not_stalled_for_the_time_that_its_node_waited_for_another() {
    let mut world = World::new("");
    world.add_node("m7i.xlarge");
    world.submit(job().slots(4));
    world.plan();
    world.wait("2m");
    world.cluster().waiting.clear();
    let new = world.submit(job().slots(4).by("bob"));
    world.plan();
    assert_eq!(world.plan().why(new), "fits_now");
}

/// Launches for the queue, and has the new nodes join. Returns their names.
fn buy_a_round(world: &mut World) -> Vec<Name> {
    let first = world.snapshot.instances.len();
    world.plan_and_launch();
    world.wait("10s");
    world.plan();
    world.wait("1m");
    (first..world.snapshot.instances.len()).map(|index| world.join(index).name.clone()).collect()
}

fn put_in_alarm(world: &mut World, host: &Name) {
    world.host(host).offer.queue_instances[0].state = QueueState::Alarm;
}

#[test]
fn new_nodes_that_cannot_take_their_jobs_stop_the_buying_after_one_round() {
    let wide = job().spread(12, Spread::Anywhere(1));
    for (jobs, nodes) in [(vec![job()], 1), (vec![job(); 6], 2), (vec![job().tasks(9)], 3), (vec![wide], 3)] {
        let mut world = World::new("");
        let ids: Vec<JobId> = jobs.into_iter().map(|spec| world.submit(spec)).collect();
        let hosts = buy_a_round(&mut world);
        assert_eq!(hosts.len(), nodes);
        hosts.iter().for_each(|host| put_in_alarm(&mut world, host));
        for _ in 0..2 {
            let plan = world.plan();
            assert_eq!(plan.did(), [""; 0]);
            assert!(ids.iter().all(|id| plan.why(*id) == "node_unfit"), "{:?}", plan.plan.waiting);
            assert!(plan.says(ids[0]).ends_with("cannot take it yet: queue all.q is in load alarm"));
            world.wait("2m");
        }
        let plan = world.plan();
        assert!(ids.iter().all(|id| plan.why(*id) == "stalled"), "{:?}", plan.plan.waiting);
        assert_eq!((&*plan.bought(), plan.alert_codes()), ("nothing", vec!["job_stalled"]));
    }
}

#[test]
fn a_stall_ends_with_the_reservation_that_took_the_new_node() {
    let mut world = World::new("");
    let id = world.submit(job());
    let host = buy_a_round(&mut world).remove(0);
    world.host(&host).offer.queue_instances[0].stock.iter_mut().for_each(|stock| stock.free = 0.0);
    world.host(&host).offer.stock.iter_mut().for_each(|stock| stock.free = 0.0);
    let reservation = Reservation {
        name: "upgrade".into(),
        start: world.snapshot.now,
        end: None,
        access: Access { name: "upgrade".into(), allow: Some(Vec::new()), deny: Vec::new() },
        queues: Vec::new(),
        automatic: false,
        hosts: vec![ReservedSlots { host, slots: 4 }],
    };
    world.cluster().reservations.push(reservation);
    assert_eq!(world.plan().why(id), "node_unfit");
    world.wait("2m");
    world.plan();
    assert_eq!(world.plan().why(id), "stalled");
    world.cluster().reservations.clear();
    assert_eq!(world.plan().why(id), "node_launching");
}

#[test]
fn one_unfit_node_among_good_ones_is_replaced_and_stalls_nothing() {
    let mut world = World::new("");
    let id = world.submit(job().slots(4).tasks(2));
    let hosts = buy_a_round(&mut world);
    world.start(id, &hosts[0]);
    put_in_alarm(&mut world, &hosts[1]);
    assert_eq!(world.plan().bought(), "nothing");
    world.wait("2m");
    world.plan();
    let plan = world.plan();
    assert_eq!((&*plan.bought(), plan.alert_codes()), ("1 m7i.xlarge", vec![]));
}

#[test]
fn a_limit_that_shows_only_beside_a_node_costs_one_round() {
    let mut world = World::new("scale_down: {idle_after: 0s}");
    let id = world.submit(job());
    buy_a_round(&mut world);
    world.cluster().waiting[0].extra_mut().block = Some(Block::Other("AssocGrpBillingMinutes".into()));
    assert_eq!(world.plan().did(), ["remove"]);
    world.remove_all();
    world.wait("10s");
    assert_eq!(world.plan().why(id), "scheduler_block");
    world.cluster().waiting[0].extra = None;
    let plan = world.plan();
    assert_eq!((&*plan.why(id), plan.alert_codes()), ("stalled", vec!["job_stalled"]));
}

#[test]
fn a_job_that_was_held_while_its_node_booted_is_not_stalled() {
    let mut world = World::new("scale_down: {idle_after: 0s}");
    let id = world.submit(job());
    buy_a_round(&mut world);
    world.cluster().waiting[0].extra_mut().block = Some(Block::Held);
    assert_eq!(world.plan().did(), ["remove"]);
    world.remove_all();
    world.wait("10s");
    world.cluster().waiting[0].extra = None;
    assert_eq!(world.plan().why(id), "node_launching");
}

#[test]
fn a_job_that_is_passed_over_for_small_ones_gets_two_nodes_and_no_more() {
    let mut world = World::new("");
    let id = world.submit(job().slots(4));
    for _ in 0..2 {
        let hosts = buy_a_round(&mut world);
        assert_eq!((hosts.len(), &*world.plan().why(id)), (1, "fits_now"));
        world.wait("10s");
        world.run(job().by("bob"), &hosts[0]);
    }
    let plan = world.plan();
    assert_eq!((&*plan.why(id), &*plan.bought()), ("stalled", "nothing"));
}
