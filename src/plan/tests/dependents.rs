//! What keeps an idle node.

use super::*;
use crate::plan::{SecondRead, restore_predecessors};

const KEEPING: &str = "{scale_down: {idle_after: 0s, client_hold: 1h}, pools: [{keep_for_dependents: true}]}";

fn held_after(predecessor: Predecessor) -> JobSpec {
    job().blocked(Block::Held).with(|job| job.extra.after.push(predecessor))
}

/// A job of alice's that came and went between two ticks.
fn ran_briefly(world: &mut World, host: &Name, job: JobId, name: &str) {
    let (name, user, queue, host) = (name.into(), "alice".into(), "all.q".into(), host.clone());
    let (ran_for, ending) = (Span::seconds(1), Ending::Succeeded);
    world.snapshot.exits =
        vec![Exit { job, task: None, name, user, queue, host, ran_for, ending, accounted: Default::default() }];
}

#[test]
fn a_dependent_is_found_by_id_and_among_its_users_jobs_by_name() {
    let named = |name: &str| held_after(Predecessor::Named(name.into()));
    let cases = [
        (held_after(Predecessor::Id(JobId(70))).by("bob"), "dependent"),
        (held_after(Predecessor::Id(JobId(71))), "idle"),
        (named("align1"), "dependent"),
        (named("align*"), "dependent"),
        (named("sort*"), "idle"),
        (named("align1").by("bob"), "idle"),
    ];
    for (dependent, reason) in cases {
        let mut world = World::new(KEEPING);
        let node = world.add_node("m7i.xlarge");
        ran_briefly(&mut world, &node, JobId(70), "align1");
        world.submit(dependent.clone());
        assert_eq!(world.plan().reasons(&node), [reason], "{dependent:?}");
    }
}

#[test]
fn a_dependent_keeps_no_node_unless_the_pool_asks_for_it() {
    let mut world = World::new("scale_down: {idle_after: 0s}");
    let node = world.add_node("m7i.xlarge");
    ran_briefly(&mut world, &node, JobId(70), "align1");
    world.submit(held_after(Predecessor::Id(JobId(70))));
    assert_eq!(world.plan().did(), ["remove"]);
}

#[test]
fn a_dependency_that_the_scheduler_forgets_is_remembered_for_as_long_as_its_job() {
    let mut world = World::new(KEEPING);
    world.cluster().quirks.forgets_met_dependencies = true;
    world.submit(held_after(Predecessor::Id(JobId(70))));
    world.plan();

    let node = world.add_node("m7i.xlarge");
    ran_briefly(&mut world, &node, JobId(70), "align1");
    for _ in 0..2 {
        world.cluster().waiting[0].extra_mut().after.clear();
        restore_predecessors(&world.config, &mut world.snapshot.cluster, &world.memory);
        assert_eq!(world.plan().reasons(&node), ["dependent"]);
    }

    world.cluster().waiting.clear();
    assert_eq!(world.plan().did(), ["remove"]);
    assert!(world.memory.scale_down.predecessors.is_empty());
}

#[test]
fn a_client_keeps_its_node_for_client_hold_from_the_last_job() {
    let mut world = World::new(KEEPING);
    let node = world.add_node("m7i.xlarge");
    world.host(&node).clients.push("12".into());
    world.plan();
    world.wait("59m");
    ran_briefly(&mut world, &node, JobId(70), "align1");
    world.plan();

    world.snapshot.exits.clear();
    world.wait("59m");
    assert_eq!(world.plan().reasons(&node), ["client"]);
    world.wait("1m");
    assert_eq!(world.plan().did(), ["remove"]);
}

#[test]
fn after_the_state_is_lost_a_node_stays_for_every_job_that_may_depend_on_an_unseen_one() {
    let after = |id| held_after(Predecessor::Id(JobId(id)));
    let (by_name, plain) = (held_after(Predecessor::Named("align1".into())), job().blocked(Block::Held));
    for (forgets, spec, reason) in [
        (false, after(0), "possible_dependent"),
        (false, by_name, "possible_dependent"),
        (false, plain.clone(), "idle"),
        (true, plain, "possible_dependent"),
    ] {
        let mut world = World::new(KEEPING);
        world.cluster().quirks.forgets_met_dependencies = forgets;
        let node = world.add_node("m7i.xlarge");
        world.submit(spec.clone());
        world.memory.scale_down.history_lost = true;
        assert_eq!(world.plan().reasons(&node), [reason], "{spec:?}");

        // Jobs that come later, and depend only on each other, keep nothing.
        let first = world.submit(job().blocked(Block::Held));
        world.plan();
        world.submit(after(first.0));
        world.cluster().waiting.remove(0);
        assert_eq!(world.plan().reasons(&node), ["idle"], "{spec:?}");
        world.submit(after(0));
        assert_eq!(world.plan().reasons(&node), ["possible_dependent"], "{spec:?}");
    }
}

#[test]
fn a_long_gap_counts_as_lost_state_only_where_the_scheduler_forgets() {
    for (forgets, gap, reason) in [(true, "7m", "possible_dependent"), (true, "5m", "idle"), (false, "7m", "idle")] {
        let mut world = World::new(KEEPING);
        world.cluster().quirks.forgets_met_dependencies = forgets;
        let node = world.add_node("m7i.xlarge");
        world.submit(job().blocked(Block::Held));
        world.plan();
        world.wait(gap);
        assert_eq!(world.plan().reasons(&node), [reason], "{forgets} {gap}");
    }
}

