//! Refused and lost launches, spot, and broken images.

use itertools::Itertools;

use super::super::cloud::{Defect, Shortage};
use super::*;
use crate::model::{Market, OperatorAction, Refusal};

const TWO_OF_EACH: &str =
    "subnets: [subnet-a, subnet-b], instance_types: [{name: c2, price: 1}, {name: c4, price: 3}], max_nodes: 6";

fn run_short(rig: &Rig, shortage: Shortage) {
    rig.stage().weather.shortages.push(shortage);
}

/// The type, zone and market of each living instance.
fn bought(rig: &Rig) -> Vec<String> {
    let describe = |machine: usize| {
        let instance = rig.stage().world().machines[machine].instance.clone();
        format!("{} {}{}", instance.instance_type, instance.zone, instance.market.suffix())
    };
    rig.living().into_iter().map(describe).collect()
}

/// The minutes between one request and the next.
fn pauses(rig: &Rig) -> Vec<f64> {
    rig.stage().weather.asked.iter().tuple_windows().map(|(a, b)| (b.0 - a.0).as_seconds() / 60.0).collect()
}

#[test]
fn no_capacity_leads_to_another_zone_and_then_to_another_shape() {
    let of_c2 = Shortage { instance_type: Some("c2".into()), ..Shortage::everywhere(Refusal::Capacity) };
    for (subnet, expected) in [(Some("subnet-a".into()), "c2 rb"), (None, "c4 ra")] {
        let mut rig = rig(TWO_OF_EACH, "");
        run_short(&rig, Shortage { subnet, ..of_c2.clone() });
        rig.occupy(1);
        assert_eq!(bought(&rig), [expected]);
    }
}

#[test]
fn a_full_subnet_is_left_for_every_shape() {
    let mut rig = rig(TWO_OF_EACH, "");
    run_short(&rig, Shortage { subnet: Some("subnet-a".into()), ..Shortage::everywhere(Refusal::Subnet) });
    rig.submit(1, 4, LONG);
    rig.occupy(1);
    assert_eq!(bought(&rig).into_iter().sorted().collect_vec(), ["c2 rb", "c4 rb"]);
    assert_eq!(rig.stage().weather.asked.len(), 3, "the subnet is asked once");
}

#[test]
fn a_partial_launch_counts_and_only_the_rest_is_bought_elsewhere() {
    let mut rig = rig(TWO_OF_EACH, "");
    run_short(&rig, Shortage { subnet: Some("subnet-a".into()), left: 2, ..Shortage::everywhere(Refusal::Capacity) });
    rig.occupy(3);
    assert_eq!(bought(&rig), ["c2 ra", "c2 ra", "c2 rb"]);
}

#[test]
fn quotas_throttling_and_wrong_settings_rest_all_zones_and_shapes_and_the_rest_ends_by_itself() {
    for (refusal, rests, is_loud) in [
        (Refusal::Throttled, [0.5, 0.5, 1.0, 1.5, 2.0], false),
        (Refusal::Quota, [2.0, 4.0, 8.0, 15.0, 15.0], true),
        (Refusal::Account, [2.0, 4.0, 8.0, 15.0, 15.0], true),
        (Refusal::Configuration, [5.0, 10.0, 20.0, 40.0, 60.0], true),
    ] {
        let mut rig = rig(TWO_OF_EACH, "");
        run_short(&rig, Shortage::everywhere(refusal));
        let job = rig.submit(1, 2, LONG)[0];
        rig.until("it has asked six times", |rig| pauses(rig).len() == 5);
        rig.tick();
        assert_eq!(pauses(&rig), rests, "{refusal:?}");
        assert_eq!((rig.causes(), rig.alerts() == ["launch_refused"]), (vec!["backing_off"], is_loud), "{refusal:?}");
        rig.stage().weather.shortages.clear();
        rig.until("the job runs", |rig| rig.runs(job));
    }
}

