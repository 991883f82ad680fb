//! `capacity` on real output, beside what Maui's `showbf` said at the time.

use super::*;
use crate::plan::capacity::{Figures, Question, capacity};

const DAY: u64 = 86400;
const NO_JOBS: &str = "<Data></Data>";

/// What `group`, or anybody, is told of `queue`.
fn told(answer: fn(&Command) -> Answer, group: Option<&str>, queue: &str) -> Figures {
    let mut config = (*config_for("batch", "")).clone();
    config.pools[0].max_nodes = 0;
    let mut planner = Planner::with(config.into(), move |command| Ok(answer(command)));
    let mut snapshot = planner.observe(Goal::Serve);
    let members = [("alice", "atlas"), ("bob", "cms"), ("carol", "ops")];
    let members =
        members.map(|(user, group)| Owner { user: user.into(), group: Some(group.into()), ..Owner::default() });
    planner.torque.add_members(&mut snapshot.cluster, members.into()).unwrap();
    let settings = planner.config.capacity.clone();
    let question =
        Question { group: group.map(Name::from), queue: Some(queue.into()), windows: true, ..Question::new(settings) };
    let mut answer = capacity(&planner.config, snapshot, planner.memory, &question).unwrap();
    if group.is_some() { answer.vos.remove(0).figures } else { answer.queues.remove(0).figures }
}

/// The recording's times run from the moment at which it is read, so they can be a little off.
#[track_caller]
fn assert_windows(figures: Figures, showbf: &[(u64, u64)]) {
    let windows = figures.windows.unwrap();
    let agree = windows.iter().zip(showbf).all(|(window, &(slots, seconds))| {
        window.slots == slots && window.duration_s.is_some_and(|own| own.abs_diff(seconds) < 120)
    });
    assert!(agree && windows.len() == showbf.len(), "{windows:?}");
}

/// The scenario's nodes with nothing on them.
fn emptied_nodes(scenario: &str, command: &Command) -> Answer {
    let listing = String::from_utf8(replay(scenario, command).stdout).unwrap();
    let parts = listing.split("<jobs>").map(|part| part.split_once("</jobs>").map_or(part, |(_, rest)| rest));
    Answer::ok(parts.collect::<String>().replace("job-exclusive", "free"))
}

#[test]
fn reservations_leave_each_group_what_showbf_offered_it() {
    let before_the_jobs = |command: &Command| match command.program.as_str() {
        "qstat" => Answer::ok(NO_JOBS),
        "pbsnodes" => emptied_nodes("reservations", command),
        "showres" => Answer::ok(std::fs::read(recordings().join("reservations/showres-n-nojobs.txt")).unwrap()),
        _ => replay("reservations", command),
    };
    let (to_midnight, to_maintenance, a_month) = (8 * 3600 + 12, 2 * 3600 - 3, 30 * DAY - 3);
    assert_windows(told(before_the_jobs, None, "batch"), &[(2, to_midnight)]);
    assert_windows(told(before_the_jobs, Some("atlas"), "batch"), &[(2, to_midnight)]);
    assert_windows(told(before_the_jobs, Some("ops"), "batch"), &[(6, to_midnight), (4, a_month)]);
    assert_windows(told(before_the_jobs, Some("cms"), "batch"), &[(6, to_maintenance), (2, to_midnight)]);
    assert_windows(told(before_the_jobs, None, "debug"), &[(4, a_month)]);
}

#[test]
fn jobs_use_up_a_reservation_and_a_waiting_one_has_a_host_held_for_it() {
    let told = |group| told(|command| replay("reservations", command), group, "batch");
    assert_windows(told(None), &[(2, 8 * 3600 + 4)]);
    assert_eq!([Some("atlas"), Some("ops")].map(|group| told(group).free_now), [0, 2 + 2]);
    // Job 340 has been promised bob's node in half an hour, and a job in `batch` lasts an hour.
    assert_eq!(told(Some("cms")).free_now, 2);
    assert_windows(told(Some("cms")), &[(6, 1789), (2, 8 * 3600 + 4)]);
}

#[test]
fn at_a_cap_nothing_is_free_as_showbf_said() {
    let free = |group, queue| told(|command| replay("caps", command), group, queue).free_now;
    assert_eq!([Some("atlas"), Some("cms"), Some("ops"), None].map(|group| free(group, "batch")), [0, 0, 4, 4]);
    assert_eq!(["capped", "maxrun", "stopped"].map(|queue| free(None, queue)), [0, 0, 0]);
    assert_eq!(free(None, "route"), 3, "its destination admits three jobs");
}

#[test]
fn below_a_cap_its_headroom_is_free_where_showbf_offered_all_12() {
    let only_job_298 = |command: &Command| match command.program.as_str() {
        "qstat" => {
            let listing = String::from_utf8(replay("caps", command).stdout).unwrap();
            Answer::ok(format!("{}</Job></Data>", listing.split("</Job>").next().unwrap()))
        }
        "pbsnodes" => emptied_nodes("caps", command),
        _ => replay("caps", command),
    };
    let free = |group, queue| told(only_job_298, group, queue).free_now;
    assert_eq!([Some("atlas"), Some("cms"), Some("ops"), None].map(|group| free(group, "batch")), [4, 2, 10, 12]);
    assert_eq!(free(None, "capped"), 1);
}

#[test]
fn where_maui_keeps_jobs_apart_an_idle_node_starts_one() {
    let single_job = |command: &Command| match command.program.as_str() {
        "showconfig" => Answer::ok("RMPOLLINTERVAL 00:00:30\nNODEACCESSPOLICY SINGLEJOB\n"),
        _ => replay("caps", command),
    };
    assert_eq!(told(single_job, None, "batch").free_now, 1);
}
