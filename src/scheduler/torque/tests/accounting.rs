//! Reading and following the accounting log.

use super::*;
use crate::head::Local;
use crate::scheduler::torque::EndedJob;

fn log() -> String {
    std::fs::read_to_string(recordings().join("accounting/20261225")).unwrap()
}

pub fn ended(job: u64, host: &str, status: i32) -> String {
    format!(
        "12/25/2026 15:57:10;E;{job}.head;user=alice group=atlas jobname=job queue=batch ctime=900 start=1000 \
         exec_host={host}/0 end=1002 Exit_status={status}\n"
    )
}

#[test]
fn only_jobs_that_ran_and_ended_are_read() {
    let jobs: Vec<EndedJob> = log().lines().filter_map(EndedJob::parse).collect();
    assert_eq!(jobs.iter().map(|job| job.job.0).collect::<Vec<_>>(), [293, 295, 315, 301, 300, 303, 317, 319]);
    let job = &jobs[4];
    assert_eq!([&job.user, &job.group, &job.queue, &job.host], ["alice", "atlas", "batch", "tqn2"]);
    assert_eq!((job.slots, job.hosts, job.walltime, job.exit_status), (4, 2, Some(Span::hours(2)), 271));
    assert_eq!([job.submitted, job.started, job.ended].map(Time::unix), [1798214183, 1798214183, 1798214292]);
    assert_eq!(jobs[6].task, Some(2));
    assert_eq!(EndedJob::parse(&ended(1, "n1", 0).replace("start=1000", "start=0")), None);
}

#[test]
fn a_name_that_looks_like_fields_changes_nothing_else() {
    let plain = EndedJob::parse(&ended(1, "n1", 0));
    assert_eq!(
        EndedJob::parse(&ended(1, "n1", 0).replace("=job ", "=job user=x; Exit_status=1 exec_host=n2/0 ")),
        plain
    );
}

#[test]
fn exits_are_followed_from_now_across_days_and_half_written_lines() {
    let directory = tempfile::tempdir().unwrap();
    let write = |day: &str, text: &str| Local.append(&directory.path().join(day), text.as_bytes()).unwrap();
    let mut torque = adapter(&config(&format!("accounting: {}", directory.path().display())), |_| unreachable!());
    let mut cursor = None;
    let mut read = || {
        let (exits, next) = torque.exits(cursor.as_deref()).unwrap();
        cursor = Some(next);
        exits.iter().map(|exit| (exit.job.0, exit.ending)).collect::<Vec<_>>()
    };
    write("20261224", &ended(1, "n1", 0));
    write("20261224.gz", "not a day");
    assert_eq!(read(), []);
    let line = ended(2, "n1", 1);
    write("20261224", &line[..60]);
    assert_eq!(read(), []);
    write("20261224", &line[60..]);
    write("20261225", "12/25/2026 00:00:01;Q;3.head;queue=batch\n");
    write("20261227", &[ended(3, "n1", 0), ended(4, "n1", -11), ended(5, "n1", 271), ended(6, "n1", -2)].concat());
    assert_eq!(read(), [(2, Ending::Failed)]);
    assert_eq!(read(), [(3, Ending::Succeeded), (4, Ending::Stopped), (5, Ending::Stopped), (6, Ending::Failed)]);
    assert_eq!(read(), []);
    assert!(failure(torque.exits(Some("2:0:0@20261227"))).contains("newer"));
    assert!(failure(torque.exits(Some("1:0:0@../x"))).contains("no day"));
}

#[test]
fn no_line_panics() {
    let (log, mut rng) = (log(), fastrand::Rng::with_seed(1));
    let lines = log.lines().filter(|line| line.contains(";E;")).cycle().take(2000);
    let read = lines.filter(|line| {
        let mut bytes = line.as_bytes().to_vec();
        odd_input::mangle(&mut rng, &mut bytes);
        EndedJob::parse(&String::from_utf8_lossy(&bytes)).is_some()
    });
    assert!((1..2000).contains(&read.count()));
}
