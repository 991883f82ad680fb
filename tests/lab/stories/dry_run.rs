//! Looking changes nothing, at any point of a node's life.

use crate::harness::{Lab, Scheduler, each, wait_until};

const SETTINGS: &str = "
scheduler:
  hosts_file: /etc/hosts
  before_register: ${lab}/site-command
  after_remove: ${lab}/site-command
scale_down:
  idle_after: 0s
  veto_command: ${lab}/site-command
";

pub fn changes_nothing(lab: &Lab) {
    lab.write_script("site-command", r#"echo "$1" >>"$LAB_DIR/site-calls""#);
    lab.configure_quick(SETTINGS);
    let world = || {
        let files = "find state -printf '%p %i %T@\\n' -type f -exec cat {} ';' || :; cat /etc/hosts";
        (lab.scheduler_configuration(), lab.queue(), lab.run(files), lab.read("site-calls"), lab.mutating_calls())
    };
    let look_then_act = |action: &str| {
        let planned = || each(&lab.gridtide_json("plan")["actions"], "/action").iter().any(|it| it == action);
        let before = world();
        wait_until(&format!("a tick would {action}"), planned);
        lab.gridtide("status");
        let outcomes = each(&lab.gridtide_json("run --once --dry-run")["outcomes"], "/outcome");
        assert!(!outcomes.is_empty() && outcomes.iter().all(|outcome| outcome == "not_tried"), "{outcomes:?}");

        let logged = lab.read("log/gridtide").len();
        let mut daemon = lab.daemon("run --dry-run");
        wait_until("the daemon says what it would do", || daemon.log()[logged..].contains("would "));
        daemon.signal("TERM");
        assert!(daemon.wait().success());
        assert_eq!(world(), before, "before {action}");

        lab.tick_until(&format!("{action} is done"), || !planned());
        assert_ne!(world(), before, "{action} must show");
    };

    look_then_act("set_up");
    let job = lab.submit("");
    look_then_act("launch");
    if lab.scheduler == Scheduler::Slurm {
        wait_until("the node has joined by itself", || !lab.registered_hosts().is_empty());
    }
    look_then_act("register");
    job.wait_for_start();
    lab.finish(&job);
    look_then_act("remove");
    assert!(lab.is_at_zero());
}
