//! `gridtide history`

use anyhow::Result;

use super::output::Output;
use super::when::When;
use super::{Global, zone};
use crate::control::{Clock, SystemClock};
use crate::report::{HistoryReport, story};

/// Show past actions with their reasons and outcomes
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide history --last 20
  gridtide history --since 2h
  gridtide history ip-10-0-3-17          why did that node go?")]
pub struct Args {
    /// Show only the actions on this host or instance
    host: Option<String>,
    /// Show only the actions since this date or time, or since this long ago, such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,
    /// Show only the latest N entries
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let store = global.wiring()?.store();
        let entries = match &self.host {
            None => store.history(self.last.unwrap_or(usize::MAX), |_| true)?,
            Some(subject) => story(subject, |wanted| store.history(usize::MAX, wanted))?,
        };
        let since = self.since.and_then(|since| since.start(SystemClock.now(), zone::of_reader()));
        self.output.show(&HistoryReport::new(entries, None, self.last).since(since))
    }
}
