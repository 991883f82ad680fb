//! Small questions to the head node, none of which changes anything.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Command, Head};
use crate::model::Span;

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub head: &'a dyn Head,
    pub timeout: Span,
}

impl Probe<'_> {
    /// Its output, or `None` if it exits with another status than 0.
    fn ask(self, program: &str, args: &[&str]) -> Result<Option<String>> {
        let output = Command::new(program, self.timeout).args(args).output(self.head)?;
        Ok((output.status == 0).then(|| output.stdout.trim().to_owned()))
    }

    /// Whom commands run as.
    pub fn user(self) -> Result<String> {
        Ok(self.ask("id", &["-un"])?.unwrap_or_default())
    }

    pub fn host_name(self) -> Result<String> {
        Ok(self.ask("uname", &["-n"])?.unwrap_or_default())
    }

    pub fn variable(self, name: &str) -> Result<Option<String>> {
        self.ask("printenv", &[name])
    }

    pub fn find_program(self, program: &str) -> Result<Option<PathBuf>> {
        let script = r#"found=$(command -v -- "$0") && test -x "$found" && echo "$found""#;
        Ok(self.ask("/bin/sh", &["-c", script, program])?.map(PathBuf::from))
    }

    /// The directory above the `bin` that holds a program.
    pub fn prefix_of(self, program: &str) -> Result<Option<String>> {
        Ok(self.find_program(program)?.and_then(|path| Some(path.parent()?.parent()?.to_str()?.to_owned())))
    }

    /// `condition` is one of `test`'s, such as `-w`.
    pub fn path_is(self, condition: &str, path: &Path) -> Result<bool> {
        Ok(self.ask("test", &[condition, &path.to_string_lossy()])?.is_some())
    }

    /// The address and the names of a name or an address. There are none if it does not resolve.
    pub fn look_up(self, host: &str) -> Result<Vec<String>> {
        let entry = self.ask("getent", &["hosts", "--", host])?.unwrap_or_default();
        Ok(entry.split_whitespace().map(str::to_owned).collect())
    }

    /// Whether short names are tried in the domain of EC2's private names, as they are in a VPC.
    pub fn searches_ec2_names(self) -> Result<bool> {
        let settings = self.head.read_text("/etc/resolv.conf")?;
        let lists = settings.lines().filter(|line| line.starts_with("search") || line.starts_with("domain"));
        let mut domains = lists.flat_map(str::split_whitespace).map(|domain| domain.trim_end_matches('.'));
        Ok(domains.any(|domain| domain == "ec2.internal" || domain.ends_with(".compute.internal")))
    }
}
