//! The job of `gridtide launch --test`: one short script on one host.

use anyhow::{Context, Result};

use super::{gridengine, slurm, torque};
use crate::config::{Config, Pool, SchedulerKind};
use crate::head::{Command, Head};
use crate::model::{JobId, Name};

pub(super) const NAME: &str = "gridtide-test";

/// How one scheduler is asked.
pub(super) struct Dialect {
    /// Reads the script from its standard input, and starts its answer with the job's number.
    pub submit: Vec<String>,
    pub cancel: &'static str,
}

pub struct Probe<'a> {
    config: &'a Config,
    head: &'a dyn Head,
    dialect: Dialect,
}

impl<'a> Probe<'a> {
    pub fn new(config: &'a Config, head: &'a dyn Head, pool: &Pool, host: &Name) -> Self {
        let dialect = match config.scheduler.kind {
            SchedulerKind::Gridengine => gridengine::probe(pool, host),
            SchedulerKind::Slurm => slurm::probe(pool, host),
            SchedulerKind::Torque => torque::probe(pool, host),
        };
        Self { config, head, dialect }
    }

    /// `words` are a program and its arguments. Another `user` takes root.
    pub fn submit(&self, words: &[String], user: Option<&str>) -> Result<JobId> {
        let script = format!("#!/bin/sh\nexec {}\n", shlex::try_join(words.iter().map(String::as_str))?);
        let become_user = user.into_iter().flat_map(|user| ["runuser", "-u", user, "--"]);
        let mut line = become_user.chain(self.dialect.submit.iter().map(String::as_str));
        let command =
            Command::new(line.next().unwrap_or_default(), self.config.scheduler.timeout).args(line).stdin(script);
        let answer = command.text(self.head)?;
        let number =
            answer.lines().find_map(|line| line.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok());
        number.map(JobId).with_context(|| format!("`{command}` named no job: {:.200}", answer.trim()))
    }

    pub fn cancel(&self, job: JobId) -> Result<()> {
        Command::new(self.dialect.cancel, self.config.scheduler.timeout)
            .args([job.to_string()])
            .text(self.head)
            .map(drop)
    }
}
