//! Stopping idle nodes, and starting them in place of launching.

use strum::VariantArray;

use super::super::cloud::{Defect, Shortage};
use super::super::ports::Luck;
use super::*;
use crate::config::Standby;
use crate::model::{InstanceState, OperatorAction, Refusal, Spread};

const AT_ONCE: &str = "scale_down: {idle_after: 0s}";

impl Rig {
    /// Runs a job on each of so many nodes, until all of them have stopped or gone.
    #[track_caller]
    fn use_nodes(&mut self, nodes: u32) {
        self.occupy(nodes).into_iter().for_each(|job| self.finish(job));
        self.until_done();
        self.tick();
    }

    fn states(&self) -> Vec<InstanceState> {
        self.stage().world().machines.iter().map(|it| it.instance.state).collect()
    }

    fn starts(&self) -> usize {
        self.stage().world().earlier_runs.len()
    }

    /// The codes of why it has removed nodes.
    fn removed_for(&self) -> Vec<&'static str> {
        self.journal("remove").iter().map(|it| it.step.reason.code()).collect()
    }
}

#[test]
fn a_pool_keeps_as_many_as_it_may_and_starts_them_before_it_launches() {
    let mut rig = rig("standby: 2", AT_ONCE);
    rig.use_nodes(3);
    assert_eq!(rig.states(), [InstanceState::Stopped, InstanceState::Stopped, InstanceState::Gone]);
    assert_eq!(rig.reasons(0), ["standby"]);
    let pool = &rig.report().plan.pools[0];
    assert_eq!((pool.nodes, pool.standbys), (0, 2));

    rig.occupy(3);
    assert_eq!((rig.starts(), rig.launched()), (2, 4));
    assert_eq!(rig.stage().world().machines[0].instance.tags.standby, None);
    assert_eq!(rig.report().plan.pools[0].boot_time_s, 60.0, "starts are timed apart from boots");
}

#[test]
fn without_the_key_nothing_is_stopped() {
    let mut rig = rig("", AT_ONCE);
    rig.use_nodes(1);
    assert_eq!(rig.states(), [InstanceState::Gone]);
}

#[test]
fn auto_ends_a_standby_that_no_job_has_needed() {
    let mut rig = rig("standby: auto", AT_ONCE);
    rig.use_nodes(1);
    let kept = rig.until("it is terminated", |rig| rig.states() == [InstanceState::Gone]);
    assert!(kept > Span::minutes(10), "{kept}");
    assert_eq!(rig.removed_for(), ["idle", "standby_not_kept"]);
}

#[test]
fn one_that_cannot_start_is_replaced_by_a_launch_in_the_same_tick() {
    let mut rig = rig("standby: 1, max_nodes: 1, subnets: [subnet-a, subnet-b]", AT_ONCE);
    rig.use_nodes(1);
    rig.stage().weather.denied.push("start");
    let job = rig.submit(1, 2, LONG)[0];
    rig.tick();
    let done: Vec<_> = rig.report().outcomes.iter().map(|it| (it.step.action.name(), it.step.reason.code())).collect();
    assert_eq!(done, [("start", "demand"), ("launch", "standby_did_not_start")]);
    assert!(!rig.report().failed());
    rig.until("the job runs", |rig| rig.runs(job));
    assert_eq!(rig.states(), [InstanceState::Gone, InstanceState::Alive]);
}

#[test]
fn a_zone_without_capacity_for_a_standby_gives_way_to_another() {
    let mut rig = rig("standby: 1, subnets: [subnet-a, subnet-b]", AT_ONCE);
    rig.use_nodes(1);
    let shortage = Shortage { subnet: Some("subnet-a".into()), ..Shortage::everywhere(Refusal::Capacity) };
    rig.stage().weather.shortages.push(shortage);
    rig.occupy(1);
    assert_eq!((rig.states(), rig.alerts()), (vec![InstanceState::Gone, InstanceState::Alive], vec![]));
}

#[test]
fn one_that_stops_again_as_it_starts_is_given_up_at_once() {
    let mut rig = rig("standby: 1", AT_ONCE);
    rig.use_nodes(1);
    rig.stage().weather.images.insert("p".into(), Defect::DiesAtOnce);
    rig.submit(1, 2, LONG);
    rig.tick();
    rig.stage().weather.images.clear();
    rig.tick();
    assert_eq!(rig.states(), [InstanceState::Gone, InstanceState::Alive]);
}

