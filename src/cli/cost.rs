//! `gridtide cost`

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chrono_tz::Tz;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::output::stream;
use super::when::When;
use super::{Global, users, zone};
use crate::config::{Config, ConfigError};
use crate::control::{Clock, FileStore, Store, SystemClock};
use crate::head::{Accounts, Head};
use crate::model::{JobId, LedgerMemory, Name, Time};
use crate::plan::cost::{By, Cost, Question, Tally};
use crate::report::{Answer, CostReport, Provenance, with_times_in};
use crate::scheduler::dialect;

/// Show who spent what, or what one job cost
///
/// Each node's cost is split among its jobs by their share of it. It needs neither the scheduler nor AWS.
/// An ordinary user on the head node gets the answer from the daemon.
#[derive(Debug, Clone, Serialize, Deserialize, clap::Args)]
#[command(after_help = "Examples:
  gridtide cost                          this month, by user
  gridtide cost --since 7d --by account
  gridtide cost --since 2026-03-01 --until 2026-03-31 --spread --format csv
  gridtide cost 4711")]
pub struct Args {
    /// Show this job's cost, and what it asked for beside what it used
    #[arg(conflicts_with = "by", value_parser = job)]
    job: Option<JobId>,
    /// From this date, or this long ago, such as 7d [default: the start of the month, or for a job any time]
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,
    /// Up to and including this date, or until this long ago
    #[arg(long, value_name = "WHEN")]
    until: Option<When>,
    /// What each row stands for
    #[arg(long, value_enum, default_value = "user")]
    by: By,
    /// Charge boots, idle time and unused room to the jobs, in place of rows of their own
    #[arg(long)]
    spread: bool,
    /// The output format
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Csv,
}

/// An array's task, as in `12_3` or `12.3`, stands for the array.
fn job(text: &str) -> Result<JobId, &'static str> {
    let number = text.trim().split(['.', '_', '[']).next().and_then(|number| number.parse().ok());
    number.map(JobId).ok_or("write a job's number; for a user's cost, use --by user")
}

/// Where the figures are: the written pages, and those that the state still holds.
pub struct Books<'a> {
    pub config: &'a Config,
    pub head: &'a Arc<dyn Head>,
    pub open: &'a LedgerMemory,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let (now, zone) = (SystemClock.now(), zone::of_reader());
        let question = self.question(now, zone)?;
        let cost = users::ask_or(global, users::Question::Cost(self.clone()), |wiring| {
            let mut store = wiring.store();
            ensure!(store.can_read_state(), "only gridtide's own user can read the ledger");
            let open = &store.load(false)?.unwrap_or_default().ledger;
            Books { config: &wiring.config, head: &wiring.head, open }.add_up(question, None, now)
        })?;
        cost.map_or(Ok(()), |cost| stream(|out| self.write(&cost, None, zone, out)))
    }

    pub fn question(&self, now: Time, zone: Tz) -> Result<Question> {
        let this_month = chrono::Datelike::with_day(&now.utc().with_timezone(&zone).date_naive(), 1).map(When::Date);
        let by_default = this_month.filter(|_| self.job.is_none() && self.until.is_none());
        let since = self.since.or(by_default).and_then(|since| since.start(now, zone));
        let until = self.until.and_then(|until| until.end(now, zone));
        ensure!(since < until || until.is_none(), ConfigError("--since is later than --until; swap them".into()));
        let by = if self.job.is_some() { By::Job } else { self.by };
        Ok(Question { by, since, until, spread: self.spread, job: self.job, zone })
    }

    /// CSV has no place for the `provenance`.
    pub fn is_csv(&self) -> bool {
        self.format == Format::Csv
    }

    pub fn write(&self, cost: &Cost, provenance: Option<Provenance>, zone: Tz, out: &mut impl Write) -> io::Result<()> {
        match (self.format, provenance) {
            (Format::Csv, _) => return CostReport(cost).write_csv(out),
            (Format::Text, None) => return CostReport(cost).write_text(out, zone),
            (Format::Text, Some(provenance)) => {
                CostReport(cost).write_text(out, zone)?;
                write!(out, "\n{}", with_times_in(&provenance.to_string(), zone))?;
            }
            (Format::Json, None) => serde_json::to_writer_pretty(&mut *out, cost)?,
            (Format::Json, Some(provenance)) => {
                serde_json::to_writer_pretty(&mut *out, &Answer { provenance, report: cost })?;
            }
        }
        writeln!(out)
    }
}

impl Books<'_> {
    /// With a `user`, for that one's jobs alone.
    pub fn add_up(&self, question: Question, user: Option<Name>, now: Time) -> Result<Cost> {
        let Self { config, head, open } = *self;
        let whose = if user.is_some() { " of yours" } else { "" };
        let mut tally = Tally::new(question).only_of(user);
        // No page that is later than the state: what that books is still open in the state.
        let read = FileStore::new(head.clone(), config.state_dir.clone()).ledger().read(question.since, |page| {
            if open.kept_at.is_none_or(|last_tick| page.at <= last_tick) {
                tally.add(page);
            }
        });
        read.context("cannot read the ledger")?;
        match question.by {
            By::Group => tally.add_open(&self.with_groups(), now),
            _ => tally.add_open(open, now),
        }
        // Running nodes are known only up to the last tick.
        let mut cost = tally.finish(open.kept_at.filter(|_| !open.nodes.is_empty()).unwrap_or(now));
        if let Some(job) = question.job {
            let unknown =
                || format!("the ledger has no job {job}{whose}; it holds only those that ran on gridtide's nodes");
            let facts = cost.job.as_mut().with_context(unknown)?;
            match dialect(config.scheduler.kind).job_usage(head, config.scheduler.timeout, job, facts.period) {
                Ok(used) => facts.used = used.unwrap_or(facts.used),
                Err(error) => tracing::warn!("cannot tell what job {job} used: {error:#}"),
            }
        }
        Ok(cost)
    }

    /// Grid Engine names a job's group only once it has ended, so until then the owner's primary one stands in.
    fn with_groups(&self) -> LedgerMemory {
        let mut open = self.open.clone();
        let lacking = open.tasks.iter_mut().map(|task| &mut task.record).filter(|it| it.group.is_none()).collect_vec();
        let users = lacking.iter().map(|record| record.user.clone()).unique().collect_vec();
        let accounts = Accounts { head: &**self.head, timeout: self.config.scheduler.timeout };
        let groups = accounts.primary_groups(&users).unwrap_or_default();
        lacking.into_iter().for_each(|record| record.group = groups.get(&record.user).cloned());
        open
    }
}
