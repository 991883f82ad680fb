//! Many hosts at once, on a real qmaster.

use super::live::Cell;
use super::{POOL, shapes};
use crate::model::{Gate, Name};
use crate::scheduler::contract::{Action, Bench, NONE, failures, until};
use crate::scheduler::many_hosts::{self, Watched};

/// Its nodes need every step of a registration.
fn cell() -> Cell {
    let mut cell = Cell::up();
    cell.configure("", &[&format!("{POOL}, submit_hosts: true")]);
    cell.set_up();
    cell
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_batch_takes_a_fixed_few_commands_and_a_bad_host_fails_alone_on_the_lab() {
    let mut cell = cell();
    let (lab, config, shape) = (cell.lab.clone(), cell.config.clone(), cell.shape());
    let (before, mut hosts) = (cell.configuration(), many_hosts::names(&lab, 200));
    let commands = |hosts| many_hosts::come_and_go(&lab, &config, &shape, hosts).map(|(commands, _)| commands);
    assert_eq!([commands(&hosts[..2]), commands(&hosts)], [[14, 27]; 2]);
    assert_eq!(cell.configuration(), before);

    // qconf stops at a name that does not resolve, and takes an alias for the host behind it.
    let (live, other) = (cell.boot().0, cell.boot().0);
    cell.add_static_host();
    lab.sh("sed 's/ static$/& alias/' /etc/hosts >file; cat file >/etc/hosts; qmod -d '*@static'");
    hosts.splice(3..3, ["nowhere", "alias", "a,b"].map(Name::from).into_iter().chain([live.clone(), other]));
    let mut scheduler = cell.connect();
    let outcomes = many_hosts::register(&mut *scheduler, &hosts, &shape);
    assert!(outcomes[3].as_ref().is_err_and(|error| error.to_string().contains("does not resolve on the head")));
    assert_eq!(failures(outcomes), [3, 4, 5]);
    hosts.drain(3..6);

    // A reservation makes qmaster refuse a whole list of calendars.
    let read = || scheduler.recheck(&hosts[3..5], false);
    until(read, "the daemons report", |cluster| cluster.hosts.iter().filter(|host| host.reachable).count() == 2);
    lab.sh("qrsub -a 203701010000 -d 60 -l h=node1");
    assert_eq!(failures(scheduler.close(&hosts)), [3]);
    lab.sh("qrdel 1");
    assert_eq!(failures(scheduler.close(&hosts)), NONE);

    // Somebody opens a host after the batch has been checked, and a job lands on it.
    let job = cell.submit(true, None);
    cell.act(job, Action::Release);
    let mut watched = Watched::new(&lab, &config, |lab, command| {
        if command.starts_with("qconf -dattr hostgroup") {
            lab.sh("qconf -purge queue calendar all.q@node1; until qstat -u '*' | grep -q ' r '; do sleep 0.1; done");
        }
    });
    assert_eq!(failures(watched.scheduler.deregister(&hosts[..4])), [3]);
    let cluster = scheduler.observe(&shapes(&config)).unwrap();
    assert_eq!((cluster.running[0].job, cluster.host(&live).unwrap().gate), (job, Gate::Closed));

    // An administrator edits the queue after gridtide has read it, and before gridtide writes it back.
    let mut interrupted = Watched::new(&lab, &config, |lab, command| {
        if command == "qconf -sq all.q" {
            lab.sh("if [ -e read-once ]; then qconf -mattr queue h_rt 99:00:00 all.q; fi; touch read-once");
        }
    });
    assert_eq!(failures(interrupted.scheduler.open(&hosts)), NONE);
    lab.sh("qconf -sq all.q | grep -q '^h_rt *99:00:00'");
    assert_eq!(interrupted.take_commands().iter().filter(|command| command.starts_with("qconf -Mq")).count(), 1);

    // Two hosts die under their jobs, among many that have none.
    let jobs = [(); 3].map(|()| cell.submit(false, None));
    jobs.iter().for_each(|job| cell.act(*job, Action::Release));
    until(|| scheduler.observe(&[]), "all jobs run", |cluster| cluster.running.len() == 4);
    hosts[3..5].iter().for_each(|host| cell.kill(host));
    watched.take_commands();
    assert_eq!(failures(watched.scheduler.evict(&hosts, false)), NONE);
    let commands = watched.take_commands();
    let count = |start| commands.iter().filter(|command| command.starts_with(start)).count();
    assert_eq!(["qstat -xml -r", "qstat -xml -j", "qmod", "qdel"].map(count), [3, 1, 1, 1], "{commands:#?}");
    let cluster = scheduler.observe(&[]).unwrap();
    assert!(cluster.running.is_empty() && matches!(&cluster.waiting[..], [only] if only.id == job));
}

#[test]
#[ignore = "a benchmark: see docs/performance.md"]
fn many_hosts_come_and_go() {
    let cell = cell();
    let hosts = many_hosts::names(&cell.lab, many_hosts::benchmark_size());
    many_hosts::report("Grid Engine", many_hosts::come_and_go(&cell.lab, &cell.config, &cell.shape(), &hosts));
}
