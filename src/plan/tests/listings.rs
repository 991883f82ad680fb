//! Jobs that end or start between the listing of the hosts and that of the jobs.

use super::*;
use crate::plan::reconcile_listings;

/// `node1` is listed as full, although the last of these jobs has gone.
fn after_the_end_of(specs: impl IntoIterator<Item = JobSpec>) -> World {
    let mut world = World::new("scale_down: { idle_after: 0s }");
    let node = world.add_node("m7i.xlarge");
    specs.into_iter().for_each(|spec| _ = world.run(spec, &node));
    world.host(&node).occupied = true;
    world.plan();
    world.cluster().running.pop();
    world
}

fn read(world: &mut World, slots_in_use: u32) {
    world.cluster().slots_in_use = vec![slots_in_use];
    reconcile_listings(&mut world.snapshot.cluster, &mut world.memory);
}

#[test]
fn the_next_job_has_the_room_of_the_ended_one_and_no_more() {
    let half = || job().slots(2).asks("mem=3G");
    for (next, bought) in [
        (half(), "nothing"),
        (half().tasks(2), "1 m7i.xlarge"),
        (job().asks("mem=8G"), "nothing"),
        (job().asks("mem=12G"), "1 m7i.xlarge"),
    ] {
        let mut world = after_the_end_of([half(), half()]);
        world.submit(next);
        assert_eq!(world.clone().plan().bought(), "1 m7i.xlarge");
        read(&mut world, 4);
        assert_eq!(world.plan().bought(), bought);
    }
}

#[test]
fn an_emptied_node_takes_an_exclusive_job_but_is_not_removed() {
    let mut world = after_the_end_of([job().slots(4)]);
    read(&mut world, 4);
    assert_eq!(world.clone().plan().did(), [""; 0]);
    world.submit(job().with(|job| job.terms.exclusive = true));
    assert_eq!(world.plan().bought(), "nothing");
}

#[test]
fn slots_that_stay_in_use_or_are_in_a_first_reading_are_no_room() {
    let mut world = after_the_end_of([job().slots(4)]);
    world.submit(job());
    let (mut first, listed) = (world.clone(), world.host("node1").clone());
    read(&mut world, 4);
    assert_eq!(world.plan().bought(), "nothing");
    *world.host("node1") = listed;
    first.memory.last_tick = None;
    for mut world in [world, first] {
        read(&mut world, 4);
        assert_eq!(world.plan().bought(), "1 m7i.xlarge");
    }
}

#[test]
fn a_job_that_has_just_started_takes_its_slots_and_its_memory() {
    for (started, next, bought) in [
        (job().slots(3), job(), "nothing"),
        (job().slots(3), job().slots(2), "1 m7i.xlarge"),
        (job().asks("mem=10G"), job().asks("mem=6G"), "nothing"),
        (job().asks("mem=10G"), job().asks("mem=7G"), "1 m7i.xlarge"),
    ] {
        let mut world = World::new("");
        let node = world.add_node("m7i.xlarge");
        let listed = world.host(&node).clone();
        world.run(started, &node);
        *world.host(&node) = listed;
        world.submit(next);
        assert_eq!(world.clone().plan().bought(), "nothing");
        read(&mut world, 0);
        assert_eq!(world.plan().bought(), bought);
    }
}
