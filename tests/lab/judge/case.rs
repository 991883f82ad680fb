//! One job, from zero nodes and back, under the daemon. Waiting reads only files, which costs least.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use super::Truth;
use crate::harness::{Lab, each, wait_until};

pub const SETTINGS: &str = "scale_up: {start_timeout: 1m}\nscale_down: {idle_after: 0s}";

/// After so many ticks without a launch, gridtide has decided against one.
const TICKS_TO_REFUSE: usize = 3;
/// The same for a job that can run, where a late launch is still right.
const TICKS_TO_RELENT: usize = 20;
/// By then a job has started, or gridtide should have given it up.
const PATIENCE: Duration = Duration::from_secs(200);

/// What became of a job.
#[derive(Debug, Default)]
pub struct Seen {
    /// The scheduler's words, if it did not accept the job.
    pub refusal: Option<String>,
    pub started: bool,
    /// The type of each instance, from the cloud's own list.
    pub bought: Vec<String>,
    /// How many ticks launched some of them.
    pub rounds: usize,
    /// If it did not start: the code and the sentence of each cause that `explain` gave.
    pub causes: Vec<(String, String)>,
}

pub fn run(lab: &Lab, options: &str, truth: Truth) -> Seen {
    let directory = TempDir::with_prefix_in("job-", lab.path("run")).unwrap();
    let earlier_rounds = rounds(lab);
    let id = match submit(lab, directory.path(), options) {
        Ok(id) => id,
        Err(refusal) => return Seen { refusal: Some(refusal), ..Seen::default() },
    };
    let started = || directory.path().join("started").exists();
    let new_rounds = || rounds(lab).split_off(earlier_rounds.len());

    let most_ticks = if truth == Truth::CannotStart { TICKS_TO_REFUSE } else { TICKS_TO_RELENT };
    let (begun, mut ticks) = (Instant::now(), vec![state(lab)["last_tick"].take()]);
    wait_until("the job starts, or gridtide gives it up", || {
        let mut state = state(lab);
        let given_up = state["stalls"].as_array().is_some_and(|stalls| !stalls.is_empty()) && has_no_node(&state);
        ticks.push(state["last_tick"].take());
        ticks.dedup();
        // The first tick is an earlier one, and the second may have begun before the job came.
        started() || given_up || (ticks.len() > most_ticks + 1 && new_rounds().is_empty()) || begun.elapsed() > PATIENCE
    });

    let mut seen = Seen { started: started(), ..Seen::default() };
    if !seen.started {
        seen.causes = causes(lab, &id);
    }
    // The job has not ended, so no further task of an array has asked for a node yet.
    seen.rounds = new_rounds().len();
    let earlier_instances = earlier_rounds.into_iter().flatten().collect_vec();
    let new_instances = lab.instances().into_iter().filter(|instance| !earlier_instances.contains(&instance.id));
    seen.bought = new_instances.map(|instance| instance.instance_type).collect();

    // Grid Engine fails the command if the job has already left.
    lab.try_run(&lab.scheduler.delete_jobs_of("alice"));
    let deleted_after = state(lab)["last_tick"].take();
    wait_until("the job has left and its nodes have gone", || {
        let state = state(lab);
        state["last_tick"] != deleted_after && has_no_node(&state) && lab.queue().is_empty() && lab.is_at_zero()
    });
    seen
}

/// The job's id, or the scheduler's refusal. The job runs until it is deleted.
fn submit(lab: &Lab, directory: &Path, options: &str) -> Result<String, String> {
    fs::set_permissions(directory, Permissions::from_mode(0o777)).unwrap();
    fs::write(directory.join("job.sh"), "#!/bin/sh\ntouch started\nexec sleep 600\n").unwrap();
    let script = format!("cd {}; {} {options} job.sh", directory.display(), lab.submit_command());
    let output = lab.shell("alice", &script).output().unwrap();
    let answer = String::from_utf8_lossy(&output.stdout);
    let id: String = answer.lines().last().unwrap_or_default().chars().take_while(char::is_ascii_digit).collect();
    match output.status.success() && !id.is_empty() {
        true => Ok(id),
        false => Err(format!("{answer} {}", String::from_utf8_lossy(&output.stderr)).split_whitespace().join(" ")),
    }
}

fn state(lab: &Lab) -> Value {
    serde_json::from_str(&lab.read("state/state.json")).unwrap()
}

fn has_no_node(state: &Value) -> bool {
    state["nodes"].as_object().unwrap().is_empty() && state["launches"].as_array().unwrap().is_empty()
}

/// The instances of each tick that launched any, oldest first.
fn rounds(lab: &Lab) -> Vec<Vec<String>> {
    let launches = lab.journal("launch").into_iter().filter(|entry| entry["outcome"] == "launched").collect_vec();
    let instances = |tick: &[Value]| tick.iter().flat_map(|entry| each(&entry["instances"], "")).collect();
    launches.chunk_by(|a, b| a["at"] == b["at"]).map(instances).collect()
}

fn causes(lab: &Lab, id: &str) -> Vec<(String, String)> {
    let output = lab.try_gridtide(&format!("explain {id} --format json"));
    let Ok(job) = serde_json::from_slice::<Value>(&output.stdout) else { return Vec::new() };
    each(&job["waiting"], "/cause/code").into_iter().zip(each(&job["waiting"], "/cause/message")).collect()
}
