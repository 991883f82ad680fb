//! A pipeline takes the cluster from zero hosts and back.
//!
//! A `client` is a command that submits `drmaa/job.sh` once for each of its arguments, waits for the
//! jobs, and prints `exit status 0` for each that succeeded.

use crate::harness::{Lab, Process, wait_until};

/// Each job lingers until it is let go, so their order holds on any machine.
const SECONDS: &str = "0.{1..9} 1";

pub fn runs_under_the_daemon(lab: &Lab, client: &str) {
    lab.install("");
    let _daemon = lab.daemon("run");
    see_through(lab, client, start(lab, client), |what, condition| wait_until(what, condition));
}

/// No node is registered before `is_tired_of_waiting` holds for each instance's id.
pub fn runs_under_single_ticks(lab: &Lab, client: &str, is_tired_of_waiting: impl Fn(&str) -> bool) {
    lab.install("");
    let pipeline = start(lab, client);
    lab.gridtide("run --once");
    let instances = lab.running_instances();
    assert_eq!(instances.len(), 3);
    wait_until("the nodes have been up for long", || instances.iter().all(|it| is_tired_of_waiting(&it.id)));
    assert!(lab.busy_hosts().is_empty());
    see_through(lab, client, pipeline, |what, condition| lab.tick_until(what, condition));
}

fn start<'lab>(lab: &'lab Lab, client: &str) -> Process<'lab> {
    lab.run_as("alice", &format!("for seconds in {SECONDS}; do touch hold-$seconds; done"));
    let mut pipeline = lab.spawn("pipeline", "alice", &format!("{client} {SECONDS}"));
    wait_until("ten jobs are accepted", || {
        assert!(pipeline.is_running(), "{}", pipeline.log());
        lab.queue().len() == 10
    });
    pipeline
}

fn see_through(lab: &Lab, client: &str, mut pipeline: Process<'_>, until: impl Fn(&str, &mut dyn FnMut() -> bool)) {
    until("all ten run", &mut || lab.busy_hosts().len() == 10);
    assert_eq!(lab.running_instances().len(), 3);

    lab.run_as("alice", "rm hold-0.*");
    until("only the last job runs", &mut || lab.busy_hosts().len() == 1);
    let last = lab.busy_hosts();
    until("the early nodes have gone", &mut || lab.running_hosts() == last);
    assert_eq!((lab.busy_hosts(), lab.registered_hosts()), (last.clone(), last));

    lab.run_as("alice", "rm hold-1");
    until("the cluster is back at zero", &mut || lab.is_at_zero());
    assert!(pipeline.wait().success(), "{}", pipeline.log());
    assert_eq!(pipeline.log().matches("exit status 0").count(), 10, "{}", pipeline.log());
    assert_eq!(lab.successes(), [true; 10]);
    assert_eq!(lab.instances().len(), 3, "no node was bought in vain");

    let mut next = lab.spawn("next", "bob", &format!("{client} 0"));
    until("a new submission has run", &mut || !next.is_running());
    assert!(next.log().contains("exit status 0"), "{}", next.log());
}
