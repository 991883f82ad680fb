use std::sync::{Arc, Mutex};

use itertools::Itertools;

use super::{GIB, Replay, config, shape};
use crate::model::*;

fn job(cluster: &Cluster, id: u64) -> &Job {
    cluster.waiting.iter().find(|job| job.id == JobId(id)).unwrap()
}

/// Its layouts and its asks, in short.
fn needs(cluster: &Cluster, id: u64) -> String {
    let request = job(cluster, id).request;
    let layouts =
        cluster.terms_of(request).layouts.iter().map(|layout| format!("{} {:?}", layout.slots, layout.spread));
    let ask = |ask: &Ask| {
        format!("{}={} {:?}", cluster[ask.resource].name, cluster.quantity(ask.resource, ask.amount), ask.charge)
    };
    format!("{}; {}", layouts.format(" or "), cluster[request].asks.iter().map(ask).format(", "))
}

fn free(cluster: &Cluster, host: &str, resource: &str) -> f64 {
    let stocks = &cluster.host(host).unwrap().offer.stock;
    stocks.iter().find(|stock| cluster[stock.resource].name == resource).unwrap().free
}

#[test]
fn requests_are_read_as_they_were_submitted() {
    let cluster = Replay::new().observe().unwrap();
    for (id, options, expected) in [
        (6, "", "1 OneHost; mem=100M PerSlot"),
        (7, "-c8 --mem-per-cpu 2G -t 1-02:03:00", "8 OneHost; mem=2G PerSlot, time=1day 2h 3m Compared"),
        (8, "-n4 -c4 --mem 1234", "16 Anywhere(4); mem=1.2G PerHost"),
        (9, "-N2 -n5", "6 PerHost(3); mem=100M PerSlot"),
        (10, "-N2-4 -n8", "8 PerHost(4) or 9 PerHost(3) or 8 PerHost(2); mem=100M PerSlot"),
        (11, "-n8 --ntasks-per-node 4 -c2", "16 PerHost(8); mem=100M PerSlot"),
        (13, "--mem 0", "1 OneHost; "),
        (
            14,
            "--gres gpu:a100:2 --cpus-per-gpu 3 --mem-per-gpu 8G",
            "1 OneHost; gres/gpu=2 PerHost, gres/gpu:a100=2 PerHost, mem=16G PerHost",
        ),
        (15, "-G4", "1 OneHost or 2 PerHost(1); gres/gpu=4 Divided, mem=100M PerSlot"),
        (16, "-n2 --gpus-per-task 1", "2 OneHost; gres/gpu=1 PerTask(1), mem=100M PerSlot"),
        (19, "-L lic:2", "1 OneHost; mem=100M PerSlot, license/lic=2 PerJob"),
    ] {
        assert_eq!(needs(&cluster, id), expected, "sbatch {options}");
    }
    assert_eq!(cluster.terms_of(job(&cluster, 14).request).cpus.slots_per_host, 6);
}

#[test]
fn later_versions_read_like_the_first() {
    let gist = |version| {
        let cluster = Replay::of(version).observe().unwrap();
        let jobs = cluster.waiting.iter().sorted_by_key(|job| job.id).map(|job| {
            format!("{} {:?} {} {:?}", needs(&cluster, job.id.0), cluster.terms_of(job.request), job.tasks, job.extra)
        });
        let runs = cluster.running.iter().map(|run| {
            format!("{:?} {:?}", run.state, run.shares.iter().map(|share| &share.host).sorted().collect_vec())
        });
        let hosts = cluster
            .hosts
            .iter()
            .map(|host| format!("{:?}", (&host.instance, host.gate, host.occupied, &host.offer.queue_instances)));
        jobs.chain(runs).chain(hosts).collect_vec()
    };
    for version in ["24.11", "26.05"] {
        gist(version)
            .into_iter()
            .zip_eq(gist("22.05"))
            .for_each(|(later, first)| assert_eq!(later, first, "{version}"));
    }
}

