//! The job of `gridtide launch --test`: one short script on one host.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::dialect;
use crate::config::{Config, Pool};
use crate::head::{Command, Head};
use crate::model::{JobId, Name};

pub(super) const NAME: &str = "gridtide-test";

/// How one scheduler is asked.
pub struct JobCommands {
    /// Reads the script from its standard input, and starts its answer with the job's number.
    pub submit: Vec<String>,
    pub cancel: &'static str,
}

/// Who is to submit the job.
pub struct Submitter<'a> {
    pub config: &'a Config,
    pub head: &'a Arc<dyn Head>,
    /// `None` is the caller.
    user: Option<&'a str>,
    pub uid: u32,
}

impl Submitter<'_> {
    /// Whether root calls, and has named no user.
    pub fn is_root(&self) -> bool {
        self.user.is_none() && self.uid == 0
    }

    pub fn gid(&self) -> Result<u32> {
        id(self.config, &**self.head, self.user, "-g")
    }
}

fn id(config: &Config, head: &dyn Head, user: Option<&str>, option: &str) -> Result<u32> {
    let id = as_user(config, user, ["id", option]).text(head);
    Ok(id
        .context(
            "the test job could not be submitted as that user; --user takes an existing user, and works only for root",
        )?
        .trim()
        .parse()?)
}

pub struct TestJob<'a> {
    config: &'a Config,
    head: &'a dyn Head,
    commands: JobCommands,
}

impl<'a> TestJob<'a> {
    pub fn new(config: &'a Config, head: &'a dyn Head, pool: &Pool, host: &Name, user: Option<&str>) -> Self {
        Self { config, head, commands: dialect(config.scheduler.kind).test_job(pool, host, user) }
    }

    /// Who submits the job, if not the caller. It fails if a refusal is certain, before a node is paid for.
    pub fn submitter<'u>(config: &Config, head: &Arc<dyn Head>, user: Option<&'u str>) -> Result<Option<&'u str>> {
        let submitter = Submitter { config, head, user, uid: id(config, &**head, user, "-u")? };
        match dialect(config.scheduler.kind).stand_in_for(&submitter)? {
            Some(stand_in) => Self::submitter(config, head, Some(stand_in)),
            None => Ok(user),
        }
    }

    /// `words` are a program and its arguments. Another `user` takes root.
    pub fn submit(&self, words: &[String], user: Option<&str>) -> Result<JobId> {
        let script = format!("#!/bin/sh\nexec {}\n", shlex::try_join(words.iter().map(String::as_str))?);
        let command = as_user(self.config, user, self.commands.submit.iter().map(String::as_str)).stdin(script);
        let answer = command.text(self.head)?;
        let number =
            answer.lines().find_map(|line| line.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok());
        number.map(JobId).with_context(|| format!("`{command}` printed no job number: {:.200}", answer.trim()))
    }

    pub fn cancel(&self, job: JobId) -> Result<()> {
        dialect(self.config.scheduler.kind)
            .command(self.commands.cancel, self.config.scheduler.timeout)
            .args([job.to_string()])
            .text(self.head)
            .map(drop)
    }
}

fn as_user<'w>(config: &Config, user: Option<&'w str>, words: impl IntoIterator<Item = &'w str>) -> Command {
    let mut line = user.into_iter().flat_map(|user| ["runuser", "-u", user, "--"]).chain(words);
    dialect(config.scheduler.kind).command(line.next().unwrap_or_default(), config.scheduler.timeout).args(line)
}
