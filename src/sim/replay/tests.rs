use std::ops::Range;
use std::path::Path;

use super::driver::drive;
use super::*;
use crate::control::Controller;
use crate::model::{Cause, Reason, Span, Step, Time};
use crate::sim::JobSpec;
use crate::sim::trace::{Trace, Unusable};

const START: Time = Time::from_unix(1_767_225_600);

/// The reference set-up, with `changes` as for `--set`.
pub fn stage(max_cores: u32, changes: &[&str]) -> Stage {
    let config = changes.iter().fold(reference(max_cores).unwrap(), |config, change| config.with(change).unwrap());
    Stage::new(config, Span::minutes(3)).unwrap()
}

pub fn arrival(at: u32, slots: u32, run_time: u32) -> Arrival {
    Arrival::new(START + Span::seconds(at), JobSpec::new(slots, Span::seconds(run_time)))
}

/// Bursts of a few users, each with a width and a length of their own.
pub fn mixed(seed: u64, count: usize) -> Vec<Arrival> {
    const QUIRKS: [(u32, u32); 7] = [(1, 8), (1, 9000), (2, 600), (5, 2000), (16, 40), (16, 3000), (40, 1200)];
    let (mut chance, mut at, mut jobs) = (fastrand::Rng::with_seed(seed), 0, Vec::new());
    while jobs.len() < count {
        let user = chance.usize(..QUIRKS.len());
        let (slots, usual) = QUIRKS[user];
        at += chance.u32(..900);
        for _ in 0..chance.u32(1..=12 / slots + 1) {
            at += chance.u32(..20);
            let mut job = arrival(at, slots, chance.u32(usual / 2..usual * 2));
            (job.spec.user, job.spec.time_limit) = (user.to_string().into(), Some(Span::seconds(usual * 20)));
            jobs.push(job);
        }
    }
    jobs
}

/// `GRIDTIDE_SEEDS=100..200` tries others.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("GRIDTIDE_SEEDS") else { return usual };
    let (first, end) = text.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// It skips no tick before `until`.
struct Sleepless {
    controller: Controller,
    until: Time,
    moments: Vec<Moment>,
}

struct Moment {
    /// How many jobs have arrived, run and have ended, how many machines are up, and how many actions were taken.
    world: [usize; 5],
    /// Tasks that wait for a brief job's slot.
    followers: u64,
}

impl Rule for Sleepless {
    fn interval(&self) -> Span {
        self.controller.interval()
    }

    fn act(&mut self, sim: &Sim) -> Result<Option<Time>> {
        let world = {
            let it = sim.world();
            let up = it.machines.iter().filter(|machine| machine.is_up).count();
            [it.records.len(), it.running.len(), it.accounting.len(), up, it.disk.journal.len()]
        };
        let tick = self.controller.tick()?;
        assert!(!tick.failed(), "{:?}", tick.outcomes);
        let following = tick.plan.waiting.iter().filter(|group| group.cause == Cause::FollowsBriefJob);
        self.moments.push(Moment { world, followers: following.map(|group| group.tasks).sum() });
        Ok(if tick.plan.at < self.until { Some(START) } else { tick.plan.wake_at })
    }
}

/// Fails unless a replay that skips ticks takes the same steps as one that skips none. Returns the
/// steps, and the ticks of the second.
fn compare_with_every_tick(seed: u64, changes: &[&str]) -> (Vec<(Time, Step)>, Vec<Moment>) {
    compare_on(&stage(96, changes), &mixed(seed, 80), &format!("seed {seed}, {changes:?}"))
}

