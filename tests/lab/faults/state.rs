//! A state that is damaged, too new, or on a full disk.

use crate::harness::Lab;

#[test]
#[ignore = "needs the lab: run tests/run"]
fn no_trouble_with_the_state_costs_a_job_or_launches_unrecorded() {
    let lab = Lab::slurm();
    lab.run("mkdir state; mount -t tmpfs -o size=1m state state");
    lab.install("cloud: {listing_lag: 10s}");
    let job = lab.submit("");

    lab.run("head -c 2M /dev/zero >state/ballast || :");
    assert!(lab.gridtide_fails(1, "run --once").contains("nothing is launched unrecorded"));
    assert!(lab.instances().is_empty());
    lab.run("rm state/ballast");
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
