//! Hosts that swallow jobs, and users' mistakes that only look like that.

use super::super::cloud::Defect;
use super::*;
use crate::model::{Action, Ending, OperatorAction, QueueState, Time};

fn failing() -> JobSpec {
    JobSpec { ending: Ending::Failed, ..JobSpec::new(1, Span::seconds(2)) }
}

fn quarantined(rig: &Rig) -> Vec<Name> {
    rig.journal("quarantine").iter().filter_map(|it| it.step.action.host().cloned()).collect()
}

/// Four warm nodes, of which `broken` swallow the tasks of a long array.
fn swallowing(broken: &[usize], settings: &str) -> Rig {
    let mut rig = rig("min_nodes: 4, max_nodes: 5", settings);
    rig.until_ready(4);
    broken.iter().for_each(|&machine| rig.stage().turn_black_hole(machine));
    rig.stage().submit_array(400, &JobSpec::new(1, Span::seconds(20)));
    rig
}

#[test]
fn a_black_hole_is_closed_first_of_all_then_kept_for_inspection_and_replaced() {
    let mut rig = swallowing(&[1], "black_hole: {keep_for: 10m}");
    let took = rig.until("a host is closed", |rig| !rig.closed_hosts().is_empty());
    assert!(took <= Span::minutes(1), "the first tick that has the evidence, not after {took}");
    let Action::Quarantine { host, swallowed, .. } = &rig.report().outcomes[0].step.action else { panic!() };
    assert_eq!(*host, rig.host(1));
    assert!(swallowed.len() >= 5 && swallowed.iter().all(|task| task.starts_with("1.")), "{swallowed:?}");
    assert_eq!(rig.alerts(), ["host_quarantined"]);

    let kept = rig.until("it is removed", |rig| !rig.living().contains(&1));
    assert_eq!(kept, Span::minutes(10));
    assert_eq!((rig.launched(), quarantined(&rig)), (5, vec![rig.host(1)]));
    rig.until_done();
}

#[test]
fn the_jobs_that_run_on_a_black_hole_may_finish() {
    let mut rig = rig("max_nodes: 2, min_nodes: 2", "black_hole: {keep_for: 1m}");
    rig.until_ready(2);
    let job = rig.submit(1, 1, LONG)[0];
    rig.tick();
    rig.stage().turn_black_hole(0);
    rig.stage().submit_array(100, &JobSpec::new(1, Span::seconds(20)));
    rig.run_for(Span::minutes(20));
    assert_eq!((rig.closed_hosts(), rig.runs(job)), (vec![rig.host(0)], true));
    rig.finish(job);
    rig.until_done();
}

#[test]
fn a_released_host_serves_again_and_a_quarantine_outlives_the_state() {
    let mut rig = swallowing(&[1], "");
    rig.until("a host is closed", |rig| !rig.closed_hosts().is_empty());
    rig.stage().lose_state();
    rig.run_for(Span::minutes(2));
    assert_eq!((rig.closed_hosts(), rig.reasons(1)[0]), (vec![rig.host(1)], "quarantined"));

    let host = rig.host(1);
    rig.stage().vitals[1].black_hole = false;
    rig.stage().request(OperatorAction::Release { host });
    rig.run_for(Span::minutes(2));
    assert_eq!((rig.closed_hosts(), rig.reasons(1)[0], rig.alerts()), (vec![], "running_job", vec![]));
}

#[test]
fn no_more_than_a_share_of_the_hosts_is_in_quarantine() {
    let mut rig = swallowing(&[0, 1], "");
    rig.run_for(Span::minutes(1));
    assert_eq!((rig.closed_hosts().len(), rig.alerts()), (1, vec!["host_suspect", "host_quarantined"]));

    let mut rig = swallowing(&[0, 1], "black_hole: {max_share: 0.5}");
    rig.run_for(Span::minutes(1));
    assert_eq!(rig.closed_hosts().len(), 2);
}

#[test]
fn healthy_short_jobs_trip_nothing() {
    let mut rig = rig("", "");
    rig.stage().submit_array(500, &JobSpec::new(1, Span::seconds(1)));
    rig.until_done();
    assert!(quarantined(&rig).is_empty());
}

#[test]
fn an_array_that_fails_everywhere_quarantines_nothing_and_buys_no_more() {
    let mut rig = rig("min_nodes: 2, max_nodes: 20", "scale_up: {min_wait: 1m}");
    rig.until_ready(2);
    rig.stage().submit_array(500, &failing());
    rig.run_for(Span::minutes(2));
    assert_eq!(rig.causes(), ["only_fails"]);
    rig.until_done();
    assert_eq!((quarantined(&rig), rig.launched()), (vec![], 2));
}