#[test]
fn one_pools_wrong_settings_do_not_stop_another() {
    let mut rig = rig_of(&["priority: 1", "name: spare"], "");
    run_short(&rig, Shortage { pool: Some("p".into()), ..Shortage::everywhere(Refusal::Configuration) });
    rig.occupy(1);
    assert_eq!((rig.report().plan.nodes[0].pool.as_str(), rig.alerts()), ("spare", vec!["launch_refused"]));
}

#[test]
fn a_listing_that_lags_launches_nothing_twice() {
    let mut rig = rig("", "");
    (rig.once, rig.interval) = (true, Span::seconds(10));
    rig.stage().weather.lag = Span::minutes(4);
    rig.occupy(2);
    assert_eq!(rig.launched(), 2);
}

#[test]
fn spot_is_bought_where_it_is_cheapest_just_now() {
    let mut rig = rig(&format!("{TWO_OF_EACH}, market: prefer_spot"), "");
    for (instance_type, zone, price) in [("c2", "ra", 0.5), ("c2", "rb", 0.4), ("c4", "ra", 0.6), ("c4", "rb", 0.7)] {
        rig.stage().set_spot_price(instance_type, zone, price);
    }
    rig.occupy(1);
    rig.stage().set_spot_price("c4", "rb", 0.3);
    rig.occupy(1);
    assert_eq!(bought(&rig), ["c2 rb (spot)", "c4 rb (spot)"]);
    assert!((rig.report().plan.spend.per_hour - 0.7).abs() < 1e-9);
}

#[test]
fn only_a_pool_that_merely_prefers_spot_falls_back_to_on_demand() {
    for (market, expected) in [("prefer_spot", vec!["c2 ra"]), ("spot", vec![])] {
        let mut rig = rig(&format!("market: {market}"), "");
        run_short(&rig, Shortage { market: Some(Market::Spot), ..Shortage::everywhere(Refusal::Capacity) });
        rig.submit(1, 2, LONG);
        rig.run_for(Span::minutes(10));
        assert_eq!(bought(&rig), expected);
    }
}

#[test]
fn an_interrupted_node_is_closed_and_replaced_elsewhere_before_it_ends() {
    let mut rig = rig("market: spot, subnets: [subnet-a, subnet-b]", "lost_nodes: {rerun_all: true}");
    let job = rig.occupy(1)[0];
    rig.stage().reclaim(0);
    rig.tick();
    assert_eq!(rig.closed_hosts(), [rig.host(0)]);
    assert_eq!(bought(&rig), ["c2 ra (spot)", "c2 rb (spot)"]);
    rig.run_for(Span::minutes(4));
    assert_eq!((rig.runs(job), rig.living(), rig.launched()), (true, vec![1], 2));
}

#[test]
fn a_broken_image_earns_growing_pauses_and_then_a_halt_that_resume_clears() {
    for defect in [Defect::NeverJoins, Defect::DiesAtOnce] {
        let mut rig = rig("boot_timeout: 3m", "");
        rig.stage().weather.images.insert("p".into(), defect);
        rig.submit(3, 2, Span::minutes(1));
        rig.until("the pool is halted", |rig| rig.alerts() == ["pool_halted"]);
        assert!(pauses(&rig).is_sorted_by(|a, b| a < b), "{:?}", pauses(&rig));
        rig.run_for(Span::hours(2));
        assert_eq!((rig.launched(), rig.living(), rig.causes()), (3 + 3 + 1 + 1 + 1, vec![], vec!["pool_halted"]));
        assert_eq!(rig.stage().consoles.len(), 9, "each console is saved");

        rig.stage().weather.images.clear();
        rig.stage().request(OperatorAction::Resume { pool: Some("p".into()) });
        rig.until_done();
    }
}

#[test]
fn one_node_that_did_not_join_is_kept_for_inspection() {
    let mut rig = rig("boot_timeout: 3m, keep_failed_boot: 20m", "");
    rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
    rig.submit(3, 2, Span::minutes(1));
    rig.tick();
    rig.stage().weather.images.clear();
    rig.run_for(Span::minutes(20));
    assert_eq!((rig.living(), rig.reasons(0)[0]), (vec![0], "kept_for_inspection"));
    rig.until_done();
}

