//! Bursting, unlike pools, and changes of configuration under running jobs.

use super::super::cloud::{Defect, Shortage};
use super::super::promises::SCHEDULE;
use super::*;
use crate::model::{OperatorAction, QueueState, Refusal};

fn pools(rig: &Rig) -> Vec<&str> {
    rig.report().plan.nodes.iter().map(|node| node.pool.as_str()).collect()
}

#[test]
fn only_the_work_that_may_burst_buys_a_node_and_only_after_waiting_for_a_static_host() {
    let mut rig = rig("users: [alice], wait_for_static: 5m", "");
    rig.stage().add_static_host("old");
    let of = |user: &str| JobSpec { user: user.into(), ..JobSpec::new(2, LONG) };
    let bobs = rig.stage().submit(3, &of("bob"));
    let alices = rig.stage().submit(1, &of("alice"))[0];
    assert!(rig.until("it buys", |rig| rig.launched() > 0) > Span::minutes(5));
    rig.until("her job runs", |rig| rig.runs(alices));
    rig.finish(alices);
    rig.until("her node goes", |rig| rig.living().is_empty());
    assert_eq!((rig.launched(), rig.runs(bobs[0]), rig.causes()), (1, true, vec!["waits_for_host"]));
}

#[test]
fn a_later_pool_takes_over_only_at_the_limit_or_without_capacity() {
    let mut rig = rig_of(&["name: cheap", "priority: 1, max_nodes: 2, instance_types: [{name: c2, price: 9}]"], "");
    rig.occupy(1);
    rig.stage()
        .weather
        .shortages
        .push(Shortage { pool: Some("p".into()), ..Shortage::everywhere(Refusal::Reservation) });
    rig.occupy(1);
    rig.stage().weather.shortages.clear();
    rig.run_for(Span::minutes(2));
    rig.occupy(1);
    rig.occupy(1);
    assert_eq!(pools(&rig), ["p", "cheap", "p", "cheap"]);
}

#[test]
fn warm_nodes_come_and_go_with_the_schedule() {
    let mut rig = rig(SCHEDULE, "");
    rig.run_for(Span::minutes(10));
    assert_eq!(rig.launched(), 0);
    rig.run_for(Span::minutes(15));
    assert_eq!(rig.living(), [0, 1]);
    rig.tick();
    assert!(rig.living().is_empty());
}

#[test]
fn a_new_image_replaces_busy_nodes_one_at_a_time_once_a_new_node_has_joined() {
    let mut rig = rig("min_nodes: 3", "");
    let jobs = rig.occupy(3);
    rig.stage().set_image("p", Some("ami-2".into()));
    rig.tick();
    assert_eq!((rig.launched(), rig.closed_hosts()), (4, vec![]));
    rig.run_for(Span::minutes(30));
    assert_eq!(rig.closed_hosts().len(), 1);
    assert!(jobs.iter().all(|&job| rig.runs(job)));
    jobs.into_iter().for_each(|job| rig.finish(job));
    rig.until_done();
    assert_eq!(rig.launched(), 6);
}

#[test]
fn a_bad_new_image_leaves_the_old_nodes_serving() {
    let mut rig = rig("min_nodes: 2, boot_timeout: 3m", "");
    rig.until_ready(2);
    rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
    rig.stage().set_image("p", Some("ami-2".into()));
    rig.until("the pool is halted", |rig| rig.alerts().contains(&"pool_halted"));
    rig.occupy(2);
    assert_eq!((rig.living(), rig.journal("close").len()), (vec![0, 1], 0));
}

#[test]
fn a_node_past_max_age_is_replaced_once_it_is_empty() {
    let mut rig = rig("min_nodes: 1, max_age: 1h", "");
    let job = rig.occupy(1)[0];
    rig.run_for(Span::minutes(70));
    assert_eq!((rig.reasons(0), rig.living()), (vec!["running_job", "outdated"], vec![0, 1]));
    rig.finish(job);
    rig.tick();
    assert_eq!(rig.living(), [1]);
}

#[test]
fn the_nodes_of_a_deleted_pool_finish_their_jobs_and_go() {
    let mut rig = rig_of(&["", "name: old, priority: 1"], "");
    let jobs = rig.occupy(2);
    rig.stage().edit(|config| config.pools.truncate(1));
    rig.run_for(Span::minutes(10));
    assert!(jobs.iter().all(|&job| rig.runs(job)));
    jobs.into_iter().for_each(|job| rig.finish(job));
    rig.until_done();
    assert_eq!(rig.launched(), 2);
}

#[test]
fn a_restart_before_every_tick_changes_nothing_that_it_does() {
    let story = |once| {
        let mut rig = rig("", "");
        rig.once = once;
        rig.submit(3, 2, Span::minutes(10));
        rig.run_for(Span::minutes(3));
        rig.stage().set_image("p", Some("ami-2".into()));
        rig.submit(5, 1, Span::minutes(4));
        rig.until_done();
        format!("{:?}", rig.stage().world().disk.journal)
    };
    assert_eq!(story(true), story(false));
}

#[test]
fn a_roll_out_waits_and_says_so_while_jobs_have_only_failed_on_the_new_image() {
    let mut rig = rig("min_nodes: 3, max_nodes: 5", "black_hole: {keep_for: 1m}");
    let jobs = rig.occupy(3);
    rig.stage().set_image("p", Some("ami-2".into()));
    rig.until("a new node has joined", |rig| !rig.closed_hosts().is_empty());
    rig.stage().set_queue_state(3, QueueState::Error);
    rig.run_for(Span::hours(1));
    assert_eq!((rig.living(), rig.closed_hosts(), rig.alerts()), (vec![0, 1, 2], vec![], vec!["rollout_blocked"]));

    rig.stage().request(OperatorAction::Resume { pool: Some("p".into()) });
    jobs.into_iter().for_each(|job| rig.finish(job));
    rig.until_done();
}
