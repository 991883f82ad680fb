//! How a test of a pool went.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::check::{describe, label};
use super::text::{clause, section, table};
use crate::model::{Findings, InstanceId, JobId, Name};

#[derive(Debug, Clone, Default, Serialize)]
pub struct TrialReport {
    pub pool: Name,
    pub instance_type: Name,
    pub instance: Option<InstanceId>,
    pub host: Option<Name>,
    pub job: Option<JobId>,
    pub stages: Vec<Milestone>,
    /// What was tried on EC2 beside the launch.
    pub findings: Findings,
    /// `None` if the test passed.
    pub failure: Option<String>,
    pub console: Option<String>,
    /// Why the node could not be removed at once.
    pub stays: Option<String>,
    /// The node was not removed, because it passed while its pool had outdated nodes.
    pub takes_over: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Milestone {
    pub stage: TrialStage,
    /// Since the test began.
    pub after_s: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, displaydoc::Display)]
#[serde(rename_all = "snake_case")]
pub enum TrialStage {
    /// the instance was launched
    Launched,
    /// the scheduler listed its host
    Registered,
    /// it was ready for jobs
    Joined,
    /// the job succeeded
    JobSucceeded,
    /// the node was gone
    Removed,
}

impl Display for TrialReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let node = self.instance.as_ref().map(|id| format!(" ({} {id})", self.host.as_deref().unwrap_or("instance")));
        write!(f, "The test of {} in pool {}{}", self.instance_type, self.pool, node.unwrap_or_default())?;
        match &self.failure {
            None => writeln!(f, " passed.")?,
            Some(failure) => writeln!(f, " failed: {}.", clause(failure))?,
        }
        let starts = [0.0].into_iter().chain(self.stages.iter().map(|reached| reached.after_s));
        let rows = self.stages.iter().zip(starts).map(|(Milestone { stage, after_s }, start)| {
            [format!("{after_s:.0}s"), format!("{:.0}s", after_s - start), stage.to_string()]
        });
        table(f, ["AFTER", "TOOK", "STAGE"], rows)?;
        let findings = self.findings.list.iter().flat_map(|it| {
            let text = format!(
                "{:8}  {}",
                label(&it.verdict).0,
                describe(&it.tested, &it.verdict).replace('\n', "\n            ")
            );
            text.lines().map(String::from).collect::<Vec<_>>()
        });
        section(f, "On EC2:", findings)?;
        section(f, "Its console output:", self.console.iter().flat_map(|text| text.lines()))?;
        if self.takes_over {
            writeln!(f, "\nThe node stays, to take over from the pool's outdated nodes.")?;
        }
        self.stays
            .as_ref()
            .map(clause)
            .map_or(Ok(()), |why| writeln!(f, "\nThe node stays for now, and `gridtide run` removes it later: {why}."))
    }
}
