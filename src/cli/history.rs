//! `gridtide history`

use anyhow::Result;

use super::Global;
use super::output::Output;
use crate::report::HistoryReport;

/// Show past actions with their reasons and outcomes
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide history --last 20
  gridtide history ip-10-0-3-17          why did that node go?")]
pub struct Args {
    /// Show only the actions on this host or instance
    host: Option<String>,
    /// Show only the latest N entries
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let entries = global.wiring()?.store().history()?;
        self.output.show(&HistoryReport::new(entries, self.host.as_deref(), self.last))
    }
}
