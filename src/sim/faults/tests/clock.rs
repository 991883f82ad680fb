//! A clock that is wrong for a while.

use chrono::{Datelike, Months, NaiveTime};
use itertools::Itertools;

use super::*;
use crate::model::{OperatorAction, Time};
use crate::sim::faults::cloud::Defect;

const DAY: i64 = 86_400;

impl Rig {
    fn with_skew(&mut self, seconds: i64, ticks: u32) {
        self.stage().set_skew(seconds);
        (0..ticks).for_each(|_| self.tick());
        self.stage().set_skew(0);
    }

    fn go_to_next_month_less(&self, span: Span) {
        let now = self.stage().now();
        let first = now.utc().date_naive().with_day(1).unwrap() + Months::new(1);
        self.stage().pass(Time::from(first.and_time(NaiveTime::MIN).and_utc()) - span - now);
    }

    /// One node at a price of 1.
    #[track_caller]
    fn assert_spend_is_true(&self) {
        let truth = (self.report().plan.at - self.stage().world().machines[0].instance.launched).as_hours();
        let spend = self.report().plan.spend;
        assert!((spend.this_month - truth).abs() < 0.05, "{spend:?}, and in truth {truth}");
    }
}

/// A node has used up the month's budget, and a job waits for a second.
fn over_budget(before_months_end: Span) -> Rig {
    let mut rig = rig("", "budget: {per_month: 3}");
    rig.go_to_next_month_less(before_months_end);
    rig.occupy(1);
    rig.run_for(Span::hours(3));
    rig.submit(1, 2, LONG);
    rig.tick();
    rig
}

#[test]
fn a_wrong_clock_neither_loses_the_months_spend_nor_opens_the_budget() {
    let skews = [(-40 * DAY, 1), (-40 * DAY, 60), (-DAY, 60), (40 * DAY, 1), (3 * DAY, 1), (3600, 60), (400 * DAY, 1)];
    for ((skew, ticks), once) in skews.into_iter().cartesian_product([false, true]) {
        let mut rig = over_budget(Span::hours(10 * 24));
        rig.once = once;
        rig.with_skew(skew, ticks);
        assert!(skew > 0 || rig.report().plan.spend.this_month > 3.0 + f64::from(ticks - 1) / 120.0, "{skew}");
        rig.run_for(Span::minutes(30));
        assert_eq!((rig.launched(), rig.causes()), (1, vec!["monthly_budget"]), "{skew}");
        assert!(rig.report().plan.spend.incomplete, "{skew}");
        rig.assert_spend_is_true();
    }
}

#[test]
fn a_step_across_the_months_end_and_back_keeps_each_months_own_sum() {
    let mut rig = over_budget(Span::hours(5));
    rig.with_skew(3 * 3600, 1);
    rig.tick();
    assert_eq!(rig.launched(), 1);
    rig.assert_spend_is_true();

    rig.go_to_next_month_less(Span::ZERO);
    rig.run_for(Span::minutes(5));
    let before = rig.report().plan.spend;
    assert!(before.this_month < 1.2 && !before.incomplete, "{before:?}");
    rig.with_skew(-6 * 60, 1);
    rig.tick();
    assert!((before.this_month..before.this_month + 0.5).contains(&rig.report().plan.spend.this_month));
}

#[test]
fn a_wrong_clock_ends_no_booting_idle_or_silent_node() {
    for skew in [-40 * DAY, 40 * DAY] {
        let mut rig = rig("idle_after: 1h", "");
        let jobs = rig.occupy(2);
        rig.submit(1, 2, LONG);
        rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
        rig.tick();
        rig.stage().world().waiting.clear();
        jobs.into_iter().for_each(|job| rig.finish(job));
        rig.stage().cut_off(1, Span::minutes(8));
        rig.run_for(Span::minutes(2));
        rig.with_skew(skew, 1);
        rig.run_for(Span::minutes(8));
        assert_eq!(rig.living(), [0, 1, 2], "{skew}");
    }
}

#[test]
fn a_wrong_clock_ends_no_halt_although_the_pool_was_resumed_before() {
    for skew in [-40 * DAY, -DAY, 40 * DAY] {
        let mut rig = rig("boot_timeout: 3m", "");
        rig.stage().request(OperatorAction::Resume { pool: None });
        rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
        rig.submit(1, 2, LONG);
        rig.until("the pool is halted", |rig| rig.alerts() == ["pool_halted"]);
        rig.with_skew(skew, 1);
        rig.run_for(Span::minutes(5));
        assert_eq!((rig.launched(), rig.alerts()), (5, vec!["pool_halted"]), "{skew}");
    }
}
