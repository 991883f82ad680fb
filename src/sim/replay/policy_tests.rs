//! The cost policy, each rule on a workload that shows its cause.

use super::driver::drive;
use super::tests::{arrival, mixed, seeds, stage};
use super::*;
use crate::model::{Reason, Span};
use crate::sim::trace::{Engine, Follows};

/// When the first job after [`lessons`] may arrive.
const LATER: u32 = 10_000;
const LESSONS: usize = 20;
const HOUR: u32 = 3600;

/// Enough past for the policy to act on, and then `jobs`.
fn lessons(jobs: impl IntoIterator<Item = Arrival>) -> Vec<Arrival> {
    (0..LESSONS).map(|_| by("teacher", arrival(0, 1, 300))).chain(jobs).collect()
}

fn by(user: &str, mut job: Arrival) -> Arrival {
    job.spec.user = user.into();
    job
}

/// It asks for as long as it runs.
fn timed(after: u32, slots: u32, run_time: u32) -> Arrival {
    let mut job = arrival(LATER + after, slots, run_time);
    job.spec.time_limit = Some(Span::seconds(run_time));
    job
}

/// What happened after the lessons.
struct Story {
    /// The cores of each node, in the order of launch.
    nodes: Vec<u32>,
    /// Of each node, in seconds.
    lives: Vec<u32>,
    waits: Vec<u32>,
    reasons: Vec<Reason>,
}

fn play(max_cores: u32, changes: &[&str], jobs: impl IntoIterator<Item = Arrival>) -> Story {
    let (stage, jobs) = (stage(max_cores, changes), lessons(jobs));
    let sim = stage.sim(&jobs);
    sim.world().disk.discards = false;
    drive(&sim, &stage, &mut sim.controller(), &jobs, || ()).unwrap();
    let world = sim.world();
    assert_eq!((world.jobs_lost(), world.hosts.len()), (0, 0));
    let later = world.setup.start + Span::seconds(LATER);
    let machines = || world.machines.iter().filter(|it| it.instance.launched >= later);
    let seconds = |span: Span| span.as_seconds() as u32;
    Story {
        nodes: machines().map(|it| world.catalogue.types[&it.instance.instance_type].vcpus).collect(),
        lives: machines().map(|it| seconds(it.ended.unwrap() - it.instance.launched)).collect(),
        waits: world.records[LESSONS..].iter().map(|job| seconds(job.started.unwrap() - job.submitted)).collect(),
        reasons: world
            .disk
            .journal
            .iter()
            .filter(|(at, _)| *at >= later)
            .map(|(_, it)| it.step.reason.clone())
            .collect(),
    }
}

#[test]
fn a_long_small_job_is_kept_off_a_large_node_that_it_would_pin() {
    let jobs = [timed(0, 12, HOUR), by("bob", timed(600, 1, 10 * HOUR))];
    let story = play(64, &["haste=1"], jobs.clone());
    assert_eq!((story.nodes, story.lives[0]), (vec![16, 1], 180 + HOUR + 60));
    assert!(story.reasons.contains(&Reason::KeptForLargeJobs));
    let unguarded = play(64, &["haste=1", "scale_down.consolidate=false"], jobs);
    assert_eq!((unguarded.nodes, unguarded.lives[0]), (vec![16], 600 + 10 * HOUR + 60));
}

#[test]
fn a_closed_node_is_reopened_for_a_job_that_ends_with_its_others_or_fills_it() {
    let story = play(64, &["haste=1"], [timed(0, 12, HOUR), timed(600, 1, 1800), timed(180 + HOUR, 16, HOUR)]);
    assert_eq!((story.nodes, story.waits), (vec![16], vec![180, 0, 0]));
}

#[test]
fn at_a_cap_any_room_is_given_to_any_job() {
    let story = play(16, &["haste=1"], [timed(0, 12, HOUR), by("bob", timed(600, 1, 10 * HOUR))]);
    assert_eq!((story.nodes, story.waits), (vec![16], vec![180, 0]));
}

