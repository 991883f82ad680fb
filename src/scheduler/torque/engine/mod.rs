//! What only Maui or Moab knows: caps, holds, reservations, and its own view of nodes and jobs.
//!
//! Jobs and nodes themselves always come from Torque. Maui's lists are cut short without an error,
//! and are stale while pbs_server is down.

pub(super) mod caps;
pub(super) mod holds;
pub(super) mod reservations;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

pub use holds::{Verdict, Verdicts};
pub use reservations::Bookings;

use super::client::{Client, word};
use super::nodes::Node;
use crate::config::PolicyEngine;
use crate::model::{Cluster, Facet, JobId, LimitSet, Name, Reservation, Time};

/// The jobs that Maui holds unless it was built with a larger `MMAX_JOB`.
pub const USUAL_WINDOW: u32 = 4095;
/// Keeps an expression for `releasehold` within Maui's buffer of 1,024 bytes.
const JOBS_PER_RELEASE: usize = 20;

pub struct Engine<'a> {
    pub client: &'a Client,
    pub kind: PolicyEngine,
}

impl Engine<'_> {
    /// Its clients may print an error and exit 0. `heading` starts a line of every whole answer.
    fn run(&self, program: &str, args: &[&str], headings: &[&str]) -> Result<String> {
        let command = self.client.command(program).args(args);
        let output = command.output(&*self.client.head)?;
        let lines = || output.stdout.lines().chain(output.stderr.lines());
        if output.status != 0 || lines().any(|line| line.starts_with("ERROR")) {
            return Err(command.failure(&output));
        }
        let whole = headings.is_empty() || headings.iter().any(|heading| output.stdout.contains(heading));
        ensure!(whole, "`{command}` gave an answer that is cut short or not known: {}", output.message());
        Ok(output.stdout)
    }

    fn diagnose(&self, args: &[&str], headings: &[&str]) -> Result<String> {
        self.run(if self.kind == PolicyEngine::Moab { "mdiag" } else { "diagnose" }, args, headings)
    }

    /// Its configuration, a setting to a line.
    pub fn settings(&self) -> Result<String> {
        self.run("showconfig", &["-v"], &["RMPOLLINTERVAL"])
    }

    /// Whether every job gets its nodes to itself.
    pub fn keeps_jobs_apart(&self) -> Result<bool> {
        Ok(self.kind != PolicyEngine::Builtin && is_exclusive(setting(&self.settings()?, "NODEACCESSPOLICY")))
    }

    pub fn limits(&self) -> Result<Vec<LimitSet>> {
        let mut limits = Vec::new();
        if self.kind != PolicyEngine::Builtin {
            for (option, facet) in
                [("-g", Facet::Group), ("-u", Facet::User), ("-a", Facet::Project), ("-c", Facet::Queue)]
            {
                limits.extend(caps::parse(&self.diagnose(&[option], &["Name "])?, facet));
            }
        }
        Ok(limits)
    }

    pub fn verdicts(&self) -> Result<Verdicts> {
        Ok(match self.kind {
            PolicyEngine::Maui => holds::of_maui(&self.diagnose(&["-q", "-l", "HARD"], &["blocked jobs"])?),
            PolicyEngine::Moab => holds::of_moab(&self.run("showq", &[], &["blocked job"])?),
            PolicyEngine::Builtin => Verdicts::default(),
        })
    }

    fn reserved(&self) -> Result<Vec<reservations::Row>> {
        if self.kind == PolicyEngine::Builtin {
            return Ok(Vec::new());
        }
        reservations::rows(&self.run("showres", &["-n"], &["nodes reserved", "node reserved"])?)
    }

    /// What it holds for the waiting jobs of `cluster`. A tick does without them: they keep no node,
    /// and they move as soon as one joins.
    pub fn promises(&self, cluster: &Cluster, now: Time) -> Result<Vec<Reservation>> {
        Ok(reservations::promises(&self.reserved()?, cluster, now))
    }

    pub fn bookings(&self, nodes: &[Node], now: Time) -> Result<Bookings> {
        let rows = self.reserved()?;
        let names: Vec<&Name> = rows.iter().filter(|row| !row.for_job).map(|row| &row.name).unique().collect();
        let mut details = reservations::Details::default();
        if !names.is_empty() {
            details = reservations::details(&self.diagnose(&["-r"], &["Diagnosing Reservations"])?);
        }
        // Every running job has a reservation too, and many of them push others off the list.
        for name in names {
            if !details.contains_key(name) {
                details.extend(reservations::details(&self.diagnose(&["-r", word(name)?], &[])?));
            }
        }
        Ok(Bookings::new(&rows, &details, nodes, now))
    }

    /// Those of `closed` that it still counts as available. Maui would go on sending jobs to such a
    /// node after it is deleted.
    pub fn still_in_use<'n>(&self, closed: &[&'n str]) -> Result<FxHashSet<&'n str>> {
        let mut in_use = FxHashSet::default();
        if closed.is_empty() || self.kind == PolicyEngine::Builtin {
            return Ok(in_use);
        }
        // Without -v, Maui cuts names at 20 letters.
        let options: &[&str] = if self.kind == PolicyEngine::Maui { &["-n", "-v"] } else { &["-n"] };
        let table = self.diagnose(options, &["Total Nodes"])?;
        let (states, truncated) = (node_states(&table), table.contains("truncated"));
        for &name in closed {
            let drained = match states.get(name) {
                None if truncated => {
                    let own = self.diagnose(&[options, &[word(name)?]].concat(), &["Total Nodes"])?;
                    node_states(&own).get(name).copied()
                }
                drained => drained.copied(),
            };
            if drained == Some(false) {
                in_use.insert(name);
            }
        }
        Ok(in_use)
    }

    /// How many jobs it can hold, if that is known. `shown` is how many Torque offers it.
    pub fn window(&self, shown: u32) -> Result<Option<u32>> {
        if self.kind != PolicyEngine::Maui {
            return Ok(None);
        }
        if shown <= USUAL_WINDOW {
            return Ok(Some(USUAL_WINDOW));
        }
        let table = self.diagnose(&["-j"], &["Total Jobs:"])?;
        let total = table.rsplit("Total Jobs:").next().and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        let held: u32 = total.context("`diagnose -j` gave no total")?;
        Ok((held < shown).then_some(held.max(USUAL_WINDOW)))
    }

    /// Lifts the deferral of those tasks of `jobs` that have no other hold.
    pub fn release(&self, jobs: &[JobId]) -> Result<()> {
        if self.kind == PolicyEngine::Builtin {
            // Setting it starts a cycle.
            if self.client.server()?.settings.is("scheduling") {
                self.client.qmgr("set server scheduling = True")?;
            }
            return Ok(());
        }
        let (jobs, verdicts): (FxHashSet<_>, _) = (jobs.iter().collect(), self.verdicts()?);
        let deferred =
            verdicts.iter().filter(|(task, verdict)| **verdict == Verdict::Deferred && jobs.contains(&task.job));
        let tasks: Vec<String> = deferred.map(|(task, _)| task).sorted().map(ToString::to_string).collect();
        if self.kind == PolicyEngine::Moab {
            return tasks.iter().try_for_each(|task| self.run("mjobctl", &["-u", "defer", task], &[]).map(drop));
        }
        tasks.chunks(JOBS_PER_RELEASE).try_for_each(|tasks| {
            let expression = format!("^({})$", tasks.join("|").replace('[', "\\[").replace(']', "\\]"));
            self.run("releasehold", &["-a", &expression], &["holds adjusted"]).map(drop)
        })
    }
}

/// A value of `showconfig`, which writes a partition's settings as `NAME[0]`.
pub fn setting<'a>(settings: &'a str, key: &str) -> &'a str {
    let mut lines = settings.lines().filter_map(|line| line.split_once(char::is_whitespace));
    lines.find(|(name, _)| name.trim_end_matches("[0]") == key).map_or("", |(_, value)| value.trim())
}

/// Whether a node access policy keeps a job's nodes from other jobs.
pub fn is_exclusive(policy: &str) -> bool {
    ["singlejob", "singletask"].iter().any(|known| policy.eq_ignore_ascii_case(known))
}

/// Whether each node of the table is out of use.
fn node_states(table: &str) -> rustc_hash::FxHashMap<&str, bool> {
    let rows = table.lines().filter_map(|line| line.split_whitespace().next_tuple());
    rows.map(|(name, state)| (name, matches!(state, "Drained" | "Down"))).collect()
}
