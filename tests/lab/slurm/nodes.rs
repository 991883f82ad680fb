//! Nodes that backfill plans, that reservations take in, that administrators drain and reboot, and that Slurm rejects.

use crate::harness::slurm_conf::{DEFAULT_MEMORY, REBOOTS};
use crate::harness::{Lab, each, wait_until};

fn state(lab: &Lab, host: &str) -> String {
    lab.run(&format!("scontrol -o show node {host} | grep -o ' State=[^ ]*'"))
}

fn alerts(lab: &Lab) -> Vec<String> {
    each(&lab.gridtide_json("plan")["alerts"], "/code")
}

fn cause(lab: &Lab, job: &str) -> String {
    each(&lab.gridtide_json(&format!("explain {job}"))["waiting"], "/cause/code").concat()
}

/// Fails if slurmctld has crashed. The crashes come with the pass after their cause.
fn wait_for_backfill(lab: &Lab) {
    let passes = || lab.run("sdiag | sed -n '/^Backfilling/,$s/.*Total cycles: //p'").parse::<u32>().unwrap();
    let before = passes();
    wait_until("backfill has run twice", || passes() >= before + 2);
}

fn a_planned_node_stays_and_no_removal_crashes_slurmctld(lab: &Lab) {
    lab.install("{scale_down: {idle_after: 12s}, pools: [{max_nodes: 2}]}");
    let _daemon = lab.daemon("run");
    lab.control("add-node static1");
    lab.submit("-c4 -t600").wait_for_start();
    let mut jobs = [lab.submit("-c4 -t60"), lab.submit("-c4 -t60")].map(|job| (job.wait_for_start(), job));
    let table = lab.run("scontrol -o show node");
    jobs.sort_by_key(|(host, _)| table.find(&format!("NodeName={host} ")));
    let [(first, brief), (last, long)] = &jobs;
    let wide = lab.submit("-N2 --exclusive -t60");
    lab.finish(brief);
    wait_until("it is kept for the wide job", || lab.node(first).has_reason("planned"));
    lab.wait_for_ticks(14);
    assert_eq!((lab.journal("remove").len(), lab.node(first).reasons), (0, vec!["planned".to_owned()]));

    // It goes all the same if somebody says so, which leaves a gap before the other node.
    lab.gridtide("pause --launches");
    lab.gridtide(&format!("drain {first}"));
    wait_until("the planned node has gone", || lab.running_hosts() == [last.as_str()]);
    wait_for_backfill(lab);

    lab.finish(long);
    wait_until("the last node of the table is planned", || state(lab, last).contains("PLANNED"));
    lab.run("scontrol reconfigure");
    wait_until("it answers again", || lab.try_run("sdiag").status.success());
    wait_for_backfill(lab);

    // On 22.05 a node that is busy during a reconfigure stays allocated, and must go all the same.
    lab.run(&format!("scancel {}", wide.id));
    let job = lab.submit("-t5");
    assert_eq!(&job.wait_for_start(), last);
    lab.run("scontrol reconfigure");
    wait_until("it answers again", || lab.try_run("sdiag").status.success());
    lab.finish(&job);
    lab.wait_for_zero();
    assert!(lab.journal("remove").iter().all(|entry| entry["error"].is_null()));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_planned_node_stays_and_no_removal_crashes_slurmctld_22_05() {
    a_planned_node_stays_and_no_removal_crashes_slurmctld(&Lab::slurm_with(DEFAULT_MEMORY));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_planned_node_stays_on_24_11() {
    a_planned_node_stays_and_no_removal_crashes_slurmctld(&Lab::new_slurm_with(DEFAULT_MEMORY));
}

fn a_window_buys_nothing_keeps_little_and_survives(lab: &Lab) {
    let reserve = |name: &str, more: &str| {
        lab.run(&format!("scontrol create reservation ReservationName={name} Duration=120 Nodes=ALL {more}"))
    };
    lab.install("");
    let _daemon = lab.daemon("run");
    reserve("now", "StartTime=now Users=root,bob Flags=maint,ignore_jobs");
    reserve("later", "StartTime=now+30days Users=root Flags=maint,ignore_jobs");
    reserve("weekly", "StartTime=now+3days Users=root Flags=part_nodes,weekly PartitionName=batch");
    let (job, endless) = (lab.submit("-t5"), lab.submit(""));
    lab.wait_for_ticks(3);
    assert_eq!((lab.instances().len(), cause(lab, &job.id)), (0, "reserved".into()));

    // Slurm then refuses to delete the node of a job that may run in the window.
    lab.run_as("bob", "sbatch -t5 --reservation=now --wrap 'touch ran'");
    wait_until("the idle node is told of", || {
        alerts(lab) == ["kept_by_reservation"] && lab.path("home/bob/ran").exists()
    });
    lab.wait_for_ticks(3);
    assert_eq!((lab.instances().len(), lab.nodes()[0].reasons.concat()), (1, "reservation".into()));

    lab.run("scontrol delete ReservationName=now");
    job.wait_for_start();
    lab.finish(&job);
    lab.wait_for_zero();
    let bought = lab.instances().len();
    assert_eq!(cause(lab, &endless.id), "runs_into_reservation");
    lab.control("master stop");
    lab.control("master start");
    lab.wait_for_ticks(3);
    assert_eq!(
        lab.run("scontrol -o show reservation | cut -d ' ' -f 1"),
        "ReservationName=later\nReservationName=weekly"
    );
    assert_eq!(lab.instances().len(), bought);
    assert!(lab.journal("remove").iter().all(|entry| entry["error"].is_null()));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_window_buys_nothing_keeps_little_and_survives_on_22_05() {
    a_window_buys_nothing_keeps_little_and_survives(&Lab::slurm());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_window_buys_nothing_keeps_little_and_survives_on_24_11() {
    a_window_buys_nothing_keeps_little_and_survives(&Lab::new_slurm());
}

const STRICT: &str = "ReturnToService=0\nSlurmdParameters=";

fn drained_rebooted_and_rejected_nodes_are_seen_as_they_are(lab: &Lab) {
    lab.install("pools: [{min_nodes: 1, max_nodes: 2}]");
    let daemon = lab.daemon("run");
    let host = lab.wait_for_nodes(1).remove(0).host;
    lab.run(&format!("scontrol reboot {host}"));
    wait_until("it is not called ready", || lab.node(&host).has_reason("rebooting"));
    assert_eq!(lab.node(&host).stage, "unreachable");
    lab.wait_for_nodes(1);

    lab.control(&format!("reboot {host}"));
    wait_until("it is put back in service", || !lab.journal("resume").is_empty());
    assert_eq!(lab.wait_for_nodes(1)[0].host, host);
    lab.finish(&lab.submit(""));

    lab.gridtide(&format!("pin {host}"));
    lab.run(&format!("scontrol update NodeName={host} State=DRAIN Reason='new disk'"));
    wait_until("another takes its place", || lab.nodes().iter().map(|node| &node.stage).eq(["disabled", "ready"]));
    let started = || lab.run(&format!("scontrol -o show node {host} | grep -o 'SlurmdStartTime=[^ ]*'"));
    let before = started();
    lab.control(&format!("reboot {host}"));
    wait_until("it has registered again", || started() != before);
    lab.wait_for_ticks(3);
    assert_eq!((lab.journal("resume").len(), lab.run(&format!("sinfo -h -n {host} -o %E"))), (1, "new disk".into()));
    lab.gridtide(&format!("unpin {host}"));
    assert_ne!(lab.wait_for_nodes(1)[0].host, host);

    // The lab's slurmd sees this machine's memory.
    let greedy = "{name: m7i.xlarge, resources: {RealMemory: '9000000'}}";
    lab.configure_quick(&format!("pools: [{{min_nodes: 1, max_nodes: 2, instance_types: [{greedy}]}}]"));
    daemon.reload();
    wait_until("the rejected node is told of", || alerts(lab).contains(&"node_rejected".into()));
    let said = lab.gridtide("status");
    assert!(["INVALID_REG", "9000000", "memory_reserve"].iter().all(|word| said.contains(word)), "{said}");
    wait_until("it has gone", || each(&lab.journal("remove").into(), "/reason/code").contains(&"rejected".into()));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn drained_rebooted_and_rejected_nodes_are_seen_as_they_are_on_22_05() {
    drained_rebooted_and_rejected_nodes_are_seen_as_they_are(&Lab::slurm_with(&[REBOOTS, STRICT].concat()));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn drained_rebooted_and_rejected_nodes_are_seen_as_they_are_on_24_11() {
    drained_rebooted_and_rejected_nodes_are_seen_as_they_are(&Lab::new_slurm_with(&[REBOOTS, STRICT].concat()));
}
