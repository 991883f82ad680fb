//! A lab's life, and commands on its head.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

use super::stdout_of;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheduler {
    GridEngine,
    Slurm,
}

impl Scheduler {
    /// As the lab and the configuration spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::GridEngine => "gridengine",
            Self::Slurm => "slurm",
        }
    }
}

/// A scheduler with no nodes and an empty cloud. It goes down when dropped.
pub struct Lab {
    pub scheduler: Scheduler,
    dir: TempDir,
}

impl Lab {
    pub fn gridengine() -> Self {
        Self::up(Scheduler::GridEngine, &[])
    }

    /// Slurm 22.05, or the newer one if `LAB_NEW_SLURM=1` is set.
    pub fn slurm() -> Self {
        Self::slurm_with("")
    }

    /// Slurm 24.11.
    pub fn new_slurm() -> Self {
        Self::new_slurm_with("")
    }

    /// With lines for slurm.conf. Each replaces the line of its key, partition or node set, and `Key=` removes it.
    pub fn slurm_with(lines: &str) -> Self {
        Self::up(Scheduler::Slurm, &[("LAB_SLURM_CONF", lines)])
    }

    pub fn new_slurm_with(lines: &str) -> Self {
        Self::up(Scheduler::Slurm, &[("LAB_SLURM_CONF", lines), ("LAB_NEW_SLURM", "1")])
    }

    /// `settings` are variables for `lab up`.
    pub fn up(scheduler: Scheduler, settings: &[(&str, &str)]) -> Self {
        // Not TMPDIR: the lab's users must reach it, and socket paths must be short.
        let dir = TempDir::with_prefix_in("gridtide-lab-", "/tmp").unwrap();
        let lab = Self { scheduler, dir };
        stdout_of(lab.command().envs(settings.iter().copied()).args(["up", scheduler.name()]).output().unwrap());
        lab
    }

    /// Amends slurm.conf as [`slurm_with`](Self::slurm_with) does, and restarts the controller.
    #[track_caller]
    pub fn amend_slurm_conf(&self, lines: &str) {
        stdout_of(self.command().args(["slurm-conf", lines]).output().unwrap());
        self.control("master stop");
        self.control("master start");
    }

    /// A path in the lab's directory, which is the same here, on the head and on the nodes.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The text of a file in the lab's directory; empty if there is none.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes an executable bash script into the lab's directory.
    pub fn write_script(&self, name: &str, body: &str) {
        // Not from this process: a thread that forks meanwhile would keep the file busy.
        self.run(&format!("install -m 755 /dev/stdin {name} <<'END_OF_SCRIPT'\n#!/bin/bash\n{body}\nEND_OF_SCRIPT"));
    }

    /// Runs a verb of `tests/lab/lab`, such as `master freeze`.
    #[track_caller]
    pub fn control(&self, words: &str) -> String {
        let mut command = self.command();
        stdout_of(command.args(words.split_whitespace()).output().unwrap())
    }

    /// Runs a shell script on the head as root, where `$LAB` is the lab command. It must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.run_as("root", script)
    }

    /// The same as `alice` or `bob`, in their home directory.
    #[track_caller]
    pub fn run_as(&self, user: &str, script: &str) -> String {
        stdout_of(self.shell(user, script).output().unwrap())
    }

    pub fn try_run(&self, script: &str) -> Output {
        self.shell("root", script).output().unwrap()
    }

    pub fn shell(&self, user: &str, script: &str) -> Command {
        let mut command = self.command();
        command.arg("exec");
        if user != "root" {
            command.args(["-u", user]);
        }
        command.args(["bash", "-ec", script]);
        command
    }

    fn command(&self) -> Command {
        let mut command = Command::new(SCRIPT);
        command
            .current_dir(self.dir.path())
            .env("LAB", SCRIPT)
            .env("LAB_DIR", self.dir.path())
            .env("LAB_OWNER", std::process::id().to_string());
        command
    }

    fn print_evidence(&self) {
        for log in ["log/gridtide", "log/lab"] {
            let text = fs::read_to_string(self.path(log)).unwrap_or_default();
            eprintln!("--- {log}\n{text}");
        }
        for verb in [&["scheduler-state"][..], &["cloud", "instances"]] {
            if let Ok(output) = self.command().args(verb).output() {
                let text = String::from_utf8_lossy(&output.stdout);
                eprintln!("--- {}\n{text}", verb.join(" "));
            }
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_evidence();
        }
        // Should this fail, the lab still ends with the test process.
        let _ = self.command().arg("down").output();
    }
}
