//! The estimated and the worst response time.

use super::*;

fn times(figures: &Figures) -> (Option<u64>, Option<u64>) {
    (figures.estimated_response_s, figures.worst_response_s)
}

fn booting_in(seconds: u32, yaml: &str) -> World {
    let mut world = World::new(yaml);
    world.memory.health.pools.get_mut("general").unwrap().boot_time = Some(Span::seconds(seconds));
    world
}

#[test]
fn no_wait_with_a_cycle_of_75_seconds_gives_37_and_75() {
    let mut world = World::new("capacity: { cycle_time: 75s }");
    world.add_static("static1", 4, "");
    world.add_group_members(&["ops"], 1);
    assert_eq!(times(&world.told("ops")), (Some(37), Some(75)));
    assert_eq!(times(&world.told_of_queue("all.q")), (Some(37), Some(75)));
}

#[test]
fn at_zero_hosts_the_estimate_is_the_boot_time_and_the_worst_its_time_out() {
    let mut world = booting_in(140, "pools: [{ boot_timeout: 10m }]");
    assert_eq!(times(&world.told_of_queue("all.q")), (Some(140), Some(600)));
    world.add_booting("m7i.xlarge");
    world.wait("40s");
    assert_eq!(times(&world.told_of_queue("all.q")), (Some(100), Some(560)));
}

#[test]
fn what_delays_a_launch_delays_the_job() {
    let told = |world: &World| times(&world.told_of_queue("all.q"));
    let patient = "pools: [{ boot_timeout: 10m, wait_for_static: 5m }]";
    assert_eq!(told(&booting_in(140, &format!("{patient}\nscale_up: {{ min_wait: 1m }}"))), (Some(200), Some(660)));
    assert_eq!(told(&booting_in(140, "scale_up: { min_pending_slots: 2 }")), (Some(140), None));
    assert_eq!(told(&booting_in(140, "pools: [{ min_pending_slots: 2, min_wait: 1m }]")), (Some(200), None));

    let mut world = booting_in(140, patient);
    world.add_static("static1", 1, "");
    world.run(job(), "static1");
    assert_eq!(told(&world), (Some(440), Some(900)));
}

#[test]
fn on_a_full_cluster_the_wait_grows_with_the_queue_and_stays_within_the_time_limits() {
    let mut world = candidate_of(4);
    let two_hours = || job_of("cms").asks("h_rt=2h");
    world.run(two_hours().tasks(4), "big");
    world.wait("30m");
    let (first, worst) = times(&world.told_of_queue("all.q"));
    assert_eq!(worst, Some(90 * 60));
    assert!(Some(30) < first && first <= worst, "{first:?}");

    world.submit(two_hours().tasks(8));
    let (later, worst) = times(&world.told_of_queue("all.q"));
    assert_eq!(worst, Some((90 + 2 * 120) * 60));
    assert!(first < later && later <= worst, "{later:?}");
}

#[test]
fn jobs_without_a_time_limit_leave_the_worst_open() {
    let mut world = candidate_of(1);
    world.run(job(), "big");
    world.wait("10m");
    let (estimate, worst) = times(&world.told_of_queue("all.q"));
    assert_eq!((estimate.is_some(), worst), (true, None));
}

#[test]
fn a_vo_at_its_cap_waits_for_its_own_jobs_while_others_start_at_once() {
    let mut world = candidate_of(8);
    world.cap_group("cms", 2);
    world.run(job_of("cms").asks("h_rt=3h").tasks(2), "big");
    world.run(job_of("atlas").asks("h_rt=70m"), "big");
    world.wait("1h");
    assert_eq!(world.told("cms").worst_response_s, Some(2 * 3600));
    assert_eq!(times(&world.told("atlas")), (Some(30), Some(60)));
}
