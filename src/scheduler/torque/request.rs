//! Turns a job's `Resource_List` into a request.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::engine::{Engine, is_exclusive};
use super::listing::{Field, Record};
use super::nodes::{Equipment, Node};
use super::server::{Attributes, Server, properties_in};
use super::values::{bytes, is_true, seconds};
use crate::config::PolicyEngine;
use crate::model::{
    Ask, Block, Charge, Layout, Name, Pattern, Place, Request, RequestId, Resource, ResourceId, Spread, Tables, Terms,
    Unit,
};

pub const MEMORY: ResourceId = ResourceId(2);
pub const VIRTUAL_MEMORY: ResourceId = ResourceId(3);
pub const GPUS: ResourceId = ResourceId(4);
pub const PROPERTIES: ResourceId = ResourceId(5);
pub const ARCHITECTURE: ResourceId = ResourceId(6);

/// Words that may follow `gpus=N`, and are no properties.
const GPU_MODES: [&str; 7] =
    ["default", "shared", "exclusive", "exclusive_thread", "exclusive_process", "prohibited", "reseterr"];

const MAUI_LACKS_GPUS: &str =
    "Maui takes gpus=N for a property that no node has; give GPU nodes a property and ask for that instead";

pub fn resources() -> Vec<Resource> {
    vec![
        Resource::new("slots", Unit::Count),
        Resource::new("walltime", Unit::Seconds),
        Resource::new("mem", Unit::Bytes),
        Resource::new("vmem", Unit::Bytes),
        Resource::new("gpus", Unit::Count),
        Resource::new("properties", Unit::Text),
        Resource::new("arch", Unit::Text),
    ]
}

/// What follows from a job's queue and resources alone, and so is shared by like jobs.
#[derive(Debug, Clone)]
pub struct Need {
    pub request: RequestId,
    pub block: Option<Block>,
    pub qos: Option<Name>,
    /// It waits in a routing queue.
    pub routed: bool,
    /// Torque lists a job that asks for `ncpus` on one slot, but Maui and Moab keep it all of them.
    pub kept_slots: u32,
}

pub struct Requests<'a> {
    server: &'a Server,
    engine: PolicyEngine,
    /// The nodes' names, by the whole name and by its first label.
    hosts: FxHashMap<&'a str, &'a Name>,
    properties: FxHashSet<&'a str>,
    /// The engine gives every job its nodes to itself.
    all_exclusive: bool,
    known: FxHashMap<Box<str>, Need>,
    key: String,
}

/// `nodes=`, with its parts folded into one that is at least as demanding as each.
#[derive(Debug, Default)]
struct NodeSpec<'a> {
    unnamed: u32,
    /// With the slots asked of each.
    named: IndexMap<Name, u32>,
    per_host: u32,
    gpus: u32,
    properties: Vec<&'a str>,
}

impl<'a> Requests<'a> {
    pub fn new(server: &'a Server, engine: &Engine<'_>, nodes: &'a [Node], shapes: &'a [Equipment]) -> Result<Self> {
        let short = nodes.iter().filter_map(|node| Some((node.name.split_once('.')?.0, &node.name)));
        let hosts = short.chain(nodes.iter().map(|node| (node.name.as_str(), &node.name))).collect();
        let equipment = nodes.iter().map(|node| &node.equipment).chain(shapes);
        let properties = equipment.flat_map(|equipment| &equipment.properties).map(Name::as_str).collect();
        let (engine, all_exclusive) = (engine.kind, engine.keeps_jobs_apart()?);
        Ok(Self { server, engine, hosts, properties, all_exclusive, known: FxHashMap::default(), key: String::new() })
    }

    pub fn of(&mut self, job: &Record, tables: &mut Tables) -> Need {
        self.key.clear();
        for field in [Field::Queue, Field::NodeExclusive, Field::Extensions, Field::RequestVersion] {
            self.key.extend([&job[field], "\0"]);
        }
        self.key.push_str(&job.resources);
        if let Some(need) = self.known.get(self.key.as_str()) {
            return need.clone();
        }
        let need = self.work_out(job, tables);
        // A queue of jobs that all differ gains nothing from remembering them all.
        if self.known.len() < 10_000 {
            self.known.insert(self.key.as_str().into(), need.clone());
        }
        need
    }

