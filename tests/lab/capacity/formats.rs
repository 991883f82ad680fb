//! What a grid site's information system gets, read by the libraries that it reads with.

use std::fs;

use serde_json::{Value, json};

use super::HERE;
use crate::harness::{BINARY, Lab};

const INFO_CONFIG: &str = "\
[Main]
static_ldif_file: static.ldif
vomap:
    alice:atlas
    bob:/cms/Role=pilot
[Scheduler]
cycle_time: 75
vo_max_jobs_cmd: echo \"{'bob': 6}\"
";

const READ_LDIF: &str = "
reader = ldif.LDIFRecordList(sys.stdin.buffer)
reader.parse()
print(json.dumps({dn.split(',')[0]: [int(value) for [value] in entry.values()] for dn, entry in reader.all_records}))";

const READ_DICTIONARY: &str = "print(json.dumps(ast.literal_eval(sys.stdin.read())))";

fn read_by_python(lab: &Lab, format: &str, reader: &str) -> Value {
    let capacity = format!("'{BINARY}' -c gridtide.yaml capacity --info-config info.conf --format {format}");
    serde_json::from_str(
        &lab.run(&format!("{capacity} | /usr/bin/python3 -c \"import ast, json, ldif, sys\n{reader}\"")),
    )
    .unwrap()
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn it_takes_the_place_of_the_information_provider() {
    let lab = Lab::gridengine();
    lab.install("pools: [{ max_nodes: 2, boot_timeout: 10m }]");
    fs::write(lab.path("info.conf"), INFO_CONFIG).unwrap();
    lab.run(&format!("sed s/QUEUE/all.q/g {HERE}/static.ldif >static.ldif"));
    let (state, calls) = (lab.read("state/state.json"), lab.mutating_calls());

    // Running, waiting, total, free, estimated and worst.
    let ldif = |queue: [u32; 6], atlas: [u32; 6], cms: [u32; 6]| {
        json!({
            "GlueCEUniqueID=ce.example.org:2119/jobmanager-all.q": queue,
            "GlueVOViewLocalID=atlas": atlas,
            "GlueVOViewLocalID=zürich": cms,
            "GLUE2ShareID=all.q_atlas": atlas,
        })
    };
    let at_zero = |free| [0, 0, 0, free, 180, 600];
    assert_eq!(read_by_python(&lab, "ldif", READ_LDIF), ldif(at_zero(8), at_zero(8), at_zero(6)));

    lab.control("add-node static1 -s 4");
    lab.submit("-pe smp 3").wait_for_start();
    let expected = ldif([1, 0, 1, 9, 37, 75], [1, 0, 1, 9, 37, 75], [0, 0, 0, 6, 37, 75]);
    assert_eq!(read_by_python(&lab, "ldif", READ_LDIF), expected);
    assert_eq!(read_by_python(&lab, "vomaxjobs", READ_DICTIONARY), json!({ "alice": 1 + 9, "bob": 9 }));
    assert_eq!((lab.read("state/state.json"), lab.mutating_calls()), (state, calls), "it changes nothing");

    lab.configure_quick("pools: [{ max_nodes: 2 }]\ncapacity: { publish: now, vos: { atlas: { groups: [alice] } } }");
    assert_eq!(read_by_python(&lab, "vomaxjobs", READ_DICTIONARY), json!({ "alice": 1 + 1, "bob": 1 }));
    lab.gridtide("plan --save snapshot.json");
    let table = lab.gridtide("capacity --group atlas");
    assert!(table.ends_with("atlas in all.q: 1 slot with no time limit"), "{table}");

    let prints_nothing = |arguments: &str, cause: &str| {
        let output = lab.try_gridtide(&format!("capacity {arguments}"));
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    };
    fs::write(lab.path("failing.conf"), INFO_CONFIG.replace("6}", "2 * 3}")).unwrap();
    prints_nothing("--info-config failing.conf --format ldif", "did not print a dictionary");
    lab.control("master stop");
    for format in ["text", "json", "ldif", "vomaxjobs"] {
        prints_nothing(&format!("--info-config info.conf --format {format}"), "cannot read the scheduler");
    }
    assert_eq!(lab.gridtide("capacity --group atlas --from snapshot.json"), table);
}
