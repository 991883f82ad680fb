//! Each form of request gets the nodes that it needs, and no others.

use std::collections::BTreeMap;

use crate::harness::slurm_conf::DEFAULT_MEMORY;
use crate::harness::{Job, Lab, each};

const SHAPES: &str = "pools: [{max_nodes: 8, instance_types: [
    {name: m7i.xlarge, price: 0.2},
    {name: g5.xlarge, price: 1.0},
    {name: r7i.4xlarge, price: 1.1, slots: 8, resources: {RealMemory: 99000, Features: big ssd}}]}]";

const FORMS: [(&str, &str); 16] = [
    ("-n 10", "3 m7i.xlarge"),
    ("-N 1 -n 6", "1 r7i.4xlarge"),
    ("-N 2 --ntasks-per-node 4", "2 m7i.xlarge"),
    ("-N 2-3 -n 8", "2 m7i.xlarge"),
    ("-c 6", "1 r7i.4xlarge"),
    ("-n 3 -c 3", "3 m7i.xlarge"),
    ("-c 4 --mem 5G", "1 m7i.xlarge"),
    ("-c 4 --mem-per-cpu 5G", "1 r7i.4xlarge"),
    ("--mem 99000", "1 r7i.4xlarge"),
    ("--gres gpu:1", "1 g5.xlarge"),
    ("-n 2 --gpus-per-task 1", "2 g5.xlarge"),
    ("-C 'big&ssd'", "1 r7i.4xlarge"),
    ("-C 'big|g5.xlarge'", "1 r7i.4xlarge"),
    ("-a 1-3", "2 m7i.xlarge"),
    ("-a 1-3 --exclusive", "3 m7i.xlarge"),
    ("-p empty,batch", "1 m7i.xlarge"),
];

const UNLIKE_TYPES: &str = "pools: [{max_nodes: 6, instance_types: [
    {name: c7i.xlarge, price: 0.18},
    {name: m7i.xlarge, price: 0.2},
    {name: m6id.xlarge, price: 0.24},
    {name: r7a.2xlarge, price: 0.6},
    {name: g4dn.12xlarge, price: 3.9}]}]";

const FINER_FORMS: [(&str, &str); 21] = [
    ("--gres=gpu:0", "1 c7i.xlarge"),
    ("-c3 -n5", "5 c7i.xlarge"),
    ("-n20", "5 c7i.xlarge"),
    ("-N1 -n20", "1 g4dn.12xlarge"),
    ("-N1-3 -n20", "3 r7a.2xlarge"),
    ("--exclusive --mem-per-cpu=3G", "1 m7i.xlarge"),
    ("--exclusive --mem=3G", "1 c7i.xlarge"),
    ("--mem-per-cpu=5G", "1 m7i.xlarge"),
    ("-n1 : -n1", "2 c7i.xlarge"),
    ("-C 'm7i.xlarge*2'", "2 m7i.xlarge"),
    ("-N3 -C 'm7i.xlarge*1'", "2 c7i.xlarge, 1 m7i.xlarge"),
    ("-N3 -C '[m7i.xlarge*2&m6id.xlarge*1]'", "1 m6id.xlarge, 2 m7i.xlarge"),
    ("--threads-per-core=2", "1 c7i.xlarge"),
    ("--cores-per-socket=4", "1 r7a.2xlarge"),
    ("--sockets-per-node=1", "1 c7i.xlarge"),
    ("-n4 --ntasks-per-socket=2", "2 c7i.xlarge"),
    ("-n4 --ntasks-per-core=1", "2 c7i.xlarge"),
    ("-c4 --hint=nomultithread", "1 r7a.2xlarge"),
    ("--tmp=10G", "1 m6id.xlarge"),
    ("-n4 --ntasks-per-gpu=2", "1 g4dn.12xlarge"),
    ("-n1 --ntasks-per-gpu=2", "1 c7i.xlarge"),
];

/// What a tick would launch, as in `2 m7i.xlarge`.
fn launches(lab: &Lab) -> String {
    let mut counts = BTreeMap::<String, u64>::new();
    for action in lab.gridtide_json("plan")["actions"].as_array().unwrap() {
        *counts.entry(action["instance_type"].as_str().unwrap().into()).or_default() +=
            action["count"].as_u64().unwrap();
    }
    counts.iter().map(|(instance_type, count)| format!("{count} {instance_type}")).collect::<Vec<_>>().join(", ")
}

