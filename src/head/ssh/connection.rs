//! One ssh connection, and the session that keeps it open and holds the lock.
//!
//! That session is a shell which runs the short requests that it is sent. It ends when its input
//! does, or falls silent, so neither a killed gridtide nor a vanished machine keeps the lock.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use tempfile::TempDir;

use crate::config::SshSettings;
use crate::model::Span;

/// The only text that the login shell sees, and which sh and csh read alike. The script follows on
/// standard input, up to a NUL.
const BOOTSTRAP: &str = r#"exec bash --norc -c 'IFS= read -rd "" script && eval "$script"'"#;
const GREETING: &str = "gridtide";
/// These win over ssh's configuration files.
const OPTIONS: [&str; 10] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "UpdateHostKeys=no",
    "ControlMaster=yes",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "RemoteCommand=none",
    "LogLevel=ERROR",
];

pub struct Connection {
    pub host: String,
    /// Holds the control socket and ssh's messages.
    directory: TempDir,
    timeout: Duration,
    keeper: Mutex<Keeper>,
}

struct Keeper {
    ssh: Child,
    requests: Sender<String>,
    replies: Receiver<String>,
    /// Why the connection counts as lost. It is never made again: another controller may have acted.
    lost: Option<String>,
}

impl Connection {
    pub fn open(settings: &SshSettings, timeout: Span) -> Result<Self> {
        let directory = TempDir::with_prefix("gridtide-").context("cannot make a directory for ssh's socket")?;
        let lease = timeout.duration().max(Duration::from_secs(10));
        let mut ssh = master(settings, &directory.path().join("socket"));
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(directory.path().join("messages"))?);
        // Its own group keeps a terminal's Ctrl-C from it, so that the tick can finish.
        let mut ssh = ssh.process_group(0).spawn().context("cannot run `ssh`; is it on PATH?")?;
        let (mut input, output) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;

        let (requests, to_send) = mpsc::channel::<String>();
        thread::spawn(move || {
            loop {
                let request = match to_send.recv_timeout(lease / 4) {
                    Err(RecvTimeoutError::Disconnected) => break,
                    // An empty request only renews the lease.
                    request => request.unwrap_or_default(),
                };
                if input.write_all(format!("{request}\0").as_bytes()).is_err() {
                    break;
                }
            }
        });
        let (received, replies) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| received.send(it))
        });

        let keeper = Mutex::new(Keeper { ssh, requests, replies, lost: None });
        let connection = Self { host: settings.host.clone(), directory, timeout: lease, keeper };
        let serve = format!(
            r#"echo {GREETING}; while IFS= read -r -t {} -d '' request; do eval "$request"; done"#,
            lease.as_secs()
        );
        let greeting =
            connection.exchange(serve).map_err(|why| anyhow!("cannot reach {} by ssh: {why}", settings.host))?;
        ensure!(
            greeting == GREETING,
            "the login shell on {} prints `{greeting:.100}`; have its start-up files print only on a terminal",
            settings.host
        );
        Ok(connection)
    }

    /// A new session of this connection, which expects a script and a NUL on standard input.
    pub fn session(&self) -> process::Command {
        let mut ssh = process::Command::new("ssh");
        // Finding no master, ssh would make a connection of its own; with this proxy it cannot.
        ssh.args(["-F", "/dev/null", "-T", "-o", "ProxyCommand=false", "-o", "LogLevel=ERROR", "-o"]);
        ssh.arg(path_option("ControlPath", &self.directory.path().join("socket"))).args(["head", BOOTSTRAP]);
        ssh
    }

    /// Has the keeping session run `request`, which must print one line.
    pub fn ask(&self, request: String) -> Result<String> {
        self.exchange(request).map_err(|why| anyhow!("the connection to {} is lost: {why}", self.host))
    }

    fn exchange(&self, request: String) -> Result<String, String> {
        let mut keeper = self.keeper.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(why) = &keeper.lost {
            return Err(why.clone());
        }
        let _ = keeper.requests.send(request);
        let fallback = match keeper.replies.recv_timeout(self.timeout) {
            Ok(reply) => return Ok(reply),
            Err(RecvTimeoutError::Timeout) => format!("there was no answer within {} s", self.timeout.as_secs()),
            Err(RecvTimeoutError::Disconnected) => "the session has ended".into(),
        };
        keeper.end();
        let said = std::fs::read_to_string(self.directory.path().join("messages")).unwrap_or_default();
        // A changed host key comes in a frame of these.
        let said = said.split_whitespace().filter(|word| !word.starts_with('@')).join(" ");
        Err(keeper.lost.insert(if said.is_empty() { fallback } else { said }).clone())
    }
}

impl Keeper {
    fn end(&mut self) {
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.end();
    }
}

fn master(settings: &SshSettings, socket: &Path) -> process::Command {
    let mut options: Vec<String> = OPTIONS.map(String::from).into();
    options.push(path_option("ControlPath", socket));
    if let Some(file) = &settings.identity_file {
        options.extend([path_option("IdentityFile", file), "IdentitiesOnly=yes".into()]);
    }
    if let Some(file) = &settings.known_hosts {
        options.extend([path_option("UserKnownHostsFile", file), "GlobalKnownHostsFile=/dev/null".into()]);
    }
    options.extend(settings.port.map(|port| format!("Port={port}")));
    let mut ssh = process::Command::new("ssh");
    ssh.arg("-T").args(options.iter().flat_map(|option| ["-o", option]));
    ssh.args(settings.user.iter().flat_map(|user| ["-l", user])).args(["--", &settings.host, BOOTSTRAP]);
    ssh
}

/// ssh splits an option's value at spaces, and expands `%`.
fn path_option(name: &str, path: &Path) -> String {
    format!("{name}=\"{}\"", path.to_string_lossy().replace('%', "%%"))
}