#[test]
fn terms_say_where_a_job_may_run() {
    let cluster = Replay::new().observe().unwrap();
    let terms = |id| cluster.terms_of(job(&cluster, id).request);
    assert_eq!([6, 12, 13].map(|id| terms(id).exclusive), [false, true, true]);
    assert_eq!(terms(17).labels[0].1.to_string(), "(big|m7i.xlarge)&ssd");
    assert_eq!(terms(20).places.iter().map(|place| &place.queue).join(" "), "batch off");
    assert_eq!(terms(21).host.as_ref().unwrap().to_string(), "!(busy|static)");
    assert_eq!(terms(23).named_hosts, ["paused"]);
}

#[test]
fn tasks_that_no_shape_holds_span_nodes_only_if_scontrol_allows() {
    let one_node = Replay::new()
        .edit("¦16¦2¦4¦4¦", "¦16¦1¦4¦4¦")
        .edit("¦5¦2¦5¦1¦", "¦5¦1¦5¦1¦")
        .edit("500M,node=2", "500M,node=1");
    let cluster = one_node.observe().unwrap();
    assert_eq!(needs(&cluster, 8), "16 Anywhere(4); mem=1.2G PerHost");
    assert_eq!(needs(&cluster, 9), "5 OneHost; mem=100M PerSlot");
}

#[test]
fn a_flood_of_jobs_costs_few_look_ups_and_none_is_repeated() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let noted = asked.clone();
    let replay = Replay::tampering(move |line, output| {
        noted.lock().unwrap().extend(line.split_once("show job ").map(|(_, job)| job.to_owned()));
        let text = String::from_utf8_lossy(&output);
        let Some(row) = text.lines().find_map(|row| row.strip_prefix("8\x1f8\x1f")) else { return output };
        let flood = (1000..6000).map(|id| format!("{id}\x1f{id}\x1f{row}\n"));
        format!("{text}{}", flood.format("")).into()
    });
    let mut slurm = replay.slurm();
    for ticks in 1..=2 {
        let cluster = slurm.observe(&[shape(&config("queues: [batch]"))]).unwrap();
        let asked = asked.lock().unwrap();
        assert!((16 * ticks..=16 * ticks + 4).contains(&asked.len()) && asked.iter().all_unique(), "{asked:?}");
        assert_eq!(needs(&cluster, 5999), needs(&cluster, 1000));
    }
}

#[test]
fn a_partitions_own_select_parameters_decide_whether_memory_is_used_up() {
    let cluster = Replay::new().edit("SelectTypeParameters=NONE", "SelectTypeParameters=CR_SOCKET").observe().unwrap();
    assert_eq!(needs(&cluster, 6), "1 OneHost; mem=100M Compared");
    assert_eq!(cluster.shape_offers[0].queue_instances[0].rules.allocation, Allocation::Sockets);
}

#[test]
fn a_job_that_waits_for_its_constraints_is_demand() {
    let cluster = Replay::new().edit("¦Licenses¦", "¦Constraints¦").observe().unwrap();
    assert_eq!(job(&cluster, 19).block(), None);
}

#[test]
fn only_jobs_that_a_node_cannot_help_are_blocked() {
    // At zero nodes Slurm gives these jobs the same reason as any other, for a while.
    let cluster = Replay::new().edit("¦BeginTime¦", "¦Priority¦").edit("¦Dependency¦", "¦Priority¦").observe().unwrap();
    let blocked = cluster.waiting.iter().filter_map(|job| Some((job.id.0, job.block()?.clone()))).collect_vec();
    let start = Block::StartTime(Some(Time::from_unix(4_070_908_800)));
    assert_eq!(
        blocked,
        [(24, start), (25, Block::Dependency), (22, Block::Held), (23, Block::Held), (26, Block::Held)]
    );
    assert_eq!(job(&cluster, 25).extra.as_ref().unwrap().after, [3, 4].map(|id| Predecessor::Id(JobId(id))));
    assert_eq!(job(&cluster, 25).extra.as_ref().unwrap().condition.as_deref(), Some("afterok"));

    let limited = Replay::new().edit("¦Licenses¦", "¦QOSGrpCpuLimit¦").observe().unwrap();
    assert_eq!(job(&limited, 19).block(), Some(&Block::Other("QOSGrpCpuLimit".into())));
}

#[test]
fn an_array_is_one_entry_with_its_throttle() {
    let cluster = Replay::new().observe().unwrap();
    assert_eq!((job(&cluster, 18).tasks, job(&cluster, 18).extra.as_ref().unwrap().throttle), (35, Some(5)));
}

