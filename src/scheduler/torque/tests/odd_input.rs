//! Failed reads are errors, and odd jobs stay their own problem.

use std::sync::Mutex;

use super::stand_in::StandIn;
use super::*;

#[test]
fn a_dead_server_or_a_dead_maui_is_a_failed_read() {
    let site = StandIn::new();
    let mut torque = site.connect(&config(""));
    site.world().maui_down = true;
    assert!(failure(torque.observe(&[])).contains("server may not be running"));
    site.world().server_down = true;
    assert!(failure(torque.observe(&[])).contains("cannot connect to server"));
}

#[test]
fn silence_or_an_error_from_any_one_command_is_a_failed_read() {
    let answers = [Answer::default(), Answer::ok("ERROR:    not authorized\n"), Answer::failed(1, "no trqauthd")];
    let commands = [
        "qmgr",
        "pbsnodes",
        "qstat",
        "showres",
        "showconfig",
        "diagnose -q",
        "diagnose -r",
        "diagnose -g",
        "diagnose -c",
    ];
    for (broken, answer) in itertools::iproduct!(commands, answers) {
        let mut torque = adapter(&config(""), move |command| {
            Ok(if command.to_string().starts_with(broken) { answer.clone() } else { replay("reservations", command) })
        });
        assert!(torque.observe(&[]).is_err(), "{broken}");
    }
}

#[test]
fn a_silent_qstat_is_an_empty_queue_only_if_the_server_counts_no_job() {
    let site = StandIn::new();
    let server = site.clone();
    let mut torque = adapter(&config(""), move |command| match command.program.as_str() {
        "qstat" => Ok(Answer::default()),
        _ => server.world().run(command),
    });
    assert!(torque.observe(&[]).unwrap().waiting.is_empty());
    site.world().submit(1, "");
    assert!(failure(torque.observe(&[])).contains("printed nothing"));
}

#[test]
fn a_listing_that_is_cut_anywhere_is_a_failed_read() {
    let mut rng = fastrand::Rng::with_seed(1);
    for program in ["qstat", "pbsnodes", "showres"].repeat(30) {
        let share = rng.f64();
        let mut torque = adapter(&config(""), move |command| {
            let mut answer = replay("suspended", command);
            if command.program == program {
                answer.stdout.truncate((answer.stdout.trim_ascii_end().len() as f64 * share) as usize);
            }
            Ok(answer)
        });
        assert!(torque.observe(&[]).is_err(), "{program} cut at {share}");
    }
}

#[test]
fn a_job_that_cannot_be_read_is_named_and_the_rest_are_served() {
    let site = StandIn::new();
    site.world().change("create node n1 np=4");
    let odd =
        ["mem=lots", "mem=1e999", "nodes=0", "nodes=1:ppn=99999999999", "nodes=1:mics=2", "walltime=\n", "ncpus=-1"];
    for (id, resources) in odd.iter().enumerate() {
        site.world().submit(id, resources);
    }
    site.world().submit(20, "").set("request_version", "2");
    site.world().submit("what", "").run_on("n1/0").set("job_state", "S");
    site.world().submit(21, "ncpus=2").set("Job_Name", "</Job>\n\u{1b}");
    let cluster = site.observe();
    let unreadable = cluster.waiting.iter().filter(|job| matches!(job.block(), Some(Block::Unreadable(_))));
    assert_eq!(unreadable.count(), odd.len() + 1);
    assert_eq!((layout(&cluster, 21), waiting(&cluster, 21).block()), ((2, Spread::OneHost), None));
    assert!(cluster.warnings[0].contains("what") && cluster.hosts[0].occupied);
}

#[test]
fn a_jobs_odd_row_in_showres_is_left_out_but_a_reservations_is_a_failed_read() {
    let read = |row: &'static str| {
        let mut torque = adapter(&config(""), move |command| {
            let mut answer = replay("reservations", command);
            if command.program == "showres" {
                answer.stdout.extend(row.bytes());
            }
            Ok(answer)
        });
        let cluster = torque.observe(&[])?;
        Ok((cluster.reservations.into_iter().map(|it| (it.name, it.hosts)).collect::<Vec<_>>(), cluster.running))
    };
    assert_eq!(read("n1 Job 77 Idle 1 00:10:0099999:23:59:59 Fri\n").unwrap(), read("").unwrap());
    assert!(failure(read("n1 User maint.0 N/A many\n")).contains("showres"));
}