#[test]
fn with_a_full_disk_nothing_is_launched_but_idle_nodes_still_go() {
    let mut rig = rig("", "");
    let job = rig.occupy(1)[0];
    rig.stage().disk_is_full = true;
    let late = rig.submit(1, 2, LONG)[0];
    rig.run_for(Span::minutes(5));
    assert_eq!((rig.launched(), rig.alerts()), (1, vec!["state_not_saved"]));
    assert_eq!(
        (rig.causes(), rig.report().outcomes.len(), rig.report().new_alerts.len()),
        (vec!["state_not_saved"], 0, 0)
    );
    rig.finish(late);
    rig.finish(job);
    rig.until_done();

    rig.stage().disk_is_full = false;
    rig.occupy(1);
    assert!(rig.alerts().is_empty());
}

#[test]
fn without_its_state_it_waits_out_the_listings_lag_and_calls_its_spend_incomplete() {
    let mut rig = rig("", "");
    let job = rig.occupy(1)[0];
    assert!(!rig.report().plan.spend.incomplete);
    rig.stage().lose_state();
    rig.submit(1, 2, LONG);
    rig.tick();
    assert_eq!((rig.causes(), rig.report().plan.spend.incomplete), (vec!["state_lost"], true));
    assert_eq!(rig.until("it launches", |rig| rig.launched() == 2), Span::minutes(5));
    assert!(rig.runs(job));
}

#[test]
fn a_node_that_joins_between_two_ticks_clears_its_pool_of_blame() {
    let mut rig = rig("boot_timeout: 3m", "");
    rig.interval = Span::minutes(2);
    rig.stage().self_joining = true;
    rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
    rig.submit(1, 2, LONG);
    rig.until("two waves have failed", |rig| rig.stage().consoles.len() == 2);
    rig.stage().weather.images.clear();
    rig.occupy(0);
    rig.submit(3, 2, LONG);
    rig.tick();
    assert_eq!(rig.living().len(), 4, "it is no longer held to one at a time");
}

#[test]
fn a_read_that_failed_while_the_clock_was_ahead_does_not_put_off_a_boot_time_out() {
    let mut rig = rig("boot_timeout: 3m", "");
    rig.tick();
    rig.stage().set_skew(1_000_000);
    rig.stage().restart_master(Span::minutes(1), Span::ZERO);
    rig.run_for(Span::minutes(2));
    rig.stage().set_skew(0);
    rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
    rig.submit(1, 2, LONG);
    rig.run_for(Span::minutes(5));
    assert!(rig.launched() > 0 && !rig.living().contains(&0));
}

#[test]
fn with_slow_ticks_and_many_zones_and_shapes_on_demand_still_gets_its_turn() {
    let types = "instance_types: [{name: c2, price: 1}, {name: c4, price: 2}, {name: c8, price: 4}]";
    let subnets = ('a'..='f').map(|letter| format!("subnet-{letter}")).join(", ");
    let mut rig = rig(&format!("market: prefer_spot, subnets: [{subnets}], {types}"), "");
    (rig.once, rig.interval) = (true, Span::minutes(2));
    run_short(&rig, Shortage { market: Some(Market::Spot), ..Shortage::everywhere(Refusal::Capacity) });
    let job = rig.submit(1, 2, LONG)[0];
    assert!(rig.until("the job runs", |rig| rig.runs(job)) < Span::minutes(45));
}

#[test]
fn an_account_that_may_not_use_spot_falls_back_to_on_demand_and_says_so() {
    let mut rig = rig("market: prefer_spot", "");
    run_short(&rig, Shortage { market: Some(Market::Spot), ..Shortage::everywhere(Refusal::Configuration) });
    rig.occupy(1);
    assert_eq!((bought(&rig), rig.alerts()), (vec!["c2 ra".to_owned()], vec!["launch_refused"]));
}