#[test]
fn after_the_state_is_lost_a_node_that_is_silent_or_listed_late_may_have_run_jobs_too() {
    for listed_late in [false, true] {
        let mut world = World::new(KEEPING);
        let node = world.add_node("m7i.xlarge");
        world.submit(held_after(Predecessor::Id(JobId(0))));
        (world.memory.scale_down.history_lost, world.memory.inventory.launch_wait) = (true, Span::minutes(5));
        world.host(&node).reachable = listed_late;
        let unlisted = if listed_late { world.snapshot.instances.pop() } else { None };
        world.plan();

        world.snapshot.instances.extend(unlisted);
        world.host(&node).reachable = true;
        assert_eq!(world.plan().reasons(&node), ["possible_dependent"], "{listed_late}");
    }
}

#[test]
fn somebody_is_told_when_a_node_that_is_kept_for_a_dependent_leaves_no_room_to_run_it() {
    for (max_nodes, retired, is_told) in [(1, true, true), (2, true, false), (1, false, false)] {
        let mut world = World::new(&format!("pools: [{{keep_for_dependents: true, max_nodes: {max_nodes}}}]"));
        let node = world.add_node("m7i.xlarge");
        world.snapshot.instances[0].tags.retired = retired;
        ran_briefly(&mut world, &node, JobId(70), "align1");
        world.submit(job().with(|job| job.extra.after.push(Predecessor::Id(JobId(70)))));
        let plan = world.plan();
        assert_eq!(plan.alert_codes().contains(&"held_for_dependents"), is_told, "{max_nodes} {retired}");
        assert_eq!(plan.reasons(&node)[0], "dependent");
    }
}

#[test]
fn a_job_that_ended_just_before_its_host_was_deleted_is_remembered() {
    let mut world = World::new(KEEPING);
    let node = world.add_node("m7i.xlarge");
    world.submit(held_after(Predecessor::Id(JobId(70))));
    let hosts = std::mem::take(&mut world.cluster().hosts);
    ran_briefly(&mut world, &node, JobId(70), "align1");
    world.plan();

    (world.cluster().hosts, world.snapshot.exits) = (hosts, Vec::new());
    assert_eq!(world.plan().reasons(&node), ["dependent"]);
}

#[test]
fn somebody_is_told_when_an_idle_node_stays_for_a_job_that_can_never_start() {
    let cases = [
        ("no type holds it", job().slots(999), None, true),
        ("its predecessor failed", job().blocked(Block::Dependency), None, true),
        (
            "it starts an hour after it",
            job().blocked(Block::Dependency).with(|job| job.extra.condition = Some("after".into())),
            None,
            false,
        ),
        ("it is in error", job().blocked(Block::Error), None, true),
        ("it also waits for a held job", job().blocked(Block::Dependency), Some(job().blocked(Block::Held)), false),
        ("it also waits for one that no type holds", job().blocked(Block::Dependency), Some(job().slots(999)), true),
        ("it is held", job().blocked(Block::Held), None, false),
    ];
    for (what, dependent, other, is_told) in cases {
        let mut world = World::new(KEEPING);
        let node = world.add_node("m7i.xlarge");
        ran_briefly(&mut world, &node, JobId(70), "align1");
        let other = other.map(|other| world.submit(other));
        let after = other.into_iter().chain([JobId(70)]).map(Predecessor::Id);
        let job = world.submit(dependent.with(|job| job.extra.after.extend(after)));
        assert!(world.plan().alert_codes().is_empty(), "{what}");
        world.snapshot.exits.clear();
        world.wait("10m");
        let plan = world.plan();
        let alert = Reason::KeptForStuckJob { host: node.clone(), job };
        assert_eq!((plan.plan.alerts.contains(&alert), plan.reasons(&node)[0]), (is_told, "dependent"), "{what}");
    }
}

#[test]
fn a_job_that_needs_only_one_of_its_predecessors_is_stuck_only_if_all_are() {
    for (other, is_told) in [(job().blocked(Block::Held), false), (job().slots(999), true)] {
        let mut world = World::new(KEEPING);
        let node = world.add_node("m7i.xlarge");
        ran_briefly(&mut world, &node, JobId(70), "align1");
        let after = [JobId(70), world.submit(job().slots(999)), world.submit(other)].map(Predecessor::Id);
        let dependent = job().blocked(Block::Dependency).with(|job| job.extra.after.extend(after));
        let job = world.submit(dependent.with(|job| job.extra.any_one = true));
        world.plan();
        world.snapshot.exits.clear();
        world.wait("10m");
        assert_eq!(world.plan().plan.alerts.contains(&Reason::KeptForStuckJob { host: node, job }), is_told);
    }
}

#[test]
fn the_second_read_keeps_no_stopped_instance_for_a_dependent() {
    let mut world = World::new(KEEPING);
    let node = world.add_node("m7i.xlarge");
    ran_briefly(&mut world, &node, JobId(70), "align1");
    world.submit(held_after(Predecessor::Id(JobId(70))));
    world.plan();

    (world.snapshot.instances[0].state, world.host(&node).gate) = (InstanceState::Stopped, Gate::Closed);
    let steps = world.plan().plan.actions;
    let Some(Action::Remove(removal)) = steps.last().map(|step| &step.action) else { panic!("{steps:?}") };
    let second = SecondRead::new(&world.config, &world.snapshot.cluster, &[], &[], world.snapshot.now);
    assert_eq!(second.objection(removal, &world.memory), None);
}
