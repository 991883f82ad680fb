//! What every command shares: `-c`, the exit status, and where the output goes.

use std::io;

use crate::sandbox::{CONFIG, Sandbox};

#[test]
fn the_configuration_is_named_before_or_after_the_command() {
    let sandbox = Sandbox::default();
    sandbox.write("other.yaml", CONFIG.replace("general", "other"));
    for arguments in ["-c other.yaml pause other", "pause other -c other.yaml", "pause --config=other.yaml other"] {
        assert!(sandbox.succeeds(arguments).contains("in pool other"));
    }
    assert!(sandbox.fails(2, "pause other").contains("there is no pool `other`"));
}

#[test]
fn wrong_usage_is_status_2() {
    let sandbox = Sandbox::default();
    for arguments in ["", "plna", "plan --format yaml", "run --twice", "pin"] {
        assert!(sandbox.fails(2, arguments).contains("--help"), "{arguments}");
    }
}

#[test]
fn a_missing_configuration_is_status_2_and_is_named() {
    let sandbox = Sandbox::default();
    for command in ["plan", "status", "run", "run --once", "teardown --yes", "pin node1", "history"] {
        assert!(sandbox.fails(2, &format!("{command} -c absent.yaml")).contains("absent.yaml"), "{command}");
    }
}

#[cfg(feature = "ec2")]
#[test]
fn a_failure_is_status_1_with_its_cause_and_no_result() {
    let sandbox = Sandbox::default();
    for command in ["plan --format json", "status", "run --once", "teardown --yes"] {
        let output = sandbox.run(command);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]), "{command}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("InvalidClientTokenId: wrong keys"), "{output:?}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::default();
    for arguments in ["history", "history --format json", "--help"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(arguments).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}
