//! From the figures that `squeue` shows to what a job needs.

use itertools::Itertools;
use smallvec::SmallVec;

use super::resources::{DISK, FEATURES, MEMORY, NODES, Resources};
use super::text::{self, Gres, MIB, given};
use crate::model::{Ask, Charge, Layout, Name, Pattern, Place, ResourceId, Spread, Terms};

/// In the order of [`Figures::new`]. Later versions show exclusive use in another field than `OverSubscribe`.
pub const FIELDS: [&str; 23] = [
    "Partition",
    "NumCPUs",
    "NumNodes",
    "NumTasks",
    "cpus-per-task",
    "MinCpus",
    "NTPerNode",
    "MinMemory",
    "MinTmpDisk",
    "TimeLimit",
    "MinTime",
    "OverSubscribe",
    "ReqNodes",
    "tres-alloc",
    "tres-per-node",
    "tres-per-socket",
    "tres-per-task",
    "tres-per-job",
    "cpus-per-tres",
    "mem-per-tres",
    "Licenses",
    "Feature",
    "Reservation",
];

/// Of a range of node counts, so many are tried.
const MOST_LAYOUTS: usize = 8;

/// The part of a job that could not be read.
pub type Unreadable = &'static str;
pub type Asks = SmallVec<[Ask; 2]>;

/// The site's settings that a request depends on.
#[derive(Debug, Default)]
pub struct Site {
    pub tracks_memory: bool,
    /// How `squeue` says that a job shares its nodes with no other.
    pub exclusive: &'static str,
    /// Of the cluster and of each partition.
    pub default_memories_per_cpu: Vec<f64>,
}

