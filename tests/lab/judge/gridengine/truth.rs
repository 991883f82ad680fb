//! What Grid Engine starts when it has hosts of the pool's types. They are set up by hand, as
//! docs/gridengine.md describes a node, and gridtide takes no part.

use std::collections::BTreeSet;
use std::fs;

use itertools::Itertools;

use super::cell::{Cell, GROUP};
use super::jobs::IMMEDIATE;
use super::pool::{InstanceType, Pool};
use crate::harness::{Lab, shell_wait, wait_until};
use crate::judge::Truth;

/// Has the scheduler write its next pass into an empty `$log`.
const LOG_A_PASS: &str =
    "log=$SGE_ROOT/default/common/schedd_runlog; : >$log; chown sgeadmin $log; qconf -tsm >/dev/null 2>&1";

/// `max_nodes` hosts of each type.
pub struct Hosts<'a> {
    lab: Lab,
    pool: &'a Pool,
    /// Those of the pool that do not start out disabled.
    queues: Vec<&'static str>,
}

impl<'a> Hosts<'a> {
    pub fn boot(lab: Lab, cell: &Cell, pool: &'a Pool) -> Self {
        let hosts = pool.types.iter().enumerate().cartesian_product(0..pool.max_nodes);
        let hosts = hosts.map(|((index, it), copy)| (host_name(index, copy), it)).collect_vec();
        let boot = |(name, it): &(String, &InstanceType)| {
            format!("$LAB add-node {name} -s {} -m {} & boots+=($!)", it.machine.cpus, it.machine.gib * 1024)
        };
        lab.run(&format!("{}\nfor boot in ${{boots[@]}}; do wait $boot; done", hosts.iter().map(boot).join("\n")));

        let mut script = Vec::new();
        for (name, it) in &hosts {
            script.push(format!("qconf -rattr exechost complex_values {} {name}", complex_values(cell, it)));
            script
                .push(format!("qconf -purge queue slots all.q@{name}; qconf -aattr hostgroup hostlist {name} {GROUP}"));
        }
        for queue in cell.pool_queues() {
            script.push(format!("qconf -rattr queue hostlist {GROUP} {queue}"));
            // An override for the nodes' group is respected.
            if !lab.run(&format!("SGE_SINGLE_LINE=1 qconf -sq {queue} | grep ^slots")).contains(GROUP) {
                script.extend(
                    hosts.iter().map(|(name, it)| format!("qconf -mattr queue slots {} {queue}@{name}", it.slots)),
                );
            }
        }
        script.push("qconf -rattr hostgroup hostlist NONE @allhosts".into());
        script.push(shell_wait("[[ -z $(qselect -qs u 2>/dev/null) ]]"));
        lab.run(&script.join("\n"));
        let is_disabled =
            |queue: &&str| lab.run(&format!("qconf -sq {queue} | grep ^initial_state")).ends_with("disabled");
        Self { queues: cell.pool_queues().filter(|queue| !is_disabled(queue)).collect(), lab, pool }
    }

    /// Tries every choice of `max_nodes` hosts, first those without GPUs.
    pub fn truths(&self, jobs: &[String]) -> Vec<Truth> {
        let has_gpus = |types: &[usize]| types.iter().any(|&index| self.pool.types[index].machine.gpus > 0);
        let choices = (0..self.pool.types.len()).combinations_with_replacement(self.pool.max_nodes);
        let mut truths = vec![Truth::CannotStart; jobs.len()];
        for types in choices.sorted_by_key(|types| (has_gpus(types), !types.iter().all_equal())) {
            // Only a parallel job can use two types at once, and an immediate one does not wait for a boot.
            let is_open = |&job: &usize| {
                truths[job] == Truth::CannotStart
                    && !jobs[job].contains(IMMEDIATE)
                    && (types.iter().all_equal() || jobs[job].contains("-pe "))
            };
            let open = (0..jobs.len()).filter(is_open).map(|job| (job, jobs[job].as_str())).collect_vec();
            for job in self.start_on(&types, &open) {
                truths[job] = if has_gpus(&types) { Truth::NeedsGpuNodes } else { Truth::RunsWithoutGpus };
            }
        }
        truths
    }

    /// The numbers of those `jobs` that start on one host for each of `types`. They end at once, so
    /// each that waits has the hosts to itself in the end.
    fn start_on(&self, types: &[usize], jobs: &[(usize, &str)]) -> BTreeSet<usize> {
        if jobs.is_empty() || self.queues.is_empty() {
            return BTreeSet::new();
        }
        let hosts = types
            .iter()
            .counts()
            .into_iter()
            .flat_map(|(&index, count)| (0..count).map(move |it| host_name(index, it)));
        let instances = hosts.cartesian_product(&self.queues).map(|(host, queue)| format!("{queue}@{host}")).join(" ");
        self.lab.run(&format!("qmod -d '*'; qmod -e {instances}"));
        // Only starting counts. `-w e` does not look at load values, and so refuses `-l mem_free=1G` anywhere.
        let submit = |(job, options): &(usize, &str)| {
            format!("qsub -N job{job} -o /dev/null -j y -b y {options} -w n touch started/{job} &>/dev/null || :")
        };
        self.lab.run_as("alice", &format!("rm -rf started; mkdir started\n{}", jobs.iter().map(submit).join("\n")));

        let (mut started, mut quiet_passes) = (BTreeSet::new(), 0);
        wait_until("no further job starts", || {
            let pass = shell_wait("grep -q STOP-SCHEDULER-RUN $log");
            let running = self.lab.run(&format!("{LOG_A_PASS}; {pass}; qstat -u alice -s rs"));
            let files = fs::read_dir(self.lab.path("home/alice/started")).unwrap();
            let now: BTreeSet<usize> =
                files.map(|file| file.unwrap().file_name().to_str().unwrap().parse().unwrap()).collect();
            let new = now.difference(&started).map(|job| format!("job{job}")).join(",");
            if !new.is_empty() {
                // The other tasks of an array would only take time.
                self.lab.try_run(&format!("qdel -u alice {new}"));
            }
            quiet_passes = if running.is_empty() && new.is_empty() { quiet_passes + 1 } else { 0 };
            started = now;
            // The first pass may have seen a job that has ended since, and its orders may come late.
            quiet_passes == 2
        });
        self.lab.try_run("qdel -u alice");
        started
    }
}

fn host_name(index: usize, copy: usize) -> String {
    format!("type{index}-{copy}")
}

fn complex_values(cell: &Cell, InstanceType { machine, slots, resources }: &InstanceType) -> String {
    let mib = machine.gib * 1024;
    let less_the_reserve = mib - mib.div_ceil(20).max(256);
    let limits = ["h_vmem", "s_vmem", "h_rss", "s_rss", "h_data", "s_data"].into_iter();
    let reported = ["mem_free", "virtual_free"].into_iter().filter(|name| cell.is_consumable(name));
    let memory = limits.chain(reported).chain(cell.complex("mem").map(|_| "mem"));
    let gpus = match cell.complex("gpu").filter(|_| machine.gpus > 0) {
        Some(line) if line.starts_with("BOOL") => Some("gpu=true".into()),
        line => line.map(|_| format!("gpu={}", machine.gpus)),
    };
    let values = [format!("slots={slots}")].into_iter().chain(memory.map(|name| format!("{name}={less_the_reserve}M")));
    values.chain(gpus).chain(resources.iter().cloned()).join(",")
}