#[test]
fn a_thousand_ten_second_jobs_do_not_get_a_node_each() {
    let flood = || (0..1000).map(|_| by("bob", arrival(LATER + HOUR, 1, 10)));
    let habit = [0, 1].map(|_| by("bob", arrival(LATER, 1, 10)));
    let story = play(2000, &["haste=1"], habit.into_iter().chain(flood()));
    assert!(story.nodes.len() < 70, "{}", story.nodes.len());
    assert!(story.waits.iter().all(|&wait| wait <= 180 + 240), "{:?}", story.waits);

    let story = play(2000, &["haste=2"], (0..300).map(|_| timed(0, 1, 10)));
    assert_eq!((story.nodes.len(), story.waits.iter().max()), (43, Some(&240)));
}

#[test]
fn a_job_behind_one_that_turns_out_long_gets_its_own_node_after_all() {
    let habit = [0, 1].map(|_| by("bob", arrival(LATER, 1, 10)));
    let long = [0, 1].map(|_| by("bob", arrival(LATER + HOUR, 1, HOUR)));
    let waits = play(64, &["haste=2"], habit.into_iter().chain(long)).waits;
    assert!(waits[2] == 180 && (360..=420).contains(&waits[3]), "{waits:?}");
}

/// Each step is so many jobs of a width and a length, and comes `gap` seconds after the step before has ended.
fn pipeline(gap: u32, steps: &[(usize, u32, u32)]) -> Vec<Arrival> {
    let (mut jobs, mut before) = (Vec::new(), None);
    for &(count, slots, length) in steps {
        let follows = before.replace(LESSONS + jobs.len()..LESSONS + jobs.len() + count);
        let mut job = timed(0, slots, length);
        job.follows = follows.map(|jobs| Follows { jobs, gap: Span::seconds(gap) });
        jobs.extend(vec![job; count]);
    }
    jobs
}

#[test]
fn a_lone_jobs_node_goes_after_a_minute() {
    assert_eq!(play(64, &[], [timed(0, 4, 600)]).lives, [180 + 600 + 60]);
}

#[test]
fn a_pipeline_boots_no_node_between_steps_that_its_nodes_could_run() {
    let steps = [(3, 8, 605), (1, 1, 300), (3, 8, 31), (3, 4, 42), (1, 2, 20 * HOUR)];
    for (haste, gap) in itertools::iproduct!(["haste=1", "haste=3"], [0, 7, 60]) {
        let story = play(64, &[haste], pipeline(gap, &steps));
        assert_eq!(story.nodes, [8, 8, 8], "{haste}, {gap} s apart");
        assert!(story.waits[3..].iter().all(|&wait| wait < 10), "{haste}, {gap} s apart: {:?}", story.waits);
    }
    assert_eq!(play(64, &["haste=1"], pipeline(80, &steps[..2])).nodes, [8, 8, 8, 1]);
}

#[test]
fn a_user_of_plain_jobs_keeps_no_node_waiting_but_gets_it_for_a_next_step() {
    let plain = [timed(0, 1, 300), timed(HOUR, 1, 300)];
    let later = [timed(2 * HOUR, 8, 600), timed(2 * HOUR, 8, HOUR), timed(3 * HOUR + 180 + 50, 1, 20 * HOUR)];
    let story = play(64, &["haste=1"], plain.into_iter().chain(later));
    assert_eq!((&story.nodes[2..], story.waits[4]), (&[8, 8][..], 0));
    assert!(story.lives[2..].contains(&(180 + 600 + 60)), "{:?}", story.lives);
}

#[test]
fn a_user_who_submits_without_waiting_for_an_end_runs_no_pipeline() {
    let long_and_short = [timed(0, 8, HOUR), timed(0, 8, 1200)];
    let life_of_short = |more: &[Arrival]| {
        let story = play(64, &["haste=1"], long_and_short.iter().chain(more).cloned());
        story.lives[..2].iter().copied().min().unwrap()
    };
    assert_eq!(life_of_short(&[]), 180 + 1200 + 720);
    assert_eq!(life_of_short(&[timed(600, 1, HOUR)]), 180 + 1200 + 60);
}

