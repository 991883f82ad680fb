//! Not knowing is never "idle".

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use crate::harness::{Lab, wait_until};

const BEFORE: &str = "
scale_down: {idle_after: 1h}
pools:
  - {min_nodes: 2, max_nodes: 2}
  - {name: stuck, min_nodes: 1, max_nodes: 1, vars: {ready_check: /bin/false}}
";

/// With a scheduler to ask, the idle node and the stuck one would go at once.
const IMPATIENT: &str = "
scheduler: {timeout: 5s}
cloud: {listing_lag: 5s}
scale_down: {idle_after: 1s}
lost_nodes: {grace: 10s}
pools:
  - {max_nodes: 2}
  - {name: stuck, max_nodes: 0, boot_timeout: 3s}
";

/// Longer than each of those times, and than Grid Engine's `max_unheard` in the lab.
const OUTAGE: TimeDelta = TimeDelta::seconds(22);

/// `fail` and `recover` are the lab's verbs, such as `master freeze` and `master thaw`.
pub fn terminates_nothing(lab: &Lab, fail: &str, fix: &str) {
    lab.install(BEFORE);
    let mut daemon = lab.daemon("run");
    wait_until("two nodes are ready", || lab.nodes().iter().filter(|node| node.stage == "ready").count() == 2);
    let job = lab.submit("");
    let busy = job.wait_for_start();

    lab.control(fail);
    let calls = lab.mutating_calls();
    lab.configure_quick(IMPATIENT);
    // A tick that began under the old time-out would hold the reload up for a minute.
    daemon.signal("KILL");
    daemon.wait();
    let mut daemon = lab.daemon("run");
    let end = Utc::now() + OUTAGE;
    wait_until("ticks have failed past every time-out", || last_failed_read(lab).is_some_and(|at| at > end));
    assert!(lab.gridtide_fails(1, "status").contains("cannot read the scheduler"));
    assert!(daemon.is_running());
    assert_eq!((lab.running_instances().len(), lab.mutating_calls()), (3, calls));

    lab.control(fix);
    daemon.wait_for_log("ticks succeed again");
    wait_until("only the busy node is left", || lab.running_hosts() == [busy.clone()]);
    lab.finish(&job);
    lab.wait_for_zero();
    lab.submit("").wait_for_start();
}

fn last_failed_read(lab: &Lab) -> Option<DateTime<Utc>> {
    let state: Value = serde_json::from_str(&lab.read("state/state.json")).unwrap();
    state["last_failed_read"].as_str().map(|time| time.parse().unwrap())
}