#[test]
fn one_that_does_not_join_again_turns_standbys_off_and_holds_up_no_launch() {
    let mut rig = rig("standby: 2, boot_timeout: 5m", AT_ONCE);
    rig.use_nodes(2);
    rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
    let job = rig.submit(1, 2, LONG)[0];
    rig.tick();
    rig.stage().weather.images.clear();
    assert!(rig.until("the job runs", |rig| rig.runs(job)) <= Span::minutes(7));
    assert_eq!(rig.states(), [InstanceState::Gone, InstanceState::Gone, InstanceState::Alive]);
    assert_eq!(rig.alerts(), ["standbys_unavailable"]);
}

#[test]
fn without_a_permission_it_warns_once_and_terminates_until_that_is_granted() {
    for denied in ["tag", "stop"] {
        let mut rig = rig("standby: 2", AT_ONCE);
        rig.once = true;
        rig.stage().weather.denied.push(denied);
        let mut warnings = 0;
        for _ in 0..3 {
            rig.submit(1, 2, Span::minutes(1));
            for _ in 0..100 {
                rig.tick();
                assert!(!rig.report().failed());
                warnings += rig.report().new_alerts.len();
            }
        }
        assert_eq!((warnings, rig.states()), (1, vec![InstanceState::Gone; 3]), "{denied}");
        rig.stage().weather.denied.clear();
        rig.run_for(Span::hours(1));
        rig.use_nodes(1);
        assert_eq!((rig.stage().stopped().len(), rig.alerts().len()), (1, 0));
    }
}

#[test]
fn a_started_standby_that_somebody_else_stops_is_terminated_even_if_its_tag_was_not_cleared() {
    let mut rig = rig("standby: 1", AT_ONCE);
    rig.use_nodes(1);
    let tag = rig.stage().world().machines[0].instance.tags.standby;
    let job = rig.occupy(1)[0];
    rig.stage().world().machines[0].instance.tags.standby = tag;
    rig.finish(job);
    rig.stage().stop(0);
    rig.stage().lose_state();
    rig.until_done();
    assert_eq!(rig.states(), [InstanceState::Gone]);
}

#[test]
fn a_roll_out_and_an_edit_of_the_pool_end_its_standbys() {
    let mut rig = rig("standby: 2", AT_ONCE);
    rig.use_nodes(1);
    rig.stage().set_image("p", Some("ami-2".into()));
    rig.use_nodes(1);
    assert_eq!((rig.states(), rig.starts()), (vec![InstanceState::Gone, InstanceState::Stopped], 0));
    assert!(rig.removed_for().contains(&"standby_outdated"));
    rig.stage().edit(|config| config.pools[0].security_groups = vec!["sg-1".into()]);
    rig.tick();
    assert_eq!(rig.states(), [InstanceState::Gone; 2]);
}

#[test]
fn max_age_counts_from_the_first_launch() {
    let mut rig = rig("standby: 1, max_age: 30m", AT_ONCE);
    rig.use_nodes(1);
    rig.run_for(Span::minutes(20));
    rig.use_nodes(1);
    rig.stage().lose_state();
    rig.run_for(Span::minutes(10));
    assert_eq!((rig.states(), rig.starts()), (vec![InstanceState::Gone], 1));
}

#[test]
fn a_standby_gives_its_place_under_max_nodes_to_a_launch_of_another_type() {
    let mut rig =
        rig("standby: 1, max_nodes: 1, instance_types: [{name: c2, price: 1}, {name: c4, price: 2}]", AT_ONCE);
    rig.use_nodes(1);
    rig.submit(1, 4, LONG);
    rig.tick();
    assert_eq!(rig.states(), [InstanceState::Gone, InstanceState::Alive]);
}

#[test]
fn a_larger_standby_is_started_only_if_it_costs_about_as_much() {
    for (price, starts) in [(1.2, 1), (2.0, 0)] {
        let keys = format!("standby: 1, instance_types: [{{name: c2, price: 1}}, {{name: c4, price: {price}}}]");
        let mut rig = rig(&keys, AT_ONCE);
        rig.submit(1, 4, Span::minutes(1));
        rig.until("it has stopped", |rig| rig.stage().stopped() == [0]);
        rig.occupy(1);
        assert_eq!(rig.starts(), starts, "at {price}");
    }
}

#[test]
fn a_standby_that_is_never_needed_gives_way_to_one_of_the_type_in_use() {
    let mut rig = rig("standby: 1, instance_types: [{name: c2, price: 1}, {name: c4, price: 2}]", AT_ONCE);
    rig.submit(1, 4, Span::minutes(1));
    rig.run_for(Span::minutes(70));
    rig.use_nodes(1);
    assert_eq!(rig.states(), [InstanceState::Gone, InstanceState::Stopped]);
}

