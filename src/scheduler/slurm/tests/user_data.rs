//! What nodes declare, with this release's user data and with the first release's.

use itertools::Itertools;

use super::super::declared::{check_user_data, size_of};
use super::{Replay, config};
use crate::config::Config;
use crate::model::{Catalogue, Findings, Hardware, Installation, Shape, Topology, Verdict};

const FIRST: &str = "queues: [batch], user_data: tests/formats/1/slurm-user-data.sh";
const PRESENT: &str = "queues: [batch], user_data: deploy/user-data/slurm.sh";

/// Of 4 vCPUs on 2 cores, with an instance store of 100 GB.
fn shape(config: &Config) -> Shape {
    let hardware = Hardware {
        vcpus: 4,
        threads_per_core: 2,
        memory_bytes: 16 << 30,
        disk_bytes: 100_000_000_000,
        ..Hardware::default()
    };
    let catalogue = Catalogue { types: [("m7i.xlarge".into(), hardware)].into(), ..Catalogue::default() };
    config.shapes(&catalogue).remove(0)
}

/// The command that creates the pool's placeholders.
fn creation(pool: &str) -> String {
    let (replay, config) = (Replay::new(), config(pool));
    let [id, cluster, account, region] = ["00000000000000aa", "lab", "1", "us-east-1"].map(Into::into);
    let installation = Installation { id, cluster, account, region, state_dir: "/state".into() };
    // The recording does not change, so the check afterwards fails.
    replay.connect(pool).set_up(&installation, &[shape(&config)]).unwrap_err();
    replay.take_changes().into_iter().filter(|change| change.contains("placeholder")).exactly_one().unwrap()
}

/// The figures are those that the first release gives, whose reserve of memory came to 820M here.
#[test]
fn an_upgrade_with_the_first_user_data_replaces_no_node_and_no_placeholder_of_the_same_size() {
    let fingerprint = shape(&config(FIRST)).fingerprint;
    assert_eq!((fingerprint.image, fingerprint.template, fingerprint.user_data), (0x9dce_2c44, Some(0), 0x32e0_a854));
    assert_eq!(
        creation(&format!("{FIRST}, memory_reserve: 820M")),
        "create NodeName=gridtide-d2f68393-1,gridtide-d2f68393-2 CPUs=4 RealMemory=15564 TmpDisk=0 \
         Features=gridtide-general,m7i.xlarge,gridtide.1.placeholder State=FUTURE"
    );
}

#[test]
fn placeholders_have_the_cores_and_the_disk_that_the_user_data_declares() {
    let command = creation(PRESENT);
    for settings in [" TmpDisk=90599 ", " SocketsPerBoard=1 CoresPerSocket=2 ThreadsPerCore=2 "] {
        assert!(command.contains(settings), "{command}");
    }
}

#[test]
fn any_number_of_slots_is_declared_in_a_way_that_slurm_takes() {
    let config = config(PRESENT);
    let declared = |slots, resource: Option<(&str, &str)>| {
        let resources = resource.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let size = size_of(&config, &Shape { slots, resources, ..shape(&config) })?;
        let Topology { sockets, cores_per_socket, threads_per_core, slots_per_core } = size.topology;
        anyhow::Ok([sockets, cores_per_socket, threads_per_core, slots_per_core])
    };
    for (slots, resource, expected) in [
        (4, None, [1, 2, 2, 2]),
        (2, None, [1, 2, 2, 1]),
        (1, None, [1, 1, 2, 1]),
        (3, None, [1, 3, 1, 1]),
        (8, None, [1, 8, 1, 1]),
        (4, Some(("ThreadsPerCore", "1")), [1, 4, 1, 1]),
        (4, Some(("Sockets", "2")), [2, 1, 2, 2]),
    ] {
        assert_eq!(declared(slots, resource).unwrap(), expected, "{slots} slots, {resource:?}");
    }
    for (resource, words) in
        [(("Sockets", "3"), "correct its slots or its Sockets"), (("Sockets", "two"), "whole number")]
    {
        let error = declared(4, Some(resource)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn without_an_instance_store_jobs_have_what_the_image_leaves_of_the_root_volume() {
    let mib = |pool: &str| {
        let config = config(pool);
        size_of(&config, &super::shape(&config)).unwrap().disk as u64 >> 20
    };
    let large = |pool| format!("{pool}, root_volume: {{ size: 110G }}");
    assert_eq!([mib(PRESENT), mib(&large(PRESENT)), mib(&large(FIRST))], [0, 95 << 10, 0]);
}

#[test]
fn check_says_when_there_is_a_better_script() {
    let verdict = |pool| {
        let (config, mut findings) = (config(pool), Findings::default());
        check_user_data(&config, &config.pools[0], &[shape(&config)], &mut findings);
        findings.list.remove(0).verdict
    };
    assert_eq!(verdict(PRESENT), Verdict::Passed);
    assert!(matches!(verdict(FIRST), Verdict::Warning { fix, .. } if fix.contains("print user-data slurm")));
}
