//! `gridtide teardown`

use std::io::{Write, stderr, stdin};

use anyhow::{Result, bail, ensure};

use super::output::say;
use super::{Global, Wiring};
use crate::control::{Controller, Daemon, Mode, Request};
use crate::model::{Goal, Span};
use crate::report::{TeardownQuestion, TickLog, printable};

const LONGEST_INTERVAL: Span = Span::seconds(10);

/// Drain and remove every node, then undo gridtide's changes to the scheduler
///
/// Running jobs finish first, however long that takes, and whatever else keeps a node, such as a pin,
/// keeps it here too. Stop `gridtide run` first.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  systemctl stop gridtide && gridtide teardown")]
pub struct Args {
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let wiring = global.wiring()?;
        let cluster = &wiring.config.cluster;
        let _lock = wiring.lock("teardown")?;
        let question = wiring.preview()?.plan(|planned| TeardownQuestion { cluster, plan: planned.plan }.to_string());
        if !self.yes {
            confirm(&printable(&question))?;
        }
        let mut controller = wiring.controller(Mode::Act)?;
        drain_to_zero(&wiring, &mut controller, &mut Daemon::start()?)?;
        controller.uninstall()?;
        say(format_args!("Cluster {cluster} has no node left, and gridtide's changes to its scheduler are undone."))
    }
}

fn confirm(question: &str) -> Result<()> {
    write!(stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "nothing was changed; --yes skips the question"
    );
    Ok(())
}

fn drain_to_zero(wiring: &Wiring, controller: &mut Controller, daemon: &mut Daemon) -> Result<()> {
    controller.aim_for(Goal::Empty);
    let mut log = TickLog::default();
    loop {
        wiring.head.confirm()?;
        match daemon.next(controller.config().interval.min(LONGEST_INTERVAL)) {
            Request::Tick => match controller.tick() {
                Ok(tick) => {
                    log.tick(&tick);
                    if controller.is_empty(&tick.plan) && !tick.failed() {
                        return Ok(());
                    }
                    log.still_draining(&tick.plan);
                }
                Err(error) => log.failure(&error),
            },
            Request::Reload => {}
            Request::Stop => bail!("stopped half way; run it again to go on, or `gridtide run` to reopen the nodes"),
        }
    }
}
