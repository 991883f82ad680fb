//! What differs between schedulers and needs no connection, and the one place that tells them apart.

use std::sync::Arc;

use anyhow::Result;

use super::gridengine::Averages;
use super::test_job::{JobCommands, Submitter};
use super::{NodeNeeds, Scheduler, Survey, gridengine, slurm, torque};
use crate::config::{Config, Pool, SchedulerKind};
use crate::head::{Command, Head};
use crate::model::{Findings, JobId, JobUsage, Name, Period, Shape, Span, Time};

pub fn dialect(kind: SchedulerKind) -> &'static dyn Dialect {
    match kind {
        SchedulerKind::Gridengine => &gridengine::GridEngineDialect,
        SchedulerKind::Slurm => &slurm::SlurmDialect,
        SchedulerKind::Torque => &torque::TorqueDialect,
    }
}

/// Averages over the jobs that have ended since a time.
pub type ReadAverages = fn(&Arc<Config>, &Arc<dyn Head>, Time) -> Result<Averages>;

/// One kind of scheduler, as the commands around the tick need it. Nothing here changes the scheduler.
pub trait Dialect {
    /// The adapter that a tick works with. Nothing is run until it is used.
    fn connect(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Box<dyn Scheduler>>;

    /// The programs that a tick runs.
    fn programs(&self) -> &'static [&'static str];

    /// The environment variables by which those find the scheduler. None may hold a secret.
    fn variables(&self) -> &'static [&'static str];

    /// A command that means the local cluster, whatever the caller's environment says.
    fn command(&self, program: &str, timeout: Span) -> Command {
        Command::new(program, timeout)
    }

    /// A command that succeeds only if a scheduler of this kind answers.
    fn ping(&self, timeout: Span) -> Command;

    /// The template of the script by which a node joins.
    fn user_data(&self) -> &'static str;

    /// For `print node-image`.
    fn node_needs(&self, _config: &Arc<Config>, _head: &Arc<dyn Head>) -> Result<NodeNeeds> {
        anyhow::bail!(
            "Debian and Ubuntu have no packages of this scheduler; make the image by hand, as node-image.md says"
        )
    }

    /// For `check`, once the scheduler has answered. `shapes` is empty if the cloud could not be read.
    fn check(
        &self,
        config: &Arc<Config>,
        head: &Arc<dyn Head>,
        shapes: &[Shape],
        findings: &mut Findings,
    ) -> Result<()>;

    /// For `init`.
    fn survey(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Survey>;

    /// All that must change in the scheduler's own configuration for these pools, as one instruction.
    fn setup_advice(&self, _config: &Arc<Config>, _head: &Arc<dyn Head>) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether it is installed without any queue, and `setup_advice` says how to create them.
    fn starts_without_queues(&self) -> bool {
        false
    }

    /// For `launch --test`: how `user` submits a job that runs on `host`.
    fn test_job(&self, pool: &Pool, host: &Name, user: Option<&str>) -> JobCommands;

    /// Another user to submit that job, if the scheduler would refuse this one's. It fails if none can.
    fn stand_in_for(&self, _submitter: &Submitter<'_>) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// For `cost JOB`: what the job that ran in `period` used, where the scheduler's exits do not say.
    fn job_usage(&self, _head: &Arc<dyn Head>, _timeout: Span, _job: JobId, _: Period) -> Result<Option<JobUsage>> {
        Ok(None)
    }

    /// Whether the accounting hides other users' finished jobs, whatever the queue shows.
    fn accounting_is_private(&self, _head: &Arc<dyn Head>, _timeout: Span) -> Result<bool> {
        Ok(false)
    }

    /// For `loadbalance --dump-stats`, if the scheduler has StarCluster's statistics.
    fn averages(&self) -> Option<ReadAverages> {
        None
    }
}