#[test]
fn an_arrays_listed_members_are_served_when_its_summary_cannot_be_read() {
    let site = StandIn::new();
    site.world().change("set server idle_slot_limit=2");
    ["7[1]", "7[2]"].into_iter().for_each(|member| _ = site.world().submit(member, ""));
    let mut torque = adapter(&config(""), move |command| match command.to_string().as_str() {
        "qstat -f -x" => Ok(Answer::ok("<Data><Job></Data>")),
        _ => site.world().run(command),
    });
    let cluster = torque.observe(&[]).unwrap();
    assert_eq!(waiting(&cluster, 7).tasks, 2);
    assert!(cluster.warnings[0].contains("qstat -f -x"), "{:?}", cluster.warnings);
}

/// Overwrites a few stretches of `bytes` with what parsers trip on.
pub fn mangle(rng: &mut fastrand::Rng, bytes: &mut Vec<u8>) {
    let pieces =
        "|-|+|:|,|[|]|/|=|==|%| |\n|\0|é|#|'|\"|0|4294967295|99999999999999999999|INFINITY|gridtide.1.".split('|');
    let pieces: Vec<&str> = pieces.collect();
    for _ in 0..rng.usize(1..12) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..4));
        // Broken markup would end the reading before it reaches the values.
        if !bytes[start..end].iter().any(|byte| b"<>".contains(byte))
            && bytes[..start].iter().rfind(|byte| b"<>".contains(byte)) != Some(&b'<')
        {
            bytes.splice(start..end, rng.choice(&pieces).unwrap().bytes());
        }
    }
}

#[test]
fn no_output_panics() {
    let mut read = 0;
    for (seed, scenario) in
        ["jobs-mixed", "caps", "reservations", "routing", "suspended"].repeat(60).into_iter().enumerate()
    {
        let rng = Mutex::new(fastrand::Rng::with_seed(seed as u64));
        let mut torque = adapter(&config(""), move |command| {
            let mut answer = replay(scenario, command);
            let mut rng = rng.lock().unwrap();
            if rng.u8(..3) == 0 {
                mangle(&mut rng, &mut answer.stdout);
            }
            Ok(answer)
        });
        read += usize::from(torque.observe(&[shape()]).is_ok());
    }
    assert!(read > 100, "only {read} readings got as far as the end");
}

#[test]
fn no_request_panics() {
    let (site, mut rng) = (StandIn::new(), fastrand::Rng::with_seed(1));
    site.world().change("create node n1 np=4");
    let fields = [
        ("Resource_List.nodes", "2:ppn=4:gpus=1+n1:ppn=2#x"),
        ("Resource_List.procs", "4"),
        ("Resource_List.mem", "2gb"),
        ("Resource_List.walltime", "1:00:00"),
        ("exec_host", "n1/0-1,3+n2/0"),
        ("depend", "afterok:1.head:2[].head"),
        ("job_array_request", "1-500,700%5"),
    ];
    site.world().change("set server idle_slot_limit=1");
    for job in 0..3000 {
        let mut world = site.world();
        let task = world.submit(format!("{}[{}]", job / 3, ["", "1", "4294967295"][job % 3]), "");
        task.set("job_state", ["Q", "R", "S", "H"][rng.usize(..4)]);
        for (field, value) in fields {
            let mut bytes = value.as_bytes().to_vec();
            if rng.u8(..4) == 0 {
                mangle(&mut rng, &mut bytes);
            }
            task.set(field, &String::from_utf8_lossy(&bytes));
        }
    }
    let cluster = site.connect(&config("policy_engine: builtin")).observe(&[]).unwrap();
    assert!(cluster.tables.requests.iter().flat_map(|request| &request.asks).all(|ask| ask.amount.is_finite()));
}
