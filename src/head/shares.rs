//! The file systems that the head shares with its nodes: those that it exports, and those that it mounts from others.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::Probe;

const NETWORK_TYPES: [&str; 8] = ["nfs", "nfs4", "efs", "lustre", "beegfs", "ceph", "cifs", "glusterfs"];

#[derive(Debug, Clone, PartialEq)]
pub struct Share {
    pub path: PathBuf,
    /// The source, type and options in the head's fstab. `None` if the head exports it.
    mounted: Option<[String; 3]>,
}

impl Share {
    /// Its line in a node's fstab. A node whose mount fails must still boot, to say so.
    pub fn fstab_line(&self, head: &str) -> String {
        let path = self.path.to_string_lossy().replace('\\', r"\134").replace(' ', r"\040");
        let head = if head.contains(':') { format!("[{head}]") } else { head.into() };
        let exported = [format!("{head}:{path}"), "nfs".into(), "defaults".into()];
        let [source, kind, options] = self.mounted.as_ref().unwrap_or(&exported);
        format!("{source} {path} {kind} {} 0 0", options.split(',').chain(["_netdev", "nofail"]).unique().join(","))
    }
}

impl Probe<'_> {
    /// Each comes after those above it.
    pub fn shares(self) -> Result<Vec<Share>> {
        Ok(parse(&self.head.read_text("/etc/fstab")?, &self.head.read_text("/var/lib/nfs/etab")?))
    }

    /// A place for `heartbeat_file`, best in /home. It has the head's name, because clusters can share a file system.
    pub fn place_for_heartbeat(self, shares: &[Share]) -> Option<PathBuf> {
        let paths = shares.iter().map(|share| &share.path).sorted_by_key(|path| !path.starts_with("/home"));
        let path = paths.into_iter().find(|path| self.path_is("-w", path).unwrap_or(false))?;
        Some(path.join(format!(".gridtide-heartbeat-{}", self.host_name().ok()?)))
    }
}

fn parse(fstab: &str, exports: &str) -> Vec<Share> {
    let path = |field: &str| PathBuf::from(field.replace(r"\040", " ").replace(r"\134", "\\"));
    let mounted = fstab.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(|line| {
        let (source, target, kind, options) = line.split_whitespace().next_tuple()?;
        let is_shared = NETWORK_TYPES.contains(&kind) && !options.split(',').any(|option| option == "noauto");
        is_shared.then(|| Share { path: path(target), mounted: Some([source, kind, options].map(String::from)) })
    });
    let exported = exports.lines().filter_map(|line| line.split_whitespace().next());
    let shares = mounted.chain(exported.map(|field| Share { path: path(field), mounted: None }));
    let shares = shares.filter(|share| share.path.parent().is_some()).unique_by(|share| share.path.clone());
    shares.sorted_by(|a, b| a.path.cmp(&b.path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_mounts_what_the_head_exports_and_what_it_mounts_from_others() {
        let fstab = "UUID=1 / ext4 defaults 0 1\r\n # old:/old /old nfs defaults\r\n\r\n\
                     nas:/d\t/data/my\\040sets  nfs4 ro,nofail\r\nnas:/b /backup nfs noauto 0 0\r\n";
        let exports = "/home\t10.0.0.0/16(rw,sync)\n/home\t10.1.0.0/16(rw)\n/\t*(fsid=0)\n/data\t*(rw)\n";
        let lines = parse(fstab, exports).iter().map(|share| share.fstab_line("10.0.0.5")).collect_vec();
        let expected = [
            "10.0.0.5:/data /data nfs defaults,_netdev,nofail 0 0",
            r"nas:/d /data/my\040sets nfs4 ro,nofail,_netdev 0 0",
            "10.0.0.5:/home /home nfs defaults,_netdev,nofail 0 0",
        ];
        assert_eq!(lines, expected);
    }
}
