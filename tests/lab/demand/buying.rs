//! What is bought gets work.

use itertools::Itertools;

use super::*;
use crate::harness::{each, short_name};

const LICENCES: usize = 2;

/// Buys in waves until no task is left that has or is getting a place, and returns why the rest wait.
///
/// Launches pause while a wave boots, so that the order in which its nodes join decides nothing.
fn settle(lab: &Lab) -> Vec<String> {
    let tick = || each(&lab.gridtide_json("run --once")["waiting"], "/cause/code");
    let is_served = |code: &String| ["fits_now", "node_booting", "node_launching"].contains(&code.as_str());
    let mut causes = Vec::new();
    wait_until("every job that can have a node runs", || {
        causes = tick();
        lab.gridtide("pause --launches");
        wait_until("the wave has joined and taken its jobs", || !tick().iter().any(is_served));
        lab.gridtide("resume");
        !causes.iter().any(is_served)
    });
    causes.into_iter().sorted().collect()
}

fn hosts_with_jobs(lab: &Lab) -> Vec<String> {
    let hosts = lab.run(r"qstat -xml -u '*' -s r -g t | grep -oP '<queue_name>.*@\K[^<]*'");
    hosts.lines().map(short_name).sorted().dedup().collect()
}

fn any_job(rng: &mut Rng) -> (&'static str, String) {
    let options = [
        "-q all.q",
        maybe(rng, 2, &["-pe smp 2", "-pe smp 3", "-pe smp 4", "-pe mpi 6"]),
        pick(rng, &["", "-l h_vmem=2G", "-l h_vmem=3G", "-l h_vmem=7G"]),
        maybe(rng, 4, &["-t 1-2", "-t 1-50 -tc 2", "-t 1-20 -l lic=1"]),
    ];
    (pick(rng, &["alice", "bob"]), options.join(" "))
}

/// Where unlike jobs compete for the licences, Grid Engine may give one to another job than the first,
/// for which gridtide bought. The nodes of that one task then stay empty.
fn most_nodes_left_empty(jobs: &[(&str, String)]) -> usize {
    let rivals = jobs.iter().map(|(_, options)| options).filter(|it| it.contains("lic=1")).unique().collect_vec();
    // A node holds at least two of the six slots.
    let nodes_of_a_task = if rivals.iter().any(|options| options.contains("-pe mpi 6")) { 3 } else { 1 };
    if rivals.len() > 1 { LICENCES * nodes_of_a_task } else { 0 }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn every_node_that_is_bought_receives_a_job_unless_another_job_takes_its_licence() {
    for seed in seeds(0..1) {
        let lab = Lab::gridengine();
        administer(
            &lab,
            &format!(
                "complexes 'h_vmem h_vmem MEMORY <= YES YES 1G 0' 'lic lic INT <= YES JOB 0 0'
                qconf -mattr exechost complex_values lic={LICENCES} global
                derive -sq all.q -Aq 's/^qname.*/qname mixed.q/'"
            ),
        );
        lab.install(
            "scale_down: {idle_after: 1h}
pools:
  - max_nodes: 30
  - name: mixed
    queues: [mixed.q]
    instance_types: [{name: m7i.xlarge, price: 0.2}, {name: m7i.2xlarge, price: 0.39}]",
        );
        let mut rng = Rng::with_seed(seed);
        let mut jobs: Vec<_> = (0..8).map(|_| any_job(&mut rng)).collect();
        let others =
            ["-q mixed.q -pe smp 2 -t 1-5", "-h -t 1-99", "-hold_jid 1 -t 1-99", "-a 203501010000", "-l h_vmem=99G"];
        jobs.extend(others.map(|options| ("alice", options.into())));
        submit_all(&lab, &jobs);

        let causes = settle(&lab);
        let without_help = ["array_throttle", "dependency", "held", "no_shape_fits", "shared_resource", "start_time"];
        assert!(causes.iter().all(|code| without_help.contains(&code.as_str())), "seed {seed}: {causes:?}");
        let bought = lab.instances();
        let busy = hosts_with_jobs(&lab);
        let empty = bought.iter().map(|it| &it.host).filter(|host| !busy.contains(host)).collect_vec();
        assert_eq!(busy.len() + empty.len(), bought.len(), "seed {seed}: {busy:?}");
        assert!(empty.len() <= most_nodes_left_empty(&jobs), "seed {seed}: {empty:?} stay empty under {jobs:#?}");
        let mixed = bought.iter().filter(|it| it.tags["gridtide:pool"] == "mixed").map(|it| &it.instance_type);
        assert_eq!(mixed.sorted().collect_vec(), ["m7i.2xlarge", "m7i.xlarge"]);
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_request_per_slot_is_explained_and_gets_the_one_shape_that_holds_it() {
    let lab = Lab::gridengine();
    administer(&lab, "complexes 'virtual_free vf MEMORY <= YES YES 0 0'");
    lab.control("add-node full -s 8 -m 131072 -r virtual_free=102G");
    lab.control("add-node idle -s 8 -m 65536 -r virtual_free=60G");
    lab.submit("-pe smp 8 -l h=full").wait_for_start();
    let small = "{name: r7i.2xlarge, price: 0.53, resources: {virtual_free: 60G}}";
    lab.install(&format!("pools: [{{instance_types: [{small}]}}]"));
    let job = lab.submit("-pe smp 8 -l virtual_free=12G,h_vmem=5G");

    let text = lab.gridtide(&format!("explain {}", job.id));
    let arithmetic = "1 idle host of 8 slots (idle): virtual_free is requested per slot, 8 × 12G = 96G, \
                      and 60G is available, so 7.5G per slot would fit now";
    assert!(text.contains(arithmetic) && text.contains("no pool has an instance type that can"), "{text}");
    assert_eq!(settle(&lab), ["waits_for_host"]);
    assert!(lab.instances().is_empty());
    assert_eq!(lab.submit("-pe smp 8 -l virtual_free=7.5G,h_vmem=5G").wait_for_start(), "idle");

    let large = "{name: r7i.4xlarge, price: 1.06, slots: 8, resources: {virtual_free: 102G}}";
    lab.configure_quick(&format!("pools: [{{instance_types: [{small}, {large}]}}]"));
    assert!(settle(&lab).is_empty());
    let bought = lab.instances().into_iter().map(|it| (it.instance_type, it.host)).collect_vec();
    assert_eq!(bought, [("r7i.4xlarge".into(), job.wait_for_start())]);
}
