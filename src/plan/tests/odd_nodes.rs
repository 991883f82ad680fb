//! Nodes that real sites produce, and the simulated cloud does not.

use super::*;
use crate::plan::{Identity, SecondRead, identify};

fn second_read(world: &World, plan: &Outcome) -> Option<&'static str> {
    let removal = plan.actions.iter().find_map(|it| if let Action::Remove(it) = &it.action { Some(it) } else { None });
    let read = SecondRead::new(
        &world.config,
        &world.snapshot.cluster,
        &[],
        &world.snapshot.operator_requests,
        world.snapshot.now,
    );
    read.objection(removal.unwrap(), &world.memory).map(|reason| reason.code())
}

#[test]
fn a_job_keeps_a_node_whose_host_the_scheduler_has_dropped() {
    let mut world = World::new("");
    let node = world.add_node("m7i.xlarge");
    world.run(job(), &node);
    world.plan();
    world.cluster().hosts.clear();
    world.plan();
    world.wait("1h");
    assert_eq!(world.plan().reasons(&node), ["running_job", "orphan"]);

    let runs = std::mem::take(&mut world.cluster().running);
    let plan = world.plan();
    assert_eq!(second_read(&world, &plan), None);
    world.cluster().running = runs;
    assert_eq!(second_read(&world, &plan), Some("running_job"));
}

/// A newer instance is past its boot time-out, and has the name of a host whose instance is forgotten.
fn world_with_name_holder() -> (World, Name) {
    let mut world = World::new("");
    let name = world.add_node("m7i.xlarge");
    world.plan();
    let forgotten = std::mem::replace(&mut world.snapshot.instances[0].id, InstanceId("i-newer".into()));
    world.snapshot.unknown.push(forgotten);
    world.plan();
    world.wait("16m");
    (world, name)
}

#[test]
fn the_entry_of_a_name_holder_is_closed_before_the_instance_behind_it_ends() {
    let (mut world, name) = world_with_name_holder();
    let plan = world.plan();
    assert_eq!(plan.did(), ["close", "save_console", "remove"]);
    assert_eq!(second_read(&world, &plan), Some("not_closed_yet"));
    world.host(&name).gate = Gate::Closed;
    assert_eq!(second_read(&world, &plan), None);

    world.run(job(), &name);
    world.host(&name).reachable = false;
    assert_eq!(second_read(&world, &plan), Some("running_job"));
}

#[test]
fn a_node_that_works_under_a_name_holders_entry_is_closed_reported_and_kept_until_forced() {
    let (mut world, name) = world_with_name_holder();
    world.run(job(), &name);
    let plan = world.plan();
    assert_eq!((plan.did(), plan.alert_codes()), (vec!["close", "save_console"], vec!["name_taken"]));

    world.host(&name).reachable = false;
    let instance = world.snapshot.instances[0].id.clone();
    for kind in [OperatorAction::Pin { instance: instance.clone() }, OperatorAction::ForceRemove { instance }] {
        world.snapshot.operator_requests.push(OperatorRequest {
            kind,
            at: world.snapshot.now,
            by: "root".into(),
            why: None,
        });
    }
    let plan = world.plan();
    assert_eq!(second_read(&world, &plan), None);
}

/// How many nodes one waiting job costs in a day, if each meets `fate` as it joins.
fn launches_until_the_halt(fate: impl Fn(&mut World, usize)) -> usize {
    let mut world = World::new("");
    world.submit(job());
    let mut joined = 0;
    for _ in 0..24 * 12 {
        world.plan_and_launch();
        world.wait("5m");
        for index in std::mem::replace(&mut joined, world.snapshot.instances.len())..joined {
            world.join(index);
            fate(&mut world, index);
        }
    }
    assert!(world.plan().alert_codes().contains(&"pool_halted"));
    joined
}

#[test]
fn nodes_that_a_health_check_disables_as_they_join_halt_their_pool() {
    let disable = |world: &mut World, index: usize| {
        world.cluster().hosts[index].offer.queue_instances[0].state = QueueState::Disabled
    };
    assert_eq!(launches_until_the_halt(disable), 5);
}

#[test]
fn nodes_that_die_soon_after_they_join_halt_their_pool() {
    let die = |world: &mut World, index: usize| {
        world.plan();
        world.snapshot.instances[index].state = InstanceState::Gone;
        world.cluster().hosts.clear();
    };
    assert_eq!(launches_until_the_halt(die), 5);
}

