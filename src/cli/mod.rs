//! Arguments, exit codes and wiring.

mod capacity;
mod check;
mod cost;
mod demo;
mod environment;
mod explain;
mod history;
mod iam_policy;
mod init;
mod launch;
mod loadbalance;
mod logging;
mod node_image;
mod node_requests;
mod output;
mod pause;
mod plan;
mod print;
mod rehearsal;
mod replay;
mod run;
mod server;
mod service;
mod status;
mod teardown;
mod types;
mod users;
mod watch;
mod when;
mod wiring;
mod zone;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::config::ConfigError;
pub use rehearsal::Rehearsed;
use wiring::Wiring;

const DEFAULT_CONFIG: &str = "/etc/gridtide/config.yaml";
const OVERVIEW: &str = "Examples:
  gridtide demo          see it work on a built-in cluster; needs no file, account or root
  gridtide init          write a configuration for this head node
  gridtide check         test the file, the scheduler and AWS
  gridtide plan          see what gridtide would launch or remove now, and why
  gridtide run           scale the cluster until stopped

A tick is one round of reading the scheduler and EC2, deciding and acting.
A pool is a group of nodes that boot alike and serve the same queues.
AWS credentials and AWS_ENDPOINT_URL work as in every AWS tool.
Exit status: 0 done, 1 failed, 2 wrong usage or configuration.";

/// Grows and shrinks a Slurm, Grid Engine or Torque cluster on EC2.
#[derive(Debug, Parser)]
#[command(name = "gridtide", version, max_term_width = 100, after_help = OVERVIEW)]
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
    Demo(demo::Args),

    Init(Box<init::Args>),

    Check(check::Args),

    Plan(plan::Args),

    Run(run::Args),

    Status(status::Args),

    Explain(explain::Args),

    Types(types::Args),

    Capacity(capacity::Args),

    History(history::Args),

    Cost(cost::Args),

    Replay(replay::Args),

    /// Keep nodes until they are unpinned
    #[command(after_help = "Examples:
  gridtide pin ip-10-0-3-17 --why 'debugging a crash'
  gridtide pin --pool gpu")]
    Pin(node_requests::Signed),

    /// Allow pinned nodes to be removed again
    #[command(after_help = "Examples:
  gridtide unpin ip-10-0-3-17")]
    Unpin(node_requests::Selection),

    /// Close nodes to new jobs, and remove each once it is empty
    #[command(after_help = "Examples:
  gridtide drain ip-10-0-3-17 --why 'old kernel'
  gridtide drain 'ip-10-0-3-[17-19,25]' ip-10-0-4-2
  gridtide drain --pool general")]
    Drain(node_requests::Signed),

    #[command(after_help = "Examples:
  gridtide remove ip-10-0-3-17 --force   when it is dead, and jobs are listed on it")]
    Remove(node_requests::RemoveArgs),

    /// Put quarantined or draining hosts back into service
    #[command(after_help = "Examples:
  gridtide release ip-10-0-3-17
  gridtide release --pool general")]
    Release(node_requests::Signed),

    /// Stop launching nodes, removing nodes, or both
    #[command(after_help = "Examples:
  gridtide pause --why 'scheduler upgrade'
  gridtide pause gpu --launches")]
    Pause(pause::Args),

    /// End a pause, and let pools that are halted or backing off after failures launch again
    #[command(after_help = "Examples:
  gridtide resume
  gridtide resume gpu")]
    Resume(pause::Args),

    Launch(launch::Args),

    Teardown(teardown::Args),

    #[command(alias = "bal")]
    Loadbalance(loadbalance::Args),

    Prices(types::Prices),

    Print(print::Args),

    Completions(print::Completions),
}

impl Command {
    fn execute(self, global: &Global) -> Result<()> {
        match self {
            Self::Demo(args) => args.execute(),
            Self::Init(args) => args.execute(global),
            Self::Check(args) => args.execute(global),
            Self::Plan(args) => args.execute(global),
            Self::Run(args) => args.execute(global),
            Self::Status(args) => args.execute(global),
            Self::Explain(args) => args.execute(global),
            Self::Types(args) => args.execute(global),
            Self::Prices(args) => args.execute(global),
            Self::Capacity(args) => args.execute(global),
            Self::Cost(args) => args.execute(global),
            Self::History(args) => args.execute(global),
            Self::Replay(args) => args.execute(global),
            Self::Pin(args) => args.pin(global),
            Self::Unpin(args) => args.unpin(global),
            Self::Drain(args) => args.drain(global),
            Self::Remove(args) => args.execute(global),
            Self::Release(args) => args.release(global),
            Self::Pause(args) => args.pause(global),
            Self::Resume(args) => args.resume(global),
            Self::Launch(args) => args.execute(global),
            Self::Teardown(args) => args.execute(global),
            Self::Loadbalance(args) => args.execute(global),
            Self::Print(args) => args.execute(global),
            Self::Completions(args) => args.execute(),
        }
    }
}

/// The whole program. Its status is 0 when done, 1 when it failed, and 2 for wrong usage or configuration.
pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    crate::report::set_zone(zone::of_reader());
    global.logging.start();
    let Err(error) = command.execute(&global) else { return ExitCode::SUCCESS };
    global.logging.fatal(&error);
    ExitCode::from(if error.chain().any(|cause| cause.is::<ConfigError>()) { 2 } else { 1 })
}