#[test]
fn a_multi_host_job_gets_standbys_only_if_they_are_enough() {
    for (standbys, starts) in [(1, 0), (2, 2)] {
        let mut rig = rig("standby: 2", AT_ONCE);
        rig.use_nodes(standbys);
        let job = rig.stage().submit(1, &JobSpec { spread: Spread::PerHost(2), ..JobSpec::new(4, LONG) })[0];
        rig.until("the job runs", |rig| rig.runs(job));
        assert_eq!((rig.starts(), rig.living().len()), (starts, 2));
    }
}

#[test]
fn spot_nodes_are_terminated() {
    let mut rig = rig("standby: 2, market: prefer_spot", AT_ONCE);
    rig.use_nodes(1);
    assert_eq!(rig.states(), [InstanceState::Gone]);
}

#[test]
fn a_pin_keeps_a_standby_and_a_drain_ends_one() {
    let mut rig = rig("standby: 2", AT_ONCE);
    rig.use_nodes(2);
    let [pinned, drained] = [0, 1].map(|machine| rig.stage().id(machine));
    rig.stage().request(OperatorAction::Pin { instance: pinned });
    rig.stage().request(OperatorAction::Drain { instance: drained });
    rig.tick();
    assert_eq!(rig.states(), [InstanceState::Stopped, InstanceState::Gone]);
    rig.stage().edit(|config| config.pools[0].standby = Standby::Off);
    rig.tick();
    assert_eq!(rig.reasons(0), ["pinned", "standby_not_kept"]);
}

#[test]
fn standbys_outlive_the_state() {
    let mut rig = rig("standby: 2", AT_ONCE);
    rig.use_nodes(2);
    rig.stage().lose_state();
    rig.tick();
    assert_eq!(rig.report().plan.spend.core_hours_this_month, 0.0, "their last runs are not billed again");
    rig.occupy(2);
    assert_eq!((rig.starts(), rig.launched()), (2, 2));
}

#[test]
fn a_listing_that_still_shows_it_stopped_costs_no_job_when_the_state_is_lost() {
    let mut rig = rig("standby: 1", AT_ONCE);
    rig.use_nodes(1);
    let stopped = rig.stage().vitals[0].versions.clone();
    let job = rig.occupy(1)[0];
    rig.stage().vitals[0].versions = stopped;
    rig.stage().lose_state();
    rig.run_for(Span::minutes(3));
    assert_eq!(rig.reasons(0), ["not_listed"]);
    rig.stage().publish(0);
    rig.run_for(Span::minutes(10));
    assert!(rig.runs(job));
}

#[test]
fn each_run_is_billed_and_the_time_between_is_not() {
    let mut rig = rig("standby: 1", AT_ONCE);
    for _ in 0..3 {
        rig.use_nodes(1);
        rig.run_for(Span::hours(1));
    }
    let stage = rig.stage();
    let world = stage.world();
    let runs = world.earlier_runs.iter().chain(world.machines.iter());
    let hours: f64 = runs.map(|run| (run.ended.unwrap() - run.instance.launched).as_hours()).sum();
    // The simulated cloud does not say when an instance stopped, so each run is billed up to the next tick.
    let expected = hours + (rig.interval * 3).as_hours();
    assert!((rig.report().plan.spend.this_month - expected).abs() < 1e-9, "{:?}", rig.report().plan.spend);
}

/// From one standby through a job and back. Returns the number of calls.
fn cycle_of_a_standby(fate: Option<(usize, Luck)>) -> usize {
    let mut rig = rig("standby: 1, max_nodes: 1, boot_timeout: 30m", AT_ONCE);
    rig.stage().world().setup.start_time = Span::seconds(5);
    rig.use_nodes(1);
    let before = rig.stage().calls;
    rig.stage().fated.extend(fate.map(|(call, luck)| (before + call, luck)));
    // The second job comes so soon that a late call of the first cycle would meet it.
    for _ in 0..2 {
        let job = rig.submit(1, 2, Span::seconds(20))[0];
        rig.interval = Span::seconds(10);
        rig.until(&format!("job {job} is done after {fate:?}"), |rig| {
            let ended = rig.stage().world().record(job).ended;
            ended.is_some() && rig.living().is_empty()
        });
    }
    rig.until_done();
    assert_eq!(rig.stage().world().jobs_lost(), 0, "{fate:?}");
    rig.stage().calls - before
}

#[test]
fn no_kind_of_bad_luck_at_any_call_of_a_standbys_cycle_costs_a_job_or_an_instance() {
    let calls = cycle_of_a_standby(None) / 2;
    assert!(calls > 30);
    for (call, &luck) in itertools::iproduct!(1..=calls, Luck::VARIANTS) {
        cycle_of_a_standby(Some((call, luck)));
    }
}
