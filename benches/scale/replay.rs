//! Replaying a public trace under all rules, in a process of its own.

use std::env::current_exe;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::case::peak_mb;

/// Set in the measured process, which is then gridtide itself.
pub const VARIABLE: &str = "GRIDTIDE_BENCH_REPLAY";
/// Each with its cap on cores, as in `docs/replay.md`.
pub const TRACES: [(&str, u32); 3] =
    [("LPC-EGEE-2004-1.2-cln.swf.gz", 560), ("HPC2N-2002-2.2-cln.swf.gz", 960), ("KTH-SP2-1996-2.1-cln.swf.gz", 400)];

pub struct Figures {
    pub jobs: u64,
    /// By the clock.
    pub seconds: f64,
    pub peak_mb: f64,
}

pub fn measure(trace: &Path, cores: u32) -> Result<Figures> {
    let mut command = Command::new(current_exe()?);
    command.arg("replay").arg(trace).args(["--max-cores", &cores.to_string(), "--format", "json"]);
    let start = Instant::now();
    let output = command.env(VARIABLE, "1").env_remove("GRIDTIDE_CONFIG").stderr(Stdio::inherit()).output()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(output.status.success(), "the replay failed");
    let printed: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?;
    let figures =
        || Some(Figures { jobs: printed.first()?["jobs"].as_u64()?, seconds, peak_mb: printed.get(1)?.as_f64()? });
    figures().context("the replay printed no figures")
}

pub fn run_here() -> Result<()> {
    ensure!(gridtide::main() == ExitCode::SUCCESS, "gridtide failed");
    println!("{}", peak_mb()?);
    Ok(())
}
