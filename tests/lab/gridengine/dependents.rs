//! Each kind of dependent keeps its node while an idle neighbour goes, and no longer than it lasts.

use crate::harness::{Lab, Node, Process, wait_until};

/// Starts a daemon that keeps `N` nodes for now.
fn nodes<const N: usize>(lab: &Lab, configure: impl Fn(usize)) -> (Process<'_>, [String; N]) {
    configure(N);
    let daemon = lab.daemon("run");
    daemon.wait_for_log("watches cluster");
    let hosts: Vec<String> = lab.wait_for_nodes(N).into_iter().map(|node| node.host).collect();
    (daemon, hosts.try_into().unwrap())
}

/// Each host has the reason's code, and a part of its sentence.
#[track_caller]
fn only_these_stay(lab: &Lab, kept: &[(&String, &str, &str)]) {
    let mut hosts: Vec<String> = kept.iter().map(|(host, ..)| host.to_string()).collect();
    hosts.sort();
    wait_until("the idle neighbour has gone", || lab.running_hosts().len() <= hosts.len());
    lab.wait_for_ticks(3);
    assert_eq!((lab.running_hosts(), lab.registered_hosts()), (hosts.clone(), hosts));
    for command in ["plan", "status"] {
        let (text, nodes) = (lab.gridtide(command), Node::all_in(&lab.gridtide_json(command)));
        for (host, code, words) in kept {
            assert!(nodes.iter().any(|node| node.host == **host && node.has_reason(code)), "{host} {code}: {nodes:?}");
            let says_why = |line: &str| line.starts_with(&format!("{host}.")) && line.contains(words);
            assert!(text.lines().any(says_why), "{host} {words}:\n{text}");
        }
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn jobs_and_reservations_keep_their_nodes() {
    let lab = Lab::gridengine();
    let configure = |min_nodes| lab.configure_quick(&format!("pools: [{{min_nodes: {min_nodes}, max_nodes: 8}}]"));
    let (daemon, [running, transferring, suspended, interactive, slave, reserved, booked, _idle]) =
        nodes(&lab, configure);

    let parallel = lab.submit(&format!("-pe mpi 5 -masterq all.q@{running} -q all.q@{running},all.q@{slave}"));
    assert_eq!(parallel.wait_for_start(), running);
    let stopped = lab.submit(&format!("-l h={suspended}"));
    stopped.wait_for_start();
    wait_until("it can be suspended", || lab.job_state(&stopped.id) == "r");
    lab.run(&format!("qmod -sj {}", stopped.id));
    let shell = "'touch began; until [ -e logout ]; do sleep 0.5; done'";
    let mut session = lab.spawn("qrsh", "bob", &format!("qrsh -now n -l h={interactive} {shell} </dev/null"));
    wait_until("the session has begun", || lab.path("home/bob/began").exists());
    lab.run(&format!("qrsub -N now -d 3600 -l h={reserved}; qrsub -N later -a 203701010000 -d 60 -l h={booked}"));
    wait_until("the first reservation is active", || lab.run("qrstat | awk '$2 == \"now\" { print $4 }'") == "r");
    // A job stays in transfer for as long as the daemon does not answer.
    let sent = lab.submit(&format!("-h -l h={transferring}"));
    let signal_execd =
        |name| format!("$LAB exec -n {transferring} kill -{name} $(cat spool/execd/{transferring}/execd.pid)");
    lab.run(&format!("{}; qrls {}", signal_execd("STOP"), sent.id));
    wait_until("it is in transfer", || lab.job_state(&sent.id) == "t");

    configure(0);
    daemon.reload();
    only_these_stay(
        &lab,
        &[
            (&running, "running_job", &format!("job {}", parallel.id)),
            (&slave, "running_job", &format!("job {}", parallel.id)),
            (&transferring, "running_job", &format!("job {}", sent.id)),
            (&suspended, "suspended_job", &format!("suspended job {}", stopped.id)),
            (&interactive, "running_job", "it runs"),
            (&reserved, "reservation", "reservation"),
            (&booked, "reservation", "reservation"),
        ],
    );
    assert_eq!([lab.job_state(&sent.id), lab.job_state(&stopped.id)], ["t", "s"]);

    lab.run(&format!("{}; qmod -usj {}; qrdel now,later; touch home/bob/logout", signal_execd("CONT"), stopped.id));
    [&parallel, &stopped, &sent].into_iter().for_each(|job| lab.finish(job));
    assert!(session.wait().success(), "{}", session.log());
    lab.wait_for_zero();
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn waiting_jobs_clients_and_the_site_keep_their_nodes() {
    let lab = Lab::gridengine();
    lab.write_script(
        "may-remove",
        "cd $LAB_DIR
        if [[ -e veto-$1 ]]; then echo a backup is running; exit 1; fi
        if [[ -e crash-$1 ]]; then kill -KILL $$; fi",
    );
    let configure = |min_nodes, client_hold: &str| {
        lab.configure_quick(&format!(
            "
            scale_down: {{client_hold: {client_hold}, veto_command: '${{lab}}/may-remove'}}
            pools: [{{min_nodes: {min_nodes}, max_nodes: 9, submit_hosts: true, keep_for_dependents: true}}]"
        ));
    };
    let (daemon, [pending, held, drmaa, sync, scratch, pinned, vetoed, crashed, _idle]) =
        nodes(&lab, |min_nodes| configure(min_nodes, "1h"));

    let later = lab.submit(&format!("-a 203701010000 -q all.q@{pending}"));
    let on_hold = lab.submit(&format!("-h -l h={held}"));
    let first = lab.submit(&format!("-l h={scratch}"));
    let second = lab.submit(&format!("-h -hold_jid {}", first.id));
    lab.finish(&first);
    // The clients' own jobs are held, and so are on no node.
    lab.run_as("bob", "echo -h >.sge_request");
    let from = |host: &str, command| lab.spawn(host, "root", &format!("$LAB exec -n {host} -u bob {command}"));
    let mut pipeline = from(&drmaa, "$LAB_DIR/drmaa/submit python 0");
    let _waiter = from(&sync, "sh -c 'echo $$ >waiter.pid; exec qsub -sync y -b y true'");
    wait_until("both clients wait", || lab.run("qstat -u bob | grep -c hqw || :") == "2");
    lab.gridtide(&format!("pin {pinned} --why 'a core dump'"));
    lab.run(&format!("touch veto-{vetoed} crash-{crashed}"));

    configure(0, "1h");
    daemon.reload();
    only_these_stay(
        &lab,
        &[
            (&pending, "named_by_job", &format!("job {} names it", later.id)),
            (&held, "named_by_job", &format!("job {} names it", on_hold.id)),
            (&scratch, "dependent", &format!("job {} depends on job {}", second.id, first.id)),
            (&drmaa, "client", "client is connected"),
            (&sync, "client", "client is connected"),
            (&pinned, "pinned", "a core dump"),
            (&vetoed, "veto", "a backup is running"),
            (&crashed, "veto", "status 137"),
        ],
    );

    lab.run(&format!("$LAB exec -n {sync} kill -KILL $(cat home/bob/waiter.pid)"));
    lab.run(&format!("qdel {}; qrls -u alice,bob; rm veto-* crash-*", later.id));
    lab.gridtide(&format!("unpin {pinned}"));
    lab.finish(&on_hold);
    lab.finish(&second);
    assert!(pipeline.wait().success(), "{}", pipeline.log());
    wait_until("only the killed client's node is left", || lab.running_hosts() == [sync.clone()]);
    assert!(lab.node(&sync).has_reason("client"));
    configure(0, "1s");
    daemon.reload();
    lab.wait_for_zero();
}
