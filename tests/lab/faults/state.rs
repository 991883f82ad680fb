//! A state that is damaged, too new, or on a full disk.

use crate::harness::{Lab, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn no_trouble_with_the_state_costs_a_job_or_launches_unrecorded() {
    let lab = Lab::slurm();
    lab.run("mkdir state; mount -t tmpfs -o size=1m state state");
    lab.write_script("tell", "echo $GRIDTIDE_EVENT >>$LAB_DIR/events");
    lab.install("cloud: {listing_lag: 10s}\nlisten: 9717\nevent_command: ${lab}/tell");
    let job = lab.submit("");

    lab.run("head -c 2M /dev/zero >state/ballast || :");
    let obstacle = || lab.gridtide_json("status")["pools"][0]["obstacles"][0]["code"].clone();
    assert_eq!(obstacle(), "state_not_saved");
    for _ in 0..3 {
        assert!(lab.gridtide_fails(1, "run --once").contains("No space left on device"));
    }
    let before = lab.read("log/gridtide").len();
    let mut daemon = lab.daemon("run");
    let get = |route: &str| lab.run(&format!("curl -s -w '%{{http_code}}' http://127.0.0.1:9717/{route} || :"));
    wait_until("the health check fails", || get("healthz").ends_with("503"));
    let calls = lab.calls().len();
    wait_until("more ticks have passed", || lab.calls().len() > calls + 3);
    assert_eq!(lab.read("events"), "state_not_saved\n");
    assert!(lab.read("log/gridtide")[before..].matches("No space left").count() <= 1);
    assert!(lab.instances().is_empty());
    lab.run("rm state/ballast");
    wait_until("it is healthy again", || get("healthz") == "ok\n200");
    daemon.signal("TERM");
    daemon.wait();
    lab.run("mount -o remount,ro state");
    assert_eq!(obstacle(), "state_not_saved");
    assert!(lab.gridtide_fails(1, "run --once").contains("Read-only file system"));
    lab.run("mount -o remount,rw state");
    assert!(obstacle().is_null());
    lab.tick_until("the job runs", || !job.started_on().is_empty());

    lab.run("echo '{\"format\": 99}' | tee newer >state/state.json");
    assert!(lab.gridtide_fails(1, "run --once").contains("upgrade gridtide"));
    lab.run("cmp newer state/state.json; truncate -s 5 state/state.json");
    lab.gridtide("run --once");
    assert!(lab.read("log/gridtide").contains("was set aside"));
    assert_eq!(lab.gridtide_json("status")["spend"]["incomplete"], true);

    lab.gridtide(&format!("drain {}", job.wait_for_start()));
    lab.gridtide("run --once");
    assert_eq!(lab.nodes()[0].reasons, ["running_job", "drained"]);
    lab.finish(&job);
    lab.tick_until("the cluster is back at zero", || lab.is_at_zero());
    assert_eq!(lab.instances().len(), 1);
}
