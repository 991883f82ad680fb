//! What only a real qmaster can show.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::super::connect;
use super::{POOL, config, shapes};
use crate::config::Config;
use crate::head::{Command, Head, Scripted};
use crate::model::{Gate, InstanceId, JobId, Name, QueueState, Shape};
use crate::scheduler::contract::{self, Action, Bench, Lab, OneHost, installation};
use crate::scheduler::{Scheduler, many_hosts};

const CONFIGURATION: &str = "export SGE_SINGLE_LINE=1
    qconf -sc -sq '*' -se global -ss -sconfl -sel -scall -srqs $(qconf -shgrpl | sed 's/^/-shgrp /') 2>&1 || :";

pub struct Cell {
    pub lab: Arc<Lab>,
    pub config: Arc<Config>,
    booted: u32,
}

impl Cell {
    pub fn up() -> Self {
        let lab = Lab::up("gridengine", &[]);
        Self { config: config(&lab.path("state"), "", &[POOL]), lab, booted: 0 }
    }

    pub fn configure(&mut self, scheduler: &str, pools: &[&str]) {
        let accounting = self.lab.path("cell/common/accounting");
        self.config =
            config(&self.lab.path("state"), &format!("accounting: {}, {scheduler}", accounting.display()), pools);
    }

    /// Sets up as the controller does, and returns the warnings.
    pub fn set_up(&mut self) -> Vec<String> {
        let (mut scheduler, shapes) = (self.connect(), shapes(&self.config));
        for name in scheduler.observe(&shapes).unwrap().placeholder_names {
            self.lab.sh(&format!(
                "grep -q ' {name}$' /etc/hosts || echo 127.77.0.$(wc -l </etc/hosts) {name} >>/etc/hosts"
            ));
        }
        scheduler.set_up(&installation(), &shapes).unwrap();
        let cluster = scheduler.observe(&shapes).unwrap();
        assert_eq!(cluster.setup_changes, [""; 0]);
        cluster.warnings
    }

    fn setup_changes(&mut self) -> Vec<String> {
        self.connect().observe(&shapes(&self.config)).unwrap().setup_changes
    }

    /// Those of `requests` that Grid Engine's verification lets in.
    fn accepted<'a>(&self, requests: &[&'a str]) -> Vec<&'a str> {
        let verify = |request: &&str| {
            self.lab.sh(&format!("$LAB exec -u alice qsub -w v -b y {request} true &>/dev/null && echo yes || :"))
                == "yes"
        };
        requests.iter().copied().filter(verify).collect()
    }

    /// Runs `work` with a new adapter until it succeeds, cutting each run short after one new change.
    /// `between` sees every state in which a killed controller could leave the cell.
    fn in_fits(&self, work: impl Fn(&mut dyn Scheduler) -> Result<()>, between: impl Fn()) {
        let done = Arc::new(Mutex::new(HashSet::new()));
        for _ in 0..30 {
            let (lab, done, spent) = (self.lab.clone(), done.clone(), AtomicBool::new(false));
            let head: Arc<dyn Head> = Arc::new(Scripted(move |command: &Command| {
                if command.program == "qconf" && !command.args[0].starts_with("-s") {
                    ensure!(!spent.load(Ordering::Relaxed), "killed");
                    let file = std::fs::read(lab.path("state/qconf.tmp")).ok();
                    spent.store(done.lock().unwrap().insert((command.args.clone(), file)), Ordering::Relaxed);
                }
                lab.answer(command)
            }));
            match work(&mut *connect(&self.config, &head).unwrap()) {
                Ok(()) => return,
                Err(error) => assert_eq!(error.to_string(), "killed"),
            }
            between();
        }
        panic!("it makes no progress");
    }
}

impl Bench for Cell {
    fn connect(&mut self) -> Box<dyn Scheduler> {
        connect(&self.config, &self.lab.head()).unwrap()
    }

