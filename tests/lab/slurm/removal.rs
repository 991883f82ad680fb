//! Slurm guards a deletion only against running jobs, so the rest is up to the second read.

use super::{condition, endings, occupy, sorted};
use crate::harness::{Lab, each, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn no_job_is_lost_in_a_hundred_races_with_a_removal() {
    const NODES: usize = 10;
    let lab = Lab::slurm();
    lab.install(&format!(
        "{{scale_down: {{idle_after: 0s, veto_command: '${{repo}}/tests/lab/slurm/ambush'}}, pools: [{{max_nodes: {NODES}}}]}}"
    ));
    lab.run("touch submitted");
    let resume = "squeue -h -t S -o %A | xargs -r scontrol resume";
    // In rounds, so that a loaded machine has its patience for each.
    for attempts in [25, 50, 75, 100] {
        lab.tick_until(&format!("{attempts} removals have been tried"), || {
            lab.run(resume);
            if lab.running_instances().len() <= NODES / 2 && lab.run("squeue -h -n refill").is_empty() {
                lab.run(&format!(
                    "for _ in {{1..{NODES}}}; do \
                     sbatch --parsable --no-requeue --exclusive -J refill -o /dev/null --wrap 'sleep 1'; done >>submitted"
                ));
            }
            lab.journal("remove").len() >= attempts
        });
    }
    lab.configure_quick(&format!("pools: [{{max_nodes: {NODES}}}]"));
    lab.tick_until("all jobs have ended", || lab.run(&format!("{resume}; squeue -h")).is_empty() && lab.is_at_zero());

    assert_eq!(endings(&lab), vec!["COMPLETED"; lab.run("cat submitted").lines().count()]);
    let removals = lab.journal("remove").into();
    let (outcomes, objections) = (each(&removals, "/outcome"), each(&removals, "/objection/code"));
    assert!(!outcomes.contains(&"failed".into()), "a removal got as far as the last guard: {removals:#}");
    for race in ["running_job", "suspended_job", "named_by_job"] {
        assert!(objections.contains(&race.into()), "no removal was stopped by a {race}: {objections:?}");
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn each_dependent_keeps_its_node_while_an_idle_neighbour_goes() {
    let lab = Lab::slurm();
    lab.install(
        "{scale_down: {veto_command: [sh, -c, 'test ! -e ${lab}/veto-$0']},
          pools: [{max_nodes: 9, keep_for_dependents: true}]}",
    );
    let _daemon = lab.daemon("run");
    let placed = occupy::<9>(&lab);
    let [suspended, booked, reserved, named, scratch, pinned, vetoed, session, _neighbour] = &placed;

    lab.run(&format!("scontrol suspend {}", suspended.0.id));
    for (name, start, (_, host)) in [("later", "now+30days", booked), ("current", "now", reserved)] {
        lab.run(&format!(
            "scontrol create ReservationName={name} Nodes={host} Users=bob StartTime={start} Duration=60 Flags=IGNORE_JOBS"
        ));
    }
    lab.submit(&format!("--hold -w {}", named.1));
    lab.submit(&format!("--begin now+1day -d afterok:{}", scratch.0.id));
    lab.gridtide(&format!("pin {}", pinned.1));
    lab.run(&format!("touch veto-{}", vetoed.1));
    let _shell = lab.spawn("salloc", "alice", &format!("salloc -w {} sleep 3600", session.1));
    wait_until("the session waits for its node", || !lab.run("squeue -h -n sleep").is_empty());
    lab.wait_for_ticks(1);
    placed[1..].iter().for_each(|(job, _)| job.release());

    let kept = [
        (&suspended.1, "suspended_job"),
        (&booked.1, "reservation"),
        (&reserved.1, "reservation"),
        (&named.1, "named_by_job"),
        (&scratch.1, "dependent"),
        (&pinned.1, "pinned"),
        (&vetoed.1, "veto"),
        (&session.1, "running_job"),
    ];
    wait_until("the neighbour has gone, and each other node has its reason", || {
        let nodes = lab.nodes();
        let stays = |(host, why): &(&String, &str)| nodes.iter().any(|it| it.host == **host && it.has_reason(why));
        nodes.len() == kept.len() && kept.iter().all(stays)
    });
    lab.wait_for_ticks(4);
    let hosts = sorted(&kept.map(|(host, _)| host));
    assert_eq!((lab.running_hosts(), lab.registered_hosts()), (hosts.clone(), hosts));
    assert!(lab.gridtide(&format!("explain {}", booked.1)).contains("reservation later holds slots on it"));

    lab.run(&format!("scontrol resume {}", suspended.0.id));
    lab.finish(&suspended.0);
    lab.run(
        "scancel -u alice; rm veto-*; scontrol delete ReservationName=later; scontrol delete ReservationName=current",
    );
    lab.gridtide(&format!("unpin {}", pinned.1));
    lab.wait_for_zero();
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_drain_by_someone_else_is_neither_undone_nor_overwritten() {
    let lab = Lab::slurm();
    lab.install("");
    let _daemon = lab.daemon("run");
    let (first, drain) = (lab.submit(""), "State=DRAIN Reason='new disk'");
    let host = first.wait_for_start();
    lab.run(&format!("scontrol update NodeName={host} {drain}"));

    let second = lab.submit("");
    assert_ne!(second.wait_for_start(), host, "its three free slots are no capacity");
    lab.gridtide(&format!("drain {host}"));
    wait_until("gridtide has closed it too", || lab.node(&host).stage == "draining");
    assert_eq!(condition(&lab, &host), "draining: new disk");

    lab.gridtide(&format!("pin {host}"));
    lab.finish(&first);
    lab.finish(&second);
    wait_until("the other node has gone", || lab.running_hosts() == [host.as_str()]);
    assert_eq!(condition(&lab, &host), "drained: new disk");
    lab.gridtide(&format!("unpin {host}"));
    lab.wait_for_zero();
}
