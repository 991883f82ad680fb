//! Waiting, and processes that run beside the test.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Output};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::Lab;

const PATIENCE: Duration = Duration::from_secs(240);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(500));
    }
}

/// [`wait_until`] as shell code.
pub fn shell_wait(condition: &str) -> String {
    format!("until {condition}; do ((SECONDS < {})) || exit 1; sleep 0.2; done", PATIENCE.as_secs())
}

/// The trimmed output of a command that must have succeeded.
#[track_caller]
pub fn stdout_of(output: Output) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}\n{stdout}{stderr}", output.status);
    stdout.trim().to_owned()
}

/// A command running on the head. It ends with the lab at the latest.
pub struct Process<'lab> {
    lab: &'lab Lab,
    child: Child,
    /// As the head sees it. The child is only a wrapper, which passes no signal on.
    pid: String,
    log: PathBuf,
}

impl Lab {
    /// Starts one command, appending both its outputs to `log/NAME`.
    pub fn spawn(&self, name: &str, user: &str, command: &str) -> Process<'_> {
        let log = self.path("log").join(name);
        let output = File::options().create(true).append(true).open(&log).unwrap();
        let pid_file = NamedTempFile::new_in(self.path("run")).unwrap();
        let child = self
            .shell(user, &format!("echo $$; exec {command} >&2"))
            .stdout(pid_file.reopen().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        let mut process = Process { lab: self, child, pid: String::new(), log };
        wait_until(&format!("{name} starts"), || {
            process.pid = fs::read_to_string(&pid_file).unwrap();
            process.pid.ends_with('\n')
        });
        process
    }
}

impl Process<'_> {
    /// Sends a signal by name, such as `TERM`.
    pub fn signal(&self, name: &str) {
        self.lab.run(&format!("kill -{name} {}", self.pid));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process ends", || !self.is_running());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says `{text}`"), || self.log().contains(text));
    }

    /// Has a gridtide daemon that is already ticking take up the configuration as it is now.
    #[track_caller]
    pub fn reload(&self) {
        let reloads = || self.log().matches("reloaded the configuration").count();
        let before = reloads();
        self.signal("HUP");
        wait_until("the configuration is reloaded", || reloads() > before);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}
