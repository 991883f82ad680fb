use itertools::Itertools;

use super::super::accounting::{CompletionLog, Table};
use super::super::constraint::Constraint;
use super::super::details::Details;
use super::super::figures::{FIELDS, Figures};
use super::super::node::Node;
use super::super::request::{Reader, SiteRules};
use super::super::resources::Resources;
use super::super::text::{self, Gres};
use super::recorded;
use crate::model::Span;

#[test]
fn host_lists_keep_their_zeros_and_are_bounded() {
    assert_eq!(
        text::hosts("ip-10-0-[1-2]-[09-10,7],b").unwrap().join(" "),
        "ip-10-0-1-09 ip-10-0-1-10 ip-10-0-1-7 ip-10-0-2-09 ip-10-0-2-10 ip-10-0-2-7 b"
    );
    assert_eq!([text::hosts("a[0-99999999999]"), text::hosts("a[2-1]"), text::hosts("a[1")], [None, None, None]);
}

#[test]
fn generic_resources_are_read_in_each_versions_spelling() {
    for (list, expected) in [
        ("gres:gpu", "gpu=1"),
        ("gres:gpu:a100:2,gres:nvme:1k", "gpu:a100=2 nvme=1024"),
        ("gres/gpu:2", "gpu=2"),
        ("cpu=2,gres/gpu=1", "gpu=1"),
        ("gpu:a100:2(S:0,1),gpu:(null):1(IDX:0,2)", "gpu:a100=2 gpu=1"),
    ] {
        assert_eq!(Gres::list(list).map(|gres| format!("{}={}", gres.name, gres.count)).join(" "), expected);
    }
}

#[test]
fn constraints_bind_from_the_left() {
    for (text, expected) in [
        ("a|b&c", "(a|b)&c"),
        ("a,b&c", "a&b&c"),
        ("[r1|r2]&a", "(r1|r2)&a"),
        ("[(a&b)*2&c*1]", "(a&b)|c"),
        ("a*2&b", "b"),
    ] {
        assert_eq!(Constraint::parse(text).unwrap().of_all.to_string(), expected);
    }
    assert_eq!(
        [Constraint::parse(&"(".repeat(100_000)), Constraint::parse(&("a|a&".repeat(100_000) + "a"))],
        [None, None]
    );
}

#[test]
fn counts_in_a_constraint_are_kept() {
    let read = |text| {
        let Constraint { counted, alike, .. } = Constraint::parse(text).unwrap();
        (counted.iter().map(|(features, nodes)| format!("{nodes} of {features}")).join(", "), alike)
    };
    assert_eq!(read("[(a|b)*2&c*1]"), ("2 of a|b, 1 of c".into(), false));
    assert_eq!(read("b&a*3"), ("3 of a".into(), false));
    assert_eq!(read("[a|b]"), (String::new(), true));
}

#[test]
fn the_completion_log_and_sacct_give_each_job_that_ran() {
    let mut log = CompletionLog::default();
    let jobs = String::from_utf8(recorded("22.05/jobcomp.txt"))
        .unwrap()
        .lines()
        .filter_map(|line| log.take(line))
        .collect_vec();
    assert_eq!(
        jobs.iter().map(|job| (&*job.group, &*job.partition, job.slots, job.time_limit)).collect_vec(),
        [("alice", "batch", 1, None); 2]
    );
    assert_eq!((jobs[0].started - jobs[0].submitted).num_seconds(), 1);

    let text = String::from_utf8(recorded("22.05/sacct.txt")).unwrap();
    let mut table = Table::new(text.lines().next().unwrap()).unwrap().unwrap();
    let jobs = text.lines().skip(1).flat_map(|line| table.take(0, line)).flatten().flatten().collect_vec();
    assert_eq!(
        jobs.iter().map(|job| (job.job.0, job.task, &*job.user, job.slots)).collect_vec(),
        [(1, None, "nobody", 2), (2, Some(1), "nobody", 1), (2, Some(2), "nobody", 1)]
    );
    assert_eq!(((jobs[0].ended - jobs[0].started).num_seconds(), jobs[0].time_limit), (2, Some(Span::minutes(90))));
    assert!(
        Table::new("JobID|JobName|State").unwrap().is_err_and(|error| error.to_string().contains("no column Submit"))
    );
}

#[test]
fn no_text_makes_a_parser_panic() {
    let words = "0 1 7 4294967295 1e19 - , : = [ ] ( ) % * & | G é gpu gres: node= mem= JobId=1\tUserId= \tName= \tJobState= \tWorkDir= \tSubmitTime= \tDerivedExitCode=";
    let words = words.split(' ').map(|word| word.replace('\t', " ")).collect_vec();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = |most| (0..rng.usize(1..=most)).map(|_| rng.choice(&words).unwrap().as_str()).collect::<String>();
    let (mut log, mut table) =
        (CompletionLog::default(), Table::new("JobName|Submit|Start|End|NCPUS").unwrap().unwrap());
    for _ in 0..10_000 {
        let line = text(12);
        let _ = (text::hosts(&line), text::array_tasks(&line), text::duration(&line), Constraint::parse(&line));
        let _ = (Gres::list(&line).count(), log.take(&line), table.take(0, &line));

        let mut fields = FIELDS.map(|_| text(1));
        fields[12].clear();
        fields[14 + line.len() % 4] = format!("gpu:{}", text(1));
        let figures = Figures::new(&fields.each_ref().map(String::as_str));
        let reader = Reader {
            figures: &figures,
            details: Details::parse(&format!("NumNodes={line}")),
            site: &SiteRules::default(),
        };
        let _ = reader.read(Some(crate::model::JobId(1)), "", &mut Resources::default());
    }
}

#[test]
#[ignore = "reads others' files from the folder named by GRIDTIDE_SAMPLES"]
fn nodes_of_slurm_24_11_are_read() {
    let path = std::env::var("GRIDTIDE_SAMPLES").unwrap() + "/slurm/scontrol-nodes-24.11.txt";
    let nodes = Node::parse_all(&std::fs::read_to_string(path).unwrap()).unwrap();
    let sum = |figure: fn(&Node) -> f64| nodes.iter().map(figure).sum::<f64>();
    assert_eq!((nodes.len(), sum(|node| node.size.cpus), sum(|node| node.used_cpus)), (20, 640.0, 32.0));
    assert_eq!(nodes.iter().filter(|node| node.occupied()).count(), 5);
}
