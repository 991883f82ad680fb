//! Whether the pools' queues accept jobs at zero nodes, in each of their parallel environments.

use anyhow::Result;
use itertools::Itertools;

use super::GridEngine;
use super::layout::Queue;
use super::object::{Object, words};
use super::offers::queue_slots;
use super::placeholders::{Design, Placeholder, Placeholders};
use super::settings::spread;
use super::setup_changes::Cell;
use super::{limits, marks};
use crate::config::Pool;
use crate::model::{Findings, Name, Shape, Spread};
use crate::scheduler::check::{NO_SHAPES, accepts_jobs};

const MORE_NAMES: &str = "add `hosts_file: /etc/hosts` under scheduler, and gridtide makes as many as it takes";

/// The widest job that a pool's nodes could run in one queue and parallel environment.
struct WidestJob<'a> {
    pool: &'a Pool,
    queue: &'a Queue,
    environment: &'a Object,
    slots: u32,
}

impl WidestJob<'_> {
    /// A fixed allocation rule takes separate hosts, so a larger placeholder cannot stand for several.
    fn gap(&self, wanted: &Placeholders) -> Option<String> {
        let Self { pool, queue, environment, slots } = self;
        let Spread::PerHost(each) = spread(environment) else { return None };
        let (hosts, names) = (slots / each, wanted.hosts.iter().filter(|host| slots_in(host, queue) >= each).count());
        // Without any placeholder, the queue refuses plain jobs too, and that is reported instead.
        (1..hosts as usize).contains(&names).then(|| {
            format!(
                "{hosts} nodes of pool {} could run `-pe {} {slots}`, but {} refuses it from DRMAA and `qsub -w e`, \
                 because that takes {hosts} placeholders and there are names for {names}",
                pool.name,
                environment.name(),
                queue.name,
            )
        })
    }
}

/// A warning for each parallel environment that the placeholders cannot keep open.
pub fn gaps<'a>(cell: &Cell<'a>, designs: &[Design<'a>], wanted: &Placeholders) -> Vec<String> {
    let gaps = widest_jobs(cell, designs).into_iter().filter_map(|job| job.gap(wanted));
    gaps.map(|gap| format!("{gap}; {MORE_NAMES}")).collect()
}