    fn shape(&self) -> Shape {
        shapes(&self.config).remove(0)
    }

    /// The daemon of a host that has been deleted lives on, and joins when it is registered again.
    fn boot(&mut self) -> (Name, InstanceId) {
        self.booted += 1;
        let host = format!("node{}", self.booted);
        // The cell has no slots meanwhile, or a waiting job could start there and prevent the deletion.
        self.lab.sh(&format!(
            "qconf -aattr exechost complex_values slots=0 global
             $LAB add-node {host}; qconf -dattr hostgroup hostlist {host} @allhosts; qconf -de {host}
             qconf -dattr exechost complex_values slots=0 global"
        ));
        (host.as_str().into(), InstanceId(format!("i-{host}").into()))
    }

    fn add_static_host(&mut self) -> Name {
        self.lab.sh("$LAB add-node static");
        "static".into()
    }

    fn kill(&mut self, host: &Name) {
        // A job still in transfer has not begun, and would be requeued whether it may run again or not.
        self.lab.sh("while qstat -u '*' | awk 'NR > 2 { print $5 }' | grep -q t; do sleep 0.1; done");
        self.lab.sh(&format!("$LAB kill-node {host}"));
    }

    fn submit(&mut self, rerunnable: bool, on: Option<&Name>) -> JobId {
        let (rerun, place) =
            (if rerunnable { "y" } else { "n" }, on.map(|host| format!("-l h={host}")).unwrap_or_default());
        let script = "until [ -s $JOB_ID.status ]; do sleep 0.1; done; exit $(cat $JOB_ID.status)";
        let qsub =
            format!("echo '{script}' | $LAB exec -u alice qsub -terse -w e -h -o /dev/null -j y -r {rerun} {place}");
        JobId(self.lab.sh(&qsub).parse().unwrap())
    }

    fn act(&mut self, job: JobId, action: Action) {
        self.lab.sh(&match action {
            Action::Release => format!("qrls {job}"),
            Action::Suspend => format!("qmod -sj {job}"),
            Action::Resume => format!("qmod -usj {job}"),
            Action::Finish(status) => format!("echo {status} >home/alice/{job}.status"),
            Action::Delete => format!("qdel {job}"),
        });
    }

    fn set_disabled(&mut self, host: &Name, disabled: bool) {
        self.lab.sh(&format!("qmod {} '*@{host}'", if disabled { "-d" } else { "-e" }));
    }

    fn set_master_running(&mut self, running: bool) {
        self.lab.sh(if running { "$LAB master start" } else { "$LAB master stop" });
    }

