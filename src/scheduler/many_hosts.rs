//! What it costs a live scheduler to take in and give up many hosts. They run no daemon.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;

use super::contract::Lab;
use super::{Registration, Scheduler, connect};
use crate::config::Config;
use crate::head::{Command, Head, Scripted};
use crate::model::{Gate, InstanceId, Name, Shape};

/// An adapter whose commands are noted.
pub struct Watched {
    pub scheduler: Box<dyn Scheduler>,
    commands: Arc<Mutex<Vec<String>>>,
}

impl Watched {
    /// `before` is called with each command before it runs.
    pub fn new(lab: &Arc<Lab>, config: &Arc<Config>, before: impl Fn(&Lab, &str) + Send + Sync + 'static) -> Self {
        let commands = Arc::<Mutex<Vec<String>>>::default();
        let (lab, noted) = (lab.clone(), commands.clone());
        let head: Arc<dyn Head> = Arc::new(Scripted(move |command: &Command| {
            before(&lab, &command.to_string());
            noted.lock().unwrap().push(command.to_string());
            lab.answer(command)
        }));
        Self { scheduler: connect(config, &head).unwrap(), commands }
    }

    /// The commands since the last call.
    pub fn take_commands(&self) -> Vec<String> {
        std::mem::take(&mut self.commands.lock().unwrap())
    }
}

/// Names as long as EC2's, which resolve to the head's loopback.
pub fn names(lab: &Lab, count: usize) -> Vec<Name> {
    let name = |number| Name::from(format!("ip-172-31-{}-{}", 100 + number / 100, 100 + number % 100));
    let names = (0..count).map(name).collect_vec();
    let line = |(number, name)| {
        format!("127.78.{}.{} {name}.eu-central-1.compute.internal {name}\n", number / 250, number % 250)
    };
    std::fs::write(lab.path("many_hosts"), names.iter().enumerate().map(line).join("")).unwrap();
    lab.sh("grep -vxFf /etc/hosts many_hosts >new || :; cat new >>/etc/hosts");
    names
}

pub fn register(scheduler: &mut dyn Scheduler, hosts: &[Name], shape: &Shape) -> Vec<Result<()>> {
    let instances = hosts.iter().map(|host| InstanceId(format!("i-{host}").into())).collect_vec();
    let nodes = hosts.iter().zip(&instances).map(|(host, instance)| Registration {
        market: crate::model::Market::OnDemand,
        host,
        instance,
        shape,
    });
    scheduler.register(&nodes.collect_vec())
}

/// The commands and the time to register `hosts`, and then to remove them: to close, read again and deregister.
pub fn come_and_go(lab: &Arc<Lab>, config: &Arc<Config>, shape: &Shape, hosts: &[Name]) -> [(usize, Duration); 2] {
    let mut watched = Watched::new(lab, config, |_, _| ());
    let all = |outcomes: Vec<Result<()>>| outcomes.into_iter().collect::<Result<Vec<()>>>().unwrap();
    // As in a tick, which begins with a reading.
    assert!(watched.scheduler.observe(std::slice::from_ref(shape)).unwrap().hosts.iter().all(|it| it.half_registered));
    let mut measure = |work: &dyn Fn(&mut dyn Scheduler), left: usize| {
        let (_, begun) = (watched.take_commands(), Instant::now());
        work(&mut *watched.scheduler);
        let cost = (watched.take_commands().len(), begun.elapsed());
        let cluster = watched.scheduler.observe(std::slice::from_ref(shape)).unwrap();
        assert_eq!(cluster.hosts.len(), left);
        assert!(cluster.hosts.iter().all(|it| it.instance.is_some() && !it.half_registered && it.gate == Gate::Open));
        cost
    };
    let remove = |scheduler: &mut dyn Scheduler| {
        all(scheduler.close(hosts));
        let cluster = scheduler.recheck(hosts, false).unwrap();
        assert_eq!(cluster.hosts.iter().filter(|host| host.gate == Gate::Closed).count(), hosts.len());
        all(scheduler.deregister(hosts));
    };
    [measure(&|scheduler| drop(all(register(scheduler, hosts, shape))), hosts.len()), measure(&remove, 0)]
}

/// `GRIDTIDE_HOSTS`, or else 1,000.
pub fn benchmark_size() -> usize {
    std::env::var("GRIDTIDE_HOSTS").map_or(1000, |count| count.parse().unwrap())
}

pub fn report(scheduler: &str, [registering, removing]: [(usize, Duration); 2]) {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap();
    println!(
        "{scheduler}, {} hosts: registered with {} commands in {:.1?}, removed with {} in {:.1?}, at load {}",
        benchmark_size(),
        registering.0,
        registering.1,
        removing.0,
        removing.1,
        load.split(' ').next().unwrap()
    );
}
