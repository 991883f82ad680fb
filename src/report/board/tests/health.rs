//! The metrics, the health check, the badge and the charts.

use std::collections::BTreeSet;

use super::*;

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("gridtide_")).collect()
}

#[test]
fn metrics_show_the_cluster() {
    let metrics = Watched::busy().board.metrics().unwrap();
    for line in [
        r#"gridtide_nodes{cluster="sim",pool="main",stage="ready"} 2.0"#,
        r#"gridtide_nodes{cluster="sim",pool="main",stage="draining"} 0.0"#,
        r#"gridtide_running_slots{cluster="sim"} 8.0"#,
        r#"gridtide_waiting_slots{cluster="sim",cause="max_cores"} 4.0"#,
        r#"gridtide_waiting_tasks{cluster="sim",cause="held"} 0.0"#,
        r#"gridtide_oldest_wait_seconds{cluster="sim",cause="max_cores"} 540.0"#,
        r#"gridtide_needs_attention{cluster="sim",reason="budget_reached"} 1.0"#,
        r#"gridtide_actions_total{cluster="sim",action="register",reason="booted",outcome="done"} 2"#,
        r#"gridtide_ticks_total{cluster="sim",outcome="succeeded"} 10"#,
        r#"gridtide_tick_duration_seconds{cluster="sim"} 0.25"#,
    ] {
        assert!(metrics.lines().contains(&line), "{line} is not in\n{metrics}");
    }
}

#[test]
fn the_manual_lists_just_the_metrics_that_exist_and_the_rules_use_no_other() {
    let mut watched = Watched::priced("budget: {max_cores: 4, per_hour: 50, per_month: 5000}");
    (0..2).for_each(|_| watched.submit("alice", 60));
    watched.tick_as(|tick| {
        tick.plan.pools[0].obstacles.push(Cause::StateLost);
        tick.plan.spend.volumes_per_hour = Some(0.01);
    });
    let metrics = watched.board.metrics().unwrap();
    assert_eq!(metric_names(include_str!("../../../../docs/metrics.md")), metric_names(&metrics));

    let rules = include_str!("../../../../deploy/prometheus/alerts.yml");
    assert!(metric_names(rules).is_subset(&metric_names(&metrics)));
    let codes = rules.split("~\"").skip(1).flat_map(|rest| rest.split('"').next().unwrap().split('|'));
    let known = [<Cause as strum::VariantNames>::VARIANTS, <Reason as strum::VariantNames>::VARIANTS].concat();
    assert_eq!(codes.filter(|code| !known.contains(code)).collect_vec(), [""; 0]);
}

#[test]
fn the_groups_of_one_code_are_one_series() {
    let mut watched = Watched::busy();
    watched.tick_as(|tick| {
        tick.plan.waiting.push(tick.plan.waiting[0].clone());
        tick.plan.waiting[1].oldest = tick.plan.at;
    });
    let metrics = watched.board.metrics().unwrap();
    assert!(metrics.contains(r#"gridtide_waiting_slots{cluster="sim",cause="max_cores"} 8.0"#), "{metrics}");
    assert!(metrics.contains(r#"gridtide_oldest_wait_seconds{cluster="sim",cause="max_cores"} 600.0"#), "{metrics}");
}

#[test]
fn health_bears_two_failed_ticks_and_returns_with_the_first_good_one() {
    let mut watched = Watched::busy();
    watched.sim.world().master_is_up = false;
    watched.run(2);
    assert_eq!((watched.board.why_unhealthy(), &*watched.badge()), (None, "not scaling"));
    watched.shows("jobs", &["the last tick failed: cannot read the scheduler"]);
    watched.run(1);
    assert!(
        watched
            .board
            .why_unhealthy()
            .unwrap()
            .starts_with("all 3 ticks since 2026-01-01T00:10:00Z have failed: cannot")
    );
    watched.sim.world().master_is_up = true;
    watched.run(1);
    assert_eq!(watched.board.why_unhealthy(), None);
}

#[test]
fn a_tick_that_never_ends_is_unhealthy() {
    let board = Watched::busy().board;
    assert_eq!(board.why_unhealthy_after(Span::minutes(10)), None);
    assert_eq!(board.why_unhealthy_after(Span::minutes(11)).unwrap(), "no tick has ended for 11m");
}

#[test]
fn the_badge_is_healthy_only_while_nothing_holds_up_scaling() {
    let mut watched = Watched::priced("");
    assert_eq!(watched.badge(), "starting");
    let mut after = |change: &dyn Fn(&Watched), minutes| {
        change(&watched);
        watched.run(minutes);
        watched.badge()
    };
    assert_eq!(after(&|_| {}, 1), "healthy");
    assert_eq!(after(&|it| it.ask(OperatorAction::PauseRemovals { pool: None }, "root", "a test"), 1), "partly paused");
    assert_eq!(after(&|it| it.ask(OperatorAction::PauseLaunches { pool: None }, "root", "a test"), 1), "paused");
    assert_eq!(after(&|it| it.sim.world().disk.operator_requests.clear(), 1), "healthy");
    let refuse = |it: &Watched| {
        it.sim.world().sold_out = Some("c4".into());
        (0..10).for_each(|_| it.submit("alice", 600));
    };
    assert_eq!(after(&refuse, 1), "launches fail");
    let badges: BTreeSet<String> = (0..20).map(|_| after(&|_| {}, 1)).collect();
    assert_eq!(badges.iter().collect_vec(), ["cannot launch", "launches fail"]);
    assert_eq!(after(&|it| it.sim.world().sold_out = None, 60), "at its limit");
    watched.shows("", &["2/2 0 3m launching more would take pool main past its max_nodes of 2"]);
}

#[test]
fn a_restart_during_an_outage_keeps_the_spend_and_makes_up_nothing_else() {
    let mut watched = Watched::priced("budget: {per_month: 5000}");
    watched.submit("alice", 600);
    watched.run(31);
    watched.shows("", &["6.00 an hour", "3.00 of 5000 this month"]);
    watched.sim.world().master_is_up = false;
    let mut restarted = Watched::new(watched.sim);
    restarted.run(1);
    restarted.shows("", &["Spend, as of 00:30:00", "6.00 an hour", "3.00 of 5000 this month"]);
    restarted.shows("spend", &["3.00 for 2.0 core-hours", "3.00 of 5000.00"]);
    let metrics = restarted.board.metrics().unwrap();
    assert!(metrics.contains(r#"gridtide_spend_per_hour{cluster="sim"} 6.0"#) && !metrics.contains("gridtide_nodes"));
    for address in ["", "jobs", "jobs/1", "nodes", "nodes/node-1", "search?q=1&go=1"] {
        let text = restarted.text(address);
        assert!(["There is no", "No job", "no such", "ended"].iter().all(|it| !text.contains(it)), "{text}");
    }
}

#[test]
fn the_charts_keep_a_day_and_of_a_flat_stretch_only_its_ends() {
    let (mut trend, mut plan) = (Trend::default(), Plan::default());
    let at = |minute| Time::default() + Span::minutes(minute);
    for minute in 0..3000 {
        plan.totals.slots = u64::from(minute >= 2000) * 8;
        trend.record(at(minute), Some(Sample::of(&plan)));
    }
    let capacity = |trend: &Trend| trend.demand().series.remove(0).points;
    assert_eq!(capacity(&trend), [(at(1559), 0.0), (at(1999), 0.0), (at(2000), 8.0), (at(2999), 8.0)]);
    trend.record(at(1800), Some(Sample::of(&plan)));
    assert_eq!(capacity(&trend), [(at(1559), 0.0), (at(1800), 8.0)]);
}
