//! Instances that vanish, hosts that fall silent, and orphans.

use super::*;
use crate::model::{InstanceState, OperatorAction, QueueState};

#[test]
fn the_jobs_of_a_vanished_instance_are_requeued_or_ended_and_then_its_host_goes() {
    for rerun_all in [false, true] {
        let mut rig = rig("", &format!("lost_nodes: {{rerun_all: {rerun_all}}}"));
        let rerunnable = rig.stage().submit(1, &JobSpec { rerunnable: true, ..JobSpec::new(1, LONG) })[0];
        let other = rig.submit(1, 1, LONG)[0];
        rig.until_ready(1);
        rig.stage().vanish(0);
        rig.run_for(Span::minutes(3));
        assert_eq!((rig.runs(rerunnable), rig.runs(other)), (true, rerun_all));
        assert_eq!(rig.stage().world().record(other).ended.is_some(), !rerun_all, "no wait for it blocks");
        let host = rig.host(1);
        assert!(rig.stage().world().hosts.keys().eq([&host]));
    }
}

#[test]
fn a_stopped_instance_is_freed_of_its_jobs_and_terminated() {
    let mut rig = rig("", "");
    rig.occupy(1);
    rig.stage().stop(0);
    rig.until_done();
    assert_eq!(rig.stage().world().machines[0].instance.state, InstanceState::Gone);
}

#[test]
fn an_instance_that_the_cloud_has_forgotten_is_gone_only_after_the_listings_lag() {
    let mut rig = rig("", "");
    rig.occupy(1);
    rig.stage().vanish(0);
    rig.stage().pass(Span::hours(2));
    rig.run_for(Span::minutes(3));
    assert_eq!((rig.reasons(0), rig.journal("evict").len()), (vec!["not_listed"], 0));
    rig.until_done();
}

#[test]
fn the_silence_after_a_restart_of_the_master_changes_nothing() {
    let mut rig = rig("min_nodes: 3", "");
    let job = rig.occupy(1)[0];
    rig.stage().restart_master(Span::minutes(30), Span::minutes(5));
    rig.run_for(Span::hours(1));
    assert_eq!((rig.living(), rig.launched(), rig.runs(job)), (vec![0, 1, 2], 3, true));
    assert!(rig.journal("close").is_empty());
}

#[test]
fn after_the_grace_an_idle_node_is_replaced_and_a_busy_one_waits_for_force() {
    let mut rig = rig("min_nodes: 2", "lost_nodes: {grace: 10m}");
    let job = rig.occupy(1)[0];
    rig.stage().hang(0);
    rig.stage().hang(1);
    rig.run_for(Span::minutes(9));
    assert_eq!((rig.living(), rig.reasons(1)), (vec![0, 1], vec!["grace"]));
    rig.run_for(Span::hours(1));
    assert_eq!((rig.living(), rig.alerts()), (vec![0, 2, 3], vec!["busy_and_unreachable"]));
    assert!(rig.stage().world().running.contains_key(&job));

    let instance = rig.stage().id(0);
    rig.stage().request(OperatorAction::ForceRemove { instance });
    rig.until_done();
}

#[test]
fn a_forced_removal_lapses_when_the_node_comes_back() {
    let mut rig = rig("", "");
    let job = rig.occupy(1)[0];
    let instance = rig.stage().id(0);
    rig.stage().request(OperatorAction::ForceRemove { instance });
    rig.tick();
    rig.stage().cut_off(0, Span::minutes(5));
    rig.run_for(Span::minutes(10));
    assert!(rig.runs(job));
}

#[test]
fn an_instance_whose_host_was_deleted_is_registered_again() {
    let mut rig = rig("min_nodes: 1", "");
    rig.until_ready(1);
    rig.stage().orphan(0);
    rig.until_done();
    assert_eq!((rig.living(), rig.journal("register").len()), (vec![0], 2));
}

