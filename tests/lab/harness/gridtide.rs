//! The real binary, on the lab's head.

use std::fs::File;
use std::io::Write;
use std::process::Output;

use serde_json::Value;

use super::{Lab, Process, stdout_of};

pub const BINARY: &str = env!("CARGO_BIN_EXE_gridtide");

impl Lab {
    #[track_caller]
    pub fn gridtide(&self, arguments: &str) -> String {
        stdout_of(self.try_gridtide(arguments))
    }

    #[track_caller]
    pub fn gridtide_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.gridtide(&format!("{arguments} --format json"))).unwrap()
    }

    /// The standard error of a command that must exit with `status`.
    #[track_caller]
    pub fn gridtide_fails(&self, status: i32, arguments: &str) -> String {
        let output = self.try_gridtide(arguments);
        assert_eq!(output.status.code(), Some(status), "gridtide {arguments}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn try_gridtide(&self, arguments: &str) -> Output {
        let output = self.try_run(&command_line(arguments));
        let log = File::options().create(true).append(true).open(self.path("log/gridtide"));
        log.unwrap().write_all(&output.stderr).unwrap();
        output
    }

    /// As `alice` or `bob`, with no environment: no keys, and no word of where the configuration is.
    pub fn try_gridtide_as(&self, user: &str, arguments: &str) -> Output {
        // The users may not be able to reach the build.
        self.run(&format!("[ -e run/gridtide ] || install '{BINARY}' run/gridtide"));
        let command = format!("env -i AWS_EC2_METADATA_DISABLED=true $LAB_DIR/run/gridtide {arguments}");
        self.shell(user, &command).output().unwrap()
    }

    #[track_caller]
    pub fn gridtide_as(&self, user: &str, arguments: &str) -> String {
        stdout_of(self.try_gridtide_as(user, arguments))
    }

    /// Starts gridtide in the background, as in `lab.daemon("run")`.
    pub fn daemon(&self, arguments: &str) -> Process<'_> {
        self.spawn("gridtide", "root", &command_line(arguments))
    }
}

pub fn command_line(arguments: &str) -> String {
    format!("'{BINARY}' -c $LAB_DIR/gridtide.yaml {arguments}")
}
