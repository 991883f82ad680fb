//! The nodes as gridtide reports them, its journal, and waiting for both. Host names are short.

use std::fs;

use serde_json::Value;

use super::{Lab, Scheduler, wait_until};

#[derive(Debug, Clone)]
pub struct Node {
    /// Empty until the cloud has named it.
    pub host: String,
    pub instance: String,
    pub pool: String,
    pub stage: String,
    /// The codes of why it stays or goes.
    pub reasons: Vec<String>,
}

impl Node {
    /// The nodes in the JSON of `plan`, `status` or `run --once`.
    pub fn all_in(report: &Value) -> Vec<Self> {
        let node = |json: &Value| {
            let text = |key: &str| json[key].as_str().unwrap_or_default().to_owned();
            Self {
                host: short_name(&text("host")),
                instance: text("instance"),
                pool: text("pool"),
                stage: text("stage"),
                reasons: each(&json["reasons"], "/code"),
            }
        };
        report["nodes"].as_array().unwrap().iter().map(node).collect()
    }

    pub fn has_reason(&self, code: &str) -> bool {
        self.reasons.iter().any(|reason| reason == code)
    }
}

pub fn short_name(host: &str) -> String {
    host.split('.').next().unwrap().to_owned()
}

/// The text at `pointer` in each element of a list, as in `each(&plan["waiting"], "/cause/code")`.
#[track_caller]
pub fn each(list: &Value, pointer: &str) -> Vec<String> {
    let text = |element: &Value| element.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    list.as_array().unwrap().iter().map(text).collect()
}

impl Lab {
    /// From `gridtide status`, oldest first.
    #[track_caller]
    pub fn nodes(&self) -> Vec<Node> {
        Node::all_in(&self.gridtide_json("status"))
    }

    #[track_caller]
    pub fn node(&self, host: &str) -> Node {
        self.nodes().into_iter().find(|node| node.host == host).unwrap_or_else(|| panic!("{host} is not a node"))
    }

    /// The instances' hosts that the scheduler itself lists, sorted.
    pub fn registered_hosts(&self) -> Vec<String> {
        let listing = self.run(match self.scheduler {
            Scheduler::GridEngine => "qhost | cut -d ' ' -f 1 | sort -u",
            Scheduler::Slurm => "sinfo -a -h -N -o %N | sort -u",
        });
        listing.lines().filter(|host| host.starts_with("ip-")).map(short_name).collect()
    }

    /// The hosts of the running instances, sorted.
    pub fn running_hosts(&self) -> Vec<String> {
        let mut hosts: Vec<String> = self.running_instances().into_iter().map(|instance| instance.host).collect();
        hosts.sort();
        hosts
    }

    /// The journal's entries for one action, such as `remove`, oldest first.
    pub fn journal(&self, action: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path("state/journal.jsonl")).unwrap_or_default();
        let entries = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry["action"] == action).collect()
    }

    /// Waits until there are just so many nodes, and all are ready.
    #[track_caller]
    pub fn wait_for_nodes(&self, count: usize) -> Vec<Node> {
        let mut nodes = Vec::new();
        wait_until(&format!("the number of ready nodes is {count}"), || {
            nodes = self.nodes();
            nodes.len() == count && nodes.iter().all(|node| node.stage == "ready")
        });
        nodes
    }

    /// No instance runs, and the scheduler lists none.
    pub fn is_at_zero(&self) -> bool {
        self.running_instances().is_empty() && self.registered_hosts().is_empty()
    }

    #[track_caller]
    pub fn wait_for_zero(&self) {
        wait_until("the cluster is back at zero", || self.is_at_zero());
    }

    /// Waits until the daemon has done so many whole ticks from now, to show that they leave something alone.
    #[track_caller]
    pub fn wait_for_ticks(&self, count: usize) {
        let last_tick = || {
            let state = fs::read(self.path("state/state.json")).unwrap_or_default();
            serde_json::from_slice::<Value>(&state).unwrap_or_default()["last_tick"].take()
        };
        // The first to be seen may have begun before this call, and the last may not have ended.
        for _ in 0..count + 2 {
            let before = last_tick();
            wait_until("the daemon ticks", || last_tick() != before);
        }
    }

    /// Repeats `run --once`, each a new process, in place of a daemon. A tick may fail.
    #[track_caller]
    pub fn tick_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            self.try_gridtide("run --once");
            condition()
        });
    }
}
