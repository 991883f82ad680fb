//! Slurm for `check`, `init`, `print` and `launch --test`.

use std::sync::Arc;

use anyhow::Result;

use super::client::{Client, without_meddling};
use crate::config::{Config, Pool};
use crate::head::{Command, Head};
use crate::model::{Findings, JobId, JobUsage, Name, Period, Shape, Span};
use crate::scheduler::dialect::Dialect;
use crate::scheduler::test_job::{self, JobCommands};
use crate::scheduler::{NodeNeeds, Scheduler, Survey};

pub struct SlurmDialect;

impl Dialect for SlurmDialect {
    fn connect(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Box<dyn Scheduler>> {
        super::connect(config, head)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["scontrol", "squeue"]
    }

    fn variables(&self) -> &'static [&'static str] {
        &["SLURM_CONF", "SLURM_CONF_SERVER"]
    }

    fn command(&self, program: &str, timeout: Span) -> Command {
        without_meddling(Command::new(program, timeout))
    }

    fn ping(&self, timeout: Span) -> Command {
        self.command("scontrol", timeout).args(["show", "config"])
    }

    fn user_data(&self) -> &'static str {
        include_str!("../../../deploy/user-data/slurm.sh")
    }

    fn node_needs(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<NodeNeeds> {
        super::node_needs::node_needs(config, head)
    }

    fn check(
        &self,
        config: &Arc<Config>,
        head: &Arc<dyn Head>,
        shapes: &[Shape],
        findings: &mut Findings,
    ) -> Result<()> {
        super::check(config, head, shapes, findings)
    }

    fn survey(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Survey> {
        super::survey(config, head)
    }

    fn setup_advice(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Option<String>> {
        super::setup_advice(config, head)
    }

    fn job_usage(&self, head: &Arc<dyn Head>, timeout: Span, job: JobId, period: Period) -> Result<Option<JobUsage>> {
        super::usage::of_job(&Client { head: head.clone(), timeout }, job, period)
    }

    fn accounting_is_private(&self, head: &Arc<dyn Head>, timeout: Span) -> Result<bool> {
        super::usage::is_private(&Client { head: head.clone(), timeout })
    }

    fn test_job(&self, pool: &Pool, host: &Name, _user: Option<&str>) -> JobCommands {
        let plain = [
            "sbatch",
            "--parsable",
            "-J",
            test_job::NAME,
            "-o",
            "/dev/null",
            "-D",
            "/tmp",
            "-w",
            host,
            "-p",
            &pool.queues.join(","),
        ]
        .map(String::from);
        let account = pool.projects.first().map(|account| format!("--account={account}"));
        let resource = pool.requires.as_ref().map(|name| match name.strip_prefix("gres/") {
            Some(gres) => format!("--gres={gres}:1"),
            None => format!("--constraint={name}"),
        });
        JobCommands { submit: plain.into_iter().chain(account).chain(resource).collect(), cancel: "scancel" }
    }
}
