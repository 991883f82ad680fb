//! The scheduler's part of `gridtide check`. Every command here only reads.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::dialect;
use crate::config::Config;
use crate::head::{Head, Probe};
use crate::model::{Findings, Shape};

/// What each dialect is tested for, in the same words.
pub(super) const RIGHTS: &str = "gridtide may add, close and delete hosts";
pub(super) const PACKING: &str = "jobs fill one node before the next, so that nodes fall idle";
pub(super) const ACCOUNTING: &str = "finished jobs can be read, to find black holes";
pub(super) const NO_SHAPES: &str =
    "this test needs the sizes of the instance types, and AWS could not be asked for them";

pub(super) fn accepts_jobs(pool: &str, queue: &str) -> String {
    format!("pool {pool}: {queue} accepts jobs at zero nodes")
}

/// `shapes` is empty if the cloud could not say what they are.
pub fn check(config: &Arc<Config>, head: &Arc<dyn Head>, shapes: &[Shape]) -> Findings {
    let (mut findings, dialect) = (Findings::default(), dialect(config.scheduler.kind));
    let probe = Probe { head: &**head, timeout: config.scheduler.timeout };
    let environment = match config.scheduler.ssh {
        Some(_) => "in scheduler.ssh.env",
        None => "in this shell, and for the service in /etc/gridtide/environment",
    };
    let fix = format!("set PATH {environment}, or correct scheduler.kind");
    if findings.test("the scheduler's commands are installed", installed(probe, dialect.programs()), &fix).is_none() {
        return findings;
    }
    let variables = dialect.variables().join(", ");
    let fix = format!("start the scheduler, or set the variables that its commands need {environment}: {variables}");
    if findings.test("the scheduler answers", dialect.ping(probe.timeout).text(probe.head), &fix).is_some()
        && let Err(error) = dialect.check(config, head, shapes, &mut findings)
    {
        let fix = "fix this and run `gridtide check` again, because the scheduler's other tests were skipped";
        findings.require("the scheduler's settings can be read, and suit the pools", Some(format!("{error:#}")), fix);
    }
    findings
}

pub(super) fn installed(probe: Probe<'_>, programs: &[&str]) -> Result<()> {
    let found: Vec<_> = programs.iter().map(|program| probe.find_program(program)).try_collect()?;
    let missing = programs.iter().zip(found).filter(|(_, path)| path.is_none()).map(|(program, _)| program).join(", ");
    anyhow::ensure!(missing.is_empty(), "these commands are not on PATH: {missing}");
    Ok(())
}
