//! The commands that need only the state directory.

use std::fs::{self, File};

use crate::sandbox::Sandbox;

fn operator_requests(sandbox: &Sandbox) -> Vec<String> {
    let files = fs::read_dir(sandbox.path("state/wishes")).unwrap();
    let mut names: Vec<String> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn pause_and_resume_reach_only_what_they_name() {
    let sandbox = Sandbox::default();
    sandbox.succeeds("pause general --why 'new image'");
    sandbox.succeeds("resume general --removals");
    assert_eq!(operator_requests(&sandbox), ["pause-launches@general.json"]);

    sandbox.succeeds("pause --removals --why audit");
    let said = sandbox.succeeds("resume general");
    assert!(said.contains("still paused") && said.contains("audit"), "{said}");
    assert_eq!(operator_requests(&sandbox), ["pause-removals@.json", "resume@general.json"]);

    sandbox.succeeds("resume");
    assert_eq!(operator_requests(&sandbox), ["resume@.json", "resume@general.json"]);
    assert!(sandbox.fails(2, "pause genral").contains("use one of general"));
}

#[test]
fn a_second_controller_exits_naming_the_holder_but_a_pause_needs_no_lock() {
    let sandbox = Sandbox::default();
    fs::create_dir(sandbox.path("state")).unwrap();
    sandbox.write("state/lock", "`gridtide run`, process 77 on head\n");
    let lock = File::open(sandbox.path("state/lock")).unwrap();
    lock.lock().unwrap();
    assert!(sandbox.fails(1, "run --once").contains("`gridtide run`, process 77 on head"));
    sandbox.succeeds("pause");
}
