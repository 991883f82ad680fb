//! How the shipped user data mounts and clears the scratch, with the commands that touch disks replaced.

use std::path::Path;
use std::process::Command;

use super::{Config, NodeFacts};

fn rendered(scheduler: &str, key: &str) -> String {
    let text = format!(
        "cluster: lab\nscheduler: {{kind: {scheduler}}}\ncloud: {{region: us-east-1}}\npools: [{{name: main, \
         queues: [q], max_nodes: 1, image: ami-1, select: {{}}, user_data: deploy/user-data/{scheduler}.sh, {key}}}]"
    );
    let config = Config::parse(&text, &Path::new(env!("CARGO_MANIFEST_DIR")).join("gridtide.yaml")).unwrap();
    config.pools[0].render_user_data(&NodeFacts::default()).unwrap().unwrap()
}

/// The commands that it runs, and whether it succeeds. `label` is where an earlier boot left the file system.
fn mounting(scheduler: &str, key: &str, disks: u32, label: &str) -> (String, bool) {
    let script = rendered(scheduler, key);
    let value = script.lines().find(|line| line.starts_with("SCRATCH=")).unwrap();
    let function = script.split_once("\nmount_scratch() {").unwrap().1.split_once("\n}\n").unwrap().0;
    let test = format!(
        r#"set -u; {value}
        mountpoint() {{ false; }}
        blkid() {{ echo '{label}' | grep .; }}
        lsblk() {{
            echo '/dev/nvme0n1 Amazon Elastic Block Store'
            seq -f '/dev/nvme%gn1 Amazon EC2 NVMe Instance Storage' {disks}
        }}
        for name in mdadm mkfs.ext4 mkdir mount chmod; do eval "$name() {{ echo $name \"\$@\"; }}"; done
        mount_scratch() {{ {function}
        }}
        mount_scratch"#
    );
    let output = Command::new("bash").args(["-c", &test]).output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), output.status.success())
}

#[test]
fn only_the_instance_store_is_formatted_and_only_once() {
    for scheduler in ["gridengine", "slurm", "torque"] {
        let mounting = |disks, label| mounting(scheduler, "scratch: /scratch", disks, label);
        let format = |device| format!("mkfs.ext4 -q -m 0 -E nodiscard -L gridtide-scratch {device}\n");
        let mount = |device| format!("mkdir -p /scratch\nmount -o noatime {device} /scratch\nchmod 1777 /scratch\n");
        assert_eq!(mounting(1, ""), (format("/dev/nvme1n1") + &mount("/dev/nvme1n1"), true));
        let stripe = "mdadm --create /dev/md/scratch --run --level 0 --raid-devices 2 /dev/nvme1n1 /dev/nvme2n1\n";
        let whole = [stripe, &format("/dev/md/scratch"), &mount("/dev/md/scratch")].concat();
        assert_eq!(mounting(2, ""), (whole, true));
        assert_eq!(mounting(2, "/dev/md127"), (mount("/dev/md127"), true));
        assert_eq!(mounting(0, ""), (String::new(), false));
        assert_eq!(self::mounting(scheduler, "", 2, ""), (String::new(), true));
    }
}

/// What is left in the scratch at a second boot. `stat` says what kind of file system that is.
fn left_at_the_next_boot(scheduler: &str, key: &str, file_system: &str) -> String {
    let (script, root) = (rendered(scheduler, key), tempfile::tempdir().unwrap());
    let value = script.lines().find(|line| line.starts_with("STANDBY=")).unwrap();
    let function = script.split_once("\nclear_scratch() {").unwrap().1.split_once("\n}\n").unwrap().0;
    let function = function.replace("=/run/cloud-init/", "=./").replace("=/var/lib/cloud/instances/", "=./");
    let test = format!(
        r#"set -u; {value}
        stat() {{ echo {file_system}; }}
        clear_scratch() {{ {function}
        }}
        # File times move in steps of some milliseconds.
        later() {{ touch then now; until [[ now -nt then ]]; do touch now; done; }}
        boot() {{ later; echo i-1 >.instance-id; later; }}
        mkdir i-1 scratch home; touch scratch/of-the-image home/data
        boot; clear_scratch scratch '' absent; later
        mkdir -p scratch/job/deep; touch scratch/job/deep/file $'scratch/-odd\nname' scratch/.hidden home/new
        touch -d 2001-01-01 scratch/old-looking; ln -s ../home scratch/link
        boot; touch scratch/job/of-this-boot; clear_scratch scratch '' absent
        find scratch home -mindepth 1 | LC_ALL=C sort"#
    );
    let output = Command::new("bash").args(["-c", &test]).current_dir(root.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_standby_deletes_what_earlier_jobs_left_on_its_own_disks_and_nothing_else() {
    for scheduler in ["gridengine", "slurm", "torque"] {
        let left = "home/data\nhome/new\nscratch/job\nscratch/job/of-this-boot\nscratch/of-the-image\n";
        assert_eq!(left_at_the_next_boot(scheduler, "standby: 1", "ext2/ext3"), left);
        assert!(left_at_the_next_boot(scheduler, "standby: 1", "nfs").contains("scratch/job/deep/file"));
        assert!(left_at_the_next_boot(scheduler, "", "ext2/ext3").contains("scratch/job/deep/file"));
    }
}

/// Each script is shipped as it stands and must work alone, so they cannot share a file.
#[test]
fn the_scripts_have_the_same_lines_for_reboots_and_the_scratch() {
    let [slurm, others @ ..] = ["slurm", "gridengine", "torque"].map(|scheduler| {
        let script = rendered(scheduler, "");
        let (start, last) = (script.find("\nsay() {").unwrap(), script.find("\nclear_scratch() {").unwrap());
        script[start..last + script[last..].find("\n}\n").unwrap()].to_owned()
    });
    others.iter().for_each(|other| assert_eq!(*other, slurm));
}
