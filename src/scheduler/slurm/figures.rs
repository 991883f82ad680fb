//! The figures that `squeue` shows of a job's request.

use super::text::{self, Gres, MIB, given};
use crate::model::{CpuRequest, JobId, Name};

/// In the order of [`Figures::new`]. Later versions show exclusive use in another field than `OverSubscribe`.
pub const FIELDS: [&str; 29] = [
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
    "SCT",
    "NTPerSocket",
    "NTPerCore",
    "CoreSpec",
    "HetJobIDSet",
    "MaxNodes",
];

pub struct Figures<'a> {
    pub partitions: &'a str,
    pub cpus: u32,
    /// For a waiting job the top of its range, or else Slurm's estimate.
    pub shown_nodes: u32,
    pub fewest_nodes: u32,
    pub tasks: u32,
    pub tasks_per_node: u32,
    pub processors: CpuRequest,
    pub memory: &'a str,
    pub disk: &'a str,
    pub time: Option<f64>,
    /// It has a `--time-min`, which `time` then is.
    pub may_be_shortened: bool,
    pub sharing: &'a str,
    named_nodes: &'a str,
    totals: &'a str,
    gres: [(&'a str, Per); 4],
    pub cpus_per_gpu: f64,
    pub memory_per_gpu: Option<f64>,
    pub licences: &'a str,
    pub constraint: &'a str,
    pub reservation: Option<&'a str>,
    /// The first and the last component of its heterogeneous job.
    pub components: Option<(JobId, JobId)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Per {
    Node,
    Socket,
    Task,
    Job,
}

impl<'a> Figures<'a> {
    /// A count that is not set shows as a word, or as 0.
    pub fn new(fields: &[&'a str; FIELDS.len()]) -> Self {
        let [partitions, cpus, nodes, tasks, cpus_per_task, cpus_per_node, tasks_per_node, rest @ ..] = *fields;
        let [memory, disk, time, least_time, sharing, named_nodes, totals, rest @ ..] = rest;
        let [per_node, per_socket, per_task, per_job, cpus_per_gpu, memory_per_gpu, rest @ ..] = rest;
        let [licences, constraint, reservation, sockets_cores_threads, rest @ ..] = rest;
        let [tasks_per_socket, tasks_per_core, spare, components, most_nodes] = rest;
        let count = |text: &str| text.parse::<u32>().unwrap_or(0);
        let small = |text: &str| text.parse::<u16>().unwrap_or(0);
        let per_gpu = |list| Gres::list(list).next().map(|gres| gres.count);
        let id = |text: Option<&str>| text?.parse().ok().map(JobId);
        let least_time = text::duration(least_time).filter(|least| *least > 0.0);
        let mut least = sockets_cores_threads.split(':').map(small);
        Self {
            partitions,
            cpus: count(cpus),
            shown_nodes: count(nodes).max(count(most_nodes)).max(1),
            fewest_nodes: count(text::tres(totals, "node").unwrap_or(nodes)).max(1),
            tasks: count(tasks).max(1),
            tasks_per_node: count(tasks_per_node),
            processors: CpuRequest {
                slots_per_task: small(cpus_per_task).max(1),
                slots_per_host: small(cpus_per_node),
                tasks_per_core: small(tasks_per_core),
                tasks_per_socket: small(tasks_per_socket),
                sockets: least.next().unwrap_or(0),
                cores_per_socket: least.next().unwrap_or(0),
                threads_per_core: least.next().unwrap_or(0),
                spare_cores: small(spare),
                spare_threads: spare.strip_suffix(" Threads").map_or(0, small),
                whole_hosts: false,
            },
            memory,
            disk,
            time: least_time.or_else(|| text::duration(time)),
            may_be_shortened: least_time.is_some(),
            sharing,
            named_nodes,
            totals,
            gres: [(per_node, Per::Node), (per_socket, Per::Socket), (per_task, Per::Task), (per_job, Per::Job)],
            cpus_per_gpu: per_gpu(cpus_per_gpu).unwrap_or(0.0),
            memory_per_gpu: per_gpu(memory_per_gpu).filter(|mib| *mib > 0.0).map(|mib| mib * MIB),
            licences,
            constraint,
            reservation: given(reservation),
            components: id(components.split(['-', ',']).next()).zip(id(components.rsplit(['-', ',']).next())),
        }
    }

    pub fn named_nodes(&self) -> Option<Vec<Name>> {
        given(self.named_nodes).map_or(Some(Vec::new()), text::hosts)
    }

    /// `--gres=gpu:0` asks for nothing.
    pub fn gres(&self) -> impl Iterator<Item = (Gres<'a>, Per)> {
        let all = self.gres.into_iter().flat_map(|(list, per)| Gres::list(list).map(move |gres| (gres, per)));
        all.filter(|(gres, _)| gres.count > 0.0)
    }

    /// With `--overcommit`, tasks share their CPUs. Beside `--ntasks-per-node`, a node must still have some for each.
    pub fn overcommits(&self) -> bool {
        self.cpus < self.tasks && self.tasks_per_node == 0
    }

    /// `squeue` does not say, but the job's total is a multiple of either its CPUs or its nodes.
    /// `None` if those are the same.
    pub fn memory_is_per_cpu(&self, each: f64) -> Option<bool> {
        let total = text::amount(text::tres(self.totals, "mem")?, MIB)?;
        if total / each > f64::from(self.fewest_nodes) + 0.5 {
            Some(true)
        } else {
            (self.cpus > self.fewest_nodes).then_some(false)
        }
    }
}
