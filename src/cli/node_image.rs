//! `gridtide print node-image`: the script in `deploy/node`, filled in with what the head has.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::{Global, init};
use crate::config::{Config, ConfigError, SchedulerKind};
use crate::head::{self, Command, Head, Probe, Share};
use crate::scheduler::{NodeNeeds, dialect};

const SCRIPT: &str = include_str!("../../deploy/node/image.sh");
const PLACE_FOR_VALUES: &str = "# `gridtide print node-image` puts the head's values here.\n";
const DEAD_MAN: [(&str, &str, &str); 3] = [
    ("/usr/local/sbin/gridtide-dead-man", "755", include_str!("../../deploy/node/gridtide-dead-man")),
    (
        "/etc/systemd/system/gridtide-dead-man.service",
        "644",
        include_str!("../../deploy/node/gridtide-dead-man.service"),
    ),
    ("/etc/systemd/system/gridtide-dead-man.timer", "644", include_str!("../../deploy/node/gridtide-dead-man.timer")),
];
/// The numbers of people's users and groups. The others are the system's, and differ between machines.
const ORDINARY: [std::ops::Range<u32>; 2] = [1000..60_000, 65_536..u32::MAX];
const LARGEST_FILE_MEBIBYTES: u64 = 8;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The kind of scheduler [default: the configuration's, or the one that answers]
    scheduler: Option<SchedulerKind>,
    /// Mount only this of the head's shared file systems; may be repeated [default: all]
    #[arg(long = "share", value_name = "PATH")]
    shares: Vec<PathBuf>,
}

impl Args {
    pub fn text(self, global: &Global) -> Result<String> {
        // The script comes before the image, so the file may not name one yet.
        let has_config = global.config.is_some() || global.config_path().exists();
        let written = has_config.then(|| Config::load_unfinished(&global.config_path())).transpose()?;
        let head = head::reach(written.as_ref().and_then(|it| it.scheduler.ssh.as_ref()), init::PATIENCE)?;
        let kind = self.scheduler.or(written.as_ref().map(|config| config.scheduler.kind));
        let kind = kind.map_or_else(|| init::detect(&*head), Ok)?;
        let needs = dialect(kind).node_needs(&Arc::new(Config::bare(kind)?), &head)?;

        let probe = Probe { head: &*head, timeout: init::PATIENCE };
        let shares = self.chosen(probe.shares()?)?;
        let heartbeat = written.map_or_else(|| probe.place_for_heartbeat(&shares), |config| config.heartbeat_file);
        let image = Image { probe, kind, needs, shares, heartbeat };
        image.warn_of_gaps()?;
        Ok(SCRIPT.replacen(PLACE_FOR_VALUES, &image.values()?, 1))
    }

    fn chosen(&self, mut shares: Vec<Share>) -> Result<Vec<Share>> {
        if let Some(unknown) = self.shares.iter().find(|path| shares.iter().all(|share| share.path != **path)) {
            let path = unknown.display();
            bail!(ConfigError(format!("the head neither exports {path} by NFS nor mounts it in /etc/fstab")));
        }
        shares.retain(|share| self.shares.is_empty() || self.shares.contains(&share.path));
        Ok(shares)
    }
}

struct Image<'a> {
    probe: Probe<'a>,
    kind: SchedulerKind,
    needs: NodeNeeds,
    shares: Vec<Share>,
    heartbeat: Option<PathBuf>,
}

