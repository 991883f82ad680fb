//! What `pause`, `resume` and `drain` leave for the controller.

use super::*;
use crate::model::OperatorAction;

#[test]
fn a_pause_of_one_pools_launches_leaves_the_other_pool_and_all_removals_going() {
    let mut rig = rig_of(&["priority: 1", "name: spare, max_nodes: 1"], "");
    let pause = OperatorAction::PauseLaunches { pool: Some("p".into()) };
    rig.stage().request(pause.clone());
    rig.submit(2, 2, Span::minutes(1));
    rig.until_done();
    assert_eq!(rig.launched(), 1);

    rig.stage().request(OperatorAction::PauseLaunches { pool: None });
    rig.stage().withdraw(&pause);
    rig.submit(1, 2, Span::minutes(1));
    rig.run_for(Span::minutes(10));
    assert_eq!((rig.launched(), rig.causes()), (1, vec!["launches_paused"]));
}

#[test]
fn a_pause_of_removals_keeps_idle_nodes_and_outlives_the_state() {
    let mut rig = rig("", "");
    let pause = OperatorAction::PauseRemovals { pool: None };
    rig.stage().request(pause.clone());
    rig.submit(1, 2, Span::minutes(1));
    rig.run_for(Span::minutes(5));
    rig.stage().lose_state();
    rig.run_for(Span::minutes(30));
    assert_eq!(rig.reasons(0), ["removals_paused"]);
    rig.stage().withdraw(&pause);
    rig.until_done();
}

#[test]
fn a_drained_node_finishes_its_job_takes_no_other_and_goes() {
    let mut rig = rig("", "");
    let job = rig.submit(1, 1, LONG)[0];
    rig.until_ready(1);
    let instance = rig.stage().id(0);
    rig.stage().request(OperatorAction::Drain { instance });
    rig.tick();
    let next = rig.submit(1, 1, LONG)[0];
    rig.until("the next job runs", |rig| rig.runs(next));
    assert_eq!((rig.living(), rig.reasons(0)), (vec![0, 1], vec!["running_job", "drained"]));

    rig.finish(job);
    rig.run_for(Span::minutes(2));
    assert_eq!(rig.living(), [1]);
    assert!(rig.stage().world().disk.operator_requests.is_empty());
}
