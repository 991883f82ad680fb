//! From zero and back, with the nodes that the jobs need and no others.

use super::{all_nodes, condition, endings, occupy};
use crate::harness::{Job, Lab, each, wait_until};

fn causes(lab: &Lab, job: &Job) -> Vec<String> {
    each(&lab.gridtide_json(&format!("explain {}", job.id))["waiting"], "/cause/code")
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn ten_jobs_take_the_cluster_from_zero_and_back() {
    let lab = Lab::slurm();
    lab.configure_quick("pools: [{max_nodes: 6}]");
    lab.gridtide("plan");
    assert_eq!(all_nodes(&lab), "No nodes in the system", "plan changes nothing");
    lab.gridtide("run --once");
    assert!(!lab.try_run("sbatch -c 5 --wrap true").status.success(), "no shape could run it");

    let jobs = [(); 10].map(|()| lab.submit("-c 2"));
    lab.inject("slow-boot 4");
    let _daemon = lab.daemon("run");
    let hosts = jobs.each_ref().map(Job::wait_for_start);
    let (late, early): (Vec<_>, Vec<_>) = jobs.iter().zip(&hosts).partition(|(_, host)| **host == hosts[9]);
    early.iter().for_each(|(job, _)| job.release());
    wait_until("only the late jobs' node is left", || lab.running_hosts() == hosts[9..]);
    late.iter().for_each(|(job, _)| lab.finish(job));
    lab.wait_for_zero();

    assert_eq!(endings(&lab).iter().filter(|ending| *ending == "COMPLETED").count(), 10);
    assert_eq!(lab.instances().len(), 5);
    assert_eq!(lab.journal("register").len(), 5, "a node is registered when it has joined, and not before");
    lab.finish(&lab.submit(""));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn single_ticks_buy_the_shapes_for_hosts_gpus_and_constraints() {
    let lab = Lab::slurm();
    lab.install(
        "pools: [{instance_types: [
            {name: m7i.xlarge, price: 0.2},
            {name: g5.xlarge, price: 1.0},
            {name: r7i.4xlarge, price: 1.1, slots: 8, resources: {RealMemory: 99000, Features: big ssd}}]}]",
    );
    let jobs = ["--gres gpu:1", "-C 'big&ssd' --mem 99000", "-N 2 -c 4"].map(|options| lab.submit(options));
    assert_eq!(jobs.each_ref().map(|job| causes(&lab, job)), [["node_launching"]; 3]);
    lab.tick_until("all run", || jobs.iter().all(|job| !job.started_on().is_empty()));

    let types_under = |job: &Job| {
        let hosts = lab.run(&format!("scontrol show hostnames $(squeue -h -j {} -o %N)", job.id));
        let under = lab.instances().into_iter().filter(|instance| hosts.lines().any(|host| host == instance.host));
        under.map(|instance| instance.instance_type).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(jobs.each_ref().map(types_under), ["g5.xlarge", "r7i.4xlarge", "m7i.xlarge m7i.xlarge"]);

    lab.finish(&jobs[0]);
    lab.finish(&jobs[1]);
    lab.tick_until("the multi-host job alone keeps its nodes", || lab.running_instances().len() == 2);
    assert!(lab.nodes().iter().all(|node| node.has_reason("running_job")));
    lab.finish(&jobs[2]);
    lab.tick_until("the cluster is back at zero", || lab.is_at_zero());
    assert_eq!(lab.instances().len(), 4);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn jobs_that_no_node_would_start_are_explained_and_buy_nothing() {
    let lab = Lab::slurm();
    lab.run(
        "printf 'Licenses=solver:2\\nPartitionName=closed Nodes=ALL State=DOWN\\nPartitionName=own Nodes=ALL\\n' \
             >>/etc/slurm/slurm.conf; scontrol reconfigure",
    );
    lab.install("pools: [{queues: [batch, closed], max_nodes: 6}]");
    let held = lab.submit("--hold");
    let expected = [
        ("--begin now+1day", "start_time"),
        (&format!("-d afterok:{}", held.id), "dependency"),
        ("-p closed", "queue_closed"),
        ("-p own", "no_pool"),
        ("-N 7", "too_wide"),
    ];
    for (options, cause) in expected {
        assert_eq!(causes(&lab, &lab.submit(options)), [cause], "{options}");
    }
    assert!(lab.gridtide(&format!("explain {}", held.id)).contains("waits: it is held"));
    lab.gridtide("run --once");
    assert!(lab.instances().is_empty());

    // At zero nodes Slurm gives all these tasks one reason, although only five can ever run at once.
    let (throttled, licensed) = (lab.submit("-a 1-50%3 -c 4"), lab.submit("-a 1-50 -c 4 -L solver:1"));
    assert_eq!(causes(&lab, &throttled), ["node_launching", "array_throttle"]);
    assert_eq!(causes(&lab, &licensed), ["node_launching", "shared_resource"]);
    let _daemon = lab.daemon("run");
    throttled.wait_for_tasks(3);
    licensed.wait_for_tasks(2);
    lab.wait_for_ticks(2);
    assert_eq!(lab.instances().len(), 5);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn teardown_waits_for_a_job_and_leaves_nothing_but_the_static_node() {
    let lab = Lab::slurm();
    lab.control("add-node static1 -s 1");
    lab.run("scontrol update NodeName=static1 State=DRAIN Reason=repairs");
    lab.install("");
    let mut daemon = lab.daemon("run");
    let [(job, host)] = occupy(&lab);
    daemon.signal("TERM");
    assert!(daemon.wait().success());

    let mut teardown = lab.daemon("teardown --yes");
    wait_until("the node is closed", || condition(&lab, &host) == "draining: gridtide.1: closed");
    lab.finish(&job);
    assert!(teardown.wait().success());
    assert!(lab.is_at_zero());
    assert!(!all_nodes(&lab).contains("gridtide"));
    assert_eq!(condition(&lab, "static1"), "drained: repairs");
}