#[test]
fn hostile_text_in_one_job_changes_no_other() {
    let cluster = Replay::new().observe().unwrap();
    assert_eq!(cluster.waiting.iter().map(|job| job.id.0).sorted().collect_vec(), (6..=27).collect_vec());
    assert_eq!(cluster.running.iter().map(|run| run.job.0).collect_vec(), [3, 4, 5]);
    assert_eq!(job(&cluster, 27).request, job(&cluster, 6).request);
}

#[test]
fn an_unreadable_request_blocks_that_job_alone_and_still_keeps_its_node() {
    let cluster = Replay::new()
        .edit("¦100M¦0¦UNLIMITED¦0:00¦OK¦paused", "¦lots¦0¦UNLIMITED¦0:00¦OK¦paused")
        .edit("¦2048M¦", "¦NaN¦")
        .observe()
        .unwrap();
    assert_eq!(job(&cluster, 7).block(), Some(&Block::Unreadable("memory".into())));
    assert_eq!(cluster.terms_of(job(&cluster, 23).request).named_hosts, ["paused"]);
    assert_eq!(job(&cluster, 6).block(), None);
}

#[test]
fn an_empty_or_cut_answer_is_an_error() {
    for command in ["show config", "show node", "show partition", "show reservation", "show licenses", "--Format"] {
        let empty = Replay::tampering(move |line, output| if line.contains(command) { Vec::new() } else { output });
        assert!(empty.observe().is_err(), "{command}");
    }
    for command in ["show node", "--Format"] {
        let cut = Replay::tampering(move |line, output| {
            output[..output.len() - if line.contains(command) { 9 } else { 0 }].into()
        });
        assert!(format!("{:#}", cut.observe().unwrap_err()).contains("cut short"), "{command}");
    }
}

#[test]
fn a_field_that_squeue_does_not_know_is_an_error() {
    let error = Replay::new().edit("= 22.05.8", "= 24.05.1").observe().unwrap_err();
    assert!(format!("{error:#}").ends_with("does not know the field ExcNodes"), "{error:#}");
}

#[test]
fn hosts_show_whose_they_are_and_who_closed_them() {
    let cluster = Replay::new().observe().unwrap();
    let describe = |host: &Host| {
        let instance = host.instance.as_ref().map_or("-", |instance| &instance.0);
        format!("{} {instance} {:?} {:?} {}", host.name, host.gate, host.offer.queue_instances[0].state, host.occupied)
    };
    assert_eq!(
        cluster.hosts.iter().map(describe).collect_vec(),
        [
            "static - Open Open true",
            "busy i-busy Open Open true",
            "paused i-paused Open Open true",
            "closed i-closed Closed Open false",
            "disabled i-disabled Open Disabled false",
            "faulty i-faulty Open Error false",
        ]
    );
    assert!(cluster.hosts.iter().all(|host| host.reachable && !host.half_registered));
}

#[test]
fn a_node_is_unreachable_once_it_stops_answering_but_not_just_after_an_undrain() {
    let reachable = |state: &str, reason: &str| {
        let replay = Replay::new().edit("State=IDLE+DRAIN", format!("State={state}")).edit("Prolog error", reason);
        replay.edit("LastBusyTime=", format!("LastBusyTime={} Was=", if reason == "just now" { i32::MAX } else { 0 }));
        replay.observe().unwrap().host("faulty").unwrap().reachable
    };
    assert!(reachable("IDLE+NOT_RESPONDING", "just now") && reachable("DOWN", "repairs"));
    assert!(!reachable("IDLE+NOT_RESPONDING", "") && !reachable("DOWN", "Not responding"));
}

