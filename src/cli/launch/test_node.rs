//! `gridtide launch POOL --test`. It leaves an operator request for one node and watches. Whenever no other
//! controller holds the lock it also does the ticks, for that node alone.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;

use super::{cloud_checks, no_such_type};
use crate::cli::Wiring;
use crate::cli::output::Output;
use crate::cloud;
use crate::config::Pool;
use crate::control::{Clock, Daemon, Mode, Request, SystemClock};
use crate::model::{
    Block, Cause, Ending, Goal, InstanceId, Name, NodeReport, OperatorAction, OperatorRequest, Reason, Span, Stage,
    Time,
};
use crate::plan::{Explanation, Planned};
use crate::report::{CheckReport, HistoryReport, Milestone, TickLog, TrialReport, TrialStage, bug_report};
use crate::scheduler::{self, TestJob};

const LONGEST_INTERVAL: Span = Span::seconds(5);
/// For the daemon to take up a request, or a node to be removed, beyond a few of its ticks.
const SLACK: Span = Span::minutes(2);

#[derive(Debug, clap::Args)]
#[group(id = "of_test", multiple = true, conflicts_with = "nodes")]
#[command(next_help_heading = "Options of --test")]
pub struct Args {
    /// Submit the job as this user; only root may [default: you, or the user `nobody` if Grid Engine refuses root]
    #[arg(long)]
    user: Option<String>,
    /// Fail the test if the job has not ended this long after it was submitted
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    timeout: Span,
    /// Also write a report without secrets to this file, to attach to a bug
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The command that the job runs
    #[arg(last = true, default_value = "true")]
    command: Vec<String>,
}

impl Args {
    pub fn execute(
        mut self,
        wiring: &Wiring,
        pool: &Pool,
        instance_type: Option<&Name>,
        output: &Output,
    ) -> Result<()> {
        let instance_type = instance_type.or(pool.names().next()).cloned().unwrap_or_default();
        let cannot_write = |path: &Path| format!("cannot write the report to {}", path.display());
        if let Some(path) = &self.report {
            // A path that is wrong must not cost a node.
            std::fs::write(path, "").with_context(|| cannot_write(path))?;
        }
        let mut report = TrialReport { pool: pool.name.clone(), instance_type, ..Default::default() };
        let mut check = None;
        let ran = self.run(wiring, pool, &mut report, &mut check);
        match &ran {
            Ok(()) => output.show(&report)?,
            Err(error) => report.failure = Some(format!("{error:#}")),
        }
        if let Some(path) = &self.report {
            let typed = self.command.iter().skip(1).chain(&self.user).cloned().collect_vec();
            let text = bug_report(&wiring.config, pool, &report, &check.unwrap_or_else(|| check_cloud(wiring)), &typed);
            std::fs::write(path, text).with_context(|| cannot_write(path))?;
        }
        ran?;
        ensure!(report.failure.is_none(), "the test failed");
        Ok(())
    }

    /// An error is something that kept the test from being made.
    fn run(
        &mut self,
        wiring: &Wiring,
        pool: &Pool,
        report: &mut TrialReport,
        check: &mut Option<CheckReport>,
    ) -> Result<()> {
        // A cluster that cannot be read fails the test before a node is requested.
        let shapes = wiring.preview()?.snapshot.shapes;
        let is_wanted = |name: &Name| report.instance_type.is_empty() || *name == report.instance_type;
        let own = shapes.iter().filter(|it| it.pool == pool.name && !it.left_out && is_wanted(&it.instance_type));
        let cheapest = own.min_by_key(|shape| (shape.price.map(f64::to_bits), shape.hardware.vcpus));
        report.instance_type = cheapest.ok_or_else(|| no_such_type(pool))?.instance_type.clone();
        self.user = TestJob::submitter(&wiring.config, &wiring.head, self.user.as_deref())?.map(String::from);
        let trial = OperatorAction::Trial { pool: pool.name.clone(), instance_type: report.instance_type.clone() };
        let (request, daemon, log) = (wiring.sign(trial, None), Daemon::start()?, TickLog::default());
        let mut test = Test { wiring, pool, request, daemon, log, report, saw_outdated_nodes: false };
        wiring.store().request(&test.request)?;
        let outcome = test.boot().and_then(|host| test.run_job(&host, self));
        test.report.failure = outcome.err().map(|error| format!("{error:#}"));
        if let Some(id) = test.report.instance.clone() {
            cloud_checks::while_it_runs(wiring, &id, &mut test.report.findings);
            // Some permissions can be tested only while a node runs.
            *check = self.report.is_some().then(|| check_cloud(wiring));
            let has_passed = test.report.failure.is_none() && !test.report.findings.any_failed();
            test.report.takes_over = has_passed && test.saw_outdated_nodes;
            if !test.report.takes_over {
                test.report.stays = test.remove(&id).err().map(|error| format!("{error:#}"));
            }
            let stays = test.report.takes_over || test.report.stays.is_some();
            cloud_checks::after_its_removal(wiring, &id, stays, &mut test.report.findings);
        }
        if test.report.findings.any_failed() {
            test.report.failure.get_or_insert("EC2 did not do all that gridtide relies on".into());
        }
        wiring.store().withdraw(&test.request.kind).map(drop)
    }
}