#[test]
fn failures_that_follow_a_user_are_not_held_against_the_one_host_that_has_room() {
    let mut rig = rig("max_nodes: 3, min_nodes: 3", "");
    rig.occupy(2);
    for name in ["align", "sort", "call", "merge", "plot", "index"] {
        rig.stage().submit(10, &JobSpec { user: "bob".into(), name: name.into(), ..failing() });
    }
    rig.run_for(Span::minutes(10));
    assert_eq!(rig.stage().world().accounting.len(), 60);
    assert!(quarantined(&rig).is_empty());
}

#[test]
fn a_host_on_which_everybodys_jobs_fail_needs_no_peer_to_compare_with() {
    let mut rig = rig("max_nodes: 1, min_nodes: 1", "");
    rig.until_ready(1);
    rig.stage().turn_black_hole(0);
    for user in ["alice", "bob"] {
        rig.stage().submit(5, &JobSpec { user: user.into(), ..JobSpec::new(1, LONG) });
    }
    rig.run_for(Span::minutes(1));
    assert_eq!(quarantined(&rig), [rig.host(0)]);
}

#[test]
fn the_rate_of_a_host_overrides_that_of_its_queue_then_its_pool_then_the_cluster() {
    let convicts = |of_pool: &str, rates: &str| {
        let mut rig = rig(&format!("max_nodes: 1, min_nodes: 1, {of_pool}"), &format!("black_hole: {{{rates}}}"));
        rig.until_ready(1);
        rig.stage().submit_array(20, &failing());
        rig.run_for(Span::minutes(2));
        !quarantined(&rig).is_empty()
    };
    assert!(!convicts("", ""), "with no peer and no rate, it may be the array");
    assert!(convicts("", "exit_rate: 10/min"));
    assert!(!convicts("black_hole: {exit_rate: 30/min}", "exit_rate: 10/min"));
    assert!(convicts("black_hole: {exit_rate: 30/min}", "queues: {q: {exit_rate: 10/min}}"));
    assert!(!convicts("", "queues: {q: {exit_rate: 10/min}}, hosts: {node-1: {exit_rate: 30/min}}"));
    assert!(!convicts("", "exit_rate: 10/min, enabled: false"));
}

#[test]
fn a_static_black_hole_is_reported_and_closed_only_if_the_site_opts_in() {
    for (opts_in, alert) in [(false, "host_suspect"), (true, "host_quarantined")] {
        let mut rig = rig("min_nodes: 2", &format!("black_hole: {{close_static_hosts: {opts_in}, keep_for: 10m}}"));
        rig.stage().add_static_host("old");
        rig.until_ready(2);
        rig.stage().break_static_host("old");
        rig.stage().submit_array(200, &JobSpec::new(1, Span::seconds(20)));
        rig.run_for(Span::minutes(1));
        assert_eq!((rig.alerts(), rig.closed_hosts().len()), (vec![alert], opts_in.into()));
        rig.stage().broken_statics.clear();
        rig.until_done();
    }
}

#[test]
fn a_queue_in_error_state_is_treated_as_a_black_hole() {
    let mut rig = rig("min_nodes: 2", "");
    rig.until_ready(2);
    rig.stage().set_queue_state(0, QueueState::Error);
    rig.tick();
    assert_eq!(rig.journal("quarantine")[0].step.reason.code(), "queue_error");
    rig.until("it is removed", |rig| rig.living() == [1, 2]);
}

#[test]
fn a_pool_on_whose_image_every_job_fails_halts_while_the_other_runs_them() {
    let mut rig = rig_of(&["max_nodes: 2", "name: good, max_nodes: 2"], "black_hole: {keep_for: 1m}");
    rig.stage().weather.images.insert("p".into(), Defect::FailsJobs);
    for _ in 0..400 {
        let waiting = rig.stage().world().waiting.len() as u32;
        rig.submit(40u32.saturating_sub(waiting), 1, Span::seconds(25));
        rig.tick();
        if rig.alerts().contains(&"pool_halted") {
            break;
        }
    }
    assert!(rig.alerts().contains(&"pool_halted"));
    assert!(rig.launched() <= 2 + 2 * 5, "{} launches", rig.launched());
}

#[test]
fn tasks_that_only_seem_to_last_on_an_ended_instance_are_no_evidence() {
    let mut rig = rig("min_nodes: 2, max_nodes: 2", "");
    rig.until_ready(2);
    rig.stage().vanish(1);
    rig.stage().vitals[1].missed_at = Time::from_unix(i64::MAX);
    rig.stage().submit_array(40, &failing());
    rig.stage().pass(Span::seconds(30));
    rig.tick();
    assert_eq!((rig.journal("evict").len(), quarantined(&rig)), (1, vec![]));
}

#[test]
fn a_new_node_does_not_answer_for_what_its_name_holder_swallowed() {
    let mut rig = swallowing(&[1], "black_hole: {keep_for: 0s}");
    rig.stage().weather.reuses_names = true;
    rig.until("it is removed", |rig| !rig.living().contains(&1));
    rig.until_done();
    assert!((4..rig.launched()).any(|machine| rig.host(machine) == rig.host(1)));
    assert_eq!(quarantined(&rig).len(), 1);
}
