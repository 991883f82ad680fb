//! A command for the head node: a program and its arguments, never a line for a shell.

use std::fmt;
use std::io::BufRead;

use anyhow::{Context, Result, anyhow, bail};

use super::Head;
use crate::model::Span;

/// A command for many hosts has thousands of arguments, and an error shows this many.
const MOST_SHOWN: usize = 20;

#[derive(Debug, Clone)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
    /// Changes to the caller's environment; `None` unsets.
    pub env: Vec<(String, Option<String>)>,
    pub stdin: Vec<u8>,
    pub timeout: Span,
    /// Its arguments may hold a secret, so no log or error shows them.
    pub discreet: bool,
}

/// How a command ended.
#[derive(Debug)]
pub struct Finished {
    /// 128 plus the signal's number, if one ended it.
    pub status: i32,
    pub stderr: String,
}

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    /// Its output does not depend on the caller's time zone or locale.
    pub fn new(program: &str, timeout: Span) -> Self {
        Self { discreet: false, ..Self::as_called(program, timeout) }.env("TZ", "UTC").env("LC_ALL", "C")
    }

    /// A command of the site's own, with the caller's environment as it is.
    pub fn as_called(program: &str, timeout: Span) -> Self {
        Self { program: program.into(), args: Vec::new(), env: Vec::new(), stdin: Vec::new(), timeout, discreet: true }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.push((name.into(), None));
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// All that it printed, whatever its status.
    pub fn output(&self, head: &dyn Head) -> Result<Output> {
        let mut bytes = Vec::new();
        let Finished { status, stderr } =
            head.run(self, &mut |stdout| Ok(stdout.read_to_end(&mut bytes).map(drop)?))?;
        Ok(Output { status, stdout: String::from_utf8_lossy(&bytes).into_owned(), stderr })
    }

    /// Its standard output, provided that it succeeded.
    pub fn text(&self, head: &dyn Head) -> Result<String> {
        let output = self.output(head)?;
        if output.status != 0 {
            return Err(self.failure(&output));
        }
        Ok(output.stdout)
    }

    /// Likewise, but `None` if it failed with one of the `harmless` phrases in its message.
    pub fn text_unless(&self, head: &dyn Head, harmless: &[&str]) -> Result<Option<String>> {
        let output = self.output(head)?;
        match output.status {
            0 => Ok(Some(output.stdout)),
            _ if harmless.iter().any(|phrase| output.message().contains(phrase)) => Ok(None),
            _ => Err(self.failure(&output)),
        }
    }

    /// Parses its standard output as it comes, provided that it succeeds.
    pub fn parse<T>(&self, head: &dyn Head, mut parse: impl FnMut(&mut dyn BufRead) -> Result<T>) -> Result<T> {
        let mut parsed = None;
        let Finished { status, stderr } = head.run(self, &mut |stdout| {
            parsed = Some(parse(stdout).with_context(|| format!("cannot read the output of `{self}`"))?);
            Ok(())
        })?;
        match parsed {
            _ if status != 0 => Err(self.failure(&Output { status, stdout: String::new(), stderr })),
            Some(parsed) => Ok(parsed),
            None => bail!("`{self}` gave no output"),
        }
    }

    /// The error to report for `output`, in the command's own words.
    pub fn failure(&self, output: &Output) -> anyhow::Error {
        anyhow!("`{self}` exited with status {}: {}", output.status, output.message())
    }
}

impl Output {
    /// The start of what it said, on one line.
    pub fn message(&self) -> String {
        let said = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        said.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars).take(500).collect()
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.program)?;
        let args = if self.discreet { &[][..] } else { &self.args };
        args.iter().take(MOST_SHOWN).try_for_each(|arg| write!(f, " {arg:.100}"))?;
        if args.len() > MOST_SHOWN { f.write_str(" ...") } else { Ok(()) }
    }
}
