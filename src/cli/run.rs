//! `gridtide run`

use anyhow::{Result, ensure};

use super::output::Output;
use super::{Global, Wiring};
use crate::control::{Controller, Daemon, Mode, Request};
use crate::report::{TickLog, TickReport};

/// Scale the cluster, tick after tick
///
/// SIGTERM and SIGINT end it after the present tick. SIGHUP reloads the configuration; a file with a
/// mistake in it leaves the old one in force.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide run
  gridtide run --once                    from cron, or as a Kubernetes CronJob
  gridtide run --dry-run                 beside another autoscaler, to compare")]
pub struct Args {
    /// Do one tick and exit, with status 1 if an action failed
    #[arg(long)]
    once: bool,
    /// Log what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let daemon = Daemon::start()?;
        let wiring = global.wiring()?;
        let _lock = (!self.dry_run).then(|| wiring.lock(if self.once { "run --once" } else { "run" })).transpose()?;
        let mut controller = wiring.controller(if self.dry_run { Mode::DryRun } else { Mode::Act })?;
        if !self.once {
            return serve(global, daemon, wiring, controller);
        }
        let tick = controller.tick()?;
        TickLog::default().tick(&tick);
        self.output.show(&TickReport(&tick))?;
        ensure!(!tick.failed(), "an action failed; the next tick takes it up again");
        Ok(())
    }
}

fn serve(global: &Global, mut daemon: Daemon, mut wiring: Wiring, mut controller: Controller) -> Result<()> {
    let mut log = TickLog::default();
    tracing::info!(
        "gridtide {} watches cluster {} every {}",
        env!("CARGO_PKG_VERSION"),
        wiring.config.cluster,
        wiring.config.interval
    );
    loop {
        // Another controller may have acted since, so only a fresh start knows the state.
        wiring.head.confirm()?;
        match daemon.next(wiring.config.interval) {
            Request::Tick => match controller.tick() {
                Ok(tick) => log.tick(&tick),
                Err(error) => log.failure(&error),
            },
            Request::Reload => match wiring.reload(&global.config_path()).and_then(|new| Ok((new.ports()?, new))) {
                Ok((ports, new)) => {
                    controller.reconfigure(new.config.clone(), ports);
                    wiring = new;
                    tracing::info!("reloaded the configuration");
                }
                Err(error) => tracing::error!("the old configuration stays in force: {error:#}"),
            },
            Request::Stop => {
                tracing::info!("stopped; the nodes are left as they are");
                return Ok(());
            }
        }
    }
}
