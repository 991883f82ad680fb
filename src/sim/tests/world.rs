use super::{run_for, shapes, sim};
use crate::cloud::Cloud;
use crate::model::{JobId, Span, Spread};
use crate::sim::{JobSpec, Sim};

const HOUR: Span = Span::hours(1);

fn with_static_hosts(sizes: &[u32]) -> Sim {
    let sim = sim(sizes, "");
    shapes(&sim).iter().for_each(|shape| sim.world().add_host(shape.instance_type.clone(), shape, None));
    sim
}

/// Where the job starts at once, as `host:slots`.
fn place(sim: &Sim, spec: JobSpec) -> Vec<String> {
    let mut world = sim.world();
    let job = world.submit(spec);
    world.dispatch();
    world.running.get(&job).iter().flat_map(|run| &run.shares).map(|it| format!("{}:{}", it.host, it.slots)).collect()
}

#[test]
fn a_job_takes_the_fullest_host_with_room_and_overtakes_one_without() {
    let sim = with_static_hosts(&[2, 4, 8]);
    assert_eq!(place(&sim, JobSpec::new(7, HOUR)), ["c8:7"]);
    assert_eq!(place(&sim, JobSpec::new(5, HOUR)), [""; 0]);
    assert_eq!(place(&sim, JobSpec::new(1, HOUR)), ["c8:1"]);
    assert_eq!(place(&sim, JobSpec { memory_per_slot: 10 << 30, ..JobSpec::new(1, HOUR) }), ["c4:1"]);
}

#[test]
fn a_multi_host_job_gets_all_its_slots_or_none() {
    let sim = with_static_hosts(&[2, 4, 8]);
    let spread = |slots, spread| JobSpec { spread, ..JobSpec::new(slots, HOUR) };
    assert_eq!(place(&sim, spread(15, Spread::Anywhere(1))), [""; 0]);
    assert_eq!(place(&sim, spread(6, Spread::PerHost(3))), ["c4:3", "c8:3"]);
    assert_eq!(place(&sim, spread(5, Spread::Anywhere(1))), ["c4:1", "c2:2", "c8:2"]);
}

#[test]
fn the_controller_buys_a_node_for_a_job_and_gives_it_back() {
    let sim = sim(&[2, 8], "scale_down: {idle_after: 5m}");
    let job = sim.world().submit(JobSpec::new(2, Span::minutes(10)));
    run_for(&sim, &mut sim.controller(), HOUR);
    let mut world = sim.world();
    let start = world.setup.start;
    assert_eq!(world.record(job).started, Some(start + Span::minutes(3)));
    assert_eq!(world.machines.len(), 1, "{:?}", world.machines);
    let machine = &world.machines[0];
    assert_eq!((&*machine.instance.instance_type, machine.ended), ("c2", Some(start + Span::minutes(18))));
    assert_eq!((machine.occupied, machine.slot_seconds), (Span::minutes(10), 1200.0));
    assert_eq!((world.hosts.len(), world.jobs_lost()), (0, 0));
}

#[test]
fn terminating_a_busy_instance_counts_as_losing_its_job() {
    let mut sim = sim(&[2], "");
    let mut controller = sim.controller();
    sim.world().submit(JobSpec::new(1, HOUR));
    run_for(&sim, &mut controller, Span::minutes(5));
    let id = sim.world().machines[0].instance.id.clone();
    assert!(sim.terminate(&[id])[0].is_ok());
    assert_eq!(sim.world().jobs_lost(), 1);
    assert!(sim.world().running.contains_key(&JobId(1)));
    run_for(&sim, &mut controller, Span::minutes(5));
    assert!(sim.world().running.is_empty() && sim.world().hosts.is_empty());
}
