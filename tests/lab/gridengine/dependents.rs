//! The dependents that only Grid Engine has.

use crate::harness::{Lab, wait_until};
use crate::stories::dependents::{only_these_stay, start_nodes};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn clients_and_jobs_in_transfer_keep_their_nodes() {
    let lab = Lab::gridengine();
    let configure = |min_nodes, client_hold: &str| {
        lab.configure_quick(&format!(
            "
            scale_down: {{client_hold: {client_hold}}}
            pools: [{{min_nodes: {min_nodes}, max_nodes: 5, submit_hosts: true}}]"
        ));
    };
    let (daemon, [drmaa, sync, named, transferring, _idle]) = start_nodes(&lab, |min_nodes| configure(min_nodes, "1h"));

    // The clients' own jobs are held, and so are on no node.
    lab.run_as("bob", "echo -h >.sge_request");
    let from = |host: &str, command| lab.spawn(host, "root", &format!("$LAB exec -n {host} -u bob {command}"));
    let mut pipeline = from(&drmaa, "$LAB_DIR/drmaa/submit python 0");
    let _waiter = from(&sync, "sh -c 'echo $$ >waiter.pid; exec qsub -sync y -b y true'");
    wait_until("both clients wait", || lab.queue().len() == 2);
    let by_queue = lab.submit(&format!("-h -q all.q@{named}"));
    // A job stays in transfer for as long as the daemon does not answer.
    let sent = lab.submit(&format!("-h -l h={transferring}"));
    let signal_execd =
        |name| format!("$LAB exec -n {transferring} kill -{name} $(cat spool/execd/{transferring}/execd.pid)");
    lab.run(&format!("{}; qrls {}", signal_execd("STOP"), sent.id));
    wait_until("it is in transfer", || lab.job_state(&sent.id) == "t");

    configure(0, "1h");
    daemon.reload();
    only_these_stay(
        &lab,
        &[
            (&drmaa, "client", "client is connected"),
            (&sync, "client", "client is connected"),
            (&named, "named_by_job", &format!("job {} asks for this host by name", by_queue.id)),
            (&transferring, "running_job", &format!("job {}", sent.id)),
        ],
    );
    assert_eq!(lab.job_state(&sent.id), "t");

    lab.run(&format!("$LAB exec -n {sync} kill -KILL $(cat home/bob/waiter.pid)"));
    lab.run(&format!("{}; qrls -u alice,bob", signal_execd("CONT")));
    lab.finish(&sent);
    lab.finish(&by_queue);
    assert!(pipeline.wait().success(), "{}", pipeline.log());
    wait_until("only the killed client's node is left", || lab.running_hosts() == [sync.clone()]);
    assert!(lab.node(&sync).has_reason("client"));
    configure(0, "1s");
    daemon.reload();
    lab.wait_for_zero();
}
