//! The queue stays open at zero hosts, for the jobs that a configured node could run.

use crate::harness::{Lab, each};

const SMALL: &str = "{max_nodes: 3}";
/// More slots than the small shape, and less memory.
const WIDE: &str =
    "{name: wide, max_nodes: 1, instance_types: [{name: c7i.2xlarge, price: 0.36, resources: {h_vmem: 8G}}]}";

/// The requests that `qsub -w e`, which is DRMAA's default, lets in.
fn accepted<'a>(lab: &Lab, requests: &[&'a str]) -> Vec<&'a str> {
    let is_accepted =
        |request: &&str| lab.try_run(&format!("$LAB exec -u bob qsub -w e -b y {request} true")).status.success();
    let accepted = requests.iter().copied().filter(is_accepted).collect();
    lab.try_run("qdel -u bob");
    accepted
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn placeholders_let_in_what_a_node_could_run_and_follow_the_configuration() {
    let lab = Lab::gridengine();
    lab.run(
        "qconf -sc | sed 's/^h_vmem .*/h_vmem h_vmem MEMORY <= YES YES 0 0/' >file; qconf -Mc file
        qconf -sp mpi | sed 's/^pe_name.*/pe_name fours/; s/$fill_up/4/' >file; qconf -Ap file
        qconf -aattr queue pe_list fours all.q",
    );
    let possible = ["", "-q all.q", "-pe smp 8", "-l h_vmem=14G", "-l arch=lx-amd64", "-pe mpi 12"];
    let impossible = ["-pe smp 9", "-l h_vmem=17G", "-l arch=lx-arm64", "-pe mpi 100"];
    let (fits_no_shape, fixed_rule) = ("-pe smp 6 -l h_vmem=2G", "-pe fours 12");
    let requests = [&possible[..], &impossible, &[fits_no_shape, fixed_rule]].concat();

    lab.install(&format!("pools: [{SMALL}, {WIDE}]"));
    assert_eq!(lab.run("qconf -sel"), "localhost");
    assert_eq!(accepted(&lab, &requests), [&possible[..], &[fits_no_shape]].concat());
    let misfit = lab.submit(&format!("-w e {fits_no_shape}"));
    let plan = lab.gridtide_json("plan");
    assert_eq!(each(&plan["waiting"], "/cause/code"), ["no_shape_fits"]);
    assert_eq!(plan["waiting"][0]["examples"][0].to_string(), misfit.id);
    assert_eq!([&plan["totals"]["slots"], &plan["totals"]["static_hosts"]], [0, 0], "it is no capacity");
    assert!(!lab.try_run("qrsub -d 60").status.success());

    lab.install(&format!("scheduler: {{hosts_file: /etc/hosts}}\npools: [{SMALL}, {WIDE}]"));
    assert_eq!(lab.run("qconf -sel | grep -c gridtide-placeholder-; qconf -sel | wc -l"), "4\n4");
    assert_eq!(accepted(&lab, &requests), [&possible[..], &[fixed_rule]].concat());
    assert!(!lab.try_run("qrsub -d 60").status.success());

    lab.install(&format!("scheduler: {{hosts_file: /etc/hosts}}\npools: [{SMALL}]"));
    assert_eq!(accepted(&lab, &["-pe smp 4", "-pe smp 5", "-pe mpi 12", "-pe mpi 13"]), ["-pe smp 4", "-pe mpi 12"]);
    lab.gridtide("run --once");
    assert_eq!(lab.read("etc/hosts").matches("gridtide-placeholder-").count(), 3);
    assert!(lab.instances().is_empty());

    let _daemon = lab.daemon("run");
    let wide = lab.submit(&format!("-w e -l h_vmem=1G {fixed_rule}"));
    wide.wait_for_start();
    assert_eq!(lab.nodes().iter().filter(|node| node.has_reason("running_job")).count(), 3);
    lab.finish(&wide);
    lab.wait_for_zero();
    assert_eq!((lab.job_state(&misfit.id), lab.instances().len()), ("qw".into(), 3), "the misfit keeps no node");
}