fn check_cloud(wiring: &Wiring) -> CheckReport {
    let mut report = CheckReport::default();
    report.add("cloud", crate::cli::check::of_cloud(&wiring.config, &wiring.lists));
    report
}

struct Test<'a> {
    wiring: &'a Wiring,
    pool: &'a Pool,
    request: OperatorRequest,
    daemon: Daemon,
    log: TickLog,
    report: &'a mut TrialReport,
    saw_outdated_nodes: bool,
}

/// What one look at the cluster shows of the test.
struct View {
    node: Option<NodeReport>,
    /// Why no node can be launched.
    obstacle: Option<Name>,
    /// Why the job waits, while it does.
    cause: Option<Cause>,
}

impl Test<'_> {
    fn boot(&mut self) -> Result<Name> {
        let late = self.in_a_while(self.wiring.config.cloud.listing_lag);
        loop {
            let View { node, obstacle, .. } = self.look()?;
            let Some(node) = node else {
                if let Some(instance) = &self.report.instance {
                    let journal = HistoryReport::new(self.wiring.store().latest_history()?, Some(&instance.0), None);
                    let why = journal.why_removed().unwrap_or("the instance ended before it joined the scheduler");
                    return Err(self.with_console(anyhow!("{why}")));
                }
                obstacle.map_or(Ok(()), |why| Err(anyhow!("no node can be launched: {why}")))?;
                ensure!(
                    SystemClock.now() < late,
                    "the running gridtide launched no node; if pool {} is new in the configuration, reload the daemon",
                    self.pool.name
                );
                continue;
            };
            self.reach(TrialStage::Launched);
            self.report.host.clone_from(&node.host);
            if matches!(node.stage, Stage::Joining | Stage::Ready) {
                self.reach(TrialStage::Registered);
            }
            match (node.reasons.last(), node.host) {
                (_, Some(host)) if node.stage == Stage::Ready => {
                    self.reach(TrialStage::Joined);
                    return Ok(host);
                }
                (Some(Reason::Booting { .. } | Reason::NotListed) | None, _) => {}
                (Some(must_go), _) => return Err(self.with_console(anyhow!("{must_go}"))),
            }
        }
    }

    fn run_job(&mut self, host: &Name, args: &Args) -> Result<()> {
        let Wiring { config, head, .. } = self.wiring;
        let (mut scheduler, test_job) =
            (scheduler::connect(config, head)?, TestJob::new(config, &**head, self.pool, host, args.user.as_deref()));
        let (_, mut cursor) = scheduler.exits(None).context(
            "the scheduler's record of finished jobs cannot be read, and the test needs it to see the job end",
        )?;
        let job = test_job
            .submit(&args.command, args.user.as_deref())
            .context("the scheduler refused the test job; --user submits it as another user")?;
        self.report.job = Some(job);
        let late = SystemClock.now() + args.timeout;
        let mut follow = || loop {
            let View { node, cause, .. } = self.look()?;
            let (exits, next) = scheduler.exits(Some(&cursor))?;
            cursor = next;
            match exits.iter().find(|exit| exit.job == job) {
                Some(exit) if exit.ending == Ending::Succeeded => return Ok(()),
                Some(_) => bail!("job {job} failed on the node"),
                None => ensure!(cause != Some((&Block::Error).into()), "job {job} is in error state"),
            }
            ensure!(node.is_some(), "the instance ended before job {job} had finished");
            let waits = cause.map(|cause| format!("; it is still waiting: {cause}")).unwrap_or_default();
            ensure!(SystemClock.now() < late, "job {job} has not ended within {} (--timeout){waits}", args.timeout);
        };
        match follow() {
            Ok(()) => self.reach(TrialStage::JobSucceeded),
            Err(error) => {
                // Left waiting for its host, the job would keep the node. One that has ended cannot be cancelled.
                _ = test_job.cancel(job);
                return Err(self.with_console(error));
            }
        }
        Ok(())
    }

    /// The error says why the node stays.
    fn remove(&mut self, instance: &InstanceId) -> Result<()> {
        let (drain, late) = (OperatorAction::Drain { instance: instance.clone() }, self.in_a_while(Span::ZERO));
        let mut drained = false;
        while let Some(node) = self.look()?.node {
            let hold =
                node.reasons.first().context("gridtide is removing no nodes at present; `gridtide status` says why")?;
            match hold {
                Reason::RemovalsPaused { .. }
                | Reason::Pinned { .. }
                | Reason::KeptForInspection { .. }
                | Reason::Quarantined { .. }
                    if drained =>
                {
                    bail!("{hold}")
                }
                _ => ensure!(SystemClock.now() < late, "{hold}"),
            }
            // A node that did not join goes by itself, once its console output is saved.
            if !drained && !node.reasons.iter().any(|reason| matches!(reason, Reason::BootTimeout { .. })) {
                self.wiring.store().request(&self.wiring.sign(drain.clone(), Some("its test is over".into())))?;
            }
            drained = true;
        }
        self.reach(TrialStage::Removed);
        Ok(())
    }

    fn look(&mut self) -> Result<View> {
        let request = self.daemon.next(self.wiring.config.interval.min(LONGEST_INTERVAL));
        ensure!(request != Request::Stop, "the command was interrupted");
        if let Ok(_lock) = self.wiring.lock("launch --test") {
            let mut controller = self.wiring.controller(Mode::Act)?;
            controller.aim_for(Goal::Trial);
            self.log.actions(&controller.tick()?);
        }
        let preview = self.wiring.preview()?;
        if let Some(trial) =
            preview.memory.operator.trials.get(&self.pool.name).filter(|trial| trial.requested == self.request.at)
        {
            self.report.instance = Some(trial.instance.clone());
        }
        let view = |planned: Planned<'_>| View {
            node: planned.plan.nodes.iter().find(|node| Some(&node.instance) == self.report.instance.as_ref()).cloned(),
            obstacle: planned.plan.alerts.iter().find_map(|alert| match alert {
                Reason::TrialBlocked { pool, why } if *pool == self.pool.name => Some(why.clone()),
                _ => None,
            }),
            cause: match self.report.job.and_then(|job| planned.explain(&job.to_string())) {
                Some(Explanation::Job(job)) => job.waiting.into_iter().next().map(|part| part.cause),
                _ => None,
            },
        };
        Ok(preview.plan(|planned| {
            let own = planned.plan.nodes.iter().filter(|node| node.pool == self.pool.name);
            self.saw_outdated_nodes |= own.flat_map(|node| &node.reasons).any(Reason::is_of_outdated_node);
            view(planned)
        }))
    }

    fn in_a_while(&self, more: Span) -> Time {
        SystemClock.now() + self.wiring.config.interval * 3 + SLACK + more
    }

    fn reach(&mut self, stage: TrialStage) {
        if self.report.stages.iter().all(|reached| reached.stage != stage) {
            tracing::info!("{stage}");
            self.report.stages.push(Milestone { stage, after_s: (SystemClock.now() - self.request.at).as_seconds() });
        }
    }

    fn with_console(&mut self, error: anyhow::Error) -> anyhow::Error {
        let read = |instance| cloud::connect(&self.wiring.config, &self.wiring.lists)?.console_output(instance);
        self.report.console =
            self.report.instance.as_ref().map(|id| read(id).unwrap_or_else(|error| format!("({error:#})")));
        error
    }
}