fn widest_jobs<'a>(cell: &Cell<'a>, designs: &[Design<'a>]) -> Vec<WidestJob<'a>> {
    let mut jobs = Vec::new();
    for designs in designs.chunk_by(|a, b| a.pool.name == b.pool.name) {
        let Design { pool, ref queues, .. } = designs[0];
        let (member, nodes) = (cell.layout.newcomer(pool), pool.widest_job());
        let largest = designs.iter().map(|design| design.blueprint.slots()).max().unwrap_or(0);
        for &queue in queues {
            let on_node = queue_slots(queue, &member, largest).min(largest);
            for environment in
                words(queue.value("pe_list", &member)).filter_map(|it| cell.settings.environments.get(it))
            {
                let most = environment.get("slots").parse().unwrap_or(0);
                let slots = match spread(environment) {
                    Spread::OneHost => on_node.min(most),
                    Spread::Anywhere(_) => on_node.saturating_mul(nodes).min(most),
                    Spread::PerHost(each) if each <= on_node => each * nodes.min(most / each),
                    Spread::PerHost(_) => 0,
                };
                jobs.extend((slots > 0 && nodes > 0).then_some(WidestJob { pool, queue, environment, slots }));
            }
        }
    }
    jobs
}

fn slots_in(host: &Placeholder, queue: &Queue) -> u32 {
    host.slots.iter().find(|(name, _)| *name == queue.name).map_or(0, |(_, slots)| *slots)
}

impl GridEngine {
    pub(super) fn check_queues(&self, cell: &Cell<'_>, shapes: &[Shape], findings: &mut Findings) -> Result<()> {
        let faults: Vec<String> = self.config.pools.iter().flat_map(|pool| cell.layout.faults(pool)).collect();
        for fault in &faults {
            let (problem, fix) = fault.split_once("; ").unwrap_or((fault, "correct the pool's queues"));
            findings.require("the pools' nodes would be in their queues", Some(problem), fix);
        }
        if !faults.is_empty() {
            return Ok(());
        }
        let (designs, wanted) = self.design(cell, shapes, &mut Vec::new())?;
        let set_up = cell.for_pools(&self.config.pools, &wanted).is_empty();
        let mut parallel = widest_jobs(cell, &designs);
        for pool in self.config.pools.iter().filter(|pool| pool.max_nodes > 0) {
            for queue in cell.layout.queues_of(pool) {
                let tested = accepts_jobs(&pool.name, &queue.name);
                let mut is_open = false;
                match wanted.hosts.iter().find(|host| slots_in(host, queue) > 0).map(|host| &host.name) {
                    _ if shapes.is_empty() => findings.untested(&tested, NO_SHAPES),
                    None => findings.require(
                        &tested,
                        Some("no placeholder host can get slots in the queue, so at zero nodes it refuses jobs"),
                        "set scheduler.hosts_file to /etc/hosts, and see that the queue gives the pool's host group slots",
                    ),
                    Some(host) if !set_up => findings
                        .untested(&tested, &format!("the next tick sets up the placeholder {host} for that; check again then")),
                    Some(host) if is_choosy(cell, queue, host) => {
                        findings.untested(&tested, &format!("{host} stands in for nodes, but only some jobs may use it"));
                    }
                    Some(host) if !queue.value("qtype", &cell.layout.member(host)).contains("BATCH") => is_open = true,
                    Some(host) => is_open = self.verify(&tested, &["-q", &queue.instance(host)], false, findings)?,
                }
                for job in parallel.extract_if(.., |job| job.pool.name == pool.name && job.queue.name == queue.name) {
                    self.check_environment(cell, job, &wanted, is_open, findings)?;
                }
            }
        }
        Ok(())
    }

    /// Unless the queue `is_open` to the caller's jobs, only a gap can be found.
    fn check_environment(
        &self,
        cell: &Cell<'_>,
        job: WidestJob<'_>,
        wanted: &Placeholders,
        is_open: bool,
        findings: &mut Findings,
    ) -> Result<()> {
        let (name, slots) = (job.environment.name(), job.slots.to_string());
        let tested = format!("pool {}: {} accepts `-pe {name} {slots}` at zero nodes", job.pool.name, job.queue.name);
        match job.gap(wanted) {
            Some(gap) => findings.require(&tested, Some(gap), MORE_NAMES),
            None if !is_open => {}
            None if words(job.environment.get("user_lists")).next().is_some() => {
                findings.untested(&tested, &format!("only some users may use {name}"));
            }
            None => {
                let mut quotas = cell.settings.quotas.iter().filter(|quota| limits::is_enabled(quota));
                let may_be_meant =
                    quotas.any(|quota| quota.name() != marks::QUOTA) || !cell.settings.complexes.defaults.is_empty();
                self.verify(&tested, &["-q", &job.queue.name, "-pe", &name, &slots], may_be_meant, findings)?;
            }
        }
        Ok(())
    }

    /// Asks `qsub -w v`, which submits nothing. A refusal that `may_be_meant` is no fault.
    fn verify(&self, tested: &str, options: &[&str], may_be_meant: bool, findings: &mut Findings) -> Result<bool> {
        let command = self.client.command("qsub", &["-w", "v", "-b", "y"]).args(options).args(["true"]);
        let output = command.output(&*self.client.head)?;
        let said = [&output.stdout, &output.stderr].into_iter().flat_map(|text| text.lines()).collect_vec();
        // It refuses a caller below min_uid or min_gid, such as root, and yet says whether the job fits.
        let verdict = said.iter().find(|line| line.contains("verification: "));
        let accepted = output.status == 0 || verdict.is_some_and(|line| line.contains("verification: found"));
        let is_about_caller = |line: &&&str| line.contains("is lower than minimum");
        let reasons = said.iter().filter(|line| !is_about_caller(line)).join(" ");
        match said.iter().find(is_about_caller) {
            _ if accepted => findings.require(tested, None::<String>, ""),
            Some(line) if verdict.is_none() => findings.untested(tested, &format!("{line}; check as another manager")),
            _ if may_be_meant => {
                findings
                    .untested(tested, "a quota or a consumable's default keeps the caller's jobs smaller than that");
            }
            _ => findings.require(
                tested,
                Some(format!("`{command}` says: {reasons:.500}")),
                "see which default request (sge_request), JSV or quota refuses such a job",
            ),
        }
        Ok(accepted)
    }
}

/// Whether the site means the queue to refuse a plain job of whoever runs the check.
fn is_choosy(cell: &Cell<'_>, queue: &Queue, host: &Name) -> bool {
    let member = cell.layout.member(host);
    let is_set = |key: &&str| words(queue.value(key, &member)).next().is_some();
    ["user_lists", "projects"].iter().any(is_set) || cell.settings.complexes.all.iter().any(|it| it.resource.required)
}
