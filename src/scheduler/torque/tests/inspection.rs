//! What `init` and `check` make of the stand-in commands.

use super::stand_in::StandIn;
use super::*;
use crate::config::PolicyEngine;
use crate::scheduler::{TestJob, check, torque};

/// Laid out as Maui's source prints it, with its defaults.
const DEFAULTS: &str = "# Maui version 3.3.2 (PID: 7)
JOBNODEMATCHPOLICY[0]             
NODEALLOCATIONPOLICY[0]           CPULOAD
RMPOLLINTERVAL                  00:02:00
ADMIN1                          maui
DEFERTIME                       1:00:00
NODEPURGETIME                   2140000000
";
const FIXED: &str = "# Maui version 3.3.2 (PID: 7)
JOBNODEMATCHPOLICY[0]             EXACTNODE
NODEALLOCATIONPOLICY[0]           MINRESOURCE
RMPOLLINTERVAL                  00:00:30
ADMIN1                          maui carol
DEFERTIME                       00:00:00
NODEPURGETIME                   86400
";

/// As `carol` on the server's host, where every program is installed.
fn head(stand_in: &StandIn, showconfig: &'static str, version: &'static str) -> Arc<dyn Head> {
    let stand_in = stand_in.clone();
    Arc::new(Scripted(move |command: &Command| {
        let args: Vec<&str> = command.args.iter().map(String::as_str).collect();
        Ok(match (command.program.as_str(), &args[..]) {
            ("/bin/sh", [.., program]) => Answer::ok(format!("/opt/torque/bin/{program}\n")),
            ("id", ["-un"]) => Answer::ok("carol\n"),
            ("uname", _) => Answer::ok("head.example.org\n"),
            ("test", ["-d", _]) => Answer::default(),
            ("test" | "printenv", _) => Answer::failed(1, ""),
            ("showconfig", _) => Answer::ok(showconfig),
            ("qmgr", [_, "list server pbs_version"]) => Answer::ok(format!("Server head\n\tpbs_version = {version}\n")),
            _ => return stand_in.world().run(command),
        })
    }))
}

/// What was tested, wherever it did not pass.
fn flaws(config: &Arc<Config>, head: &Arc<dyn Head>) -> Vec<String> {
    let findings = check(config, head, &[shape()]).list.into_iter();
    findings.filter(|finding| finding.verdict != Verdict::Passed).map(|finding| finding.tested).collect()
}

#[test]
fn each_flaw_is_found_and_its_fix_ends_it() {
    let (stand_in, logs) = (StandIn::new(), tempfile::tempdir().unwrap());
    let config = config(&format!("accounting: {}", logs.path().display()));
    stand_in.world().change("set server dont_write_nodes_file = True");
    stand_in.world().change("set queue batch started = False");
    let expected = [
        "gridtide may add, close and delete hosts",
        "nodes can carry gridtide's mark",
        "nodes can be created",
        "pool general: batch accepts jobs at zero nodes",
        "jobs fill one node before the next, so that nodes fall idle",
        "a job of nodes=K gets K nodes",
        "a job may wait for nodes that do not exist yet",
        "a new node gets work soon",
        "gridtide may release deferred jobs",
        "Maui forgets deleted nodes",
        "Maui's window holds every queued job",
    ];
    assert_eq!(flaws(&config, &head(&stand_in, DEFAULTS, "4.2.10")), expected);

    stand_in.world().change("set server managers += carol@*.example.org");
    stand_in.world().change("unset server dont_write_nodes_file");
    stand_in.world().change("set queue batch started=True,max_queuable=4000,is_transit=True");
    let fixed = head(&stand_in, FIXED, "6.1.3");
    assert_eq!(flaws(&config, &fixed), [""; 0]);

    stand_in.world().server_down = true;
    assert_eq!(flaws(&config, &fixed), ["the scheduler answers"]);
}

#[test]
fn the_survey_finds_the_engine_the_default_queue_and_the_paths() {
    let stand_in = StandIn::new();
    stand_in.world().change("set server default_queue = batch");
    let found = torque::survey(&config(""), &head(&stand_in, DEFAULTS, "6.1.3")).unwrap();
    assert_eq!((&*found.product, found.policy_engine), ("Torque 6.1.3", Some(PolicyEngine::Maui)));
    assert_eq!((found.name.as_deref(), found.default_queue.as_deref()), (Some("head"), Some("batch")));
    assert_eq!(found.vars, [("prefix", "/opt/torque".into()), ("server", "head".into())].into());
}

#[test]
fn root_is_told_before_a_test_launch_that_torque_would_refuse_its_job() {
    let verdict = |uid: &'static str, user| {
        let head: Arc<dyn Head> = Arc::new(Scripted(move |_: &Command| Ok(Answer::ok(uid))));
        TestJob::submitter(&config(""), &head, user)
    };
    assert!(verdict("0\n", None).unwrap_err().to_string().contains("name an ordinary user with --user"));
    assert!(verdict("1000\n", None).is_ok() && verdict("0\n", Some("root")).is_ok());
}
