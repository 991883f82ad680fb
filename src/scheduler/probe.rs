//! The job of `gridtide launch --test`: one short script on one host.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{gridengine, slurm, torque};
use crate::config::{Config, Pool, SchedulerKind};
use crate::head::{Command, Head};
use crate::model::{JobId, Name};

pub(super) const NAME: &str = "gridtide-test";
/// Submits the job for root where Grid Engine refuses root's own.
pub(super) const STAND_IN: &str = "nobody";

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
    pub fn new(config: &'a Config, head: &'a dyn Head, pool: &Pool, host: &Name, user: Option<&str>) -> Self {
        let dialect = match config.scheduler.kind {
            SchedulerKind::Gridengine => gridengine::probe(pool, host, user),
            SchedulerKind::Slurm => slurm::probe(pool, host),
            SchedulerKind::Torque => torque::probe(pool, host),
        };
        Self { config, head, dialect }
    }

    /// Who submits the job, if not the caller. It fails if a refusal is certain, before a node is paid for.
    pub fn submitter<'u>(config: &Config, head: &Arc<dyn Head>, user: Option<&'u str>) -> Result<Option<&'u str>> {
        let id = |option| -> Result<u32> {
            let id = as_user(config, user, ["id", option]).text(&**head);
            Ok(id.context("the job could not be submitted as that user")?.trim().parse()?)
        };
        let uid = id("-u")?;
        let is_root = user.is_none() && uid == 0;
        match config.scheduler.kind {
            SchedulerKind::Torque if is_root => {
                bail!("Torque refuses root's jobs; name a user with --user, or root if acl_roots admits it")
            }
            SchedulerKind::Gridengine => match gridengine::refuses_jobs_of(config, head, uid, id("-g")?)? {
                Some(_) if is_root => Self::submitter(config, head, Some(STAND_IN)),
                Some(why) => {
                    bail!("the job would be refused: {why}; run this as root, and name an ordinary user with --user")
                }
                None => Ok(user),
            },
            _ => Ok(user),
        }
    }

    /// `words` are a program and its arguments. Another `user` takes root.
    pub fn submit(&self, words: &[String], user: Option<&str>) -> Result<JobId> {
        let script = format!("#!/bin/sh\nexec {}\n", shlex::try_join(words.iter().map(String::as_str))?);
        let command = as_user(self.config, user, self.dialect.submit.iter().map(String::as_str)).stdin(script);
        let answer = command.text(self.head)?;
        let number =
            answer.lines().find_map(|line| line.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok());
        number.map(JobId).with_context(|| format!("`{command}` named no job: {:.200}", answer.trim()))
    }

    pub fn cancel(&self, job: JobId) -> Result<()> {
        super::command(self.config.scheduler.kind, self.dialect.cancel, self.config.scheduler.timeout)
            .args([job.to_string()])
            .text(self.head)
            .map(drop)
    }
}

fn as_user<'w>(config: &Config, user: Option<&'w str>, words: impl IntoIterator<Item = &'w str>) -> Command {
    let mut line = user.into_iter().flat_map(|user| ["runuser", "-u", user, "--"]).chain(words);
    super::command(config.scheduler.kind, line.next().unwrap_or_default(), config.scheduler.timeout).args(line)
}
