//! Running Grid Engine's commands.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::object::Object;
use crate::config::Config;
use crate::head::{Command, Head};
use crate::model::{Name, Span};
use crate::scheduler::batch::{Limits, Refusal};
use crate::scheduler::xml::{self, Element};

/// The most objects or jobs to name in one command.
pub const BATCH: usize = 500;
/// How qconf fails whichever hosts it names.
const GENERAL_FAILURES: [&str; 5] =
    ["commlib error", "unable to contact", "failed receiving", "must be manager", "admin host"];

pub struct Client {
    pub head: Arc<dyn Head>,
    pub timeout: Span,
    pub limits: Limits,
    scratch: PathBuf,
}

impl Client {
    pub fn new(config: &Config, head: &Arc<dyn Head>) -> Self {
        let (timeout, scratch) = (config.scheduler.timeout, config.state_dir.join("qconf.tmp"));
        Self { head: head.clone(), timeout, limits: Limits::new(BATCH, timeout), scratch }
    }

    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        Command::new(program, self.timeout).env("SGE_SINGLE_LINE", "1").args(args)
    }

    pub fn text(&self, program: &str, args: &[&str]) -> Result<String> {
        self.command(program, args).text(&*self.head)
    }

    /// Its output, or `None` if it failed with one of `excuses` in its message.
    pub fn qconf_unless(&self, args: &[&str], excuses: &[&str]) -> Result<Option<String>> {
        self.command("qconf", args).text_unless(&*self.head, excuses)
    }

    pub fn change(&self, args: &[&str]) -> Result<()> {
        self.change_many(args.iter().copied(), &[])
    }

    /// qconf may report each host's success among its errors. Lines with one of the words `harmless` are no failure.
    pub fn change_many<'a>(&self, args: impl IntoIterator<Item = &'a str>, harmless: &[&str]) -> Result<()> {
        let command = self.command("qconf", &[]).args(args);
        Refusal::judge(&command, &command.output(&*self.head)?, harmless, &GENERAL_FAILURES)
    }

    /// A list such as `-spl`. qconf fails on an empty one, with "no ... defined".
    pub fn names(&self, option: &str) -> Result<Vec<Name>> {
        Ok(self
            .qconf_unless(&[option], &[" defined"])?
            .unwrap_or_default()
            .split_whitespace()
            .map(Name::from)
            .collect())
    }

    /// The objects that `option` shows. qconf takes it many times in one command.
    pub fn show(&self, option: &str, names: &[Name]) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for batch in names.chunks(BATCH) {
            let args: Vec<&str> = batch.iter().flat_map(|name| [option, name]).collect();
            objects.extend(Object::parse_all(&self.text("qconf", &args)?));
        }
        ensure!(objects.len() == names.len(), "`qconf {option}` showed {} of {} objects", objects.len(), names.len());
        Ok(objects)
    }

    /// Runs an option that takes a file, which qconf cannot read from a pipe.
    pub fn load(&self, option: &str, text: &str) -> Result<()> {
        self.load_named(option, text, &[])
    }

    /// Likewise, for an option that takes the objects' names after the file.
    pub fn load_named(&self, option: &str, text: &str, names: &[&str]) -> Result<()> {
        self.with_file(text, |file| self.change(&[&[option, file], names].concat()))
    }

    /// Gives `work` the path of a file on the head that holds `text`.
    pub fn with_file<T>(&self, text: &str, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        self.head.replace(&self.scratch, text.as_bytes())?;
        let (done, removed) = (work(&self.scratch.to_string_lossy()), self.head.remove(&self.scratch));
        done.and_then(|done| removed.map(|()| done))
    }

    /// Runs such an option for each of `files`, which have equally many lines, in one command.
    pub fn load_each(&self, option: &str, files: &[String], harmless: &[&str]) -> Result<()> {
        let directory = self.scratch.with_extension("parts");
        let path = |name: &str| directory.join(name).to_string_lossy().into_owned();
        // Over ssh, writing each file would take a session of its own.
        self.head.replace(&directory.join("all"), files.concat().as_bytes())?;
        let lines = files.first().map_or(1, |file| file.lines().count()).to_string();
        let paths = (0..files.len()).map(|number| path(&format!("part{number:04}"))).collect::<Vec<_>>();
        // A site's PATH for ssh may hold only the scheduler.
        let tool = |name: &str, args: &[&str]| self.command(name, args).env("PATH", "/usr/bin:/bin").text(&*self.head);
        let loaded = tool("split", &["-d", "-a", "4", "-l", &lines, &path("all"), &path("part")])
            .and_then(|_| self.change_many(paths.iter().flat_map(|path| [option, path]), harmless));
        loaded.and(tool("rm", &["-rf", &directory.to_string_lossy()]).map(drop))
    }

    /// Streams XML whose root must be one of `roots`: some failures are XML with status 0.
    pub fn xml(
        &self,
        program: &str,
        args: &[&str],
        roots: &[&str],
        mut visit: impl FnMut(Element<'_>) -> Result<()>,
    ) -> Result<()> {
        self.command(program, args).parse(&*self.head, |output| {
            let root = xml::read(output, &mut visit)?.unwrap_or_default();
            ensure!(roots.contains(&root.as_str()), "it is <{root:.100}> instead of <{}>", roots[0]);
            Ok(())
        })
    }
}
