//! `gridtide status`

use anyhow::Result;

use super::Global;
use super::output::Output;
use super::plan::Source;
use crate::report::StatusReport;

/// Show the pools, the nodes and why each is kept, the waiting jobs and the spending
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide status
  gridtide status --format json | jq .nodes")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let preview = self.source.preview(global)?;
        let last_tick = preview.memory.last_tick;
        preview.plan(|planned| self.output.show(&StatusReport::new(planned, last_tick)))
    }
}
