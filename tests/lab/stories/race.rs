//! Submissions race removals, and no job is lost.

use std::fs;

use crate::harness::{Lab, each, wait_until};

/// A node goes the moment that it is idle. The slow site command widens the gap between the read
/// that finds it idle and its closing, in which the scheduler can give it a job.
const SETTINGS: &str = "
interval: 200ms
scale_down:
  idle_after: 0s
  veto_command: [sh, -c, sleep 0.1]
pools:
  - max_nodes: 14
    instance_types: [{name: m7i.large, slots: 1}]
";

/// Single jobs at uneven gaps, and a burst whenever few nodes are left to remove.
const STREAM: &str = r#"
set -e
printf '#!/bin/sh\necho $1 >>started; sleep 1; echo $1 >>finished\n' >job.sh
RANDOM=7
submit() { echo $((++count)) >>submitted; "$@" job.sh $count >/dev/null; }
until [[ -e stop ]]; do
    if [[ -e burst ]]; then
        for _ in {1..14}; do submit "$@"; done
        rm burst
    fi
    submit "$@"
    sleep $((RANDOM % 2)).$((RANDOM % 10))
done"#;

pub fn loses_no_job(lab: &Lab) {
    lab.install(SETTINGS);
    lab.write_script("stream", STREAM);
    let _daemon = lab.daemon("run");
    let mut stream = lab.spawn("stream", "alice", &format!("$LAB_DIR/stream {}", lab.submit_command()));

    let removals = || lab.journal("remove");
    let stopped_by_a_job =
        || each(&removals().into(), "/objection/code").iter().filter(|code| *code == "running_job").count();
    let done = || removals().iter().filter(|removal| removal["outcome"] == "done").count();
    for round in 0.. {
        if removals().len() >= 100 && stopped_by_a_job() >= 5 && done() >= 50 {
            break;
        }
        assert!(round < 60, "of {} attempts, {} met a job", removals().len(), stopped_by_a_job());
        let goal = done() + 8;
        fs::write(lab.path("home/alice/burst"), "").unwrap();
        wait_until("more nodes have come and gone", || {
            assert!(stream.is_running(), "{}", stream.log());
            done() >= goal
        });
    }
    fs::write(lab.path("home/alice/stop"), "").unwrap();
    assert!(stream.wait().success(), "{}", stream.log());

    let numbers = |file: &str| {
        let mut numbers: Vec<u32> =
            lab.read(&format!("home/alice/{file}")).lines().map(|line| line.parse().unwrap()).collect();
        numbers.sort();
        numbers
    };
    let submitted = numbers("submitted");
    wait_until("every job has finished", || numbers("finished").len() >= submitted.len());
    lab.wait_for_zero();
    assert_eq!(numbers("started"), submitted, "each job starts once");
    assert_eq!(numbers("finished"), submitted);
    assert_eq!(lab.successes(), vec![true; submitted.len()]);
    assert!(lab.journal("evict").is_empty());
    let (attempts, met) = (removals().len(), stopped_by_a_job());
    println!("{} jobs raced {attempts} removal attempts: {} went through, {met} met a job", submitted.len(), done());
}
