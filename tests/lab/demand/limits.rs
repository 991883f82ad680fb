//! How many tasks the limits let start: gridtide against what does start.

use itertools::Itertools;

use super::*;

/// Jobs start in the order of their ids, and the one host has room for all.
const CELL: &str = r#"
    complexes 'h_vmem h_vmem MEMORY <= YES YES 1G 0' 'lic lic INT <= YES JOB 0 0' 'seat seat INT <= YES YES 0 0'
    qconf -rattr exechost complex_values slots=500,h_vmem=2000G big
    qconf -mattr queue slots 500 all.q@big; qconf -rattr queue load_thresholds NONE all.q
    qconf -au bob guests
    load -Aprj 'name genome' 'oticket 0' 'fshare 0' 'acl NONE' 'xacl NONE'
    derive -sq all.q -Aq 's/^qname.*/qname short.q/'
    derive -ssconf '' -Msconf 's/^\(weight_\(urgency\|ticket\|waiting_time\)\) .*/\1 0/'"#;

const RULES: [&str; 11] = [
    "users {*} to slots=7",
    "users alice to slots=5",
    "users @guests to h_vmem=9G",
    "users alice,bob to slots=12",
    "users !bob queues short.q to slots=3",
    "users {*} queues {*} to slots=4",
    "users {*} hosts {*} to h_vmem=12G",
    "users !nobody hosts @allhosts to slots=11",
    "projects genome to slots=3",
    "users {*} projects !* to slots=6",
    "pes smp to slots=4",
];

fn any_limits(rng: &mut Rng) -> String {
    let mut set = |name| {
        let rules = (0..rng.u8(1..=2)).map(|_| format!("'limit {}'", pick(rng, &RULES))).join(" ");
        format!("'{{' 'name {name}' 'enabled TRUE' {rules} '}}'")
    };
    format!(
        "qconf -drqs one,two 2>/dev/null || :
        load -Arqs {} {}
        derive -ssconf '' -Msconf 's/^maxujobs.*/maxujobs {}/'
        qconf -mattr pe slots {} smp
        qconf -rattr exechost complex_values lic={},seat={} global",
        set("one"),
        set("two"),
        pick(rng, &[0, 4, 6]),
        pick(rng, &[5, 8, 99]),
        rng.u8(1..=4),
        rng.u8(3..=6),
    )
}

fn any_job(rng: &mut Rng) -> (&'static str, String) {
    let options = [
        pick(rng, &["-q all.q", "-q short.q"]),
        maybe(rng, 3, &["-pe smp 2", "-pe smp 3", "-pe mpi 2"]),
        maybe(rng, 3, &["-t 1-3", "-t 2-20:6", "-t 1-9 -tc 2"]),
        maybe(rng, 3, &["-l h_vmem=2G", "-l h_vmem=3G"]),
        maybe(rng, 3, &["-l lic=1", "-l lic=2", "-l seat=1"]),
        maybe(rng, 4, &["-P genome"]),
        maybe(rng, 10, &["-h", "-a 203501010000"]),
    ];
    (pick(rng, &["alice", "bob"]), options.join(" "))
}

/// The tasks that run, by job, once the scheduler has been through the whole queue.
fn let_them_start(lab: &Lab) -> BTreeMap<String, u64> {
    lab.run("qconf -at scheduler");
    // No limit binds a third user's one job, and the second is surely in a later pass than any other.
    for _ in 0..2 {
        lab.run(&format!("runuser -u nobody -- {SUBMIT} -wd / -sync y true"));
    }
    stop_scheduling(lab);
    let running = lab.run("qstat -u alice,bob -s r | awk 'NR > 2 { print $1 }'");
    running.lines().counts().into_iter().map(|(id, tasks)| (id.into(), tasks as u64)).collect()
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_verdict_on_limits_agrees_with_what_starts() {
    let lab = Lab::gridengine();
    lab.control("add-node big");
    configure_useless_pool(&lab);
    administer(&lab, CELL);
    stop_scheduling(&lab);
    let mut seen = Vec::new();
    for seed in seeds(0..4) {
        let mut rng = Rng::with_seed(seed);
        let limits = any_limits(&mut rng);
        administer(&lab, &limits);
        let (mut jobs, mut ids) = (Vec::new(), Vec::new());
        // The second wave meets the running jobs of the first.
        for size in [4, 10] {
            jobs.extend((0..size).map(|_| any_job(&mut rng)));
            ids.extend(submit_all(&lab, &jobs[ids.len()..]));
            let explained = explain_all(&lab, &ids);
            let started = let_them_start(&lab);
            let foreseen =
                |job: &Value| job["running_tasks"].as_u64().unwrap() + causes(job).get("fits_now").unwrap_or(&0);
            assert_eq!(
                explained.iter().map(foreseen).collect_vec(),
                ids.iter().map(|id| started.get(id).copied().unwrap_or(0)).collect_vec(),
                "seed {seed}\n{limits}\n{jobs:#?}"
            );
            seen.extend(explained.iter().flat_map(|job| causes(job).into_keys()).map(String::from));
        }
        lab.run("qdel -u alice,bob");
        wait_until("the jobs have left", || lab.run("qstat -u '*'").is_empty());
    }
    for code in ["fits_now", "limit", "shared_resource", "array_throttle"] {
        assert!(seen.iter().any(|it| it == code), "no job was {code}");
    }
}
