//! The log, on standard error.

use std::io::{self, IsTerminal, Write, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::output::Format;
use crate::report::{printable, with_local_times};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Log every scheduler command and every tick
    #[arg(long, global = true)]
    verbose: bool,
    /// The format of the log, which goes to standard error
    #[arg(long, global = true, value_enum, value_name = "FORMAT", default_value_t, env = "GRIDTIDE_LOG_FORMAT")]
    log_format: Format,
}

impl Args {
    pub fn start(&self) {
        // Libraries stay silent: the SDK's own lines would show requests, user data included.
        let ours = Targets::new().with_target("gridtide", if self.verbose { Level::DEBUG } else { Level::INFO });
        // A log that cannot be written, as on a full disk, must not end the daemon.
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text if stderr().is_terminal() => lines.with_writer(|| LocalTimes).boxed(),
            Format::Text => lines.with_writer(|| LocalTimes).with_ansi(false).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).init();
    }

    pub fn fatal(&self, error: &anyhow::Error) {
        match self.log_format {
            Format::Text => {
                drop(writeln!(stderr(), "gridtide: {}", printable(&with_local_times(&format!("{error:#}")))))
            }
            Format::Json => tracing::error!("{error:#}"),
        }
    }
}

/// Standard error, with times in the reader's zone. The log writes each line whole.
struct LocalTimes;

impl Write for LocalTimes {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        stderr().write_all(with_local_times(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        stderr().flush()
    }
}
