//! `gridtide check`

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::output::Output;
use super::{DEFAULT_CONFIG, Global, Wiring, environment};
use crate::cloud::{Lists, Upkeep};
use crate::config::{Config, ConfigError};
use crate::control::check::{
    check_alerts, check_events, check_head, check_metrics_file, check_names, check_spot_pools, check_types_and_prices,
    check_user_data,
};
use crate::control::{Clock, SystemClock};
use crate::head::{self, Probe};
use crate::model::{Findings, count};
use crate::report::CheckReport;
use crate::{cloud, scheduler};

/// Test the configuration, the head node, the scheduler and AWS, without changing anything
///
/// Each failure comes with a fix. A warning is about a setting that makes scaling slower or more expensive. The
/// exit status is 1 after a failure, and 2 if the configuration file itself is wrong.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide check
  gridtide check --send-event            see that alerts reach you
  gridtide check --format json | jq '.findings[] | select(.verdict != \"passed\")'")]
pub struct Args {
    /// Also send a test event to `event_webhook` and `event_command`
    #[arg(long)]
    send_event: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let (path, mut report, mut file) = (global.config_path(), CheckReport::default(), Findings::default());
        let fix = "correct the file; `gridtide init` writes one to start from";
        let config = file.test(&format!("{} is valid", path.display()), Config::load(&path), fix);
        if let Some(config) = &config {
            check_user_data(config, &mut file);
            check_metrics_file(config, &mut file);
            let environment = environment::file_beside(&path);
            if environment.exists() || (path == Path::new(DEFAULT_CONFIG) && sd_notify::booted().unwrap_or(false)) {
                environment::check(config, &environment, &mut file);
            }
        }
        let valid = config.is_some();
        report.add("configuration", file);
        if let Some(config) = config {
            examine(Arc::new(config), self.send_event, &mut report);
        }
        self.output.show_in_colour(&report)?;
        ensure!(valid, ConfigError("the configuration is wrong, so nothing else was tested".into()));
        ensure!(report.failures() == 0, "{} failed", count(report.failures(), "test"));
        Ok(())
    }
}

/// A part that fails hides only the tests that depend on it.
fn examine(config: Arc<Config>, send_event: bool, report: &mut CheckReport) {
    let head = head::connect(&config);
    let lists = Lists::new(&config, head.as_ref().ok().cloned(), Upkeep::Retry);
    let mut of_cloud = of_cloud(&config, &lists);
    let catalogue = (!of_cloud.any_failed()).then(|| cloud::connect(&config, &lists)?.catalogue()).and_then(Result::ok);
    let shapes = catalogue.as_ref().map(|catalogue| config.shapes(catalogue)).unwrap_or_default();
    if let Some(catalogue) = &catalogue {
        check_spot_pools(&config, &shapes, catalogue, &mut of_cloud);
    }
    let cloud_is_sound = report.add("cloud", of_cloud);
    if let Some(catalogue) = &catalogue {
        let mut of_prices = Findings::default();
        check_types_and_prices(&config, catalogue, SystemClock.now(), &mut of_prices);
        report.add("prices", of_prices);
    }

    let mut of_head = Findings::default();
    let fix = "correct scheduler.ssh; the key needs no passphrase, and known_hosts must hold the head's key";
    let Some(head) = of_head.test("the head node can be reached", head, fix) else {
        of_head.untested("the head node's files and scheduler suit gridtide", "the head node cannot be reached");
        report.add("head", of_head);
        return;
    };
    let probe = Probe { head: &*head, timeout: config.scheduler.timeout };
    check_head(&config, probe, &mut of_head);
    if send_event {
        check_events(&config, probe, &mut of_head);
    }
    report.add("head", of_head);

    let scheduler_is_sound = report.add("scheduler", scheduler::check(&config, &head, &shapes));
    let mut together = Findings::default();
    let tested = "the scheduler, the instances and the state can be read, and belong to this installation";
    if !(cloud_is_sound && scheduler_is_sound) {
        together.untested(tested, "fix the failures above first");
    } else if let Some(preview) = together.test(
        tested,
        Wiring { config: config.clone(), head: head.clone(), lists }.preview(),
        "correct what the message above names, and check again",
    ) {
        if scheduler::connect(&config, &head).is_ok_and(|scheduler| scheduler.resolves_names()) {
            check_names(&preview, probe, &mut together);
        }
        preview.plan(|planned| check_alerts(&planned.plan.alerts, &mut together));
    }
    report.add("together", together);
}

pub fn of_cloud(config: &Arc<Config>, lists: &Lists) -> Findings {
    let mut findings = Findings::default();
    match cloud::check(config, lists) {
        Ok(list) => findings.list = list,
        Err(error) => findings.require(
            "AWS can be called",
            Some(format!("{error:#}")),
            "correct what the message above names, and check again",
        ),
    }
    findings
}
