//! A bad week: ordinary jobs under the real daemon, while everything that happens to a cluster happens.
//! `docs/testing.md` has the method, and the variables that choose the seed, the length and the timers.

mod commands;
mod records;
mod run;
mod verdict;
mod week;

use std::env;

use fastrand::Rng;
use itertools::Itertools;
use strum::VariantArray;

use crate::harness::slurm_conf::{COMPLETION_LOG, REBOOTS};
use crate::harness::{BINARY, Lab, Scheduler};
use records::Records;
use run::Run;
use verdict::{MAX_CORES, MAX_NODES};
use week::Trouble;

/// The calls that change something in the cloud.
const CALLS: [&str; 3] = ["RunInstances", "CreateTags", "TerminateInstances"];

/// As systemd would, it starts the daemon again whenever that ends.
const SERVICE: &str = "cd $LAB_DIR
while :; do
    ./gridtide -c gridtide.yaml run &
    echo $! >daemon.pid
    wait $!
    echo $EPOCHREALTIME $? >>exits
    sleep 1
done";

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_bad_week_on_grid_engine() {
    soak("gridengine", &Lab::gridengine());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_bad_week_on_old_slurm() {
    soak("slurm", &Lab::slurm_with(&[COMPLETION_LOG, REBOOTS].concat()));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_bad_week_on_new_slurm() {
    soak("new-slurm", &Lab::new_slurm_with(&[COMPLETION_LOG, REBOOTS].concat()));
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn soak(name: &str, lab: &Lab) {
    let (seed, length) = (setting("SOAK_SEED", 1), 60.0 * setting("SOAK_MINUTES", 3) as f64);
    let stock_timers = setting("LAB_STOCK_TIMERS", 0) == 1;
    let mut chance = Rng::with_seed(seed);
    let interval = prepare(lab, stock_timers);
    let mut run =
        Run::new(lab, Records { is_grid_engine: lab.scheduler == Scheduler::GridEngine, interval, ..<_>::default() });
    // A cluster whose last node goes is another case than one that always has a node.
    if seed.is_multiple_of(2) {
        lab.control("add-node static1 -s 2");
        run.drain_for_good("static1");
    }

    let mut service = lab.spawn("gridtide", "root", "$LAB_DIR/service");
    run.live_through(week::draw(&mut chance, length), length);
    // A qmaster that was killed while sending a job takes over four minutes to send it again.
    run.settle(if stock_timers { 900.0 } else { 600.0 });
    service.signal("KILL");
    service.wait();
    lab.try_run("kill -KILL $(<daemon.pid)");
    run.records.collect(lab);
    run.offer_each_size();

    let Run { records, mut breaches, .. } = run;
    breaches.extend(verdict::judge(&records));
    let title = format!("{name}-{seed}");
    println!("{title}: {}", summary(&records, breaches.len()));
    if let Ok(folder) = env::var("SOAK_KEEP") {
        lab.run(&format!(
            "mkdir -p '{folder}/{title}'; cp -r log state ledger calls exits '{folder}/{title}'
            cp slurm/state/{{*.log,*.txt}} spool/qmaster/messages cell/common/accounting '{folder}/{title}' || :"
        ));
    }
    assert!(
        breaches.is_empty(),
        "{title}:\n{}\n{:.0?}",
        breaches.iter().map(|(promise, text)| format!("{promise:?}: {text}")).join("\n"),
        records.incidents
    );
    let kinds = records.incidents.iter().map(|incident| incident.kind).sorted().dedup().count();
    assert!(length < 180.0 || kinds + 3 >= Trouble::VARIANTS.len(), "only {kinds} kinds of trouble happened");
}

/// Returns the daemon's interval.
fn prepare(lab: &Lab, stock_timers: bool) -> f64 {
    let (interval, grace) = if stock_timers { (10, "10m") } else { (3, "1m") };
    if lab.scheduler == Scheduler::Slurm && !stock_timers {
        // A requeued job waits for this long, and 120 s by default.
        lab.amend_slurm_conf(&format!("AuthInfo=socket={},cred_expire=20", lab.path("slurm/munge/socket").display()));
    }
    lab.install(&format!(
        "
        interval: {interval}s
        scale_down: {{idle_after: null}}
        lost_nodes: {{grace: {grace}}}
        black_hole: {{keep_for: 2m}}
        budget: {{max_cores: {MAX_CORES}}}
        pools:
          - max_nodes: {MAX_NODES}
            instance_types: [{{name: m7i.xlarge, price: 0.2}}, {{name: m7i.2xlarge, price: 0.4}}]"
    ));
    assert!(lab.read("gridtide.yaml").contains("scale_down: {}"), "the cost policy chooses the idle time");
    // One has no tag of gridtide's, and one belongs to another installation under the same name.
    for tags in [&["stranger"][..], &["stranger", "gridtide:cluster", "gridtide:installation", "gridtide:pool"]] {
        let values = ["yes", "lab", "00000000000000aa", "general"];
        let tags = (1..).zip(tags.iter().zip(values)).map(|(n, (key, value))| {
            format!("TagSpecification.1.Tag.{n}.Key={key} TagSpecification.1.Tag.{n}.Value={value}")
        });
        let ids = lab.cloud_ids();
        lab.control(&format!(
            "cloud call RunInstances MinCount=1 MaxCount=1 InstanceType=m7i.xlarge ImageId={} SubnetId={} \
             TagSpecification.1.ResourceType=instance {}",
            ids["image"],
            ids["subnet_a"],
            tags.format(" ")
        ));
    }
    // Longer than a tick, as on EC2.
    lab.inject(&format!("slow-boot {}", 2 * interval + 2));
    // A copy, so that a build meanwhile does not change what is measured.
    lab.run(&format!("cp '{BINARY}' gridtide; mkdir hooks; touch calls exits; install -m 666 /dev/null ledger"));
    lab.write_script("job", commands::JOB);
    lab.write_script("service", SERVICE);
    for call in CALLS {
        lab.write_script(&format!("hooks/{call}"), &records::hook(lab.scheduler.hosts()));
    }
    f64::from(interval)
}

fn summary(records: &Records, breaches: usize) -> String {
    let tasks: u32 = records.jobs.values().map(|(_, job)| job.tasks).sum();
    let succeeded = records.endings.iter().filter(|it| it.succeeded).unique_by(|it| &it.task).count();
    format!(
        "{breaches} breaches in {} incidents; {succeeded} of {tasks} tasks succeeded; {} nodes, of which {} ran nothing; \
         the bill is {:.2} times the work, without {:.0} slot-seconds in transfer; at most {:.0} s without a tick",
        records.incidents.len(),
        records.instances.len(),
        verdict::unused_nodes(records),
        verdict::bill(records),
        records.instances.iter().fold(0.0, |sum, it| sum + verdict::held_in_transfer(records, it)),
        verdict::longest_without_a_tick(records).0,
    )
}
