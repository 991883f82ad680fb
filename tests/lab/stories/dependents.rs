//! Each kind of dependent keeps its node while an idle neighbour goes, and no longer than it lasts.

use crate::harness::{Lab, Node, Process, short_name, wait_until};

const VETO: &str = "cd $LAB_DIR
if [[ -e veto-$1 ]]; then echo a backup is running; exit 1; fi
if [[ -e crash-$1 ]]; then kill -KILL $$; fi";

pub fn keep_their_nodes(lab: &Lab) {
    let scheduler = lab.scheduler;
    lab.write_script("may-remove", VETO);
    let configure = |min_nodes| {
        lab.configure_quick(&format!(
            "
            scale_down: {{veto_command: '${{lab}}/may-remove'}}
            pools: [{{min_nodes: {min_nodes}, max_nodes: 13, keep_for_dependents: true}}]"
        ));
    };
    let (daemon, hosts) = start_nodes(lab, configure);
    let [master, slave, suspended, interactive, reserved, booked, hosts @ ..]: [String; 13] = hosts;
    let [pending, held, scratch, pinned, vetoed, crashed, _idle] = hosts;

    let parallel = lab.submit(&scheduler.across(&master, &slave));
    let stopped = lab.submit(&scheduler.on(&suspended));
    let first = lab.submit(&scheduler.on(&scratch));
    let second = lab.submit(&format!("{} {}", scheduler.held(), scheduler.after(&first.id)));
    let on_hold = lab.submit(&format!("{} {}", scheduler.held(), scheduler.on(&held)));
    let later = lab.submit(&format!("{} {}", scheduler.not_before_2037(), scheduler.on(&pending)));
    lab.write_script("shell", "touch began; until [ -e logout ]; do sleep 0.5; done");
    let login = format!("{} {} $LAB_DIR/shell </dev/null", scheduler.interactive(), scheduler.on(&interactive));
    let mut session = lab.spawn("session", "bob", &login);
    lab.run(&scheduler.reserve_now("current", &reserved));
    lab.run(&scheduler.reserve_in_2037("future", &booked));
    lab.gridtide(&format!("pin {pinned} --why 'a core dump'"));
    lab.run(&format!("touch veto-{vetoed} crash-{crashed}"));
    parallel.wait_for_start();
    stopped.wait_for_start();
    lab.run(&scheduler.suspend(&stopped.id));
    wait_until("the session has begun", || lab.path("home/bob/began").exists());
    // Slurm shows a dependency only until it is met.
    lab.wait_for_ticks(1);
    lab.finish(&first);

    configure(0);
    daemon.reload();
    only_these_stay(
        lab,
        &[
            (&master, "running_job", &format!("job {}", parallel.id)),
            (&slave, "running_job", &format!("job {}", parallel.id)),
            (&suspended, "suspended_job", &format!("suspended job {}", stopped.id)),
            (&interactive, "running_job", "it runs"),
            (&reserved, "reservation", "reservation"),
            (&booked, "reservation", "reservation"),
            (&pending, "named_by_job", &format!("job {} asks for this host by name", later.id)),
            (&held, "named_by_job", &format!("job {} asks for this host by name", on_hold.id)),
            (&scratch, "dependent", &format!("job {} depends on job {}", second.id, first.id)),
            (&pinned, "pinned", "a core dump"),
            (&vetoed, "veto", "a backup is running"),
            (&crashed, "veto", "status 137"),
        ],
    );

    lab.run(&[scheduler.resume(&stopped.id), scheduler.release(&on_hold.id), scheduler.release(&second.id)].join("\n"));
    lab.run(&[scheduler.delete_reservation("current"), scheduler.delete_reservation("future")].join("\n"));
    lab.run("rm veto-* crash-*; touch home/bob/logout");
    lab.gridtide(&format!("unpin {pinned}"));
    let jobs = [&parallel, &stopped, &on_hold, &second];
    jobs.iter().for_each(|job| job.release());
    jobs.iter().for_each(|job| lab.finish(job));
    assert!(session.wait().success(), "{}", session.log());
    lab.run(&scheduler.delete_jobs_of("alice"));
    lab.wait_for_zero();
}

/// Starts a daemon that keeps `N` nodes for now. `configure` takes `min_nodes`.
pub fn start_nodes<const N: usize>(lab: &Lab, configure: impl Fn(usize)) -> (Process<'_>, [String; N]) {
    configure(N);
    let daemon = lab.daemon("run");
    // Until then a command that only looks could meet a scheduler that is half set up.
    daemon.wait_for_log("action=\"launch\"");
    let hosts: Vec<String> = lab.wait_for_nodes(N).into_iter().map(|node| node.host).collect();
    (daemon, hosts.try_into().unwrap())
}

/// Each host has the reason's code, and a part of its sentence.
#[track_caller]
pub fn only_these_stay(lab: &Lab, kept: &[(&String, &str, &str)]) {
    let mut hosts: Vec<String> = kept.iter().map(|(host, ..)| host.to_string()).collect();
    hosts.sort();
    wait_until("the idle neighbour has gone", || lab.running_hosts().len() <= hosts.len());
    lab.wait_for_ticks(3);
    assert_eq!((lab.running_hosts(), lab.registered_hosts()), (hosts.clone(), hosts));
    for command in ["plan", "status"] {
        let (text, nodes) = (lab.gridtide(command), Node::all_in(&lab.gridtide_json(command)));
        for (host, code, words) in kept {
            assert!(nodes.iter().any(|node| node.host == **host && node.has_reason(code)), "{host} {code}: {nodes:?}");
            let mut rows = text.lines().filter_map(|line| line.split_once(' '));
            assert!(
                rows.any(|(name, rest)| short_name(name) == **host && rest.contains(words)),
                "{host} {words}:\n{text}"
            );
        }
    }
}
