//! Each check can fail.

use serde_json::json;

use super::super::records::{Ending, Incident, StateLoss};
use super::super::week::{Job, Size};
use super::*;

fn instance(id: &str, ended: Option<f64>) -> Instance {
    Instance { id: id.into(), host: format!("host-{id}"), launched: 0.0, ended, ..Instance::default() }
}

fn incident(kind: Trouble, target: &str, from: f64, to: f64) -> Incident {
    Incident { kind, target: target.into(), from, to }
}

fn attempt(task: &str, job_id: &str, host: &str, start: f64) -> Attempt {
    Attempt { task: task.into(), job_id: job_id.into(), hosts: vec![host.into()], start, end: None }
}

/// One node of 8 slots runs one job from 10 to 40, and is terminated at 50.
fn quiet_week() -> Records {
    let job = Job {
        name: "j0".into(),
        user: "alice",
        size: Size::OneHost(8),
        tasks: 1,
        throttle: None,
        seconds: 30,
        limit_minutes: None,
        rerunnable: true,
    };
    let (hosts, reason) = (vec!["host-a".to_owned()], json!({"code": "code", "message": "a sentence"}));
    Records {
        jobs: [("j0".into(), (0.0, job))].into(),
        ticks: vec![0.0, 50.0],
        ended: 55.0,
        instances: vec![instance("a", Some(50.0))],
        strangers: vec![instance("b", None)],
        calls: vec![Call { action: "TerminateInstances".into(), at: 50.0, words: vec!["a".into()] }],
        attempts: vec![Attempt { end: Some(40.0), ..attempt("j0.1", "1", "host-a", 10.0) }],
        endings: vec![Ending { task: "j0.1".into(), job_id: "1".into(), at: 40.0, succeeded: true, hosts }],
        journal: vec![
            json!({"action": "launch", "instances": ["a"], "reason": reason}),
            json!({"action": "remove", "instance": "a", "reason": reason}),
        ],
        ..Records::default()
    }
}

#[test]
fn each_planted_fault_breaks_its_promise() {
    assert_eq!(judge(&quiet_week()), []);
    type Fault = fn(&mut Records);
    let faults: [(Promise, Fault); 14] = [
        (Promise::NoJobIsLost, |week| week.calls[0].at = 39.0),
        (Promise::NoJobIsLost, |week| week.calls[0].words.push("host-a".into())),
        (Promise::NoJobIsLost, |week| week.attempts[0].end = None),
        (Promise::NotKnowingIsNeverIdle, |week| week.incidents.push(incident(Trouble::KillMaster, "", 41.0, 52.0))),
        (Promise::OnlyItsOwn, |week| week.calls[0].words.push("b".into())),
        (Promise::Converges, |week| week.instances[0].ended = None),
        (Promise::Converges, |week| week.exits.push((20.0, 101))),
        (Promise::CapsHold, |week| week.instances.extend((0..5).map(|_| instance("a", Some(1.0))))),
        (Promise::GivesReasons, |week| week.journal[0]["reason"]["message"] = "".into()),
        (Promise::GivesReasons, |week| week.journal.truncate(1)),
        (Promise::EveryJobEnds, |week| {
            week.endings[0].succeeded = false;
            week.incidents.push(incident(Trouble::Vanish, "host-a", 20.0, 20.0));
        }),
        (Promise::TicksRecover, |week| week.ended = 111.0),
        (Promise::BillIsModest, |week| week.attempts[0].end = Some(19.0)),
        (Promise::BillIsModest, |week| week.incidents.push(incident(Trouble::MaintenanceNow, "", -20.0, 5.0))),
    ];
    for (number, (promise, plant)) in faults.into_iter().enumerate() {
        let mut week = quiet_week();
        plant(&mut week);
        let breaches = judge(&week);
        assert!(breaches.iter().any(|breach| breach.0 == promise), "fault {number}: {breaches:?}");
    }
}

#[test]
fn a_second_attempt_may_be_cut_short_only_by_a_qmaster_that_hears_of_the_requeued_first_ones_end() {
    let breaches = |is_grid_engine: bool, requeued: bool, start: f64| {
        let mut week = Records { is_grid_engine, ..quiet_week() };
        week.incidents.extend(requeued.then(|| incident(Trouble::Requeue, "j0", 11.0, 11.0)));
        week.attempts.push(attempt("j0.1", "1", "host-c", start));
        judge(&week).len()
    };
    assert_eq!([breaches(true, true, 20.0), breaches(true, false, 20.0), breaches(true, true, 41.0)], [0, 1, 1]);
    assert_eq!(breaches(false, true, 20.0), 1);
}

#[test]
fn a_job_that_may_not_run_again_may_fail_only_where_a_forgotten_job_ran_under_its_id() {
    let failures = |rerunnable: bool, earlier: Attempt| {
        let mut week = Records { attempts: vec![earlier], ..quiet_week() };
        week.state_losses.push(StateLoss { jobs_saved: -105.0, outage: -100.0..-90.0 });
        week.jobs.insert("j1".into(), (-102.0, week.job_of("j0").clone()));
        week.jobs.get_mut("j1").unwrap().1.name = "j1".into();
        week.jobs.get_mut("j0").unwrap().1.rerunnable = rerunnable;
        week.endings[0].succeeded = false;
        tasks_without_success(&week).len()
    };
    assert_eq!(failures(false, attempt("j1.1", "1", "host-a", -101.0)), 0);
    assert_eq!(failures(true, attempt("j1.1", "1", "host-a", -101.0)), 1);
    assert_eq!(failures(false, attempt("j1.1", "2", "host-a", -101.0)), 1);
    assert_eq!(failures(false, attempt("j1.1", "1", "host-c", -101.0)), 1);
    assert_eq!(failures(false, attempt("j1.1", "1", "host-a", -50.0)), 1);
}

#[test]
fn the_bill_leaves_out_only_the_slots_that_a_transfer_holds_on_a_live_node() {
    let mut week = quiet_week();
    week.note_transfers("7/12:00:00 host-a 4\n7/12:00:00 host-b 8", 40.0);
    week.note_transfers("7/12:00:00 host-a 4\n7/12:00:00 host-b 8\n8/12:00:09 host-a 4", 55.0);
    assert_eq!(bill(&week), (8.0 * 50.0 - 4.0 * 10.0) / (8.0 * 30.0));
}

#[test]
fn an_outage_is_no_wait_for_a_tick_even_if_the_next_tick_is_dated_within_it() {
    let longest = |next_tick: f64| {
        let incidents = vec![incident(Trouble::RestartMaster, "", 3.0, 70.5)];
        let week = Records { ticks: vec![0.0, next_tick], incidents, ended: next_tick + 2.0, ..Records::default() };
        longest_without_a_tick(&week).0
    };
    assert_eq!([longest(70.0), longest(71.0), longest(140.5)], [3.0, 3.0, 70.0]);
}
