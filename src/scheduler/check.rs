//! The scheduler's part of `gridtide check`. Every command here only reads.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::{gridengine, ping, slurm, torque};
use crate::config::{Config, SchedulerKind};
use crate::head::{Head, Probe};
use crate::model::{Findings, Shape};

/// What each dialect is tested for, in the same words.
pub(super) const RIGHTS: &str = "gridtide may add, close and delete hosts";
pub(super) const PACKING: &str = "jobs fill one node before the next, so that nodes fall idle";
pub(super) const ACCOUNTING: &str = "finished jobs can be read, to find black holes";
pub(super) const NO_SHAPES: &str = "it takes the instance types' sizes, which come from the cloud";

pub(super) fn accepts_jobs(pool: &str, queue: &str) -> String {
    format!("pool {pool}: {queue} accepts jobs at zero nodes")
}

/// `shapes` is empty if the cloud could not say what they are.
pub fn check(config: &Arc<Config>, head: &Arc<dyn Head>, shapes: &[Shape]) -> Findings {
    let (mut findings, kind) = (Findings::default(), config.scheduler.kind);
    let probe = Probe { head: &**head, timeout: config.scheduler.timeout };
    let (programs, check): (&[_], fn(_, _, _, &mut Findings) -> Result<()>) = match kind {
        SchedulerKind::Gridengine => (&["qconf", "qhost", "qstat", "qrstat", "qmod", "qdel"], gridengine::check),
        SchedulerKind::Slurm => (&["scontrol", "squeue"], slurm::check),
        SchedulerKind::Torque => (&["qmgr", "qstat", "pbsnodes", "qrerun", "qalter", "qdel"], torque::check),
    };
    let environment = match config.scheduler.ssh {
        Some(_) => "in scheduler.ssh.env",
        None => "in this shell, and for the service in /etc/gridtide/environment",
    };
    let fix = format!("set PATH {environment}, or correct scheduler.kind");
    if findings.test("its commands are installed", installed(probe, programs), &fix).is_none() {
        return findings;
    }
    let fix = format!("start it, or set the variables by which its commands find it {environment}");
    if findings.test("it answers", ping(kind, probe.head, probe.timeout), &fix).is_some()
        && let Err(error) = check(config, head, shapes, &mut findings)
    {
        let fix = "mend what the message names, and check again for the tests that follow";
        findings.require("its settings can be read, and suit the pools", Some(format!("{error:#}")), fix);
    }
    findings
}

pub(super) fn installed(probe: Probe<'_>, programs: &[&str]) -> Result<()> {
    let found: Vec<_> = programs.iter().map(|program| probe.find_program(program)).try_collect()?;
    let missing = programs.iter().zip(found).filter(|(_, path)| path.is_none()).map(|(program, _)| program).join(", ");
    anyhow::ensure!(missing.is_empty(), "not on PATH: {missing}");
    Ok(())
}