    fn work_out(&self, job: &Record, tables: &mut Tables) -> Need {
        let queue = &job[Field::Queue];
        let route = self.server.queues.get(queue).filter(|queue| queue.routes());
        let mut destinations = self.server.destinations(queue);
        destinations.retain(|(_, to)| route.is_none() || to.is("enabled"));
        let defaults = route.and_then(|_| first_to_accept(job, &destinations));
        let resource = |name: &str| {
            let defaults = defaults.into_iter().flat_map(|queue| [queue, &self.server.settings]);
            let default = || defaults.flat_map(|of| of.family("resources_default.")).find(|(key, _)| *key == name);
            job.resource(name).or_else(|| Some(default()?.1))
        };
        let extension = |name: &str| resource(name).or_else(|| extension(&job[Field::Extensions], name));

        let (mut terms, asks, unreadable) = match self.read(job, &resource) {
            Ok((terms, asks)) => (terms, asks, None),
            Err(part) => (Terms::on_one_host(1), SmallVec::new(), Some(Block::Unreadable(part))),
        };
        let place = |queue: &str| Place { queue: Pattern::word(queue), host: None };
        terms.places = if destinations.is_empty() {
            vec![place(queue)]
        } else {
            destinations.iter().map(|(to, _)| place(to)).collect()
        };
        terms.exclusive = self.all_exclusive
            || is_true(&job[Field::NodeExclusive])
            || extension("naccesspolicy").is_some_and(is_exclusive);

        let stuck = route.filter(|route| !route.is("started") || destinations.is_empty());
        let stuck = stuck.map(|_| format!("routing queue {queue} is stopped or has no enabled destination here"));
        let flags = extension("flags").unwrap_or_default().to_ascii_lowercase();
        let reserved = extension("advres").is_some() || flags.contains("advres");
        let gpus = self.engine == PolicyEngine::Maui && asks.iter().any(|ask| ask.resource == GPUS);
        let stuck = stuck.or(gpus.then(|| MAUI_LACKS_GPUS.into()));
        let keeps = self.engine != PolicyEngine::Builtin && resource("ncpus").is_some();
        let kept_slots = if keeps { terms.fewest_slots() } else { 0 };
        let terms = tables.terms(terms);
        Need {
            request: tables.request(Request { terms, asks }),
            block: unreadable.or(stuck.map(|why| Block::Other(why.into()))).or(reserved.then_some(Block::Reservation)),
            qos: extension("qos").map(Name::from),
            routed: route.is_some(),
            kept_slots,
        }
    }