#[test]
fn dead_hosts_that_the_cloud_has_since_forgotten_are_no_sign_of_a_wrong_view() {
    let mut world = World::new("");
    (0..3).for_each(|_| drop(world.add_node("m7i.xlarge")));
    world.plan();
    let mut unexplained = world.clone();
    world.snapshot.instances.iter_mut().for_each(|instance| instance.state = InstanceState::Gone);
    world.plan();
    for (world, alerts) in [(&mut world, vec![]), (&mut unexplained, vec!["many_orphans"])] {
        world.snapshot.unknown = world.snapshot.instances.drain(..).map(|instance| instance.id).collect();
        assert_eq!(world.plan().alert_codes(), alerts);
    }
}

#[test]
fn an_instance_that_is_started_again_is_paid_for_again() {
    let mut world = World::with_types("{ name: m7i.xlarge, price: 1 }");
    world.add_node("m7i.xlarge");
    world.wait("2h");
    world.snapshot.instances[0].state = InstanceState::Stopped;
    world.plan();
    world.wait("5h");
    (world.snapshot.instances[0].state, world.snapshot.instances[0].launched) =
        (InstanceState::Alive, world.snapshot.now);
    world.wait("1h");
    assert_eq!(world.plan().spend.this_month, 3.0);
}

#[test]
fn a_job_that_began_after_its_instance_stopped_is_evicted_only_once_the_listing_can_be_believed() {
    for (began_after_stop, evicted_at_once) in [(false, true), (true, false)] {
        let mut world = World::new("");
        let node = world.add_node("m7i.xlarge");
        world.wait("1h");
        world.run(job(), &node);
        let stop = world.snapshot.now + Span::seconds(1) - Span::minutes(began_after_stop.into());
        world.wait("10s");
        (world.snapshot.instances[0].state, world.snapshot.instances[0].ended) = (InstanceState::Stopped, Some(stop));
        let evicts = |world: &mut World| world.plan().did().contains(&"evict");
        assert!(!evicts(&mut world), "its host is still open");
        world.host(&node).gate = Gate::Closed;
        assert_eq!(evicts(&mut world), evicted_at_once);
        world.wait("5m");
        assert!(evicts(&mut world));
    }
}

#[test]
fn a_stopped_instances_jobs_are_evicted_although_a_reservation_keeps_its_host_open() {
    let mut world = World::new("");
    let node = world.add_node("m7i.xlarge");
    world.run(job(), &node);
    world.wait("1h");
    world.set_aside(&node, "course", Span::hours(72));
    world.cluster().quirks.reserved_hosts_stay_open = true;
    world.snapshot.instances[0].state = InstanceState::Stopped;
    let did = world.plan().did();
    assert!(did.contains(&"evict") && !did.contains(&"close"), "{did:?}");
}

#[test]
fn an_erased_mark_is_written_again_only_where_the_installations_nodes_are() {
    let mut world = World::new("");
    let ours = world.cluster().installation.take().unwrap();
    let identity = |world: &World| identify(&ours, &world.snapshot.cluster, &world.memory, &world.snapshot.instances);
    world.add_booting("m7i.xlarge");
    assert!(identity(&world).unwrap_err().contains("which this scheduler does not know"));
    world.join(0);
    assert_eq!(identity(&world), Ok(Identity::Known(ours.clone())));
    assert_eq!(world.plan().did(), ["set_up"]);
}

#[test]
fn a_jump_of_the_clock_is_no_boot_time() {
    for (gap, boot_time_s) in [("100s", 100.0), ("20d", 180.0)] {
        let mut world = World::new("");
        world.add_booting("m7i.xlarge");
        world.plan();
        world.wait(gap);
        world.join(0);
        assert_eq!(world.plan().pools[0].boot_time_s, boot_time_s);
    }
}

#[test]
fn a_dead_host_whose_name_a_new_node_has_is_closed_and_read_again_before_its_jobs_are_evicted() {
    let mut world = World::new("");
    let dead = world.add_node("m7i.xlarge");
    world.run(job(), &dead);
    world.plan();
    world.wait("1m");
    world.add_booting("m7i.xlarge");
    world.snapshot.instances[0].state = InstanceState::Gone;
    world.snapshot.instances[1].dns_name = Some(dead.clone());
    let did = world.plan().did();
    assert!(did.contains(&"close") && !did.contains(&"evict"), "{did:?}");
    world.host(&dead).gate = Gate::Closed;
    assert!(world.plan().did().contains(&"evict"));
}

#[test]
fn a_static_host_whose_quarantine_never_took_effect_is_not_released() {
    for (gate, expected) in [(Gate::Open, vec![]), (Gate::Closed, vec!["release"])] {
        let mut world = World::new("black_hole: {close_static_hosts: true, keep_for: 5m}");
        world.add_static("old", 4, "").offer.queue_instances[0].state = QueueState::Error;
        assert_eq!(world.plan().did(), ["quarantine"]);
        world.wait("5m");
        world.host("old").gate = gate;
        assert_eq!(world.plan().did(), expected);
    }
}
