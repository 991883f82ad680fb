//! A DRMAA pipeline takes the cluster from zero hosts and back.

use super::accounted;
use crate::harness::{Lab, Process, short_name, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_python_pipeline_runs_from_zero_and_back() {
    under_the_daemon("python");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_java_pipeline_runs_from_zero_and_back() {
    under_the_daemon("java");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn single_ticks_do_the_same_although_they_register_nodes_late() {
    let lab = Lab::gridengine();
    lab.install("");
    let pipeline = start(&lab, "python");
    lab.gridtide("run --once");
    let instances = lab.running_instances();
    assert_eq!(instances.len(), 3);
    for instance in instances {
        let console = || lab.control(&format!("cloud console {}", instance.id));
        wait_until("an unregistered execd has given up twice", || console().matches("starting it again").count() >= 2);
    }
    assert!(lab.registered_hosts().is_empty());
    see_through(&lab, pipeline, |what, condition| lab.tick_until(what, condition));
}

fn under_the_daemon(language: &str) {
    let lab = Lab::gridengine();
    let refusal = lab.shell("alice", &format!("$LAB_DIR/drmaa/submit {language} 1")).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("no suitable queues"), "{refusal:?}");

    lab.install("");
    let _daemon = lab.daemon("run");
    see_through(&lab, start(&lab, language), |what, condition| wait_until(what, condition));
}

/// Ten jobs of one to ten seconds. Each lingers until it is let go, so their order holds on any machine.
fn start<'lab>(lab: &'lab Lab, language: &str) -> Process<'lab> {
    lab.run_as("alice", "touch hold-{1..10}");
    let pipeline = lab.spawn("pipeline", "alice", &format!("$LAB_DIR/drmaa/submit {language} {{1..10}}"));
    wait_until("ten jobs are accepted", || pipeline.log().matches("submitted").count() == 10);
    pipeline
}

fn see_through(lab: &Lab, mut pipeline: Process<'_>, until: impl Fn(&str, &mut dyn FnMut() -> bool)) {
    let busy_hosts = || {
        let hosts = lab.run("SGE_LONG_QNAMES=-1 qstat -u '*' -s r | grep -o 'ip-[^ ]*' || :");
        hosts.lines().map(short_name).collect::<Vec<_>>()
    };
    until("all ten run", &mut || busy_hosts().len() == 10);
    assert_eq!(lab.running_instances().len(), 3);

    lab.run_as("alice", "rm hold-{1..9}");
    until("only the last job runs", &mut || busy_hosts().len() == 1);
    let last = busy_hosts();
    until("the early nodes have gone", &mut || lab.running_hosts() == last);
    assert_eq!((busy_hosts(), lab.registered_hosts()), (last.clone(), last));

    lab.run_as("alice", "rm hold-10");
    until("the cluster is back at zero", &mut || lab.is_at_zero());
    assert!(pipeline.wait().success(), "{}", pipeline.log());
    assert_eq!(pipeline.log().matches("exit status 0").count(), 10);
    assert_eq!(accounted(lab), ["0:0"; 10]);
    assert_eq!(lab.instances().len(), 3, "no node was bought in vain");

    let mut next = lab.spawn("next", "bob", "$LAB_DIR/drmaa/submit python 0");
    until("a new submission has run", &mut || !next.is_running());
    assert!(next.wait().success(), "{}", next.log());
}
