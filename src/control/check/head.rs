//! Whether the head node can hold gridtide's files, run the site's commands and resolve the nodes' names.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::config::{Config, HostNames, SiteCommand};
use crate::control::{Clock, Event, Preview, Recipient, SystemClock};
use crate::head::{Local, Probe};
use crate::model::{Findings, Instance, InstanceState, names_agree};

/// The one file that is on this machine, wherever the head is.
pub fn check_metrics_file(config: &Config, findings: &mut Findings) {
    let Some(file) = &config.metrics_file else { return };
    let probe = Probe { head: &Local, timeout: config.scheduler.timeout };
    let can_be_replaced = std::path::absolute(file)
        .map_err(Into::into)
        .and_then(|file| can_be_filled(probe, file.parent().unwrap_or(&file)));
    let fix = "give gridtide's user its directory, or choose another metrics_file";
    findings.test(&format!("{} can be written", file.display()), can_be_replaced, fix);
}

pub fn check_head(config: &Config, probe: Probe<'_>, findings: &mut Findings) {
    let directory = &config.state_dir;
    let fix = "give gridtide's user that directory, or choose another state_dir";
    findings.test(&format!("{} can hold the state", directory.display()), can_hold_state(probe, directory), fix);
    if let Some(file) = &config.scheduler.hosts_file {
        let fix = "let gridtide's user write to it, or remove scheduler.hosts_file";
        findings.test(&format!("{} can hold the nodes' names", file.display()), writable(probe, file), fix);
    }
    if let Some(file) = &config.heartbeat_file {
        let fix = "give gridtide's user its directory, or choose another heartbeat_file";
        let can_be_replaced = writable(probe, file.parent().unwrap_or(file));
        findings.test(&format!("{} can be written", file.display()), can_be_replaced, fix);
    }
    for (key, SiteCommand { program, .. }) in config.site_commands() {
        let found = probe
            .find_program(program)
            .and_then(|path| path.with_context(|| format!("{program} is not an executable file")));
        findings.test(&format!("{key} can be run"), found, "give the full path of an executable file on the head node");
    }
}

/// Sends a test event to every recipient.
pub fn check_events(config: &Config, probe: Probe<'_>, findings: &mut Findings) {
    let event = Event::test(&config.cluster, SystemClock.now());
    for recipient in Recipient::all_of(config) {
        let tested = format!("{} took a test event", recipient.key());
        match recipient.deliver(&event, probe.head, probe.timeout) {
            Ok(complaint) => findings.advise(&tested, complaint, "see whether the event has arrived"),
            Err(error) => {
                findings.require(&tested, Some(format!("{error:#}")), &format!("correct {}", recipient.key()))
            }
        }
    }
    if Recipient::all_of(config).next().is_none() {
        let problem = Some("there is nowhere to send the test event");
        findings.require("a test event can be sent", problem, "set event_webhook or event_command");
    }
}

/// A directory that is not there yet can be made.
fn can_be_filled(probe: Probe<'_>, directory: &Path) -> Result<()> {
    for path in directory.ancestors() {
        if probe.path_is("-e", path)? {
            ensure!(probe.path_is("-d", path)?, "{} is not a directory", path.display());
            return writable(probe, path);
        }
    }
    Ok(())
}

fn can_hold_state(probe: Probe<'_>, directory: &Path) -> Result<()> {
    can_be_filled(probe, directory)?;
    // As after a first run with sudo.
    let lock = directory.join("lock");
    if probe.path_is("-e", &lock)? { writable(probe, &lock) } else { Ok(()) }
}

fn writable(probe: Probe<'_>, path: &Path) -> Result<()> {
    ensure!(probe.path_is("-e", path)?, "{} does not exist", path.display());
    ensure!(probe.path_is("-w", path)?, "{} may not write to {}", probe.user()?, path.display());
    Ok(())
}

/// For a scheduler that looks its hosts up by name.
pub fn check_names(preview: &Preview, probe: Probe<'_>, findings: &mut Findings) {
    const TESTED: &str = "nodes' names resolve on the head";
    const FIX: &str = "set scheduler.hosts_file to /etc/hosts, and gridtide keeps the names there";
    let settings = &preview.config.scheduler;
    // The site's own means publish a name only as its node is registered.
    let published = settings.hosts_file.is_some() || settings.before_register.is_some();
    let registered: HashSet<_> = preview.snapshot.cluster.hosts.iter().filter_map(|it| it.instance.as_ref()).collect();
    let mut nodes = preview.snapshot.instances.iter().filter(|node| node.state == InstanceState::Alive);
    let foreign = || settings.host_names != HostNames::Full && probe.searches_ec2_names().is_ok_and(|does| !does);
    match nodes.find(|node| !published || registered.contains(&node.id)) {
        Some(node) => {
            let fix =
                if published { "see that the head's resolver uses the names that are published for it" } else { FIX };
            findings.test(TESTED, resolves(probe, node, settings.host_names), fix);
        }
        None if !published && foreign() => {
            findings.advise(TESTED, Some("/etc/resolv.conf does not search EC2's private domain"), FIX);
        }
        None => findings.untested(TESTED, "this needs a running node; check again while there is one"),
    }
}

/// There and back: a scheduler knows a daemon by the name of its address.
fn resolves(probe: Probe<'_>, node: &Instance, style: HostNames) -> Result<()> {
    let named = node.dns_name.as_ref().zip(node.address);
    let (name, address) = named.with_context(|| format!("EC2 gives {} no private name", node.id))?;
    let (name, address) = (style.of(name), address.to_string());
    ensure!(probe.look_up(name)?.contains(&address), "{name} does not resolve to {address}");
    let back = probe.look_up(&address)?;
    ensure!(back.iter().any(|known| names_agree(known, name)), "{address} does not resolve back to {name}");
    Ok(())
}
