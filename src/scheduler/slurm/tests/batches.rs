//! Many nodes at once.

use super::Replay;
use super::live::Site;
use crate::model::Name;
use crate::scheduler::contract::{Bench, NONE, failures, installation};
use crate::scheduler::many_hosts::{self, Watched};

#[test]
fn nodes_that_need_the_same_share_a_command() {
    let (replay, hosts) = (Replay::new(), ["busy", "disabled", "gone", "a,b", "closed", "paused"].map(Name::from));
    assert_eq!(failures(replay.slurm().evict(&hosts, true)), [3]);
    assert_eq!(
        replay.take_changes(),
        [
            "update JobId=3,5 Requeue=1",
            "update NodeName=disabled Extra=gridtide.1: closed",
            "update NodeName=busy,paused State=DRAIN Reason=gridtide.1: closed",
            "update NodeName=disabled State=DOWN Reason=disk [sdb] State=IDLE",
            "update NodeName=busy,closed,paused State=DOWN Reason=gridtide.1: closed",
        ]
    );
}

#[test]
fn a_node_that_backfill_may_remember_or_that_is_reserved_stays_and_the_others_go_with_their_padding() {
    for flag in ["REBOOT_REQUESTED", "RESERVED"] {
        let nodes = Replay::new().file("node");
        let closed = nodes.lines().find(|line| line.starts_with("NodeName=closed ")).unwrap();
        let kept = closed.replace("=closed ", "=kept ").replace("+DRAIN", &format!("+DRAIN+{flag}"));
        let replay = Replay::new().edit("NodeName=closed ", format!("{kept}\nNodeName=closed "));
        assert_eq!(failures(replay.slurm().deregister(&["kept", "closed", "busy"].map(Name::from))), [0, 2], "{flag}");
        let padding = "create NodeName=gridtide-pad-[1-1] Features=gridtide.1.padding State=FUTURE";
        assert_eq!(replay.take_changes(), [padding, "delete NodeName=closed"], "{flag}");
    }
}

#[test]
fn a_node_that_was_reserved_after_the_second_read_stays_on_every_release() {
    for version in ["22.05", "24.11"] {
        let replay = Replay::of(version).edit(" Nodes=busy ", " Nodes=busy,closed ");
        let error = replay.slurm().deregister(&["closed".into()]).remove(0).unwrap_err();
        assert_eq!(error.to_string(), "a reservation lists closed", "{version}");
        assert!(replay.take_changes().iter().all(|change| change != "delete NodeName=closed"), "{version}");
    }
}

#[test]
fn a_full_table_gets_its_padding_once_the_nodes_have_gone() {
    let replay = Replay::new().edit("MaxNodeCount            = 1000", "MaxNodeCount = 10");
    assert_eq!(failures(replay.slurm().deregister(&["closed".into()])), NONE);
    let padding = "create NodeName=gridtide-pad-[1-1] Features=gridtide.1.padding State=FUTURE";
    assert_eq!(replay.take_changes(), ["delete NodeName=closed", padding]);
}

fn site(most_nodes: usize) -> Site {
    // With a time-out, Slurm would set nodes without a daemon down.
    let settings = format!("MaxNodeCount={}\nDefMemPerCPU=100\nSlurmdTimeout=0", 3 * most_nodes + 10);
    let mut site = Site::up(&settings, "batch");
    site.connect().set_up(&installation(), &[site.shape()]).unwrap();
    site
}

/// Each node's daemon runs only until it has joined.
fn join(site: &Site, count: usize) -> Vec<Name> {
    let hosts = many_hosts::names(&site.lab, count);
    for hosts in hosts.chunks(100) {
        site.lab.sh(&format!(
            "for host in {}; do
                slurmd -D -Z -N $host --conf \"CPUs=4 Features=gridtide.1.{}.i-$host State=DRAIN\" &>/dev/null &
                until scontrol show node $host >/dev/null; do sleep 0.03; done
                kill -KILL $!; wait $! || :
            done",
            hosts.join(" "),
            installation().id
        ));
    }
    hosts
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_batch_takes_a_fixed_few_commands_and_a_bad_node_fails_alone_on_the_lab() {
    let mut site = site(20);
    let (lab, config, shape) = (site.lab.clone(), site.config.clone(), site.shape());
    let commands =
        |count| many_hosts::come_and_go(&lab, &config, &shape, &join(&site, count)).map(|(commands, _)| commands);
    let (few, many) = (commands(2), commands(20));
    assert!(few == many && many[0] == 2 && many[1] <= 20, "{few:?} {many:?}");

    // A node goes between the listing and the update, which stops at its name.
    let mut hosts = join(&site, 20);
    let delete = format!("scontrol delete NodeName={} || :", hosts[7]);
    let mut watched = Watched::new(&lab, &config, move |lab, command| {
        if command.starts_with("scontrol update") {
            lab.sh(&delete);
        }
    });
    assert_eq!(failures(many_hosts::register(&mut *watched.scheduler, &hosts, &shape)), [7]);
    let cluster = site.until("the controller answers", |_| true);
    assert_eq!(cluster.hosts.iter().filter(|host| !host.half_registered).count(), 19);
    hosts.remove(7);

    // Somebody undrains a node after the batch has been checked, and a job lands on it.
    let mut slurm = site.connect();
    assert_eq!(failures(slurm.close(&hosts)), NONE);
    let (live, _) = site.boot();
    let job = site.submit(false, None);
    hosts = site.until("the controller answers", |_| true).hosts.into_iter().map(|host| host.name).collect();
    let undrain = format!(
        "scontrol update NodeName={live} State=UNDRAIN; scontrol release {job}
        until [[ $(squeue -h -o %t) == R ]]; do sleep 0.1; done"
    );
    let mut watched = Watched::new(&lab, &config, move |lab, command| {
        if command.starts_with("scontrol delete NodeName=ip-") {
            lab.sh(&undrain);
        }
    });
    assert_eq!(failures(watched.scheduler.deregister(&hosts)), Vec::from_iter(hosts.iter().position(|it| *it == live)));
    let cluster = site.until("the controller answers", |_| true);
    assert_eq!((cluster.hosts.len(), cluster.running[0].job), (1, job));

    // Up to 22.05.8 a reconfigure would move that node into the gaps, where backfill does not look for it.
    let padding = lab.sh("scontrol --future -o show node | grep -c gridtide.1.padding || :").parse::<usize>().unwrap();
    assert_eq!(padding, if lab.sh("scontrol --version").ends_with("22.05.8") { 19 } else { 0 });

    // Somebody reserves a node for tomorrow while its batch is being checked.
    let hosts = join(&site, 1);
    let reserve = format!(
        "scontrol create reservation ReservationName=class StartTime=now+1day Duration=60 Users=root Nodes={}",
        hosts[0]
    );
    let mut watched = Watched::new(&lab, &config, move |lab, command| {
        if command.starts_with("scontrol show config") {
            lab.sh(&format!("scontrol show reservation class || {reserve}"));
        }
    });
    assert_eq!(failures(watched.scheduler.deregister(&hosts)), [0]);
    assert!(lab.sh("scontrol show reservation class; scontrol delete ReservationName=class").contains(&*hosts[0]));
}

#[test]
#[ignore = "a benchmark: see docs/performance.md"]
fn many_hosts_come_and_go() {
    let site = site(many_hosts::benchmark_size());
    let hosts = join(&site, many_hosts::benchmark_size());
    let version = site.lab.sh("scontrol --version");
    many_hosts::report(&version, many_hosts::come_and_go(&site.lab, &site.config, &site.shape(), &hosts));
}
