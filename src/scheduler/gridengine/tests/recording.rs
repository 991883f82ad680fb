//! A transcript of one reading of a busy cell, and a head that plays it back.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use super::super::connect;
use super::{POOL, config, shapes};
use crate::config::Config;
use crate::head::{Answer, Command, Head, Scripted};
use crate::model::{Cluster, JobId};
use crate::scheduler::Scheduler;
use crate::scheduler::contract::Lab;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/gridengine");
pub const JOBS: &str = "qstat -xml -r -g t -u * -s prs -ext -pri";
pub const DETAILS: &str = "qstat -xml -j";
pub const HOSTS: &str = "qhost -xml -q -F";

pub fn pool() -> String {
    format!("{}, hostgroup: '@cloud'", POOL.replace("all.q", "night.q"))
}

pub fn recorded(name: &str) -> String {
    std::fs::read_to_string(Path::new(DIRECTORY).join(name)).unwrap()
}

#[derive(Clone)]
pub struct Playback {
    pub config: Arc<Config>,
    pub answers: Arc<Mutex<BTreeMap<String, Answer>>>,
    pub asked: Arc<Mutex<Vec<String>>>,
    /// The answer to any question for details that names this job.
    pub spoiled: Option<(JobId, Answer)>,
}

impl Playback {
    /// A line `$ COMMAND` comes before its output, and `$ COMMAND # failed` before its error.
    pub fn new() -> Self {
        let entry = |entry: &str| {
            let (command, output) = entry.split_once('\n').unwrap_or((entry, ""));
            match command.strip_suffix(" # failed") {
                Some(command) => (command.to_owned(), Answer::failed(1, output)),
                None => (command.to_owned(), Answer::ok(output)),
            }
        };
        let answers = recorded("busy.txt").split("\n$ ").skip(1).map(entry).collect();
        let config = config(Path::new("/nonexistent"), "", &[&pool()]);
        Self { config, answers: Arc::new(Mutex::new(answers)), asked: Arc::default(), spoiled: None }
    }

    pub fn output(&self, command: &str) -> Vec<u8> {
        self.answers.lock().unwrap()[command].stdout.clone()
    }

    pub fn answer(&self, command: &str, output: impl Into<Vec<u8>>) -> &Self {
        self.answers.lock().unwrap().insert(command.into(), Answer::ok(output));
        self
    }

    /// Replaces the first `old` in a command's output.
    pub fn edit(&self, command: &str, old: &str, new: impl AsRef<[u8]>) -> &Self {
        let output = self.output(command);
        let at = memchr::memmem::find(&output, old.as_bytes()).unwrap();
        self.answer(command, [&output[..at], new.as_ref(), &output[at + old.len()..]].concat())
    }

    /// Details are given for all jobs, whichever are asked for.
    pub fn connect(&self) -> Box<dyn Scheduler> {
        let this = self.clone();
        let head: Arc<dyn Head> = Arc::new(Scripted(move |command: &Command| {
            this.asked.lock().unwrap().push(line(command));
            let asked_for = |job: &JobId| command.args[2].split(',').any(|id| id == job.to_string());
            if let Some((_, fault)) =
                this.spoiled.as_ref().filter(|(job, _)| line(command).starts_with(DETAILS) && asked_for(job))
            {
                return Ok(fault.clone());
            }
            let answers = this.answers.lock().unwrap();
            let alike = |(known, _): &(&String, _)| known.starts_with(DETAILS) && command.args[1..2] == ["-j"];
            let answer = answers.get(&line(command)).or_else(|| answers.iter().find(alike).map(|(_, answer)| answer));
            answer.cloned().with_context(|| format!("`{command}` was not recorded"))
        }));
        connect(&self.config, &head).unwrap()
    }

    pub fn observe(&self) -> Result<Cluster> {
        self.connect().observe(&shapes(&self.config))
    }
}

fn line(command: &Command) -> String {
    format!("{} {}", command.program, command.args.join(" "))
}

#[test]
#[ignore = "rewrites the recording if GRIDTIDE_RECORD is set; needs the lab"]
fn record_a_busy_cell() {
    if std::env::var_os("GRIDTIDE_RECORD").is_none() {
        return;
    }
    let (lab, transcript) = (Lab::up("gridengine", &[]), Arc::new(Mutex::new(BTreeMap::new())));
    lab.sh(&format!("{DIRECTORY}/busy.sh >/dev/null"));
    let (config, pen) = (config(&lab.path("state"), "", &[&pool()]), transcript.clone());
    let head: Arc<dyn Head> = Arc::new(Scripted(move |command: &Command| {
        let answer = lab.answer(command)?;
        let text = match answer.status {
            0 => format!("\n{}", String::from_utf8_lossy(&answer.stdout)),
            _ => format!(" # failed\n{}", answer.stderr),
        };
        // Jobs' environments are long, and particular to the machine.
        let text = text.lines().filter(|it| !it.contains("<VA_") && !it.contains("job_sublist>")).collect::<Vec<_>>();
        pen.lock().unwrap().insert(line(command), text.join("\n").replace(lab.path("").to_str().unwrap(), "/lab/"));
        Ok(answer)
    }));
    connect(&config, &head).unwrap().observe(&shapes(&config)).unwrap();
    let entries: String = transcript.lock().unwrap().iter().map(|(line, text)| format!("$ {line}{text}\n")).collect();
    std::fs::write(format!("{DIRECTORY}/busy.txt"), format!("Son of Grid Engine 8.1.9, after busy.sh\n{entries}"))
        .unwrap();
}
