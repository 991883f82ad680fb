//! Grid Engine for `check`, `init`, `print` and `launch --test`.

use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::config::{Config, Pool};
use crate::head::{Command, Head};
use crate::model::{Findings, Name, Shape, Span};
use crate::scheduler::dialect::{Dialect, ReadAverages};
use crate::scheduler::test_job::{self, JobCommands, Submitter};
use crate::scheduler::{NodeNeeds, Scheduler, Survey};

/// Submits the test job for root where Grid Engine refuses root's own.
const STAND_IN: &str = "nobody";

pub struct GridEngineDialect;

impl Dialect for GridEngineDialect {
    fn connect(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Box<dyn Scheduler>> {
        super::connect(config, head)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["qconf", "qhost", "qstat", "qrstat", "qmod", "qdel"]
    }

    fn variables(&self) -> &'static [&'static str] {
        &["SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_EXECD_PORT"]
    }

    fn ping(&self, timeout: Span) -> Command {
        self.command("qconf", timeout).args(["-sm"])
    }

    fn user_data(&self) -> &'static str {
        include_str!("../../../deploy/user-data/gridengine.sh")
    }

    fn node_needs(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<NodeNeeds> {
        super::node_needs::node_needs(config, head)
    }

    fn check(
        &self,
        config: &Arc<Config>,
        head: &Arc<dyn Head>,
        shapes: &[Shape],
        findings: &mut Findings,
    ) -> Result<()> {
        super::check(config, head, shapes, findings)
    }

    fn survey(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Survey> {
        super::survey(config, head)
    }

    fn setup_advice(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Option<String>> {
        super::setup_advice(config, head)
    }

    fn starts_without_queues(&self) -> bool {
        true
    }

    fn test_job(&self, pool: &Pool, host: &Name, user: Option<&str>) -> JobCommands {
        let queues = pool.queues.iter().map(|queue| format!("{queue}@{host}")).join(",");
        let plain =
            ["qsub", "-terse", "-N", test_job::NAME, "-S", "/bin/sh", "-o", "/dev/null", "-j", "y", "-q", &queues];
        let project = pool.projects.first().map(|project| ["-P".into(), project.to_string()]);
        let resource = pool.requires.as_ref().map(|resource| ["-l".into(), format!("{resource}=1")]);
        // A job starts in its owner's home directory, and this one has none.
        let directory = (user == Some(STAND_IN)).then(|| ["-wd".into(), "/".into()]);
        let options = [project, resource, directory].into_iter().flatten().flatten();
        JobCommands { submit: plain.map(String::from).into_iter().chain(options).collect(), cancel: "qdel" }
    }

    fn stand_in_for(&self, submitter: &Submitter<'_>) -> Result<Option<&'static str>> {
        match super::refuses_jobs_of(submitter.config, submitter.head, submitter.uid, submitter.gid()?)? {
            Some(_) if submitter.is_root() => Ok(Some(STAND_IN)),
            Some(why) => {
                bail!("the test job would be refused: {why}; run this as root, and name an ordinary user with --user")
            }
            None => Ok(None),
        }
    }

    fn averages(&self) -> Option<ReadAverages> {
        Some(super::averages)
    }
}