    /// The error is the part that cannot be read.
    fn read<'r>(
        &self,
        job: &Record,
        resource: &dyn Fn(&str) -> Option<&'r str>,
    ) -> Result<(Terms, SmallVec<[Ask; 2]>), Name> {
        if &job[Field::RequestVersion] == "2" {
            return Err("its request in the syntax of qsub -L".into());
        }
        let unreadable =
            |name: &str, text: &str| Name::from(format!("{name}={:.100}", text.escape_debug().to_string()));
        let amount = |name: &str, parse: fn(&str) -> Option<f64>| {
            resource(name).map_or(Ok(0.0), |text| parse(text).ok_or_else(|| unreadable(name, text)))
        };
        let count = |name: &str| amount(name, |text| text.parse::<u32>().ok().map(f64::from)).map(|count| count as u32);
        let maui = self.engine == PolicyEngine::Maui;

        let mut spec = match resource("nodes") {
            Some(text) => Some(self.node_spec(text).ok_or_else(|| unreadable("nodes", text))?),
            None => None,
        };
        // Maui ignores `procs` and `feature`.
        let layout = layout(spec.as_ref(), count("ncpus")?, if maui { 0 } else { count("procs")? });
        // Under pbs_sched, a queue's `neednodes` stands in for the `nodes` that a job lacks.
        let needed = resource("neednodes").filter(|_| spec.is_none() && self.engine == PolicyEngine::Builtin);
        let spec = spec.get_or_insert_default();
        spec.properties.extend(needed.into_iter().flat_map(properties_in));
        if self.engine == PolicyEngine::Moab {
            spec.properties.extend(resource("feature").into_iter().flat_map(|words| words.split([':', ','])));
        }

        let slots = f64::from(layout.slots);
        let asks = [
            Ask::new(ResourceId::TIME, amount("walltime", seconds)?, Charge::Compared),
            Ask::new(MEMORY, amount("pmem", bytes)?.max(amount("mem", bytes)? / slots), Charge::PerSlot),
            Ask::new(VIRTUAL_MEMORY, amount("pvmem", bytes)?.max(amount("vmem", bytes)? / slots), Charge::PerSlot),
            Ask::new(GPUS, spec.gpus.into(), Charge::PerHost),
        ];
        let mut terms = spec.terms();
        terms.layouts = vec![layout];
        terms.labels.extend(resource("arch").map(|architecture| (ARCHITECTURE, Pattern::word(architecture))));
        Ok((terms, asks.into_iter().filter(|ask| ask.amount > 0.0).collect()))
    }

    /// Parts are joined by `+`. Each starts with a count, a host or a property.
    fn node_spec<'t>(&self, text: &'t str) -> Option<NodeSpec<'t>> {
        let mut spec = NodeSpec::default();
        let (parts, of_all) = text.split_once('#').unwrap_or((text, ""));
        spec.properties.extend(of_all.split(['#', ':']).filter(|word| !["", "shared", "excl"].contains(word)));
        for part in parts.split('+') {
            let (mut count, mut host, mut per_host, mut gpus) = (1, None, 1, 0);
            for (position, word) in part.split(':').enumerate() {
                match word.split_once('=') {
                    Some(("ppn", number)) => per_host = number.parse().ok().filter(|&slots| slots > 0)?,
                    Some(("gpus", number)) => gpus = number.parse().ok()?,
                    Some(_) => return None,
                    None if word.bytes().all(|byte| byte.is_ascii_digit()) => {
                        count = word.parse().ok().filter(|&count| position == 0 && count > 0)?;
                    }
                    None if gpus > 0 && GPU_MODES.contains(&word) => {}
                    None => match self.host(word) {
                        Some(name) => host = Some(name),
                        None => spec.properties.push(word),
                    },
                }
            }
            match host {
                Some(host) => {
                    let sum = spec.named.entry(host.clone()).or_default();
                    *sum = sum.checked_add(per_host)?;
                    per_host = *sum;
                }
                None => spec.unnamed = spec.unnamed.checked_add(count)?,
            }
            (spec.per_host, spec.gpus) = (spec.per_host.max(per_host), spec.gpus.max(gpus));
        }
        Some(spec)
    }

    fn host(&self, word: &str) -> Option<&'a Name> {
        let short = || self.hosts.get(word.split_once('.')?.0);
        self.hosts.get(word).or_else(short).copied().filter(|_| !self.properties.contains(word))
    }
}

impl NodeSpec<'_> {
    fn terms(&self) -> Terms {
        let mut terms = Terms { named_hosts: self.named.keys().cloned().collect(), ..Terms::default() };
        let named =
            (!self.named.is_empty()).then(|| Pattern::Any(self.named.keys().cloned().map(Pattern::Word).collect()));
        match named {
            Some(_) if self.unnamed > 0 => terms.leader_places = vec![Place { queue: Pattern::word("*"), host: named }],
            named => terms.host = named,
        }
        if !self.properties.is_empty() {
            let words = self.properties.iter().unique().map(|&word| Pattern::word(word));
            terms.labels.push((PROPERTIES, Pattern::All(words.collect())));
        }
        terms
    }
}

fn layout(spec: Option<&NodeSpec<'_>>, ncpus: u32, procs: u32) -> Layout {
    let (slots, spread) = match spec {
        None if procs > 1 => (procs, Spread::Anywhere(1)),
        None => (ncpus.max(1), Spread::OneHost),
        Some(spec) => {
            let hosts =
                spec.unnamed.saturating_add(spec.named.len() as u32).saturating_add(procs.div_ceil(spec.per_host));
            match hosts {
                1 => (spec.per_host.max(ncpus), Spread::OneHost),
                _ => (hosts.saturating_mul(spec.per_host), Spread::PerHost(spec.per_host)),
            }
        }
    };
    Layout { slots, spread, environment: None }
}

/// The destination whose defaults a routed job will get.
fn first_to_accept<'a>(job: &Record, destinations: &[(&Name, &'a Attributes)]) -> Option<&'a Attributes> {
    let walltime = job.resource("walltime").and_then(seconds).unwrap_or(0.0);
    destinations
        .iter()
        .map(|(_, queue)| *queue)
        .find(|queue| queue.longest_walltime().is_none_or(|most| walltime <= most))
}

/// The value of `name` in `NAME:VALUE;NAME:VALUE`.
fn extension<'a>(extensions: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = extensions.split(';').filter_map(|pair| pair.split_once([':', '=']));
    pairs.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}