fn compare_on(stage: &Stage, jobs: &[Arrival], case: &str) -> (Vec<(Time, Step)>, Vec<Moment>) {
    let journal = |sim: &Sim, rule: &mut dyn Rule| {
        sim.world().disk.discards = false;
        drive(sim, stage, rule, jobs, || ()).unwrap();
        let journal = std::mem::take(&mut sim.world().disk.journal);
        journal.into_iter().map(|(at, outcome)| (at, outcome.step)).collect::<Vec<_>>()
    };
    let sim = stage.sim(jobs);
    let skipping = journal(&sim, &mut sim.controller());
    // A job that can never run is waited for through a month.
    let (sim, until) = (stage.sim(jobs), skipping.last().unwrap().0 + Span::hours(6));
    let mut sleepless = Sleepless { controller: sim.controller(), until, moments: Vec::new() };
    let ticking = journal(&sim, &mut sleepless);
    assert_eq!(skipping.iter().zip(&ticking).find(|(a, b)| a != b), None, "{case}");
    assert_eq!(skipping.len(), ticking.len(), "{case}");
    (skipping, sleepless.moments)
}

#[test]
fn skipping_to_the_next_wake_up_changes_no_action() {
    let settings: [&[&str]; 7] = [
        &[],
        &["haste=5"],
        &["haste=2", "budget.max_cores=48"],
        &["scale_down.idle_after=7m", "scale_up.min_wait=45s", "pools[0].max_nodes=6"],
        &["pools[0].billing=hourly", "pools[0].min_nodes=1", "pools[0].max_age=1h"],
        &["haste=4", "budget.max_cores=32"],
        &["pools[0].min_nodes=3"],
    ];
    for seed in seeds(0..settings.len() as u64) {
        let (steps, _) = compare_with_every_tick(seed, settings[seed as usize % settings.len()]);
        assert!(steps.len() > 30, "seed {seed}");
    }
}

#[test]
fn skipping_changes_no_action_when_room_is_made_for_a_starving_job() {
    let makes_room = |seed| {
        let (steps, _) = compare_with_every_tick(seed, &["haste=4", "budget.max_cores=32"]);
        steps.iter().any(|(_, step)| matches!(step.reason, Reason::MakingRoom { .. }))
    };
    assert!(seeds(5..6).any(makes_room), "the seed no longer reaches this case");
}

#[test]
fn skipping_changes_no_action_when_time_alone_lets_a_task_follow_a_brief_one() {
    // On the only node, the third job's turn comes within a boot once the first has run for a minute.
    let mut jobs = [0, 180, 180].map(|at| arrival(at, 1, 120));
    jobs.iter_mut().for_each(|job| job.spec.time_limit = Some(job.spec.run_time));
    let (_, moments) = compare_on(&stage(1, &["haste=4"]), &jobs, "three brief jobs");
    assert!(moments.windows(2).any(|pair| pair[0].world == pair[1].world && pair[0].followers < pair[1].followers));
}

#[test]
fn the_bill_is_split_into_work_boot_idle_and_partly_empty() {
    let stage = stage(16, &["scale_down.idle_after=2m"]);
    let score = stage.run(RuleName::Gridtide, &[arrival(0, 3, 600)], || ()).unwrap();
    let figures = [score.bill, score.bill_over_work, score.waste.boot, score.waste.idle, score.waste.partly_empty];
    assert_eq!(figures.map(|figure| format!("{figure:.3}")), ["1.000", "2.000", "0.400", "0.267", "0.333"]);
    assert_eq!((score.mean_wait_s, score.launches, score.peak_cores), (180.0, 1, 4));
}

#[test]
fn forgetting_ended_machines_changes_no_figure() {
    for changes in [&[][..], &["pools[0].standby=2"], &["pools[0].min_nodes=1"]] {
        let (stage, jobs) = (stage(64, changes), mixed(0, 200));
        let sim = stage.sim(&jobs);
        drive(&sim, &stage, &mut sim.controller(), &jobs, || ()).unwrap();
        let whole = Score::of(Tally::new(&stage), &sim.world(), &jobs, &[]);
        let mut forgotten = 0;
        sim.world().forget_machines(|_| forgotten += 1);
        assert!(forgotten > 10, "{changes:?}: {forgotten} of {}", whole.launches);

        let score = stage.run(RuleName::Gridtide, &jobs, || ()).unwrap();
        let counts = |it: &Score| (it.launches, it.starts, it.peak_nodes, it.peak_cores, it.mean_wait_s);
        assert_eq!(counts(&score), counts(&whole));
        assert!((score.bill - whole.bill).abs() + (score.waste.idle - whole.waste.idle).abs() < 1e-9);
    }
}

