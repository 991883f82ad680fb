//! Runs Torque's own commands.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::listing::{self, Record};
use super::nodes::{self, Node};
use super::server::Server;
use super::values::TaskId;
use crate::head::{Command, Head, Output};
use crate::model::{JobId, Span};

/// The status of qstat, qdel and their kin for a job that has left.
const UNKNOWN_JOB: i32 = 153;
/// Two ways to say that the server has no node, and one for a single node.
const NO_NODES: [&str; 3] = ["Server has no node list", "No nodes found", "Unknown node"];

pub struct Client {
    pub head: Arc<dyn Head>,
    pub timeout: Span,
}

impl Client {
    pub fn command(&self, program: &str) -> Command {
        Command::new(program, self.timeout)
    }

    /// Changes go through qmgr, because `pbsnodes` exits 0 when it fails.
    pub fn qmgr(&self, directive: &str) -> Result<String> {
        let command = self.command("qmgr").args(["-c", directive]);
        let output = command.output(&*self.head)?;
        if output.status != 0 || output.stderr.contains("qmgr") {
            return Err(command.failure(&output));
        }
        Ok(output.stdout)
    }

    pub fn server(&self) -> Result<Server> {
        Server::parse(&self.qmgr("print server")?).context("cannot read the output of `qmgr -c 'print server'`")
    }

    pub fn nodes(&self) -> Result<Vec<Node>> {
        self.pbsnodes(None, &NO_NODES[..2])
    }

    pub fn node(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.pbsnodes(Some(word(name)?), &NO_NODES)?.into_iter().next())
    }

    fn pbsnodes(&self, name: Option<&str>, none: &[&str]) -> Result<Vec<Node>> {
        let command = self.command("pbsnodes").args(["-x"]).args(name);
        let mut nodes = None;
        let finished = self.head.run(&command, &mut |stdout| {
            nodes = nodes::parse(stdout).with_context(|| format!("cannot read the output of `{command}`"))?;
            Ok(())
        })?;
        match nodes {
            Some(nodes) if finished.status == 0 => Ok(nodes),
            None if none.iter().any(|words| finished.stderr.contains(words)) => Ok(Vec::new()),
            None if finished.status == 0 && finished.stderr.is_empty() => bail!("`{command}` printed nothing"),
            _ => Err(command.failure(&Output {
                status: finished.status,
                stdout: String::new(),
                stderr: finished.stderr,
            })),
        }
    }

    /// Hands every job and every listed member of an array to `visit`, in the server's order.
    pub fn jobs(&self, mut visit: impl FnMut(&Record)) -> Result<()> {
        let command = self.qstat().args(["-t"]);
        if !command.parse(&*self.head, |stdout| listing::parse(stdout, &mut visit))? {
            // Before 6.0.2 that is how an empty queue looks, so the server has to confirm it.
            let total = self.qmgr("list server total_jobs")?;
            ensure!(total.lines().any(|line| line.trim() == "total_jobs = 0"), "`{command}` printed nothing");
        }
        Ok(())
    }

    /// Hands the summary of each array that still exists to `visit`.
    pub fn arrays(&self, arrays: &[JobId], mut visit: impl FnMut(&Record)) -> Result<()> {
        if arrays.is_empty() {
            return Ok(());
        }
        let stdout = self.about_jobs(self.qstat().args(arrays.iter().map(|array| format!("{array}[]"))))?;
        listing::parse(&mut stdout.as_bytes(), &mut visit).map(drop).context("cannot read qstat's summary of an array")
    }

    /// A job that has left meanwhile is no error.
    pub fn act_on(&self, program: &str, options: &[&str], task: TaskId) -> Result<()> {
        self.about_jobs(self.command(program).args(options).args([task.to_string()])).map(drop)
    }

    fn about_jobs(&self, command: Command) -> Result<String> {
        let output = command.output(&*self.head)?;
        if [0, UNKNOWN_JOB].contains(&output.status) { Ok(output.stdout) } else { Err(command.failure(&output)) }
    }

    fn qstat(&self) -> Command {
        self.command("qstat").args(["-f", "-x"]).without_env("PBS_QSTAT_EXECONLY").without_env("PBS_QSTAT_NO_COMPLETE")
    }
}

/// A name that Torque takes for one object. An empty one, `all`, `@server` and `:property` mean many.
pub fn word(name: &str) -> Result<&str> {
    let plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    let single = name.starts_with(|first: char| first.is_ascii_alphanumeric()) && !name.eq_ignore_ascii_case("all");
    ensure!(plain && single, "`{}` cannot be used as a name in Torque", name.escape_debug());
    Ok(name)
}

/// A value for a directive. qmgr has no escapes, so a text with both kinds of quote loses one kind.
pub fn quoted(text: &str) -> String {
    let line = text.replace(char::is_control, " ");
    if line.contains('"') && !line.contains('\'') {
        format!("'{line}'")
    } else {
        format!("\"{}\"", line.replace('"', "'"))
    }
}