pub struct Figures<'a> {
    pub partitions: &'a str,
    pub cpus: u32,
    /// For a waiting job the top of its range, or else Slurm's estimate.
    most_nodes: u32,
    fewest_nodes: u32,
    tasks: u32,
    cpus_per_task: u32,
    cpus_per_node: u32,
    tasks_per_node: u32,
    memory: &'a str,
    disk: &'a str,
    time: Option<f64>,
    sharing: &'a str,
    named_nodes: &'a str,
    totals: &'a str,
    gres: [(&'a str, Per); 4],
    cpus_per_gpu: Option<f64>,
    memory_per_gpu: Option<f64>,
    licences: &'a str,
    constraint: &'a str,
    pub reservation: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Per {
    Node,
    Task,
    Job,
}

impl<'a> Figures<'a> {
    /// A count that is not set shows as a word, or as 0.
    pub fn new(fields: &[&'a str; FIELDS.len()]) -> Self {
        let [partitions, cpus, nodes, tasks, cpus_per_task, cpus_per_node, tasks_per_node, rest @ ..] = *fields;
        let [memory, disk, time, least_time, sharing, named_nodes, totals, rest @ ..] = rest;
        let [per_node, per_socket, per_task, per_job, cpus_per_gpu, memory_per_gpu, rest @ ..] = rest;
        let [licences, constraint, reservation] = rest;
        let count = |text: &str| text.parse::<u32>().unwrap_or(0);
        let per_gpu = |list| Gres::list(list).next().map(|gres| gres.count);
        Self {
            partitions,
            cpus: count(cpus),
            most_nodes: count(nodes).max(1),
            fewest_nodes: count(text::tres(totals, "node").unwrap_or(nodes)).max(1),
            tasks: count(tasks).max(1),
            cpus_per_task: count(cpus_per_task).max(1),
            cpus_per_node: count(cpus_per_node),
            tasks_per_node: count(tasks_per_node),
            memory,
            disk,
            time: text::duration(least_time).filter(|least| *least > 0.0).or_else(|| text::duration(time)),
            sharing,
            named_nodes,
            totals,
            gres: [(per_node, Per::Node), (per_socket, Per::Node), (per_task, Per::Task), (per_job, Per::Job)],
            cpus_per_gpu: per_gpu(cpus_per_gpu),
            memory_per_gpu: per_gpu(memory_per_gpu).map(|mib| mib * MIB),
            licences,
            constraint,
            reservation: given(reservation),
        }
    }

    pub fn named_nodes(&self) -> Option<Vec<Name>> {
        given(self.named_nodes).map_or(Some(Vec::new()), text::hosts)
    }

    /// `squeue` shows `-n8` just as `-N1 -n8` when some node is big enough for it.
    pub fn may_span_nodes(&self) -> bool {
        self.most_nodes == 1 && self.tasks() > 1 && self.tasks_per_node == 0
    }

    /// Has Slurm place the tasks on any number of nodes.
    pub fn span_nodes(&mut self) {
        self.most_nodes = 2;
    }

    /// With `--overcommit`, tasks share their CPUs.
    fn tasks(&self) -> u32 {
        if self.cpus < self.tasks { self.fewest_nodes } else { self.tasks }
    }

    pub fn read(&self, excluded: &str, site: &Site, resources: &mut Resources) -> Result<(Terms, Asks), Unreadable> {
        if self.cpus == 0 {
            return Err("number of CPUs");
        }
        let named_hosts = self.named_nodes().ok_or("node list")?;
        let nodes = self.node_count(named_hosts.len() as u32);
        let mut asks = Asks::new();
        let (layouts, gpus) = self.layouts_and_gres(nodes, resources, &mut asks)?;
        let whole_memory = self.memory(gpus, site, &mut asks)?;
        self.other_asks(nodes, resources, &mut asks)?;

        let any_of = |names: &[Name]| Pattern::Any(names.iter().cloned().map(Pattern::Word).collect());
        let host = if nodes.is_some_and(|nodes| nodes as usize <= named_hosts.len()) {
            Some(any_of(&named_hosts))
        } else if given(excluded).is_some() {
            Some(Pattern::Not(Box::new(any_of(&text::hosts(excluded).ok_or("excluded nodes")?))))
        } else {
            None
        };
        let constraint = given(self.constraint).map(|text| constraint(text).ok_or("constraint")).transpose()?;
        let terms = Terms {
            layouts,
            places: self.partitions.split(',').map(|name| Place { queue: Pattern::word(name), host: None }).collect(),
            host,
            named_hosts,
            labels: constraint.map(|pattern| (FEATURES, pattern)).into_iter().collect(),
            exclusive: self.sharing == site.exclusive || whole_memory,
            reservation: self.reservation.map(Name::from),
            ..Terms::default()
        };
        Ok((terms, asks))
    }

    /// The fewest nodes, or `None` if the tasks may lie anywhere.
    fn node_count(&self, named: u32) -> Option<u32> {
        let fewest = self.fewest_nodes.max(named);
        if self.tasks_per_node > 0 {
            Some(fewest.max(self.tasks().div_ceil(self.tasks_per_node)))
        } else if self.gres.iter().any(|(list, per)| *per == Per::Job && given(list).is_some()) {
            // Slurm's estimate allows for how many GPUs a node has.
            Some(fewest.max(self.most_nodes))
        } else {
            (fewest > 1 || self.most_nodes == 1 || self.tasks() == 1).then_some(fewest)
        }
    }

    /// Also returns the ask for GPUs, to which memory may be tied.
    fn layouts_and_gres(
        &self,
        nodes: Option<u32>,
        resources: &mut Resources,
        asks: &mut Asks,
    ) -> Result<(Vec<Layout>, Option<Ask>), Unreadable> {
        let tasks_on = |nodes: u32| self.tasks().div_ceil(nodes).max(self.tasks_per_node);
        let mut gpus = None;
        for (list, per) in self.gres {
            for gres in Gres::list(list) {
                let (amount, charge) = match (per, nodes) {
                    (Per::Node, _) | (Per::Job, None) => (gres.count, Charge::PerHost),
                    (Per::Job, Some(nodes)) => ((gres.count / f64::from(nodes)).ceil(), Charge::PerHost),
                    (Per::Task, Some(nodes)) => (gres.count * f64::from(tasks_on(nodes)), Charge::PerHost),
                    (Per::Task, None) => (gres.count / f64::from(self.cpus_per_task), Charge::PerSlot),
                };
                for name in gres.names() {
                    let ask = Ask::new(resources.gres(name).ok_or("generic resources")?, amount, charge);
                    add(asks, ask);
                    gpus = if name == "gpu" { Some(ask) } else { gpus };
                }
            }
        }
        let for_gpus = |gpus: Ask| self.cpus_per_gpu.unwrap_or(0.0) * gpus.used(self.cpus_per_task, true);
        let for_gpus = gpus.map_or(0, |gpus| for_gpus(gpus).round() as u32);
        let layout = |slots, spread| Layout { slots, spread, environment: None };
        let Some(fewest) = nodes else {
            let per_task = gpus.is_some_and(|gpus| gpus.charge == Charge::PerSlot);
            let task = if per_task { self.cpus_per_task.max(for_gpus) } else { self.cpus_per_task };
            let step = task.max(self.cpus_per_node).max(for_gpus);
            let slots = self.tasks().saturating_mul(task).div_ceil(step).saturating_mul(step);
            return Ok((vec![layout(slots, Spread::Anywhere(step))], gpus));
        };
        let most = if fewest > 1 { self.most_nodes.max(fewest) } else { 1 };
        let per_node = |nodes| tasks_on(nodes).saturating_mul(self.cpus_per_task).max(self.cpus_per_node).max(for_gpus);
        // More nodes are worth trying only while each needs less.
        let counts = (fewest..=most).take(1024).dedup_by(|one, other| per_node(*one) == per_node(*other));
        let layouts = counts.take(MOST_LAYOUTS).map(|nodes| {
            let spread = if nodes == 1 { Spread::OneHost } else { Spread::PerHost(per_node(nodes)) };
            layout(per_node(nodes).saturating_mul(nodes), spread)
        });
        Ok((layouts.collect(), gpus))
    }

    /// Returns whether it takes all of each node's memory, as with `--mem=0`.
    fn memory(&self, gpus: Option<Ask>, site: &Site, asks: &mut Asks) -> Result<bool, Unreadable> {
        let each = text::amount(self.memory, MIB).ok_or("memory")?;
        let (amount, charge) = match (self.memory_per_gpu, gpus) {
            (Some(per_gpu), Some(gpus)) => (per_gpu * gpus.amount, gpus.charge),
            _ if each == 0.0 => return Ok(site.tracks_memory),
            _ if self.memory_is_per_cpu(each, site) => (each, Charge::PerSlot),
            _ => (each, Charge::PerHost),
        };
        asks.push(Ask::new(MEMORY, amount, if site.tracks_memory { charge } else { Charge::Compared }));
        Ok(false)
    }

    /// `squeue` does not say, but the job's total is a multiple of either its CPUs or its nodes.
    fn memory_is_per_cpu(&self, each: f64, site: &Site) -> bool {
        match text::tres(self.totals, "mem").and_then(|total| text::amount(total, MIB)) {
            Some(total) if self.cpus != self.fewest_nodes => {
                let error = |count: u32| (total - each * f64::from(count)).abs();
                error(self.cpus) < error(self.fewest_nodes)
            }
            _ => site.default_memories_per_cpu.contains(&each),
        }
    }

    fn other_asks(&self, nodes: Option<u32>, resources: &mut Resources, asks: &mut Asks) -> Result<(), Unreadable> {
        let disk = text::amount(self.disk, MIB).filter(|bytes| *bytes > 0.0);
        let nodes = nodes.filter(|nodes| *nodes > 1).map(f64::from);
        for (resource, amount) in [(ResourceId::TIME, self.time), (DISK, disk), (NODES, nodes)] {
            asks.extend(amount.map(|amount| Ask::new(resource, amount, Charge::Compared)));
        }
        // Of alternatives, which 25.05 allows, the first stands for all.
        let licences = given(self.licences).and_then(|licences| licences.split('|').next());
        for licence in licences.into_iter().flat_map(|list| list.split([',', ';'])) {
            let (name, count) = licence.split_once([':', '*', '=']).unwrap_or((licence, "1"));
            let (resource, count) = resources.licence(name).zip(text::amount(count, 1.0)).ok_or("licences")?;
            add(asks, Ask::new(resource, count, Charge::PerJob));
        }
        Ok(())
    }
}

/// Two models of GPU add up; the same GPUs counted in two ways do not.
fn add(asks: &mut Asks, ask: Ask) {
    match asks.iter_mut().find(|earlier| earlier.resource == ask.resource) {
        Some(earlier) if earlier.charge == ask.charge => earlier.amount += ask.amount,
        Some(_) => {}
        None => asks.push(ask),
    }
}

/// Slurm's operators have equal rank and bind from the left. A count, as in `[a*2&b*1]`, asks for
/// nodes of several kinds, so any of those kinds is of use.
pub fn constraint(text: &str) -> Option<Pattern> {
    let mut rest = text;
    let pattern = expression(&mut rest, 0)?;
    rest.is_empty().then_some(pattern)
}

fn expression(rest: &mut &str, depth: usize) -> Option<Pattern> {
    const MOST_DEPTH: usize = 32;
    let (mut pattern, mut depth) = (operand(rest, depth)?, depth);
    let mut counted = skip_count(rest);
    while let Some(after) = rest.strip_prefix(['&', ',', '|']) {
        let either = rest.starts_with('|');
        *rest = after;
        let next = operand(rest, depth)?;
        let both_counted = std::mem::replace(&mut counted, skip_count(rest)) && counted;
        match (&mut pattern, either || both_counted) {
            (Pattern::Any(parts), true) | (Pattern::All(parts), false) => parts.push(next),
            (_, any) => {
                depth += 1;
                pattern = if any { Pattern::Any } else { Pattern::All }(vec![pattern, next]);
            }
        }
        if depth > MOST_DEPTH {
            return None;
        }
    }
    Some(pattern)
}

fn operand(rest: &mut &str, depth: usize) -> Option<Pattern> {
    // Slurm nests no deeper than round brackets in square ones.
    if let Some(inner) = rest.strip_prefix(['(', '[']).filter(|_| depth < 32) {
        *rest = inner;
        let pattern = expression(rest, depth + 8)?;
        *rest = rest.strip_prefix([')', ']'])?;
        return Some(pattern);
    }
    let (word, after) = rest.split_at(rest.find(['&', ',', '|', '*', '(', ')', '[', ']']).unwrap_or(rest.len()));
    *rest = after;
    (!word.is_empty()).then(|| Pattern::word(word))
}

fn skip_count(rest: &mut &str) -> bool {
    let after = rest.strip_prefix('*').map(|count| count.trim_start_matches(|digit: char| digit.is_ascii_digit()));
    after.map(|after| *rest = after).is_some()
}
