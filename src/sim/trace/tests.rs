use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

const SWF: &str = "; UnixStartTime: 1000
1 10 5 60 4 -1 -1 8 3600 -1 1 7 1 -1 2 -1 -1 -1
2 20 5 30 -1 -1 -1 8 -1 -1 1 7 1 -1 2 -1 -1 -1
3 30 5 0 1 -1 -1 1 -1 -1 1 7 1 -1 2 -1 -1 -1
4 40 5 30 -1 -1 -1 -1 -1 -1 1 7 1 -1 2 -1 -1 -1
5 50 5 30 1 -1
6 1e30 5 30 1 -1 -1 1 -1 -1 1 7 1 -1 2 -1 -1 -1
";

fn read(bytes: impl AsRef<[u8]>) -> Result<Trace> {
    let mut trace = Trace::default();
    trace.read(bytes.as_ref()).map(|()| trace)
}

/// Each job as `arrival user queue slots run-time limit`.
fn jobs(trace: &Trace) -> Vec<String> {
    let tell = |Arrival { at, spec }: &Arrival| {
        let (queue, limit) = (spec.queue.clone().unwrap_or_default(), spec.time_limit.map(|it| it.to_string()));
        format!("{} {} {queue} {} {} {}", at.unix(), spec.user, spec.slots, spec.run_time, limit.unwrap_or("-".into()))
    };
    trace.jobs.iter().map(tell).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn swf_rows_become_jobs_and_the_unusable_are_counted() {
    let trace = read(SWF).unwrap();
    assert_eq!(jobs(&trace), ["1010 7 2 4 1m 1h", "1020 7 2 8 30s -"]);
    assert_eq!(
        trace.unusable_rows(),
        "1 damaged, or not the record of a job that ran, 1 without a run time, 1 without processors, \
         1 with an impossible date or run time"
    );
}

#[test]
fn gzip_a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let saved = format!("\u{feff}{}\r\n", SWF.replace('\n', " \r\n"));
    assert_eq!(read(gzip(&saved)).unwrap(), read(SWF).unwrap());
}

#[test]
fn a_gzip_file_that_is_cut_short_is_an_error() {
    let whole = gzip(SWF);
    assert!(read(&whole[..whole.len() - 12]).is_err());
}

#[test]
fn grid_engines_accounting_is_read() {
    let row = |start: u32| {
        let usage = ["0"; 17].join(":");
        format!(
            "all.q:node1:staff:alice:align:12:sge:0:1700000000:{start}:1700000190:0:0:90:{usage}:NONE:defaultdepartment:\
             smp:4:0:0:0:0:-l h_rt=600 -pe smp 4:0:NONE:0:0:0\n"
        )
    };
    let trace = read(format!("# Version: 8.1.9\n{}{}", row(1_700_000_100), row(0))).unwrap();
    assert_eq!(jobs(&trace), ["1700000000 alice all.q 4 1m 30s 10m"]);
    assert_eq!(trace.unusable, [(Unusable::Unreadable, 1)].into());
}

#[test]
fn slurms_completion_log_and_sacct_are_read() {
    let log = "JobId=7 UserId=bob(1001) GroupId=staff(50) Name=two\nlines JobState=COMPLETED Partition=batch TimeLimit=10 \
        StartTime=2026-01-01T00:01:00 EndTime=2026-01-01T00:03:00 NodeList=n1 NodeCnt=1 ProcCnt=2 WorkDir=/home/bob \
        SubmitTime=2026-01-01T00:00:00 DerivedExitCode=0:0 ExitCode=0:0\n";
    let table = "JobID|User|Partition|Submit|Start|End|AllocCPUS|Timelimit\n\
        7|bob|batch|2026-01-01T00:00:00|2026-01-01T00:01:00|2026-01-01T00:03:00|2|00:10:00\n";
    for text in [log, table] {
        let trace = read(text).unwrap();
        assert_eq!((jobs(&trace), trace.unusable.len()), (vec!["1767225600 bob batch 2 2m 10m".into()], 0));
    }
}

#[test]
fn torques_directory_of_days_is_read_and_a_job_arrives_when_it_became_eligible() {
    let directory = tempfile::tempdir().unwrap();
    for (day, eligible) in [("20260101", 500), ("20260102", 200)] {
        let text = format!(
            "01/01/2026 00:00:00;Q;3.head;queue=batch\n01/01/2026 00:20:00;E;3.head;user=eve group=staff jobname=a \
             queue=batch ctime=100 etime={eligible} start=600 exec_host=n1/0+n1/1 Resource_List.walltime=01:00:00 \
             end=900 Exit_status=0\n"
        );
        fs::write(directory.path().join(day), text).unwrap();
    }
    let trace = Trace::load(&[directory.path().into()]).unwrap();
    assert_eq!(jobs(&trace), ["200 eve batch 2 5m 1h", "500 eve batch 2 5m 1h"]);
    assert!(trace.unusable.is_empty());
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let cases: [(&[u8], &str); 6] = [
        (b"==========\nqname all.q\n", "output of qacct"),
        (b"JobID    JobName\n", "sacct without -P"),
        (b"JobID|User\n1|bob\n", "no column Submit"),
        (b"BZh91AY&SY\0\xff\n", "not text"),
        (b"1 2 3\n", "3 numbers, not 18"),
        (b"id,submit,cores\n", "starts with `id,submit,cores`"),
    ];
    for (bytes, cause) in cases {
        let error = format!("{:#}", read(bytes).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
    assert!(Trace::default().read(BufReader::new(std::io::repeat(b'x'))).is_err());
}
