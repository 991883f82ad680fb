//! The real head node's names, and the site's own commands.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::SiteHooks;
use crate::config::SiteCommand;
use crate::head::{self, Command, Head, TimedOut};
use crate::model::{HookNode, Span};

/// sshd allows a connection ten sessions by default.
const LOOKUPS_AT_ONCE: usize = 8;
/// For all names in one command.
const QUICK_LOOKUP: Span = Span::seconds(5);
/// A dead mount holds up a tick for this long, about once a minute.
const HEARTBEAT_TIMEOUT: Span = Span::seconds(10);

pub struct HeadHooks {
    pub head: Arc<dyn Head>,
    pub timeout: Span,
}

impl SiteHooks for HeadHooks {
    fn publish_names(&mut self, file: &Path, lines: &[String]) -> Result<()> {
        head::keep_block(&*self.head, file, lines)
    }

    /// By a command, which can time out on a dead mount. An old file would tell the nodes that gridtide has stopped,
    /// so it goes if the new one cannot be written.
    fn publish_heartbeat(&mut self, file: &Path, text: &str) -> Result<()> {
        let script = r#"new=$(mktemp "$0.XXXXXX") && cat >"$new" && chmod 644 "$new" && mv -T "$new" "$0" && exit
            rm -f "$new" "$0"; exit 1"#;
        let command = Command::as_called("/bin/sh", self.timeout.min(HEARTBEAT_TIMEOUT));
        let written = self.succeed(&command.args(["-c", script, &file.to_string_lossy()]).stdin(text));
        written.with_context(|| format!("cannot write {} (heartbeat_file)", file.display()))
    }

    fn resolve(&mut self, nodes: &[&HookNode], time: Span) -> Vec<Result<()>> {
        let getent = |nodes: &[&HookNode], timeout| {
            let hosts = nodes.iter().map(|node| &node.host);
            Ok(Command::new("getent", timeout).args(["hosts", "--"]).args(hosts).output(&*self.head)?.status == 0)
        };
        // Nearly always they all resolve at once.
        if nodes.len() > 1 && matches!(getent(nodes, self.timeout.min(QUICK_LOOKUP)), Ok(true)) {
            return nodes.iter().map(|_| Ok(())).collect();
        }
        side_by_side(nodes, LOOKUPS_AT_ONCE, time, |node| {
            let (host, resolves): (_, Result<bool>) = (&node.host, getent(&[node], self.timeout));
            ensure!(resolves?, "{host} does not resolve on the head yet; if it never will, set scheduler.hosts_file");
            Ok(())
        })
    }

    fn run(&mut self, site: &SiteCommand, nodes: &[&HookNode], at_once: usize, time: Span) -> Vec<Result<()>> {
        side_by_side(nodes, at_once, time, |node| {
            let command = Command::as_called(&site.program, self.timeout)
                .args(&site.args)
                .args([&node.host])
                .env("GRIDTIDE_HOST", &node.host)
                .env("GRIDTIDE_INSTANCE", &node.instance.0)
                .env("GRIDTIDE_POOL", &node.pool)
                .env("GRIDTIDE_DNS_NAME", node.dns_name.as_deref().unwrap_or_default())
                .env("GRIDTIDE_ADDRESS", &node.address.map(|address| address.to_string()).unwrap_or_default());
            self.succeed(&command)
        })
    }

    fn limit_commands(&mut self, time: Option<Span>) {
        self.head.limit_commands(time);
    }
}

/// As [`SiteHooks::run`] describes.
fn side_by_side(
    nodes: &[&HookNode],
    at_once: usize,
    time: Span,
    run: impl Fn(&HookNode) -> Result<()> + Sync,
) -> Vec<Result<()>> {
    let (started, next, timed_out) = (Instant::now(), AtomicUsize::new(0), AtomicBool::new(false));
    let take = || {
        let may_start = |index| index == 0 || (started.elapsed() < time.duration() && !timed_out.load(SeqCst));
        next.fetch_update(SeqCst, SeqCst, |index| (index < nodes.len() && may_start(index)).then_some(index + 1)).ok()
    };
    let results = Mutex::new(BTreeMap::new());
    let work = || {
        while let Some(index) = take() {
            let result = run(nodes[index]);
            timed_out.fetch_or(TimedOut::is_in(&result), SeqCst);
            results.lock().unwrap_or_else(PoisonError::into_inner).insert(index, result);
        }
    };
    thread::scope(|scope| (0..at_once.min(nodes.len())).for_each(|_| drop(scope.spawn(work))));
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
}

impl HeadHooks {
    fn succeed(&self, command: &Command) -> Result<()> {
        let output = command.output(&*self.head)?;
        ensure!(output.status == 0, "{command} exited with status {}: {}", output.status, output.message());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::head::Local;
    use crate::model::InstanceId;

    const LONG: Span = Span::minutes(5);

    fn node(host: &str) -> HookNode {
        let instance = InstanceId(format!("i-{host}").into());
        HookNode { host: host.into(), instance, pool: "p".into(), dns_name: None, address: None }
    }

    /// Runs a script in an empty directory for the hosts `1` to `4`, and tells which runs succeeded.
    fn run(script: &str, at_once: usize, timeout: Span, time: Span) -> Vec<bool> {
        let directory = tempfile::tempdir().unwrap();
        let args = vec!["-c".into(), format!("cd $0; {script}"), directory.path().to_str().unwrap().into()];
        let nodes = ["1", "2", "3", "4"].map(node);
        let mut hooks = HeadHooks { head: Arc::new(Local), timeout };
        let results = hooks.run(&SiteCommand { program: "sh".into(), args }, &nodes.each_ref(), at_once, time);
        results.iter().map(Result::is_ok).collect()
    }

    #[test]
    fn commands_run_side_by_side_up_to_the_limit_and_each_result_goes_to_its_node() {
        let meet = "touch $1; until [ $(ls | wc -l) = 4 ]; do sleep 0.01; done; [ $1 != 2 ]";
        assert_eq!(run(meet, 4, LONG, LONG), [true, false, true, true]);
        assert_eq!(run("mkdir alone && sleep 0.05 && rmdir alone", 1, LONG, LONG), [true; 4]);
    }

    #[test]
    fn only_the_first_starts_when_time_is_up_and_none_after_a_time_out() {
        assert_eq!(run("true", 4, LONG, Span::ZERO), [true]);
        assert_eq!(run("sleep 600", 1, Span::from_seconds(0.05), LONG), [false]);
    }

    #[test]
    fn a_name_that_does_not_resolve_fails_alone() {
        let head = Arc::new(head::Scripted(|command: &Command| {
            let status = if command.args.iter().any(|arg| arg == "unknown") { 2 } else { 0 };
            Ok(head::Answer { status, stdout: Vec::new(), stderr: String::new() })
        }));
        let results = HeadHooks { head, timeout: LONG }.resolve(&["a", "unknown", "b"].map(node).each_ref(), LONG);
        assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    }
}
