//! Arguments, exit codes and wiring.

mod explain;
mod history;
mod launch;
mod logging;
mod node_wishes;
mod output;
mod pause;
mod plan;
mod run;
mod status;
mod teardown;
mod wiring;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::config::ConfigError;
use wiring::Wiring;

const DEFAULT_CONFIG: &str = "/etc/gridtide/config.yaml";

/// Grows and shrinks a Grid Engine, Slurm or Torque cluster on EC2.
#[derive(Debug, Parser)]
#[command(name = "gridtide", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// The configuration file [default: /etc/gridtide/config.yaml]
    #[arg(short, long, global = true, value_name = "FILE", env = "GRIDTIDE_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    logging: logging::Args,
}

impl Global {
    fn config_path(&self) -> PathBuf {
        self.config.clone().unwrap_or(DEFAULT_CONFIG.into())
    }

    fn wiring(&self) -> Result<Wiring> {
        Wiring::load(&self.config_path())
    }
}

#[derive(Debug, Subcommand)]
enum Command {
    Plan(plan::Args),

    Run(run::Args),

    Status(status::Args),

    Explain(explain::Args),

    History(history::Args),

    /// Keep a node until it is unpinned
    Pin(node_wishes::Signed),

    /// Let a pinned node go again
    Unpin(node_wishes::Host),

    /// Retire a node: it takes no new job, and goes once it is empty
    Drain(node_wishes::Signed),

    Remove(node_wishes::RemoveArgs),

    /// Put a quarantined or draining host back into service
    Release(node_wishes::Signed),

    /// Stop launches, removals or both
    Pause(pause::Args),

    /// End a pause, and clear halts and back-offs
    Resume(pause::Args),

    Launch(launch::Args),

    Teardown(teardown::Args),
}

impl Command {
    fn execute(self, global: &Global) -> Result<()> {
        match self {
            Self::Plan(args) => args.execute(global),
            Self::Run(args) => args.execute(global),
            Self::Status(args) => args.execute(global),
            Self::Explain(args) => args.execute(global),
            Self::History(args) => args.execute(global),
            Self::Pin(args) => args.pin(global),
            Self::Unpin(args) => args.unpin(global),
            Self::Drain(args) => args.drain(global),
            Self::Remove(args) => args.execute(global),
            Self::Release(args) => args.release(global),
            Self::Pause(args) => args.pause(global),
            Self::Resume(args) => args.resume(global),
            Self::Launch(args) => args.execute(global),
            Self::Teardown(args) => args.execute(global),
        }
    }
}

/// The whole program. Its status is 0 when done, 1 when it failed, and 2 for wrong usage or configuration.
pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    global.logging.start();
    let Err(error) = command.execute(&global) else { return ExitCode::SUCCESS };
    global.logging.fatal(&error);
    ExitCode::from(if error.chain().any(|cause| cause.is::<ConfigError>()) { 2 } else { 1 })
}