impl Image<'_> {
    /// As the shell's assignments.
    fn values(&self) -> Result<String> {
        let NodeNeeds { heads, port, daemon, service, version, directories, key, .. } = &self.needs;
        let heads = heads.iter().map(|(name, address)| Ok((self.address(address.as_ref().unwrap_or(name))?, name)));
        let heads = heads.collect::<Result<Vec<_>>>()?;
        let (first, _) = heads.first().context("the scheduler does not name its head")?;
        let (users, groups) = accounts(
            &self.probe.head.read_text("/etc/passwd")?,
            &self.probe.head.read_text("/etc/group")?,
            self.needs.user.as_deref(),
        );
        let text = |path: &PathBuf| path.display().to_string();
        let words = [
            ("SCHEDULER", self.kind.to_string()),
            ("VERSION", version.clone()),
            ("CONFIGURATION", self.needs.configuration.iter().map(text).collect()),
            ("PORT", port.clone()),
            ("DAEMON", daemon.clone()),
            ("SERVICE", service.to_string()),
            ("KEY_FILE", key.iter().map(|(path, _)| text(path)).collect()),
            ("KEY_OWNER", key.iter().map(|(_, owner)| owner.as_str()).collect()),
            ("HEARTBEAT", self.heartbeat.iter().map(text).collect()),
        ];
        let lists = [
            ("HEADS", heads.iter().map(|(address, name)| format!("{address} {name}")).collect()),
            ("SHARES", self.shares.iter().map(|share| share.fstab_line(&first.to_string())).collect()),
            ("DIRECTORIES", directories.iter().map(text).collect()),
            ("USER_LINES", users),
            ("GROUP_LINES", groups),
            ("FILES", self.files()?),
        ];
        let mut values = String::new();
        for (name, word) in words {
            values += &format!("{name}={}\n", shlex::try_quote(&word)?);
        }
        for (name, list) in lists {
            let lines = list.iter().map(|word| shlex::try_quote(word).map(|word| format!("    {word}\n")));
            values += &format!("{name}=(\n{})\n", lines.collect::<Result<String, _>>()?);
        }
        Ok(values)
    }

    /// Debian and Ubuntu give a machine's own name a loopback address, which is of no use to a node.
    fn address(&self, host: &str) -> Result<IpAddr> {
        let first = |words: &str| words.split_whitespace().next()?.parse::<IpAddr>().ok();
        let found =
            first(host).map_or_else(|| self.probe.look_up(host).map(|it| first(&it.join(" "))), |it| Ok(Some(it)));
        let found =
            found?.with_context(|| format!("the name {host} does not resolve on the head; add it to /etc/hosts"))?;
        if !found.is_loopback() {
            return Ok(found);
        }
        let own = Command::new("hostname", self.probe.timeout).args(["-I"]).text(self.probe.head)?;
        first(&own).context("the head has only a loopback address, so no node could reach it")
    }

    fn is_shared(&self, path: &Path) -> bool {
        self.shares.iter().any(|share| path.starts_with(&share.path))
    }

    /// Each as its mode, its content in base64 and its path. One that not everybody may read could hold a secret.
    fn files(&self) -> Result<Vec<String>> {
        let head: &dyn Head = self.probe.head;
        let wanted = self.needs.files.iter().filter(|path| path.is_absolute() && !self.is_shared(path)).collect_vec();
        let entry = |path: &str, mode: &str, bytes: &[u8]| format!("{mode}:{}:{path}", BASE64_STANDARD.encode(bytes));
        let mut files = DEAD_MAN.map(|(path, mode, text)| entry(path, mode, text.as_bytes())).to_vec();
        if wanted.is_empty() {
            return Ok(files);
        }
        // It fails for those that do not exist, which most do not.
        let find =
            Command::new("find", self.probe.timeout).args(["-L"]).args(wanted.iter().map(|it| it.to_string_lossy()));
        let found = find.args(["-type", "f", "-printf", r"%m %s %p\0"]).output(head)?.stdout;
        for (mode, size, path) in found.split('\0').unique().filter_map(|line| line.splitn(3, ' ').collect_tuple()) {
            if u32::from_str_radix(mode, 8)? & 0o004 == 0 {
                tracing::warn!("{path} is left out, because not every user may read it; copy it to the image yourself");
            } else if size.parse::<u64>()? > LARGEST_FILE_MEBIBYTES << 20 {
                tracing::warn!("{path} is left out, because it is over {LARGEST_FILE_MEBIBYTES} MiB; copy it yourself");
            } else {
                files.push(entry(path, mode, &head.read(Path::new(path))?.unwrap_or_default()));
            }
        }
        Ok(files)
    }

    fn warn_of_gaps(&self) -> Result<()> {
        if self.shares.is_empty() {
            tracing::warn!(
                "the head neither exports nor mounts a shared file system, so jobs will have no home directory"
            );
        }
        if !self.heartbeat.as_ref().is_some_and(|file| self.is_shared(file)) {
            tracing::warn!(
                "the nodes' dead-man timer will notice a dead head, but not a stopped gridtide; for that, set \
                 heartbeat_file to a path on a file system that the nodes mount"
            );
        }
        let sources = self.probe.head.read_text("/etc/nsswitch.conf")?;
        let mut sources = sources.lines().filter(|line| line.starts_with("passwd:")).flat_map(str::split_whitespace);
        if let Some(directory) = sources.find(|source| ["sss", "ldap", "nis", "winbind"].contains(source)) {
            tracing::warn!(
                "only the users in /etc/passwd are copied; if the head has more from {directory}, set that up too"
            );
        }
        Ok(())
    }
}

/// The lines of the people's users and groups, and of the scheduler's own user, without any password.
fn accounts(passwd: &str, group: &str, own_user: Option<&str>) -> (Vec<String>, Vec<String>) {
    let is_ordinary = |id: &str| id.parse().is_ok_and(|id: u32| ORDINARY.iter().any(|range| range.contains(&id)));
    let users = passwd.lines().filter_map(|line| line.split(':').collect_array());
    let users = users.filter(|&[name, _, id, _, _, _, _]| is_ordinary(id) || (Some(name) == own_user && id != "0"));
    let users = users.collect_vec();
    let is_own = |group: &str| users.iter().any(|user| Some(user[0]) == own_user && user[3] == group);
    let groups = group.lines().filter_map(|line| line.split(':').collect_array());
    let groups = groups.filter(|&[_, _, id, _]| is_ordinary(id) || is_own(id));
    (
        users
            .iter()
            .map(|[name, _, id, group, _, home, shell]| format!("{name}:{id}:{group}:{home}:{shell}"))
            .collect(),
        groups.map(|[name, _, id, members]| format!("{name}:{id}:{members}")).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_people_and_the_schedulers_user_are_copied_and_no_password() {
        let passwd = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n+::::::\n\nbroken\n\
                      slurm:x:401:402::/:/bin/false\nal:$6$hash:1000:100:Al:/home/al:/bin/sh\nbo:x:70000:1001::/b:\n";
        let group = "sudo:x:27:al\nusers:x:100:\nslurm:x:402:\nlab:$6$hash:1001:al,bo\nnogroup:x:65534:\n";
        let (users, groups) = accounts(passwd, group, Some("slurm"));
        assert_eq!(users, ["slurm:401:402:/:/bin/false", "al:1000:100:/home/al:/bin/sh", "bo:70000:1001:/b:"]);
        assert_eq!(groups, ["slurm:402:", "lab:1001:al,bo"]);
        assert_eq!(accounts(passwd, group, Some("root")).0.len(), 2);
        assert!(SCRIPT.contains(PLACE_FOR_VALUES));
    }
}
