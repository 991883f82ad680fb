//! Limits on cores and money.

use super::*;
use crate::model::Reason;
use crate::sim::machines::Machine;

#[test]
fn at_a_limit_it_stops_buying_and_says_so() {
    for (limit, cause) in [("max_cores: 5", "max_cores"), ("per_hour: 2.5", "hourly_budget")] {
        let mut rig = rig("", &format!("budget: {{{limit}}}"));
        rig.submit(4, 2, Span::minutes(10));
        rig.run_for(Span::minutes(5));
        assert_eq!((rig.causes(), rig.alerts()), (vec![cause], vec!["budget_reached"]));
        rig.until_done();
        assert_eq!(rig.launched(), 2);
    }
}

#[test]
fn the_months_budget_ends_no_job_and_comes_back_with_the_next_month() {
    let mut rig = rig("", "budget: {per_month: 3}");
    let job = rig.occupy(1)[0];
    rig.interval = Span::minutes(10);
    rig.run_for(Span::hours(5));
    let late = rig.submit(1, 2, LONG)[0];
    rig.tick();
    assert_eq!((rig.runs(job), rig.causes(), rig.launched()), (true, vec!["monthly_budget"], 1));

    rig.finish(job);
    rig.finish(late);
    rig.until_done();
    rig.stage().pass(Span::hours(31 * 24));
    rig.occupy(1);
    assert!(rig.report().plan.spend.this_month < 1.0);
}

#[test]
fn the_burn_rate_and_the_month_so_far_follow_the_instances_also_across_restarts() {
    let mut rig = rig("", "");
    rig.once = true;
    rig.submit(2, 2, Span::hours(1));
    rig.run_for(Span::minutes(30));
    let spend = rig.report().plan.spend;
    assert_eq!((spend.cores, spend.per_hour), (4, 2.0));
    rig.until_done();
    rig.run_for(Span::minutes(5));

    let hours = |machine: &Machine| (machine.ended.unwrap() - machine.instance.launched).as_hours();
    let truth: f64 = rig.stage().world().machines.iter().map(hours).sum();
    let spend = rig.report().plan.spend;
    assert!((truth - 1e-9..truth + 0.02).contains(&spend.this_month), "{spend:?}, and in truth {truth}");
    assert_eq!(spend.per_hour, 0.0);
}

#[test]
fn the_nodes_of_a_deleted_pool_count_until_they_are_gone_even_without_the_state() {
    let mut rig = rig_of(&["", "name: old, priority: 1"], "budget: {per_hour: 2}");
    rig.occupy(2);
    rig.stage().edit(|config| config.pools.truncate(1));
    rig.stage().lose_state();
    rig.submit(1, 2, LONG);
    rig.run_for(Span::minutes(10));
    assert_eq!((rig.launched(), rig.causes()), (2, vec!["hourly_budget"]));
}

#[test]
fn a_budget_that_keeps_a_pool_below_its_minimum_is_announced() {
    let mut rig = rig("min_nodes: 2", "budget: {per_hour: 1}");
    rig.run_for(Span::minutes(5));
    assert_eq!((rig.launched(), rig.alerts()), (1, vec!["budget_reached"]));
}

#[test]
fn the_limit_that_is_announced_is_the_one_that_stops_the_next_node() {
    let mut rig = rig("min_nodes: 3", "budget: {max_cores: 4, per_hour: 1}");
    rig.run_for(Span::minutes(5));
    let alerts = &rig.report().plan.alerts;
    assert!(matches!(&alerts[..], [Reason::BudgetReached { limit, most: 1.0, .. }] if limit == "budget.per_hour"));
}
