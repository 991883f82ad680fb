//! Up to 22.05.8, backfill remembers the nodes that it has planned by their place in slurmctld's table,
//! and its next pass crashes if such a place has become empty. This tells when a node may be among them.

use anyhow::{Context, Result};

use super::client::Client;
use super::node::Node;
use super::settings::Settings;
use crate::model::{Span, Time};

/// What `sdiag` says. All times are slurmctld's.
pub struct Backfill {
    now: Time,
    under_way: bool,
    /// The start of the last pass that had jobs to look at. Every pass begins by forgetting the old plan.
    last_pass: Time,
    /// A pass without jobs leaves no trace, but follows any change within this time.
    longest_gap: Span,
}

impl Backfill {
    /// It must be read after the nodes in question were drained, and before they are listed.
    pub fn read(client: &Client, settings: &Settings) -> Result<Option<Self>> {
        if !settings.crashes_on_planned_nodes() {
            return Ok(None);
        }
        let text = client.text("sdiag", &[])?;
        let time = |label: &str| {
            let line = text.lines().find(|line| line.trim_start().starts_with(label))?;
            Some(Time::from_unix(line.rsplit_once('(')?.1.trim_end().strip_suffix(')')?.parse().ok()?))
        };
        let heading = text.lines().find(|line| line.starts_with("Backfilling stats"));
        Ok(Some(Self {
            now: time("sdiag output at").context("`sdiag` does not give the time")?,
            under_way: heading.context("`sdiag` does not tell of backfill")?.contains("in the middle"),
            last_pass: time("Last cycle when").unwrap_or_default(),
            longest_gap: settings.longest_backfill_gap,
        }))
    }

    /// `node` is out of service, so no later pass plans it.
    pub fn may_remember(&self, node: &Node) -> bool {
        // The flag can stick for good after a restart, so it is believed only until the next pass.
        let no_pass_since = self.last_pass <= node.stopped_at;
        let flagged = node.is("PLANNED") && no_pass_since && self.now - node.stopped_at <= self.longest_gap;
        // A pass hides the flag, and goes on with the nodes that were in service when it began.
        let hidden = self.under_way && no_pass_since;
        // Backfill plans a drained node too, if it is to return from a reboot.
        flagged || hidden || node.awaits_reboot()
    }

    /// Whether it remembers any place at all.
    pub fn has_plan(&self, nodes: &[Node]) -> bool {
        self.now - self.last_pass <= self.longest_gap && nodes.iter().any(|node| node.is("PLANNED"))
    }
}
