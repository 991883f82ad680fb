//! The adapter against recorded output, and against stand-in commands.

mod accounting;
mod changes;
mod contract;
mod demand;
mod inspection;
mod odd_input;
mod planned;
mod recordings;
mod samples;
mod stand_in;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::connect;
use crate::config::Config;
use crate::head::{Answer, Command, Head, Scripted};
use crate::model::*;
use crate::scheduler::Scheduler;

const GIB: f64 = (1u64 << 30) as f64;

/// One pool that serves `batch`. `settings` are further keys of the `scheduler` section.
fn config(settings: &str) -> Arc<Config> {
    let text = format!(
        "cluster: lab
scheduler: {{ kind: torque, {settings} }}
cloud: {{ region: us-east-1 }}
pools:
  - {{ name: general, queues: [batch], max_nodes: 10, image: ami-1, instance_types: [{{ name: m7i.xlarge }}] }}"
    );
    Arc::new(Config::parse(&text, Path::new("gridtide.yaml")).unwrap())
}

fn shape() -> Shape {
    let hardware = Hardware { vcpus: 4, memory_bytes: 16 << 30, ..Hardware::default() };
    let pool = &config("").pools[0];
    pool.shape(&pool.instance_types[0], hardware)
}

fn adapter(
    config: &Arc<Config>,
    answer: impl Fn(&Command) -> Result<Answer> + Send + Sync + 'static,
) -> Box<dyn Scheduler> {
    let head: Arc<dyn Head> = Arc::new(Scripted(answer));
    connect(config, &head).unwrap()
}

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded/torque")
}

/// What `command` printed in `scenario`, or on the empty server where that was not recorded.
fn replay(scenario: &str, command: &Command) -> Answer {
    let file = match command.to_string().as_str() {
        "qmgr -c print server" => "qmgr-print-server.txt",
        "pbsnodes -x" => "pbsnodes-x.xml",
        "qstat -f -x -t" => "qstat-f-x-t.xml",
        "showres -n" => "showres-n.txt",
        "showconfig -v" => "showconfig-v.txt",
        "diagnose -q -l HARD" => "diagnose-q.txt",
        "diagnose -r" => "diagnose-r.txt",
        "diagnose -g" => "diagnose-g.txt",
        "diagnose -c" => "diagnose-c.txt",
        "diagnose -u" => "diagnose-u.txt",
        "diagnose -a" => "diagnose-a.txt",
        other => return Answer::failed(127, format!("{other} was not recorded")),
    };
    let read = |scenario: &str, file: &str| std::fs::read(recordings().join(scenario).join(file));
    let stdout = read(scenario, file).or_else(|_| read("empty", file)).unwrap();
    match read("empty", &format!("{file}.stderr")) {
        Ok(stderr) if stdout.is_empty() => Answer::failed(1, String::from_utf8(stderr).unwrap()),
        _ => Answer::ok(stdout),
    }
}

fn recorded(scenario: &'static str) -> Cluster {
    adapter(&config(""), |command| Ok(replay(scenario, command))).observe(&[shape()]).unwrap()
}

fn waiting(cluster: &Cluster, id: u64) -> &Job {
    cluster.waiting.iter().find(|job| job.id == JobId(id)).unwrap()
}

fn running(cluster: &Cluster, id: u64) -> &Run {
    cluster.running.iter().find(|run| run.job == JobId(id)).unwrap()
}

fn layout(cluster: &Cluster, id: u64) -> (u32, Spread) {
    let layout = &cluster.terms_of(waiting(cluster, id).request).layouts[0];
    (layout.slots, layout.spread)
}

fn asked(cluster: &Cluster, request: RequestId, resource: ResourceId) -> Option<f64> {
    cluster[request].ask(resource).map(|ask| ask.amount)
}

fn free_slots(cluster: &Cluster, host: &str) -> f64 {
    cluster.host(host).unwrap().offer.slots().free
}

/// Each cap as `NAME=MOST`.
fn caps(limits: &[LimitSet]) -> Vec<String> {
    limits.iter().flat_map(|set| &set.rules).map(|rule| format!("{}={}", rule.name, rule.caps[0].most)).collect()
}

fn failure<T: std::fmt::Debug>(result: Result<T>) -> String {
    format!("{:#}", result.unwrap_err())
}
