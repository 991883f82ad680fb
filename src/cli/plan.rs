//! `gridtide plan`

use std::path::PathBuf;

use anyhow::Result;

use super::Global;
use super::output::Output;
use crate::control::Preview;
use crate::report::PlanReport;

/// Show what a tick would do, and why, without changing anything
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide plan
  gridtide plan --save snapshot.json     keep what it saw, for a bug report
  gridtide plan --from snapshot.json     plan that again, on any machine")]
pub struct Args {
    /// Also write all that the plan is made from to a file
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    save: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

/// Where a command that changes nothing gets its view of the cluster.
#[derive(Debug, clap::Args)]
pub struct Source {
    /// Work offline from a file of `plan --save`, with the configuration saved in it
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Source {
    pub fn preview(&self, global: &Global) -> Result<Preview> {
        match &self.from {
            Some(path) => Preview::load(path),
            None => global.wiring()?.preview(),
        }
    }
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let preview = self.source.preview(global)?;
        if let Some(path) = &self.save {
            preview.save(path)?;
        }
        preview.plan(|planned| self.output.show(&PlanReport(planned.plan)))
    }
}