#[test]
fn suspended_jobs_and_active_reservations_take_up_room() {
    let cluster = Replay::new()
        .edit("StartTime=1798220861 EndTime=1829756861", "StartTime=1 EndTime=4070908800")
        .observe()
        .unwrap();
    assert_eq!(["static", "busy", "paused"].map(|host| free(&cluster, host, "cpu")), [3.0, 2.0, 1.0]);
    assert_eq!(free(&cluster, "static", "gres/gpu"), 1.0);
    assert_eq!(free(&cluster, "busy", "mem"), 8000.0 / 1024.0 * GIB - GIB);
    assert_eq!((cluster.shared[0].total, cluster.shared[0].free), (2.0, 1.0));
    assert_eq!(cluster.running[2].state, RunState::Suspended(None));
    assert_eq!(
        cluster.running[0].shares.iter().map(|share| (&*share.host, share.slots)).collect_vec(),
        [("static", 2), ("busy", 2)]
    );
}

/// Jobs have three threads of `static`, on two of its four cores. Its reservation is over.
#[test]
fn an_idle_thread_is_taken_once_and_is_not_mistaken_for_an_ended_job() {
    for (unit, in_use) in [("CR_CPU_MEMORY", 3), ("CR_CORE_MEMORY", 4)] {
        let replay = Replay::new().edit("CR_CORE_MEMORY", unit).edit("CPUAlloc=3", "CPUAlloc=4");
        let replay = replay.edit("StartTime=1798220861 EndTime=1829756861", "StartTime=1 EndTime=2");
        let cluster = replay.edit("Sockets=8", "Sockets=4").observe().unwrap();
        let place = cluster.hosts.iter().position(|host| host.name == "static").unwrap();
        assert_eq!((free(&cluster, "static", "cpu"), cluster.slots_in_use[place]), (4.0, in_use), "{unit}");
    }
}

#[test]
fn a_jobs_cpus_lie_on_its_nodes_as_those_have_allocated_them() {
    let replay = Replay::new().edit("¦batch¦4¦2¦2¦2¦", "¦batch¦8¦2¦2¦2¦").edit("CPUAlloc=3", "CPUAlloc=7");
    let shares = &replay.observe().unwrap().running[0].shares;
    assert_eq!(shares.iter().map(|share| (&*share.host, share.slots)).collect_vec(), [("static", 6), ("busy", 2)]);
}

#[test]
fn reservations_and_partitions_say_who_may_use_them() {
    let cluster = Replay::new().observe().unwrap();
    let admitted = |access: &Access| {
        let owner = |user: &str| Owner { user: user.into(), group: Some(user.into()), ..Owner::default() };
        ["alice", "bob", "carol"].into_iter().filter(|user| access.admits(&owner(user))).join(" ")
    };
    let [later, cores] = &cluster.reservations[..] else { panic!() };
    assert_eq!((admitted(&later.access), later.automatic, later.hosts[0].slots), ("alice".into(), false, 4));
    assert_eq!((admitted(&cores.access), cores.automatic, cores.hosts[0].slots), ("alice carol".into(), true, 2));

    let [batch, cloud] = &cluster.shape_offers[0].queue_instances[..] else { panic!() };
    assert_eq!((batch.rules.access.len(), admitted(&cloud.rules.access[0])), (0, "alice carol".into()));
    assert_eq!((cloud.stock[0].total, cloud.rules.bounds[0]), (3.0, (ResourceId::TIME, 3600.0)));
    assert_eq!(cluster.host("busy").unwrap().offer.queue_instances[2].state, QueueState::Disabled);
}

#[test]
fn a_cluster_that_was_never_set_up_is_read_and_left_alone() {
    let replay = Replay::new();
    let cluster = replay.observe().unwrap();
    assert_eq!(cluster.setup_changes, ["write the installation's mark", "create 2 placeholder nodes"]);
    assert_eq!(
        (cluster.installation, cluster.warnings, replay.take_changes()),
        (None, vec!["Slurm has drained faulty: Prolog error".into()], vec![])
    );
}

#[test]
fn settings_that_keep_nodes_out_are_named_and_nothing_is_on_offer() {
    for (from, to, advice) in [
        ("select/cons_tres", "select/linear", "SelectType=select/cons_tres"),
        ("MaxNodeCount            = 1000", "MaxNodeCount = 10", "MaxNodeCount is 10"),
        ("PreemptMode             = OFF", "PreemptMode = GANG,SUSPEND", "crash slurmctld"),
        ("PartitionName=", "PartitionName=x", "partition batch, which does not exist"),
    ] {
        let cluster = Replay::new().edit(from, to).observe().unwrap();
        assert!(cluster.warnings.concat().contains(advice), "{:?}", cluster.warnings);
        assert_eq!(cluster.shape_offers[0].queue_instances, [].into());
        let why = &cluster.misconfigured["batch"];
        assert!(why.contains(advice.trim_end_matches(" is 10")), "{why}");
    }
}

