//! Nodes that the scheduler has planned, that somebody has disabled or rebooted, or that it rejects.

use super::*;

fn disable(offer: &mut Offer) {
    offer.queue_instances.iter_mut().for_each(|queue_instance| queue_instance.state = QueueState::Disabled);
}

#[test]
fn a_planned_node_is_not_idle() {
    let mut world = World::new("scale_down: { idle_after: 1m }");
    let node = world.add_node("m7i.xlarge");
    world.cluster().conditions.insert(node.clone(), Condition::Planned(JobId(7)));
    world.plan();
    world.wait("1h");
    assert_eq!(world.plan().reasons(&node), ["planned"]);
    // A backfill pass hides the plan for a moment.
    world.cluster().conditions.clear();
    assert_eq!(world.plan().reasons(&node), ["idle_until"]);
}

#[test]
fn a_node_that_an_administrator_disabled_does_not_count_towards_min_nodes() {
    let mut world = World::new("{ scale_down: { idle_after: 1m }, pools: [{ min_nodes: 1 }] }");
    let node = world.add_node("m7i.xlarge");
    assert_eq!(world.plan().reasons(&node), ["min_nodes"]);
    disable(&mut world.host(&node).offer);
    let plan = world.plan_and_launch();
    assert_eq!((plan.bought(), plan.nodes[0].stage), ("1 m7i.xlarge".into(), Stage::Disabled));
    assert_eq!(plan.reasons(&node), ["idle_until", "disabled"]);

    world.join(1);
    world.wait("2m");
    let plan = world.plan();
    assert_eq!((plan.reasons(&node), plan.reasons("node2")), (vec!["idle", "disabled"], vec!["min_nodes"]));
    assert_eq!(plan.did(), ["remove"]);
}

#[test]
fn nodes_are_not_replaced_because_their_whole_queue_is_disabled() {
    let mut world = World::new("pools: [{ min_nodes: 1 }]");
    let node = world.add_node("m7i.xlarge");
    disable(&mut world.host(&node).offer);
    disable(&mut world.cluster().shape_offers[0]);
    let plan = world.plan();
    assert_eq!((plan.bought(), plan.reasons(&node)), ("nothing".into(), vec!["min_nodes"]));
}

#[test]
fn a_rebooted_node_is_resumed_but_not_for_ever() {
    let mut world = World::new("pools: [{ min_nodes: 1 }]");
    let node = world.add_node("m7i.xlarge");
    world.plan();
    world.host(&node).reachable = false;
    world.cluster().conditions.insert(node.clone(), Condition::Rebooting);
    let plan = world.plan();
    assert_eq!((plan.nodes[0].stage, plan.reasons(&node)), (Stage::Unreachable, vec!["grace", "rebooting"]));
    assert!(plan.did().is_empty());

    world.cluster().conditions.insert(node, Condition::Returned);
    assert_eq!((0..9).flat_map(|_| world.plan().did()).collect::<Vec<_>>(), ["resume"; 5]);
}

#[test]
fn a_rejected_node_goes_at_once_and_its_pool_goes_on_saying_why() {
    let mut world = World::new("");
    let job = world.submit(job());
    let node = world.add_node("m7i.xlarge");
    world.host(&node).reachable = false;
    disable(&mut world.host(&node).offer);
    world.cluster().conditions.insert(node.clone(), Condition::Rejected("too little memory".into()));
    let plan = world.plan();
    assert_eq!((plan.nodes[0].stage, plan.reasons(&node)), (Stage::Disabled, vec!["rejected"]));
    assert_eq!(plan.did(), ["save_console", "remove"]);

    world.remove_all();
    let plan = world.plan();
    assert_eq!(plan.why(job), "backing_off");
    assert_eq!(plan.alerts, [Reason::NodeRejected { pool: "general".into(), why: "too little memory".into() }]);
}

#[test]
fn a_dead_host_stays_for_a_job_that_would_fail_without_it_until_a_new_node_needs_the_name() {
    let mut world = World::new("");
    world.cluster().quirks.fails_jobs_of_deleted_hosts = true;
    let node = world.add_node("m7i.xlarge");
    world.submit(job().blocked(Block::Held).with(|job| job.terms.named_hosts = vec![node.clone()]));
    world.plan();
    world.snapshot.instances[0].state = InstanceState::Gone;
    let plan = world.plan();
    assert!(!plan.did().contains(&"remove"));
    assert_eq!(plan.alert_codes(), ["names_lost_host"]);

    world.add_booting("m7i.xlarge");
    world.snapshot.instances[1].dns_name = Some(node);
    assert!(world.plan().did().contains(&"remove"));
}
