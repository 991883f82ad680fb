//! What a Slurm node's image needs from the head.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::Slurm;
use super::settings::setting;
use crate::config::Config;
use crate::head::{Head, Probe};
use crate::scheduler::NodeNeeds;

/// Slurm drains a node that lacks one of the programs which these name.
const PROGRAMS: [&str; 4] = ["Prolog", "Epilog", "TaskProlog", "TaskEpilog"];
/// What a node may read beside slurm.conf.
const COMPANIONS: &str = "acct_gather.conf cgroup.conf gres.conf helpers.conf job_container.conf mpi.conf oci.conf \
                          plugstack.conf plugstack.conf.d topology.conf topology.yaml";

pub fn node_needs(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<NodeNeeds> {
    let client = Slurm::new(config, head).client;
    let shown = client.text("scontrol", &["show", "config"])?;
    let prefix = Probe { head: &**head, timeout: client.timeout }.prefix_of("scontrol")?.filter(|it| it != "/");
    let file = head.read_text(setting(&shown, "SLURM_CONF"))?;
    Ok(from_settings(&shown, &file, prefix.as_deref().unwrap_or("/usr")))
}

fn from_settings(shown: &str, slurm_conf: &str, prefix: &str) -> NodeNeeds {
    let (get, file) = (|key| setting(shown, key), Path::new(setting(shown, "SLURM_CONF")));
    let includes = slurm_conf.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| word.eq_ignore_ascii_case("include")).and(words.next())
    });
    let named = COMPANIONS.split(' ').chain(includes).chain(PROGRAMS.iter().flat_map(|key| values(shown, key)));
    let head = |host: &str| match host.trim_end_matches(')').split_once('(') {
        Some((name, address)) => (name.to_owned(), Some(address.to_owned())),
        None => (host.to_owned(), None),
    };
    let user = get("SlurmUser").split('(').next().unwrap_or_default().to_owned();
    let directories = ["SlurmdSpoolDir", "SlurmdLogFile"].map(|key| Path::new(get(key)).parent());
    NodeNeeds {
        heads: values(shown, "SlurmctldHost").map(head).collect(),
        port: get("SlurmctldPort").split('-').next().unwrap_or_default().into(),
        daemon: format!("{prefix}/sbin/slurmd"),
        service: "slurmd",
        version: get("SLURM_VERSION").into(),
        configuration: Some(file.into()),
        // A directory stands for the pattern in it, as in `Prolog=/etc/slurm/prolog.d/*`.
        files: named.map(|name| file.with_file_name(name.trim_end_matches("/*"))).chain([file.into()]).collect(),
        directories: directories.into_iter().flatten().map(PathBuf::from).collect(),
        key: Some(match get("AuthType") {
            "auth/slurm" => (file.with_file_name("slurm.key"), user.clone()),
            _ => ("/etc/munge/munge.key".into(), "munge".into()),
        }),
        user: Some(user),
    }
}

/// Of a setting that Slurm may show several times, as `Key[0]` and `Key[1]`.
fn values<'a>(shown: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = shown.lines().filter_map(|line| line.split_once('='));
    let named = pairs.filter(move |(name, _)| name.trim_end().split('[').next() == Some(key));
    named.map(|(_, value)| value.trim()).filter(|value| !["", "(null)"].contains(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_gets_every_head_and_the_files_that_slurm_conf_names() {
        let shown = include_str!("../../../tests/recorded/slurm/26.05/config.txt").to_owned()
            + "SlurmctldHost[1] = spare\nProlog[0] = /opt/prolog.d/*\n";
        let needs =
            from_settings(&shown, "#Include no.conf\n include nodes.conf\r\nInclude /site/a.conf\n", "/opt/slurm");
        assert_eq!(needs.heads, [("head".into(), Some("10.77.0.1".into())), ("spare".into(), None)]);
        assert_eq!([needs.port, needs.daemon, needs.version], ["6817", "/opt/slurm/sbin/slurmd", "26.05.5"]);
        let named = [
            "/etc/slurm/nodes.conf",
            "/site/a.conf",
            "/opt/prolog.d",
            "/etc/slurm/task-prolog",
            "/etc/slurm/slurm.conf",
        ];
        assert_eq!(needs.files[COMPANIONS.split(' ').count()..], named.map(PathBuf::from));
    }
}