#[test]
fn many_orphans_at_once_halt_everything_until_it_is_resumed() {
    let mut rig = rig("min_nodes: 3", "");
    rig.until_ready(3);
    (0..3).for_each(|machine| rig.stage().orphan(machine));
    rig.submit(1, 1, Span::minutes(1));
    rig.run_for(Span::hours(1));
    assert_eq!((rig.alerts(), rig.causes()), (vec!["many_orphans"], vec!["view_suspect"]));
    assert_eq!((rig.living(), rig.journal("register").len()), (vec![0, 1, 2], 3));

    rig.stage().request(OperatorAction::Resume { pool: None });
    rig.until_done();
    assert_eq!(rig.living(), [0, 1, 2], "the time of the halt is not held against the nodes");
}

#[test]
fn a_reused_name_inherits_neither_a_drain_nor_a_quarantine() {
    let mut rig = rig("min_nodes: 1, max_nodes: 1", "");
    rig.stage().weather.reuses_names = true;
    rig.until_ready(1);
    rig.stage().set_queue_state(0, QueueState::Error);
    rig.tick();
    let instance = rig.stage().id(0);
    rig.stage().request(OperatorAction::Drain { instance });
    rig.stage().vanish(0);
    rig.occupy(1);
    assert_eq!((rig.host(1), rig.reasons(1), rig.alerts()), (rig.host(0), vec!["running_job"], vec![]));
}

#[test]
fn another_installations_instance_is_reported_and_left_alone() {
    let mut rig = rig("", "");
    rig.tick();
    rig.stage().add_stranger();
    rig.run_for(Span::hours(1));
    assert_eq!(rig.alerts(), ["foreign_instances"]);
    assert_eq!(rig.stage().world().machines[0].ended, None);
}

#[test]
fn an_instance_with_a_tag_that_is_not_understood_counts_and_is_never_ended() {
    let mut rig = rig("max_nodes: 1", "");
    let job = rig.occupy(1)[0];
    rig.stage().world().machines[0].instance.tags.not_understood = Some("gridtide:format=v1".into());
    rig.stage().publish(0);
    rig.finish(job);
    rig.run_for(Span::minutes(30));
    rig.stage().stop(0);
    rig.run_for(Span::minutes(30));
    rig.submit(1, 2, LONG);
    rig.run_for(Span::minutes(5));
    assert_eq!((rig.launched(), rig.alerts(), rig.journal("remove").len()), (1, vec!["tag_not_understood"], 0));
    rig.stage().vanish(0);
    rig.occupy(0);
    assert_eq!((rig.living(), rig.alerts()), (vec![1], vec![]));
}

/// Machine 1 runs the job under the entry of machine 0, whose end the cloud has only just shown.
fn rig_with_borrower() -> (Rig, JobId) {
    let mut rig = rig("", "");
    rig.stage().weather.reuses_names = true;
    rig.occupy(1);
    let job = rig.submit(1, 2, LONG)[0];
    rig.stage().vanish(0);
    rig.stage().vitals[0].versions.pop();
    rig.until("a node of the same name has taken the job", |rig| {
        rig.launched() > 1 && rig.stage().world().waiting.is_empty()
    });
    assert_eq!(rig.host(1), rig.host(0));
    rig.stage().publish(0);
    (rig, job)
}

#[test]
fn a_job_that_a_name_holder_took_under_a_dead_entry_outlasts_any_silence() {
    let (mut rig, job) = rig_with_borrower();
    rig.stage().cut_off(1, Span::hours(1));
    rig.run_for(Span::minutes(50));
    assert_eq!(rig.reasons(1), ["running_job", "boot_timeout"]);
    assert!(rig.alerts().contains(&"busy_and_unreachable"));
    rig.run_for(Span::minutes(20));
    assert!(rig.runs(job) && rig.journal("evict").is_empty() && !rig.alerts().contains(&"busy_and_unreachable"));
}

#[test]
fn a_name_holder_that_hangs_under_a_dead_entry_waits_for_force() {
    let (mut rig, _) = rig_with_borrower();
    rig.stage().hang(1);
    rig.run_for(Span::hours(2));
    assert!(rig.living().contains(&1));
    let instance = rig.stage().id(1);
    rig.stage().request(OperatorAction::ForceRemove { instance });
    rig.until_done();
    assert_eq!(rig.living(), [0; 0]);
}