fn causes(lab: &Lab, job: &Job) -> Vec<String> {
    each(&lab.gridtide_json(&format!("explain {}", job.id))["waiting"], "/cause/code")
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn each_form_of_request_buys_the_cheapest_nodes_that_run_it() {
    let lab = Lab::slurm_with(DEFAULT_MEMORY);
    lab.run("scontrol create PartitionName=empty");
    lab.install(SHAPES);
    for impossible in ["-c 9", "--mem 100G", "--gres gpu:2", "-C nope", "--gres gpu:1 --mem 20G"] {
        assert!(!lab.try_run(&format!("sbatch {impossible} --wrap true")).status.success(), "{impossible}");
    }
    let bought = FORMS.map(|(options, _)| {
        let job = lab.submit(options);
        let bought = launches(&lab);
        lab.run(&format!("scancel {}", job.id));
        (options, bought)
    });
    assert_eq!(bought, FORMS.map(|(options, nodes)| (options, nodes.to_owned())));

    // Slurm agrees: all of them together run on what is bought for them.
    let jobs = FORMS.map(|(options, _)| lab.submit(options));
    jobs.iter().for_each(Job::release);
    let _daemon = lab.daemon("run");
    jobs.iter().for_each(|job| lab.finish(job));
    lab.wait_for_zero();
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn cores_threads_counts_and_components_get_the_right_nodes_on_22_05() {
    finer_forms_get_the_right_nodes(&Lab::slurm_with(DEFAULT_MEMORY));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn cores_threads_counts_and_components_get_the_right_nodes_on_24_11() {
    finer_forms_get_the_right_nodes(&Lab::new_slurm_with(DEFAULT_MEMORY));
}

fn finer_forms_get_the_right_nodes(lab: &Lab) {
    lab.install(UNLIKE_TYPES);
    let bought = FINER_FORMS.map(|(options, _)| {
        let job = lab.submit(options);
        let bought = launches(lab);
        lab.run(&format!("scancel {}", job.id));
        (options, bought)
    });
    assert_eq!(bought, FINER_FORMS.map(|(options, nodes)| (options, nodes.to_owned())));

    let job = lab.submit("--threads-per-core=2 : --tmp=10G");
    let explanation = lab.gridtide(&format!("explain {}+1", job.id));
    assert!(explanation.contains("tmp=10G") && explanation.contains("1 × m6id.xlarge"), "{explanation}");
    let _daemon = lab.daemon("run");
    job.wait_for_start();
    let declared = lab.run("sinfo -h -N -o '%z %d' | sort");
    assert_eq!((&*declared, lab.instances().len()), ("1:2:2 0\n1:2:2 214719", 2));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn jobs_that_no_node_would_start_are_explained_and_buy_nothing() {
    let lab = Lab::slurm();
    lab.control("add-database");
    lab.run(
        "sacctmgr -i add qos single MaxJobsPU=1
        sacctmgr -i add account large
        sacctmgr -i add account small GrpTRES=cpu=8
        sacctmgr -i add user alice Account=large,small DefaultAccount=large QOS=normal,single",
    );
    lab.follow_slurm_conf(
        "Licenses=solver:2
        PartitionName=batch Nodes=ALL Default=YES
        PartitionName=closed Nodes=ALL State=DOWN
        PartitionName=own Nodes=ALL\n",
    );
    lab.install("pools: [{queues: [batch, closed], max_nodes: 12}]");
    let held = lab.submit("--hold");
    let expected = [
        ("--begin now+1day", "start_time"),
        (&format!("-d afterok:{}", held.id), "dependency"),
        ("-p closed", "queue_closed"),
        ("-p own", "no_pool"),
        ("-N 20", "too_wide"),
    ];
    for (options, cause) in expected {
        assert_eq!(causes(&lab, &lab.submit(options)), [cause], "{options}");
    }
    let other = lab.submit("--hold");
    for (separator, words) in [(',', "waits for jobs"), ('?', "waits for one of jobs")] {
        let job = lab.submit(&format!("-d 'afterok:{}{separator}afterok:{}'", held.id, other.id));
        let said = lab.gridtide(&format!("explain {}", job.id));
        assert!(said.contains(&format!("{words} {}, {} to finish", held.id, other.id)), "{said}");
    }
    assert_eq!((causes(&lab, &held), launches(&lab)), (vec!["held".into()], String::new()));
    lab.run("scancel --partition own");

    // At zero nodes Slurm gives all tasks of an array one reason, however few may run at once.
    let limited = [
        ("-a 1-20%2", 2, "array_throttle"),
        ("-a 1-20 -L solver:1", 2, "shared_resource"),
        ("-a 1-20 --qos single", 1, "limit"),
        ("-a 1-20 -A small", 2, "limit"),
    ];
    let jobs = limited.map(|(options, at_once, cause)| {
        let job = lab.submit(&format!("-c 4 {options}"));
        assert_eq!(causes(&lab, &job), ["node_launching", cause], "{options}");
        (job, at_once)
    });
    let _daemon = lab.daemon("run");
    for (job, at_once) in &jobs {
        job.wait_for_tasks(*at_once);
    }
    lab.wait_for_ticks(2);
    assert_eq!((lab.instances().len(), lab.busy_hosts().len()), (7, 7));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn uneven_tasks_get_nodes_and_jobs_that_a_release_never_starts_get_none() {
    const TYPES: &str = "pools: [{max_nodes: 6, instance_types: [
        {name: c7i.large, price: 0.09, slots: 1},
        {name: m7i.xlarge, price: 0.2},
        {name: g4dn.2xlarge, price: 0.75}]}]";
    const NEVER: &str = "scheduler_block";
    // What 22.05 gets, and what 24.11 does.
    let forms = [
        ("-n6 -c3 --gpus=2", ["3 g4dn.2xlarge"; 2]),
        ("-n12 --gpus=1", ["2 g4dn.2xlarge"; 2]),
        ("-N3 -n8 -C 'c7i.large*1'", ["1 c7i.large, 2 m7i.xlarge", NEVER]),
        ("-N3 -n3 -C 'm7i.xlarge*2'", ["1 c7i.large, 2 m7i.xlarge", NEVER]),
        ("-N3 -C 'm7i.xlarge*2'", ["1 c7i.large, 2 m7i.xlarge"; 2]),
        ("-N2 -n8 -c4 --overcommit", ["2 m7i.xlarge", NEVER]),
        ("-N4-6 -c2", ["4 m7i.xlarge"; 2]),
        ("-N2 -C '[m7i.xlarge*2&c7i.large*1]'", [NEVER; 2]),
        ("--threads-per-core=2", ["1 m7i.xlarge"; 2]),
        ("--threads-per-core=2 --ntasks-per-core=1", ["1 c7i.large"; 2]),
        ("-p narrow -N4 -C '[c7i.large*2&m7i.xlarge*2]'", [NEVER; 2]),
        ("-p narrow --mem=13G", [NEVER; 2]),
    ];
    let settings = format!("{DEFAULT_MEMORY}PartitionName=narrow Nodes=ALL MaxNodes=3 MaxMemPerNode=12000");
    for (release, start) in [Lab::slurm_with, Lab::new_slurm_with].into_iter().enumerate() {
        let lab = start(&settings);
        lab.install(&TYPES.replace("max_nodes", "queues: [batch, narrow], max_nodes"));
        let outcomes = forms.map(|(options, _)| {
            let job = lab.submit(options);
            let bought = Some(launches(&lab)).filter(|bought| !bought.is_empty());
            let outcome = bought.unwrap_or_else(|| causes(&lab, &job).remove(0));
            lab.run(&format!("scancel {}", job.id));
            (options, outcome)
        });
        assert_eq!(outcomes, forms.map(|(options, outcomes)| (options, outcomes[release].to_owned())));

        let _daemon = lab.daemon("run");
        for (options, _) in forms[..3].iter().filter(|(_, outcomes)| outcomes[release] != NEVER) {
            let job = lab.submit(options);
            job.wait_for_start();
            lab.finish(&job);
        }
    }
}
