//! gridtide's verdicts on jobs, with a real Grid Engine as the judge.

mod buying;
mod fit;
mod limits;
mod odd_jobs;

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

use crate::harness::{BINARY, Lab, wait_until};

/// Shell functions that add an object from its lines, or as a changed copy of another.
const HELPERS: &str = r#"
    load() { printf '%s\n' "${@:2}" >file; qconf "$1" file >/dev/null 2>&1; }
    derive() { SGE_SINGLE_LINE=1 qconf "$1" $2 | sed "$4" >file; qconf "$3" file; }
    complexes() { load -Mc "$(qconf -sc | grep -vE "^($(printf '%s|' "${@%% *}")#) ")" "$@"; }
"#;
const SUBMIT: &str = "qsub -terse -w n -b y -o /dev/null -j y";

/// `GRIDTIDE_SEEDS=100..200` tries others.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("GRIDTIDE_SEEDS") else { return usual };
    let (first, end) = text.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// One of `choices` in one case of `odds`, and else nothing.
fn maybe(rng: &mut Rng, odds: u8, choices: &[&'static str]) -> &'static str {
    if rng.u8(..odds) == 0 { pick(rng, choices) } else { "" }
}

#[track_caller]
fn administer(lab: &Lab, script: &str) {
    lab.run(&format!("{HELPERS}\n{script}"));
}

/// A pool that no job may use, so that only the static hosts count. No placeholder is ever made.
fn configure_useless_pool(lab: &Lab) {
    administer(
        lab,
        "qconf -au nobody nobody
        derive -sq all.q -Aq 's/^qname.*/qname useless.q/; s/^hostlist.*/hostlist NONE/; s/^user_lists.*/user_lists nobody/'",
    );
    lab.configure_quick("pools: [{queues: [useless.q]}]");
}

/// Jobs stay as they are until it is started again.
fn stop_scheduling(lab: &Lab) {
    lab.run("qconf -ks");
    wait_until("the scheduler has stopped", || !lab.run("qconf -secl").contains("scheduler"));
}

/// Submits jobs that outlast the test, each as a user and qsub's options, and returns their ids.
fn submit_all(lab: &Lab, jobs: &[(&str, String)]) -> Vec<String> {
    let submit = |(user, options): &(&str, String)| format!("{} {SUBMIT} {options} sleep 3600\n", as_user(user));
    let ids = lab.run(&jobs.iter().map(submit).collect::<String>());
    let ids: Vec<String> = ids.lines().map(|line| line.split('.').next().unwrap().into()).collect();
    assert_eq!(ids.len(), jobs.len());
    ids
}

fn as_user(user: &str) -> String {
    format!("setpriv --reuid {user} --regid {user} --clear-groups")
}

/// The explanation of each job, all from one snapshot.
fn explain_all(lab: &Lab, ids: &[String]) -> Vec<Value> {
    lab.gridtide("plan --save snapshot.json");
    let all = lab.run(&format!(
        "for id in {}; do '{BINARY}' explain $id --from snapshot.json --format json; done",
        ids.join(" ")
    ));
    serde_json::Deserializer::from_str(&all).into_iter().map(Result::unwrap).collect()
}

/// How many of an explained job's tasks wait for each cause.
fn causes(job: &Value) -> BTreeMap<&str, u64> {
    let mut tasks = BTreeMap::new();
    for part in job["waiting"].as_array().unwrap() {
        *tasks.entry(part["cause"]["code"].as_str().unwrap()).or_default() += part["tasks"].as_u64().unwrap();
    }
    tasks
}
