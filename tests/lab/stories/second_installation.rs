//! A copy of the configuration ends nothing of the installation that it was copied from.

use crate::harness::{BINARY, Lab, each, stdout_of};

/// `elsewhere` is shell code after which the commands reach a second, empty scheduler on the same cloud.
pub fn terminates_nothing(lab: &Lab, elsewhere: &str) {
    // Each copy would end an idle node at once, or an instance that is no host of its own.
    for name in ["twin", "late", "cloned", "rival"] {
        lab.configure_quick(&format!(
            "state_dir: ${{lab}}/{name}\nscale_down: {{idle_after: 0s}}\npools: [{{boot_timeout: 1ms}}]"
        ));
        lab.run(&format!("mv gridtide.yaml {name}.yaml"));
    }
    let copy = |scheduler: &str, name: &str, arguments: &str| {
        lab.try_run(&format!("{scheduler}\n'{BINARY}' -c {name}.yaml {arguments}"))
    };
    let is_refused = |scheduler: &str, name: &str, why: &str| {
        for command in ["run --once", "teardown --yes"] {
            let output = copy(scheduler, name, command);
            assert_eq!(output.status.code(), Some(1), "{name}: {output:?}");
            assert!(String::from_utf8_lossy(&output.stderr).contains(why), "{name}: {output:?}");
        }
    };

    // While the first has no instance, nothing tells its twin that the name is taken.
    stdout_of(copy(elsewhere, "twin", "run --once"));
    lab.install("scale_down: {idle_after: 1h}\npools: [{min_nodes: 2}]");
    let _daemon = lab.daemon("run");
    lab.wait_for_nodes(2);
    let job = lab.submit("");
    job.wait_for_start();
    let (hosts, calls) = (lab.running_hosts(), lab.mutating_calls());

    for _ in 0..3 {
        let tick = stdout_of(copy(elsewhere, "twin", "run --once --format json"));
        let tick: serde_json::Value = serde_json::from_str(&tick).unwrap();
        assert!(each(&tick["alerts"], "/code").contains(&"foreign_instances".into()), "{tick}");
    }
    stdout_of(copy(elsewhere, "twin", "teardown --yes"));

    is_refused(elsewhere, "late", "belongs to another installation");
    lab.run("mkdir cloned; cp state/state.json cloned");
    is_refused(elsewhere, "cloned", "which this scheduler does not know");
    is_refused("", "rival", "two controllers");
    is_refused("", "gridtide", "another gridtide holds the lock");

    assert_eq!(lab.mutating_calls(), calls);
    assert_eq!((lab.running_hosts(), lab.registered_hosts()), (hosts.clone(), hosts));
    lab.finish(&job);
}