#[test]
fn an_unknown_resource_of_a_shape_is_refused_by_name() {
    let mut shape = shape(&config("queues: [batch]"));
    shape.resources.insert("virtual_free".into(), "8G".into());
    let error = Replay::new().slurm().observe(&[shape]).unwrap_err().to_string();
    assert!(error.contains("virtual_free of m7i.xlarge") && error.contains("RealMemory"), "{error}");
}

#[test]
fn a_mark_of_a_newer_format_is_refused() {
    let error = Replay::new().edit("gridtide.1.", "gridtide.2.").observe().unwrap_err();
    assert!(error.to_string().contains("newer gridtide"), "{error}");
}

#[test]
fn limits_cover_sub_accounts_and_a_qos_overrides_an_association() {
    let replay = Replay::new().edit("Enforce = none", "Enforce = associations,limits").edit("QoS=N/A", "QoS=part");
    let cluster = replay.edit("alice¦alice¦(null)¦(null)", "nobody¦nogroup¦two¦a").observe().unwrap();
    let describe = |limit: &Limit| {
        let filters = limit.filters.iter().map(|filter| format!("{:?}={}", filter.facet, filter.pattern));
        format!("{} [{}] {:?}", limit.name, filters.format(" "), limit.caps.first().map(|cap| cap.most))
    };
    let sets = cluster.limits.iter().map(|set| set.rules.iter().map(describe).join(", then ")).collect_vec();
    for expected in [
        "GrpTRES of QOS cpu4 [Qos=cpu4] Some(10737418240.0)",
        "GrpTRES of QOS cpu4 [Qos=cpu4] None, then GrpTRES of account lab [Project=a] Some(12.0)",
        "MaxJobsPU of QOS two [Qos=two User=*] Some(2.0)",
        "MaxJobsPU of QOS two [Qos=two User=*] None, then MaxJobs of nobody in account a [Project=a User=nobody] Some(3.0)",
    ] {
        assert!(sets.contains(&expected.to_owned()), "{expected}\n{sets:#?}");
    }
    assert!(sets[0].starts_with("MaxTRESPU of QOS part [Queue=batch User=*] Some(1.0), then"), "{sets:#?}");
    assert!(!sets.concat().contains("account b"), "nobody in it has a job");
}

#[test]
fn exits_are_told_once_from_the_log_or_from_the_queue() {
    for (log, start) in [(Some(format!("{}/22.05/jobcomp.txt", super::RECORDINGS)), "1:0:0"), (None, "squeue:1:0:")] {
        let mut settings = config("queues: [batch, cloud]");
        settings.scheduler.accounting = log.map(Into::into);
        let mut slurm = Replay::new().connect_with(settings);
        let (exits, cursor) = slurm.exits(Some(start)).unwrap();
        let told =
            exits.iter().map(|exit| (exit.job.0, exit.task, &*exit.host, &*exit.user, exit.ending)).collect_vec();
        assert_eq!(
            told,
            [(1, None, "static", "alice", Ending::Succeeded), (2, Some(5), "busy", "alice", Ending::Failed)]
        );
        assert_eq!(exits[1].name, "fails\nJobId=9 JobState=COMPLETED");
        assert_eq!(slurm.exits(Some(&cursor)).unwrap().0, []);
        assert_eq!(slurm.exits(None).unwrap().0, []);
    }
}

#[test]
fn no_output_makes_a_reading_panic() {
    for seed in 0..300 {
        let replay = Replay::tampering(move |_, mut output| {
            let mut rng = fastrand::Rng::with_seed(seed + output.len() as u64);
            for _ in 0..if rng.bool() { output.len() / 200 } else { 0 } {
                let at = rng.usize(..output.len());
                output[at] = rng.choice(*b"0099-,:=[]()%*&| G\xff").unwrap();
            }
            output
        });
        let _ = replay.edit("Enforce = none", "Enforce = limits").observe();
    }
}