#[test]
fn an_hourly_node_is_paid_by_the_hour_and_kept_for_it() {
    let stage = stage(16, &["pools[0].billing=hourly"]);
    let score = stage.run(RuleName::Gridtide, &[arrival(0, 1, 60), arrival(3000, 1, 60)], || ()).unwrap();
    assert_eq!((score.bill, score.launches), (1.0, 1));
}

#[test]
fn every_rule_runs_every_job_within_the_limit() {
    let stage = stage(64, &[]);
    for (seed, &rule) in itertools::iproduct!(seeds(0..2), <RuleName as strum::VariantArray>::VARIANTS) {
        let score = stage.run(rule, &mixed(seed, 100), || ()).unwrap();
        assert_eq!((score.jobs_lost, score.jobs_never_started), (0, 0), "seed {seed}, {rule}");
        assert!(score.peak_cores <= 64 && score.bill_over_work > 1.0, "seed {seed}, {rule}: {score:?}");
    }
}

#[test]
fn a_job_that_nothing_is_bought_for_ends_the_replay_and_is_counted() {
    let stage = stage(16, &["scale_up.min_pending_slots=4"]);
    assert_eq!(stage.run(RuleName::Gridtide, &[arrival(0, 1, 60)], || ()).unwrap().jobs_never_started, 1);
}

#[test]
fn no_job_is_given_up_for_a_long_quiet_time_before_it() {
    const DAY: u32 = 86_400;
    let after_a_gap = [arrival(0, 1, 60), arrival(400 * DAY, 1, 60), arrival(400 * DAY, 16, 60)];
    let behind_a_long_job = [arrival(0, 1, 40 * DAY), arrival(600, 16, 60), arrival(600, 16, 60)];
    for jobs in [after_a_gap, behind_a_long_job] {
        let score = stage(16, &[]).run(RuleName::Gridtide, &jobs, || ()).unwrap();
        assert_eq!(score.jobs_never_started, 0, "{jobs:?}");
    }
}

#[test]
fn a_job_wider_than_the_limits_is_left_out() {
    let mut trace = Trace { jobs: vec![arrival(0, 20, 60), arrival(0, 21, 60)], ..Trace::default() };
    stage(20, &[]).admit(&mut trace);
    assert_eq!((trace.jobs.len(), trace.unusable), (1, [(Unusable::TooWide, 1)].into()));
}

#[test]
fn sizes_come_from_the_types_names_and_jobs_keep_to_their_queues_pool() {
    let text = "cluster: a\nscheduler: {kind: slurm}\ncloud: {region: us-east-1}\npools:
  - {name: a, queues: [a], max_nodes: 2, image: ami-1, instance_types: [{name: m7i.large, price: 1}]}
  - {name: b, queues: [b], max_nodes: 2, image: ami-1, instance_types: [{name: c7i.12xlarge, price: 10}]}";
    let stage = Stage::new(Config::parse(text, Path::new("a.yaml")).unwrap(), Span::minutes(3)).unwrap();
    for (queue, cores) in [("a", 2), ("b", 48), ("unknown", 2)] {
        let mut job = arrival(0, 1, 60);
        job.spec.queue = Some(queue.into());
        for rule in [RuleName::Gridtide, RuleName::Slurm, RuleName::CycleCloud] {
            assert_eq!(
                stage.run(rule, std::slice::from_ref(&job), || ()).unwrap().peak_cores,
                cores,
                "{rule} in {queue}"
            );
        }
    }
}

#[test]
fn at_zero_hosts_capacity_estimates_the_boot_and_the_old_formula_no_wait() {
    let estimates = stage(16, &[]).estimates(&[arrival(0, 1, 60), arrival(7200, 4, 60)], || ()).unwrap();
    assert_eq!((estimates.jobs, estimates.lcg_info_dynamic_scheduler.mean_s), (2, 180.0));
    assert!(estimates.capacity.mean_s <= 10.0, "{estimates:?}");
}
