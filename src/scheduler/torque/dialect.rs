//! Torque for `check`, `init`, `print` and `launch --test`.

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::config::{Config, Pool};
use crate::head::{Command, Head};
use crate::model::{Findings, Name, Shape, Span};
use crate::scheduler::dialect::Dialect;
use crate::scheduler::test_job::{self, JobCommands, Submitter};
use crate::scheduler::{Scheduler, Survey};

pub struct TorqueDialect;

impl Dialect for TorqueDialect {
    fn connect(&self, config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Box<dyn Scheduler>> {
        super::connect(config, head)
    }

    fn programs(&self) -> &'static [&'static str] {
        &["qmgr", "qstat", "pbsnodes", "qrerun", "qalter", "qdel"]
    }

    fn variables(&self) -> &'static [&'static str] {
        &["PBS_HOME", "PBS_DEFAULT", "MOABHOMEDIR"]
    }

    fn ping(&self, timeout: Span) -> Command {
        self.command("qmgr", timeout).args(["-c", "print server"])
    }

    fn user_data(&self) -> &'static str {
        include_str!("../../../deploy/user-data/torque.sh")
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

    fn test_job(&self, pool: &Pool, host: &Name, _user: Option<&str>) -> JobCommands {
        let (queue, nodes) = (pool.queues.first().map_or("", Name::as_str), format!("nodes={host}"));
        let submit = ["qsub", "-N", test_job::NAME, "-o", "/dev/null", "-j", "oe", "-q", queue, "-l", &nodes];
        JobCommands { submit: submit.map(String::from).into(), cancel: "qdel" }
    }

    fn stand_in_for(&self, submitter: &Submitter<'_>) -> Result<Option<&'static str>> {
        ensure!(
            !submitter.is_root(),
            "Torque refuses root's jobs; name an ordinary user with --user, or give --user root if the server's acl_roots allows that"
        );
        Ok(None)
    }
}
