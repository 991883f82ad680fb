//! A job that needs the local files of an earlier one still finds them after the state is deleted.

use crate::harness::Lab;

fn a_kept_node_outlives_the_state(lab: &Lab) {
    let scheduler = lab.scheduler;
    lab.install("scale_down: {idle_after: 0s}\npools: [{keep_for_dependents: true}]");
    let first = lab.submit("");
    let second = lab.submit(&format!("{} {}", scheduler.held(), scheduler.after(&first.id)));
    lab.tick_until("the first job runs", || !first.started_on().is_empty());
    let host = first.wait_for_start();
    lab.gridtide("run --once");
    lab.finish(&first);
    lab.gridtide("run --once");
    assert_eq!(lab.node(&host).reasons, ["dependent"]);

    lab.run("rm state/state.json");
    (0..2).for_each(|_| drop(lab.gridtide("run --once")));
    assert_eq!(lab.node(&host).reasons, ["possible_dependent"]);
    lab.run(&scheduler.release(&second.id));
    assert_eq!(second.wait_for_start(), host);
    lab.finish(&second);
    lab.tick_until("the cluster is back at zero", || lab.is_at_zero());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_kept_node_outlives_the_state_on_grid_engine() {
    a_kept_node_outlives_the_state(&Lab::gridengine());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_kept_node_outlives_the_state_on_slurm() {
    a_kept_node_outlives_the_state(&Lab::slurm());
}