#[test]
fn no_tick_launches_a_node_for_a_job_that_a_node_which_it_removes_could_run() {
    let (mut reused, mut launched) = (false, false);
    for after in (HOUR + 180..HOUR + 300).step_by(10) {
        for changes in [&["haste=1"][..], &["haste=1", "scale_down.idle_after=0s"]] {
            let story = play(64, changes, [timed(0, 16, HOUR), by("bob", timed(after, 1, 20 * HOUR))]);
            assert!(story.nodes == [16] || story.lives[0] != after, "{changes:?}: both after {after} s");
            (reused, launched) = (reused || story.nodes == [16], launched || story.nodes == [16, 1]);
        }
    }
    assert!(reused && launched);
}

#[test]
fn pipelines_end_no_later_than_under_slurms_rule_on_average_and_cost_less() {
    for (engine, seed) in itertools::iproduct!([Engine::Snakemake, Engine::Dask], seeds(0..1)) {
        let (stage, jobs) = (stage(1024, &[]), engine.pipelines(seed).jobs);
        let [ours, slurm] = [RuleName::Gridtide, RuleName::Slurm].map(|rule| stage.run(rule, &jobs, || ()).unwrap());
        assert_eq!((ours.pipeline_times_s.len(), slurm.pipeline_times_s.len()), (100, 100));
        let figures = [&ours, &slurm].map(|score| (score.mean_pipeline_time_s.unwrap(), score.bill));
        assert!(figures[0].0 <= figures[1].0 && figures[0].1 < figures[1].1, "{engine}, seed {seed}: {figures:?}");
    }
}

#[test]
fn a_stream_of_jobs_gets_spare_nodes_unless_an_idle_time_is_set() {
    let stream = || (0..60).map(|index| timed(index * 30, 1, HOUR));
    let story = play(256, &[], stream());
    assert!(story.reasons.contains(&Reason::Spare) && story.waits[59] < 180, "{:?}", story.waits);
    let story = play(256, &["scale_down.idle_after=70s"], stream());
    assert_eq!((story.waits, story.lives), (vec![180; 60], vec![180 + HOUR + 70; 60]));
}

#[test]
fn a_queue_that_keeps_growing_finds_its_nodes_at_hand_and_a_burst_gets_no_more_than_it_asks_for() {
    let story = play(256, &[], (0..90).map(|index| timed(index * 20, 1, HOUR)));
    assert!(story.waits[45..].iter().all(|&wait| wait == 0), "{:?}", story.waits);
    assert!(story.nodes.len() <= 90 + 20, "{}", story.nodes.len());

    let spares = |story: Story| story.nodes.len() - 90;
    assert!(spares(play(256, &[], (0..90).map(|_| timed(0, 1, HOUR)))) <= 1);
}

/// On one workload, 1 and 3 lie so close that about three seeds in a hundred have them the other way round.
#[test]
fn more_haste_costs_more_and_waits_less_over_several_workloads_and_the_most_haste_on_each() {
    let is_hastier = |(bill, wait): (f64, f64), (other_bill, other_wait)| bill > other_bill && wait < other_wait;
    let mut sums = [(0.0, 0.0); 3];
    for seed in seeds(0..3) {
        let scores = ["haste=1", "haste=3", "haste=5"].map(|haste| {
            let score = stage(256, &[haste]).run(RuleName::Gridtide, &mixed(seed, 400), || ()).unwrap();
            (score.bill_over_work, score.mean_wait_s)
        });
        assert!(is_hastier(scores[2], scores[0]) && is_hastier(scores[2], scores[1]), "seed {seed}: {scores:?}");
        for (sum, (bill, wait)) in sums.iter_mut().zip(scores) {
            *sum = (sum.0 + bill, sum.1 + wait);
        }
    }
    assert!(is_hastier(sums[1], sums[0]), "{sums:?}");
}

#[test]
fn on_a_mixed_workload_the_default_wastes_less_than_every_peer() {
    for seed in seeds(0..2) {
        let (stage, jobs) = (stage(256, &[]), mixed(seed, 400));
        let bill = |&rule| stage.run(rule, &jobs, || ()).unwrap().bill_over_work;
        let bills: Vec<f64> = <RuleName as strum::VariantArray>::VARIANTS.iter().map(bill).collect();
        assert!(bills[1..].iter().all(|&peer| bills[0] < peer), "seed {seed}: {bills:?}");
    }
}
