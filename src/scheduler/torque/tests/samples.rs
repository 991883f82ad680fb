//! Output that other sites have published. `GRIDTIDE_SAMPLES` names the folder that holds
//! `torque/` and `maui/`.

use super::*;
use crate::scheduler::torque::EndedJob;
use crate::scheduler::torque::engine::{self, holds, reservations};

fn sample(name: &str) -> String {
    let folder = std::env::var("GRIDTIDE_SAMPLES").expect("set GRIDTIDE_SAMPLES");
    String::from_utf8_lossy(&std::fs::read(Path::new(&folder).join(name)).unwrap()).into_owned()
}

fn observe_with(program: &'static str, name: &'static str) -> Result<Cluster> {
    let answer = move |command: &Command| {
        Ok(if command.program == program { Answer::ok(sample(name)) } else { replay("empty", command) })
    };
    // The running jobs are from a cluster with pbs_sched.
    adapter(&config("policy_engine: builtin"), answer).observe(&[])
}

#[test]
#[ignore = "needs GRIDTIDE_SAMPLES"]
fn torques_public_samples_match_their_facts() {
    assert!(observe_with("qstat", "torque/qstat-x-6.1-no-jobs.xml").unwrap().waiting.is_empty());
    let old = observe_with("qstat", "torque/qstat-x-osc-2014.xml").unwrap();
    assert_eq!((layout(&old, 16376372), old[old.waiting[0].owner].user.as_str()), ((8, Spread::OneHost), "efranz"));

    let jobs = observe_with("qstat", "torque/qstat-x-6.1-running.xml").unwrap();
    assert_eq!((jobs.running.len(), jobs.waiting.iter().map(|job| job.tasks).sum::<u32>()), (3, 4));
    assert_eq!(jobs.running.iter().flat_map(|run| &run.shares).map(|share| share.slots).sum::<u32>(), 5);

    let nodes = observe_with("pbsnodes", "torque/pbsnodes-x-6.1.xml").unwrap();
    let slots = nodes.hosts.iter().map(|host| (host.offer.slots().total, host.offer.slots().free, host.reachable));
    assert_eq!(slots.collect::<Vec<_>>(), [(1000.0, 1000.0, false), (4.0, 4.0, true), (4.0, 0.0, true)]);
    assert!(observe_with("pbsnodes", "torque/pbsnodes-unknown-node.txt").is_err());

    let ended: Vec<EndedJob> = sample("torque/accounting-20160617.log").lines().filter_map(EndedJob::parse).collect();
    let sum = |of: fn(&EndedJob) -> f64| ended.iter().map(of).sum::<f64>();
    assert_eq!((ended.len(), sum(|job| (job.ended - job.started).as_seconds())), (134, 648083.0));
    assert_eq!(sum(|job| job.slots.into()), 15531.0);
}

#[test]
#[ignore = "needs GRIDTIDE_SAMPLES"]
fn mauis_and_moabs_public_samples_match_their_facts() {
    let groups = engine::caps::parse(&sample("maui/diagnose-g-template.txt"), Facet::Group);
    assert_eq!(caps(&groups), ["GROUPCFG[dteam] MAXJOB=50", "GROUPCFG[dteam] MAXPROC=4"]);
    assert_eq!(holds::of_moab(&sample("maui/showq-moab-2014.txt")).len(), 6);

    let rows = reservations::rows(&sample("maui/showres-n-moab-manual.txt")).unwrap();
    assert_eq!((rows.len(), rows.iter().filter(|row| row.waits).count()), (52, 20));
    let details = reservations::details(&sample("maui/diagnose-r-maui.txt"));
    assert_eq!(details.len(), 1);
    assert_eq!(details["sdj_1.0.0"].queues, ["dteam", "eticsproject.eu", "ops", "sdj", "vo.grif.fr"]);
}
