//! Submissions race removals, and no job is lost.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::harness::{Lab, wait_until};

/// A node goes the moment that it is idle. With no accounting gridtide cannot learn that the jobs
/// are brief, so each burst buys nodes to remove.
const SETTINGS: &str = "
interval: 200ms
scheduler: {accounting: /dev/null}
scale_down:
  idle_after: 0s
  veto_command: ${lab}/ambush
pools:
  - max_nodes: 12
    instance_types: [{name: m7i.large, slots: 1}]
";

const JOB: &str = "echo $1 >>started; sleep 1; echo $1 >>finished";

/// Single jobs at uneven gaps, and a burst on request.
const STREAM: &str = "set -e; cd $LAB_DIR; RANDOM=7
until [[ -e stop ]]; do
    if [[ -e burst ]]; then
        for _ in {1..12}; do ./submit; done
        rm burst
    fi
    ./submit
    sleep $((1 + RANDOM % 2)).$((RANDOM % 10))
done";

/// It never vetoes. It runs between the read that found a node idle and the node's closing, and
/// every other time submits a job then, which the scheduler may start on any node not closed yet.
/// On a fast machine the closing nearly always wins, so half of those jobs get time to start.
const AMBUSH: &str = "cd $LAB_DIR; echo >>asked; turn=$(wc -l <asked)
[[ -e stop ]] || ((turn % 2)) && exit 0
name=$(./submit)
((turn % 4)) || for _ in {1..40}; do grep -q $name started && break; sleep 0.05; done";

pub fn loses_no_job(lab: &Lab) {
    let submit = format!(
        "set -e; read -r name </proc/sys/kernel/random/uuid; echo $name >>submitted\n{} -o /dev/null job $name >&2; echo $name",
        lab.submit_command_for_alice()
    );
    for (name, script) in [("job", JOB), ("submit", &submit), ("stream", STREAM), ("ambush", AMBUSH)] {
        lab.write_script(name, script);
    }
    lab.run("install -m 666 /dev/null started; install -m 666 /dev/null finished");
    lab.install(SETTINGS);
    let _daemon = lab.daemon("run");
    let mut stream = lab.spawn("stream", "root", "$LAB_DIR/stream");

    let tally = || {
        let removals = lab.journal("remove");
        let count = |is: fn(&Value) -> bool| removals.iter().filter(|removal| is(removal)).count();
        let batches = removals.iter().into_group_map_by(|removal| removal["at"].to_string()).into_values();
        let mixed = batches.filter(|batch| batch.iter().copied().any(went) && batch.iter().copied().any(met_a_job));
        (removals.len(), count(went), count(met_a_job), mixed.count())
    };
    // In tenths, so that a loaded machine has its patience for each.
    for tenths in 1..=10 {
        wait_until("more removals have been tried, gone through, and met a job", || {
            assert!(stream.is_running(), "{}", stream.log());
            let (tried, done, met, mixed) = tally();
            let launched: u64 = lab.journal("launch").iter().filter_map(|launch| launch["count"].as_u64()).sum();
            if launched <= done as u64 + 4 {
                fs::write(lab.path("burst"), "").unwrap();
            }
            tried >= 10 * tenths && done >= 3 * tenths && met >= tenths && mixed >= tenths / 5
        });
    }
    fs::write(lab.path("stop"), "").unwrap();
    assert!(stream.wait().success(), "{}", stream.log());

    let names = |file: &str| {
        let mut names: Vec<String> = lab.read(file).lines().map(String::from).collect();
        names.sort();
        names
    };
    wait_until("every job has finished, and every node has gone", || {
        names("finished").len() >= names("submitted").len() && lab.is_at_zero()
    });
    let submitted = names("submitted");
    assert_eq!(names("started"), submitted, "each job starts once");
    assert_eq!(names("finished"), submitted);
    assert_eq!(lab.successes(), vec![true; submitted.len()]);
    assert!(lab.journal("evict").is_empty());
    let (tried, done, met, mixed) = tally();
    println!("{} jobs raced {tried} removal attempts: {done} went through, {met} met a job", submitted.len());
    println!("{mixed} batches held both");
}

fn went(removal: &Value) -> bool {
    removal["outcome"] == "done"
}

/// A job that ends between the listing of hosts and that of jobs shows only as a slot in use.
fn met_a_job(removal: &Value) -> bool {
    matches!(removal["objection"]["code"].as_str(), Some("running_job" | "occupied"))
}