    fn configuration(&mut self) -> String {
        self.lab.sh(CONFIGURATION)
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_contract_holds_on_the_lab() {
    let mut cell = Cell::up();
    cell.configure("", &[&format!("{POOL}, hostgroup: '@allhosts', submit_hosts: true")]);
    contract::check(&mut cell);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn placeholders_follow_the_configuration_and_changes_survive_being_cut_short_on_the_lab() {
    let mut cell = Cell::up();
    cell.lab.sh(
        "qconf -sc | sed 's/^h_vmem .*/h_vmem h_vmem MEMORY <= YES YES 0 0/; $a gpu gpu INT <= YES JOB 0 0' >file; qconf -Mc file
         qconf -sp mpi | sed 's/^pe_name.*/pe_name fours/; s/$fill_up/4/' >file; qconf -Ap file
         printf 'calendar_name night\\nyear NONE\\nweek mon-sun=0-24=on\\n' >file; qconf -Acal file
         qconf -aattr queue pe_list fours all.q; qconf -mattr queue slots 1 all.q",
    );
    let untouched = cell.configuration();
    let big =
        "name: big, queues: [all.q], max_nodes: 1, image: ami-1, submit_hosts: true, instance_types: [{name: g.big}]";
    let possible = ["-q all.q", "-pe smp 8 -l h_vmem=7G", "-l gpu=2,arch=lx-amd64", "-l mem_free=60G", "-pe mpi 20"];
    let impossible = ["-pe smp 9", "-l h_vmem=64G", "-l gpu=3", "-l arch=lx-arm64", "-pe mpi 25"];
    let (only_if_exact, unless_exact) = (["-pe fours 12", "-l num_proc=4"], ["-pe mpi 21"]);

    cell.configure("", &[POOL, big]);
    let all = shapes(&cell.config);
    let no_open_placeholder = || assert_eq!(cell.lab.sh("qhost -q | awk '$1 ~ /\\.q$/ && $4 !~ /D/'"), "");
    cell.in_fits(|scheduler| scheduler.set_up(&installation(), &all), no_open_placeholder);
    assert_eq!((cell.setup_changes(), cell.lab.sh("qconf -sel")), (vec![], "localhost".into()));
    assert_eq!(
        cell.accepted(&[&possible[..], &impossible, &unless_exact].concat()),
        [&possible[..], &unless_exact].concat()
    );

    cell.lab.sh("qconf -sq all.q | sed 's/^qname.*/qname new.q/; s/^calendar.*/calendar NONE/' >file; qconf -Aq file");
    assert_eq!(cell.setup_changes()[0], "update the placeholder localhost");
    cell.lab.sh("qconf -dq new.q");

    cell.configure("hosts_file: /etc/hosts", &[POOL, big]);
    assert_eq!(cell.set_up(), [""; 0]);
    assert_eq!(cell.lab.sh("qconf -sel | wc -l"), "4");
    let everything = [&possible[..], &only_if_exact, &impossible, &unless_exact].concat();
    assert_eq!(cell.accepted(&everything), [&possible[..], &only_if_exact].concat());

    let hosts = [(); 3].map(|()| cell.boot().0);
    let host = hosts[0].clone();
    let observe = || connect(&cell.config, &cell.lab.head()).unwrap().recheck(&hosts, false).unwrap().hosts;
    let takes_no_job = || assert!(observe().iter().all(|it| it.half_registered && it.gate == Gate::Closed));
    cell.in_fits(|scheduler| many_hosts::register(scheduler, &hosts, &all[1]).into_iter().collect(), takes_no_job);
    let registered = observe().iter().map(|it| (it.half_registered, it.gate, it.offer.slots().total)).collect_vec();
    assert_eq!(registered, [(false, Gate::Open, 8.0); 3]);

    let mut scheduler = connect(&cell.config, &cell.lab.head()).unwrap();
    let await_state = |state| {
        let read = || connect(&cell.config, &cell.lab.head()).unwrap().recheck(std::slice::from_ref(&host), false);
        contract::until(read, "the queue instance's state changes", |cluster| {
            cluster.hosts[0].offer.queue_instances[0].state == state
        })
    };
    cell.lab.sh("qconf -mattr queue prolog /bin/false all.q@node1
        $LAB exec -u alice qsub -l h=node1 -b y -o /dev/null -j y true");
    await_state(QueueState::Error);
    cell.lab.sh("qdel -u '*'");
    scheduler.clear_errors(&host).unwrap();
    await_state(QueueState::Open);

    let calendars = || cell.lab.sh("qconf -sq 'all.q@node?' | awk '$1 == \"calendar\" { print $2 }' | xargs");
    cell.lab.sh("qconf -mattr queue calendar night all.q@node1");
    cell.in_fits(|scheduler| scheduler.close(&hosts).into_iter().collect(), || ());
    assert_eq!(calendars(), ["gridtide_closed"; 3].join(" "));
    cell.in_fits(|scheduler| scheduler.open(&hosts).into_iter().collect(), || ());
    assert_eq!(calendars(), "night NONE NONE");
    assert!(observe().iter().all(|host| host.gate == Gate::Open));
    cell.in_fits(|scheduler| scheduler.close(&hosts).into_iter().collect(), || ());
    cell.in_fits(|scheduler| scheduler.deregister(&hosts).into_iter().collect(), takes_no_job);
    assert_eq!(observe(), []);

    cell.configure("placeholder_names: [localhost, nowhere]", &[POOL]);
    let [name, gap] = &cell.set_up()[..] else { panic!("two warnings") };
    assert!(name.starts_with("nowhere cannot be a placeholder") && gap.contains("`-pe fours 12`"), "{name} {gap}");
    assert_eq!(cell.lab.sh("qconf -sel -shgrpl"), "localhost\n@allhosts\n@gridtide_general");
    assert_eq!(cell.accepted(&["-pe smp 4", "-pe smp 8", "-l gpu=1"]), ["-pe smp 4"]);

    cell.in_fits(|scheduler| scheduler.tear_down(), || ());
    assert_eq!(cell.configuration(), untouched);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn arrays_are_read_after_a_restart_and_evicted_without_their_details_on_the_lab() {
    let mut cell = Cell::up();
    let host = cell.add_static_host();
    let submit =
        |options| cell.lab.sh(&format!("$LAB exec -u alice qsub -terse -b y -o /dev/null -j y {options} sleep 900"));
    assert_eq!(["-t 1-10 -tc 2 -r y", "-r n"].map(submit), ["1.1-10:1", "2"]);
    cell.lab.sh("$LAB exec -u alice qrsh -now n sleep 900 &>/dev/null </dev/null &");
    let read = || connect(&cell.config, &cell.lab.head()).unwrap().observe(&[]);
    contract::until(read, "four tasks run", |cluster| cluster.running.len() == 4);
    cell.lab.sh("$LAB master stop; $LAB master start");
    assert!(cell.lab.sh("qstat -xml -j 1").contains("<JATASK:       1.>"));
    let cluster = read().unwrap();
    assert_eq!((cluster.waiting[0].tasks, cluster.waiting[0].extra.as_ref().unwrap().throttle), (8, Some(2)));
    assert!(cluster.warnings.is_empty(), "{:?}", cluster.warnings);

    let lab = cell.lab.clone();
    let head: Arc<dyn Head> = Arc::new(Scripted(move |command: &Command| {
        ensure!(!command.to_string().starts_with("qstat -xml -j"), "it timed out");
        lab.answer(command)
    }));
    let mut scheduler = connect(&cell.config, &head).unwrap();
    scheduler.set_up(&installation(), &shapes(&cell.config)).unwrap();
    cell.lab.sh(&format!("$LAB kill-node {host}"));
    scheduler.evict_one(&host, false).unwrap();
    let cluster = read().unwrap();
    assert!(cluster.running.is_empty() && cluster.waiting.iter().all(|job| job.id == JobId(1)));
    assert_eq!(cluster.waiting.iter().map(|job| job.tasks).sum::<u32>(), 10);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_job_that_was_sent_to_a_dead_host_waits_again_although_it_is_not_rerunnable_on_the_lab() {
    let mut cell = Cell::up();
    let host = cell.add_static_host();
    let mut scheduler = cell.connect();
    scheduler.set_up(&installation(), &shapes(&cell.config)).unwrap();
    // Frozen rather than gone, so that qmaster sends it the job whatever the timing.
    cell.lab.sh(&format!("$LAB exec -n {host} kill -STOP $(cat spool/execd/{host}/execd.pid)"));
    let job = cell.submit(false, None);
    cell.act(job, Action::Release);
    contract::until(|| scheduler.observe(&[]), "it is sent", |cluster| !cluster.running.is_empty());
    cell.lab.sh(&format!("$LAB kill-node {host}"));
    scheduler.evict_one(&host, false).unwrap();
    let waiting = scheduler.observe(&[]).unwrap().waiting;
    assert!(matches!(&waiting[..], [only] if only.id == job && only.block().is_none()), "{waiting:?}");
}
