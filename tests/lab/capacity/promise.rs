//! A VO that is told of N free slots submits N + 1 jobs, and N start.

use crate::harness::slurm_conf::DEFAULT_MEMORY;
use crate::harness::{Lab, Scheduler, wait_until};

const CONFIG: &str = "
pools: [{ max_nodes: 2 }]
scale_down: { idle_after: 1h }
capacity: { vos: { atlas: { groups: [alice] } } }";

/// `options` are those of the jobs.
#[track_caller]
fn just_so_many_start(lab: &Lab, told: &serde_json::Value, expected: usize, options: &str) {
    assert_eq!(told, expected);
    // Another user's job in the reservation shows that the scheduler has made another pass.
    let (array, pass, pending) = match lab.scheduler {
        Scheduler::GridEngine => (
            "-t ",
            "$LAB exec -u bob qsub -sync y -b y -o /dev/null -j y -ar 1 true",
            "qstat -u alice -s p -g d | tail -n +3",
        ),
        Scheduler::Slurm => ("--array=", "srun -p admin --reservation=now -t 1 true", "squeue -h -r -u alice -t PD"),
    };
    let jobs = lab.submit(&format!("{array}1-{} {options}", expected + 1));
    jobs.wait_for_tasks(expected);
    lab.run(pass);
    assert_eq!((jobs.started_on().len(), lab.run(pending).lines().count()), (expected, 1));
    let told = lab.told_to_atlas("");
    assert_eq!([&told["running"], &told["waiting"], &told["free_now"]], [expected, 1, 0], "{told}");
    lab.finish(&jobs);
}

#[track_caller]
fn free_now_is(lab: &Lab, expected: usize, limited_by: &str) {
    let told = lab.told_to_atlas("");
    assert_eq!(told["limited_by"]["message"], limited_by, "{told}");
    just_so_many_start(lab, &told["free_now"], expected, "");
}

#[track_caller]
fn free_after_growth_is(lab: &Lab, expected: usize) {
    let told = lab.told_to_atlas("");
    let _daemon = lab.daemon("run");
    just_so_many_start(lab, &told["free_after_growth"], expected, "");
}

fn with_three_hosts(lab: &Lab) {
    (1..=3).for_each(|number| _ = lab.control(&format!("add-node static{number} -s 4")));
    lab.install(CONFIG);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn grid_engine_starts_just_as_many_jobs_as_were_promised() {
    let lab = Lab::gridengine();
    with_three_hosts(&lab);
    let quotas = |of_atlas: u32, of_queue: u32| {
        let set = |name, rule| format!("{{\nname {name}\nenabled TRUE\nlimit {rule}\n}}\n");
        let sets = set("atlas", format!("users @atlas to slots={of_atlas}"))
            + &set("queue", format!("queues all.q to slots={of_queue}"));
        lab.run(&format!("echo '{sets}' >quotas; qconf -drqs atlas,queue || :; qconf -Arqs quotas"));
    };
    lab.run("qconf -au @alice atlas");
    lab.run("qrsub -u bob -pe smp 3 -q all.q@static1 -d 3600");
    lab.run("qrsub -pe smp 4 -q all.q@static2 -a $(date -d '2 hours' +%Y%m%d%H%M) -d 3600");
    lab.run_as("bob", "qsub -b y -q all.q@static3 sleep 3600");
    wait_until("bob's job runs", || !lab.run("qstat -u bob -s r").is_empty());
    wait_until("the first reservation is active", || lab.run("qrstat -ar 1 | awk '/^state/ { print $2 }'") == "r");

    quotas(9, 20);
    free_now_is(&lab, 1 + 3, "free slots on hosts");
    just_so_many_start(&lab, &lab.told_to_atlas("--duration 1h")["free_now"], 1 + 4 + 3, "-l h_rt=3600");
    quotas(2, 20);
    free_now_is(&lab, 2, "atlas/1");
    quotas(9, 4);
    free_now_is(&lab, 3, "queue/1");
    quotas(9, 20);
    free_after_growth_is(&lab, 9);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn slurm_starts_just_as_many_jobs_as_were_promised() {
    let lab = Lab::slurm_with(DEFAULT_MEMORY);
    lab.control("add-database");
    lab.run("sacctmgr -i add qos batch; sacctmgr -i add account atlas,cms");
    lab.run("sacctmgr -i add user alice account=atlas; sacctmgr -i add user bob account=cms");
    lab.follow_slurm_conf(
        "PartitionName=batch Nodes=ALL Default=YES QOS=batch\nPartitionName=admin Nodes=ALL AllowGroups=root\n",
    );
    with_three_hosts(&lab);
    let set = |what: &str, cpus: i32, shown_by: &str| {
        lab.run(&format!("sacctmgr -i modify {what} set GrpTRES=cpu={cpus}"));
        let shown = format!("GrpTRES=cpu={}(", if cpus < 0 { "N".into() } else { cpus.to_string() });
        wait_until("slurmctld has the limit", || lab.run(&format!("scontrol show assoc {shown_by}")).contains(&shown));
    };
    let of_atlas = |cpus| set("account atlas", cpus, "flags=assoc account=atlas");
    let of_queue = |cpus| set("qos batch", cpus, "flags=qos qos=batch");
    lab.run("scontrol create reservation=now users=root nodes=static1 start=now duration=60");
    lab.run("scontrol create reservation=later users=root nodes=static2 start=now+2hours duration=60");
    lab.run_as("bob", "sbatch -w static3 --wrap 'sleep 3600'");
    wait_until("bob's job runs", || !lab.run("squeue -h -u bob -t R").is_empty());

    of_atlas(9);
    free_now_is(&lab, 3, "free slots on hosts");
    just_so_many_start(&lab, &lab.told_to_atlas("--duration 1h")["free_now"], 4 + 3, "-t 60");
    of_atlas(2);
    free_now_is(&lab, 2, "GrpTRES of account atlas");
    of_atlas(9);
    of_queue(2);
    free_now_is(&lab, 1, "GrpTRES of QOS batch");
    of_queue(-1);
    lab.run("scontrol update partition=batch OverSubscribe=EXCLUSIVE");
    just_so_many_start(&lab, &lab.told_to_atlas("--duration 1h")["free_now"], 1, "-t 60");
    lab.run("scontrol update partition=batch OverSubscribe=NO");
    free_after_growth_is(&lab, 9);
}
