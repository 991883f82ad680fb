//! Nodes that are there in time: ahead of a job, without waiting for the `interval`, or because somebody asks.

use serde_json::Value;

use crate::harness::{Lab, Scheduler, block, command_line, each, shell_wait, wait_until};

/// So that jobs can be due within a boot, and yet not become eligible while the test runs.
fn remember_slow_boots(lab: &Lab) {
    let mut state: Value = serde_json::from_str(&lab.read("state/state.json")).unwrap();
    state["pools"]["general"]["boot_time"] = "30m".into();
    std::fs::write(lab.path("state/state.json"), state.to_string()).unwrap();
}

fn in_25_minutes(scheduler: Scheduler) -> &'static str {
    scheduler.pick("-a $(date -d '+25 minutes' +%Y%m%d%H%M.%S)", "--begin now+25minutes")
}

fn nodes_are_launched_ahead_and_kept(lab: &Lab) {
    let (scheduler, whole_node) = (lab.scheduler, lab.scheduler.slots_on_one_host(4));
    lab.control("add-node static1 -s 4");
    lab.install("scale_down: {idle_after: 0s}");
    remember_slow_boots(lab);
    let first = lab.submit(&format!("{whole_node} {}", scheduler.pick("-l h_rt=0:25:0", "-t 25")));
    first.wait_for_start();
    let dependent = || lab.submit(&format!("{whole_node} {}", scheduler.after(&first.id)));
    let mut jobs = vec![dependent()];
    lab.submit(&format!("{whole_node} {} {}", scheduler.after(&first.id), scheduler.held()));
    lab.submit(&format!("{whole_node} {} {}", scheduler.after(&first.id), scheduler.not_before_2037()));
    lab.gridtide("run --once");
    assert_eq!(lab.instances().len(), 0, "the predecessor's host will do");

    jobs.extend([dependent(), lab.submit(&format!("{whole_node} {}", in_25_minutes(scheduler)))]);
    let mut daemon = lab.daemon("run");
    lab.wait_for_nodes(2);
    lab.wait_for_ticks(1);
    assert!(lab.nodes().iter().all(|node| node.has_reason("upcoming")), "{:?}", lab.nodes());
    assert!(each(&lab.journal("launch").into(), "/reason/code").iter().all(|code| code == "upcoming"));

    let start_now = scheduler.pick("qalter -a $(date +%Y%m%d%H%M.%S) ", "scontrol update StartTime=now JobId=");
    lab.run(&format!("{start_now}{}", jobs[2].id));
    lab.finish(&first);
    jobs.iter().for_each(|job| _ = job.wait_for_start());
    assert_eq!(lab.instances().len(), 2);
    lab.run(&scheduler.delete_jobs_of("alice"));
    lab.wait_for_zero();
    daemon.signal("TERM");
    assert!(daemon.wait().success());
}

/// Runs a tick, with `meanwhile` between its listing of the hosts and that of the jobs.
fn tick_around(lab: &Lab, meanwhile: impl FnOnce()) {
    let lister = lab.scheduler.pick("qstat", "squeue");
    let (real, wait) = (lab.run(&format!("command -v {lister}")), shell_wait("[[ -e $LAB_DIR/slow/done ]]"));
    lab.run("rm -rf slow; mkdir slow");
    lab.write_script(&format!("slow/{lister}"), &format!("touch $LAB_DIR/slow/asked; {wait}; exec {real} \"$@\""));
    let once = format!("env PATH=$LAB_DIR/slow:$PATH {}", command_line("run --once"));
    let mut tick = lab.spawn("gridtide", "root", &once);
    wait_until("the hosts have been listed", || lab.path("slow/asked").exists());
    meanwhile();
    lab.run("touch slow/done");
    assert!(tick.wait().success());
}

fn room_follows_jobs_that_end_or_start_during_a_reading(lab: &Lab) {
    let scheduler = lab.scheduler;
    lab.control("add-node static1 -s 4");
    lab.install("");
    remember_slow_boots(lab);
    let large = scheduler.pick(scheduler.slots_on_one_host(4), "--mem 10G".into());
    let first = lab.submit(&format!("{large} {}", scheduler.pick("", "--exclusive")));
    first.wait_for_start();
    lab.submit(&format!("{large} {}", in_25_minutes(scheduler)));
    assert_eq!(each(&lab.gridtide_json("plan")["actions"], "/reason/code"), ["upcoming"]);
    tick_around(lab, || lab.finish(&first));
    assert_eq!(lab.instances().len(), 0, "the host is free");

    tick_around(lab, || _ = lab.submit(&large).wait_for_start());
    assert_eq!(lab.instances().len(), 1, "the host is taken");
}

/// The daemon's next tick by the clock is a day away.
fn jobs_nodes_and_people_are_served_at_once(lab: &Lab) {
    lab.configure_quick("{interval: 24h, scale_down: {idle_after: 0s}}");
    let daemon = lab.daemon("run");
    let jobs = [(); 2].map(|()| {
        let job = lab.submit(&lab.scheduler.slots_on_one_host(4));
        job.wait_for_start();
        job
    });
    let busy = &jobs[1].wait_for_start();

    let class = block("operating.md", "Bring up nodes for a class", "sh", 0);
    let said = lab.follow(&class.replace("--nodes 20", "--nodes 2"));
    assert!(said.contains("has 2 ready"), "{said}");
    assert_eq!(lab.nodes().iter().filter(|node| node.has_reason("requested")).count(), 2);

    let (stem, number) = busy.rsplit_once('-').unwrap();
    let refusal = lab.gridtide_fails(1, &format!("drain '{stem}-[{number},250-251]'"));
    assert!(refusal.contains(&format!("no host or instance `{stem}-250`, `{stem}-251`")), "{refusal}");
    lab.gridtide(&format!("drain '{stem}-[{number}]' --why 'Prolog error: $(x) \"y\" Extra=z'"));
    wait_until("it is closed", || lab.node(busy).stage == "draining");
    if lab.scheduler == Scheduler::Slurm {
        let reason = "Prolog error: $(x) 'y' Extra:z, by root (gridtide.1: closed)";
        wait_until("sinfo says why", || lab.run("sinfo -R -h -o %E") == reason);
    }
    lab.gridtide("release --pool general");
    wait_until("it is open", || lab.node(busy).stage == "ready");

    assert_eq!(lab.gridtide("pin --pool general").lines().count(), 3);
    lab.gridtide("launch general --nodes 0");
    let nodes = lab.nodes();
    assert!(nodes.len() == 3 && nodes.iter().all(|node| node.has_reason("pinned")), "{nodes:?}");
    lab.gridtide(&format!("unpin {}", lab.running_hosts().join(",")));
    jobs.iter().for_each(|job| lab.finish(job));
    lab.configure_quick("");
    daemon.signal("HUP");
    lab.wait_for_zero();
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn grid_engine_has_its_nodes_in_time() {
    let lab = Lab::gridengine();
    nodes_are_launched_ahead_and_kept(&lab);
    jobs_nodes_and_people_are_served_at_once(&lab);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn slurm_has_its_nodes_in_time() {
    let lab = Lab::slurm();
    nodes_are_launched_ahead_and_kept(&lab);
    jobs_nodes_and_people_are_served_at_once(&lab);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn on_grid_engine_room_follows_jobs_that_end_or_start_during_a_reading() {
    room_follows_jobs_that_end_or_start_during_a_reading(&Lab::gridengine());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn on_slurm_room_follows_jobs_that_end_or_start_during_a_reading() {
    room_follows_jobs_that_end_or_start_during_a_reading(&Lab::slurm());
}
