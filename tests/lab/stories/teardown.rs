//! `gridtide teardown` asks first, loses no job, and leaves the scheduler as it was.

use crate::harness::{BINARY, Lab, stdout_of, wait_until};

/// `settings` keep two nodes.
pub fn leaves_no_trace(lab: &Lab, settings: &str) {
    lab.control("add-node static1 -s 1");
    let site = || (lab.scheduler_configuration(), lab.read("etc/hosts"));
    let untouched = site();
    lab.install(settings);
    lab.tick_until("both nodes are ready", || lab.nodes().iter().filter(|node| node.stage == "ready").count() == 2);
    let job = lab.submit(&lab.scheduler.slots_on_one_host(2));
    let (busy, installed) = (job.wait_for_start(), site());

    let teardown = format!("'{BINARY}' teardown -c gridtide.yaml");
    for no in ["true", "echo", "echo no"] {
        let output = lab.try_run(&format!("{no} | {teardown}"));
        let question = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(question.contains("Terminate 2 nodes of cluster lab") && question.contains(&busy), "{question}");
    }
    assert_eq!((site(), lab.running_instances().len()), (installed, 2));

    let mut cut_short = lab.spawn("teardown", "root", &format!("{teardown} <<<y"));
    wait_until("the idle node has gone", || lab.running_hosts() == [busy.clone()]);
    cut_short.wait_for_log(&format!("waiting for {busy}"));
    cut_short.signal("TERM");
    assert_eq!(cut_short.wait().code(), Some(1));
    assert!(cut_short.log().contains("run it again"), "{}", cut_short.log());
    assert_eq!(lab.node(&busy).stage, "draining");

    let mut again = lab.daemon("teardown --yes");
    lab.finish(&job);
    assert!(again.wait().success(), "{}", again.log());
    assert!(lab.is_at_zero());
    assert_eq!(site(), untouched);

    stdout_of(lab.try_run(&format!("{teardown} --yes")));
    assert_eq!(site(), untouched, "a second teardown has nothing to do");
    assert_eq!(lab.submit("").wait_for_start(), "static1");
}
