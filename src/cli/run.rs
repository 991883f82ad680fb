//! `gridtide run`

use anyhow::{Result, ensure};

use super::output::Output;
use super::watch::Watch;
use super::{Global, Wiring};
use crate::config::Address;
use crate::control::{Controller, Daemon, Mode, Request};
use crate::report::TickReport;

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
    /// Serve the status page and the metrics here, whatever `listen` says; a dry run serves only with this
    #[arg(long, value_name = "ADDR", conflicts_with = "once")]
    listen: Option<Address>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let daemon = Daemon::start()?;
        let wiring = global.wiring()?;
        let _lock = (!self.dry_run).then(|| wiring.lock(if self.once { "run --once" } else { "run" })).transpose()?;
        let mode = if self.dry_run { Mode::DryRun } else { Mode::Act };
        let mut controller = wiring.controller(mode)?;
        let listen = self.listen.or(wiring.config.listen.filter(|_| !self.once && !self.dry_run));
        let mut watch = Watch::start(&wiring, mode, listen)?;
        if !self.once {
            return serve(global, daemon, wiring, controller, watch);
        }
        let tick = watch.tick(&mut controller)?;
        self.output.show(&TickReport(&tick))?;
        ensure!(!tick.failed(), "an action failed; the next tick takes it up again");
        Ok(())
    }
}

fn serve(
    global: &Global,
    mut daemon: Daemon,
    mut wiring: Wiring,
    mut controller: Controller,
    mut watch: Watch,
) -> Result<()> {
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
            Request::Tick => drop(watch.tick_or_log(&mut controller)),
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
