//! The promises, under made-up storms and under bad luck at each call in turn.

use std::panic::catch_unwind;

use strum::VariantArray;

use super::super::ports::Luck;

use super::super::scenario::Scenario;
use super::super::stage::Flaw;
use super::*;
use crate::model::{Ending, Memory, wildcard_matches};

const QUICK_SEEDS: u64 = 200;

/// `FAULT_SEEDS` is one seed, whose story is then printed, or a range such as `0..100000`.
#[test]
fn the_promises_hold_in_every_storm() {
    let seeds = std::env::var("FAULT_SEEDS").unwrap_or(format!("0..{QUICK_SEEDS}"));
    let Some((first, end)) = seeds.split_once("..") else { return tell(seeds.parse().unwrap()) };
    let (mut calls, mut machines, mut starts, mut jobs, mut failures) = (0, 0, 0, 0, Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let run = catch_unwind(|| {
            let mut scenario = Scenario::new(seed);
            scenario.run()?;
            let stage = scenario.rig.stage();
            let world = stage.world();
            Ok((stage.calls, stage.vitals.len(), world.earlier_runs.len(), world.records.len()))
        });
        match run.unwrap_or(Err("it panicked".to_owned())) {
            Ok(size) => {
                (calls, machines, starts, jobs) = (calls + size.0, machines + size.1, starts + size.2, jobs + size.3)
            }
            Err(breach) => failures.push(format!("FAULT_SEEDS={seed}: {breach}")),
        }
    }
    println!(
        "seeds {seeds}: {calls} calls, {machines} instances, {starts} starts, {jobs} jobs, {} failures",
        failures.len()
    );
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn the_promises_hold_in_rare_storms_that_once_broke_them() {
    let storms = [
        (2503, "a dependent can never run"),
        (45116, "a dependent waits for a job that can never run"),
        (12374, "a job ends just before its host is deleted"),
        (56438, "an instance is stopped and started by hand, and takes jobs while it is listed as stopped"),
        (60668, "only a late repeat of the call starts a standby"),
    ];
    for (seed, what) in storms {
        assert_eq!(Scenario::new(seed).run(), Ok(()), "FAULT_SEEDS={seed}: {what}");
    }
}

fn story(seed: u64) -> (Vec<String>, Result<(), String>) {
    let mut scenario = Scenario::new(seed);
    let mut stage = scenario.rig.stage();

    let nature = (scenario.rig.once, stage.self_joining, stage.weather.clone());
    stage.diary = Some(vec![scenario.settings.clone(), format!("(once, self-joining, weather) = {nature:?}")]);
    drop(stage);
    let verdict = scenario.run();
    let mut story = scenario.rig.stage().diary.take().unwrap();
    story.extend(scenario.rig.last.map(|tick| serde_json::to_string(&tick).unwrap()));
    (story, verdict)
}

fn tell(seed: u64) {
    let (story, verdict) = story(seed);
    println!("{}", story.join("\n"));
    assert_eq!(verdict, Ok(()), "FAULT_SEEDS={seed}");
}

#[test]
fn a_seed_always_tells_the_same_story() {
    assert_eq!(story(7), story(7));
    assert_ne!(story(7).0, story(8).0);
}

/// Whether the flaw leads to such a breach in one of the storms, all of which pass without it.
fn caught(flaw: Flaw, breach: &str) -> bool {
    (0..QUICK_SEEDS).any(|seed| {
        let mut scenario = Scenario::new(seed);
        scenario.rig.stage().flaw = Some(flaw);
        scenario.run().is_err_and(|said| wildcard_matches(breach, &said))
    })
}

#[test]
fn the_checker_catches_a_removal_that_skips_the_second_read() {
    assert!(caught(Flaw::SkipsSecondRead, "promise 1 * with a job on it"));
}

#[test]
fn the_checker_catches_a_breach_of_each_other_promise() {
    for (flaw, breach) in [
        (Flaw::HidesReservations, "promise 1 * while reserved"),
        (Flaw::HidesDependencies, "promise 1 * depends on it"),
        (Flaw::ForgetsIntents, "promise 7 * is missing from the journal"),
        (Flaw::HidesFailedReads, "promise 2 * follows a failed read"),
        (Flaw::ClaimsStrangers, "promise 3 * tags a stranger"),
        (Flaw::ForgetsLaunches, "promise 4 * unrecorded"),
        (Flaw::ForgetsStandbys, "promise 4 * the call to Stop * is unrecorded"),
        (Flaw::HidesRestrictions, "promise 4 * for no need*"),
        (Flaw::MiscountsCores, "promise 5 * passes max_cores"),
        (Flaw::SkipsSetUp, "promise 6 *"),
        (Flaw::BlamesFirstHost, "promise 7 * it is not so that it is a black hole*"),
    ] {
        assert!(caught(flaw, breach), "{flaw:?}");
    }
}

/// From an empty scheduler to two busy nodes and back. Returns the number of calls.
fn whole_cycle(fate: Option<(usize, Luck)>) -> usize {
    // The nodes' time to boot outlasts a hang.
    let mut rig = rig("boot_timeout: 30m", "scale_down: {idle_after: 0s}");
    rig.interval = Span::minutes(1);
    rig.stage().fated.extend(fate);
    rig.stage().submit(2, &JobSpec::new(2, Span::seconds(30)));
    rig.until(&format!("the cycle ends after {fate:?}"), |rig| unfinished(&rig.stage()).is_none());
    let stage = rig.stage();
    let done = stage.world().accounting.iter().filter(|exit| exit.ending == Ending::Succeeded).count();
    assert_eq!((stage.vitals.len(), done), (2, 2), "{fate:?}");
    stage.calls
}

#[test]
fn no_kind_of_bad_luck_at_any_call_of_a_cycle_costs_a_job_or_an_instance() {
    let calls = whole_cycle(None);
    assert!(calls > 30);
    for (call, &luck) in itertools::iproduct!(1..=calls, Luck::VARIANTS) {
        whole_cycle(Some((call, luck)));
    }
}

#[test]
fn whatever_is_remembered_survives_the_state_file() {
    for seed in 0..5 {
        let mut rig = Scenario::new(seed).rig;
        for _ in 0..30 {
            rig.step().unwrap();
            let state = rig.stage().world().disk.state.clone();
            assert_eq!(serde_json::from_str::<Option<Memory>>(&serde_json::to_string(&state).unwrap()).unwrap(), state);
        }
    }
}
