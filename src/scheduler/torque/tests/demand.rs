//! Situations that are too large or too rare for a recording.

use super::stand_in::StandIn;
use super::*;
use crate::scheduler::torque::engine::{Verdict, caps, holds};
use crate::scheduler::torque::request::{MEMORY, PROPERTIES};

/// Each entry as its id, its tasks, and whether it is past Maui's window.
fn entries(cluster: &Cluster) -> Vec<(u64, u32, bool)> {
    cluster.waiting.iter().map(|job| (job.id.0, job.tasks, matches!(job.block(), Some(Block::Unseen(_))))).collect()
}

fn with_an_array(request: &str, listed: impl Iterator<Item = u32>) -> StandIn {
    let site = StandIn::new();
    site.world().submit("7[]", "").set("job_array_request", request);
    for member in listed {
        site.world().submit(format!("7[{member}]"), "");
    }
    site
}

fn under_pbs_sched(site: &StandIn) -> Cluster {
    site.world().maui_down = true;
    site.connect(&config("policy_engine: builtin")).observe(&[]).unwrap()
}

#[test]
fn members_beyond_those_listed_count() {
    let cluster = with_an_array("1-1000,2000-2009%400", 101..=400).observe();
    assert_eq!(entries(&cluster), [(7, 910, false)]);
    assert_eq!(cluster.waiting[0].extra.as_ref().unwrap().throttle, Some(400));
}

#[test]
fn members_that_have_come_and_gone_do_not_count() {
    assert_eq!(entries(&with_an_array("1-1000", 3..=4).observe()), [(7, 2, false)]);
}

#[test]
fn members_that_would_not_fit_mauis_window_are_unseen() {
    let site = with_an_array("1-4500", 1..=301);
    site.world().task("7[1]").unwrap().run_on("n/0");
    site.world().submit(8, "");
    assert_eq!(entries(&site.observe()), [(7, 4093, false), (7, 406, true), (8, 1, false)]);
    assert_eq!(entries(&under_pbs_sched(&site)), [(7, 4499, false), (8, 1, false)]);
}

#[test]
fn jobs_past_a_full_window_are_unseen_with_the_remedy() {
    let site = with_an_array("1-4500", 1..=4500);
    site.world().submit(8, "");
    let cluster = site.observe();
    assert_eq!(entries(&cluster), [(7, 4095, false), (7, 405, true), (8, 1, true)]);
    assert!(matches!(waiting(&cluster, 8).block(), Some(Block::Unseen(why)) if why.contains("routing queue")));

    let mut rebuilt = adapter(&config(""), move |command| match command.to_string().as_str() {
        "diagnose -j" => Ok(Answer::ok("Total Jobs: 4501  Active Jobs: 0\n")),
        _ => site.world().run(command),
    });
    assert_eq!(entries(&rebuilt.observe(&[]).unwrap()), [(7, 4500, false), (8, 1, false)]);
}

#[test]
fn routing_follows_chains_survives_loops_and_stops_with_its_queue() {
    let site = StandIn::new();
    site.world().add_queue("short", "resources_max.walltime=10:00,resources_default.nodes=1:ppn=2");
    site.world().add_queue("inner", "queue_type=Route,route_destinations=\"outer,batch@head\"");
    site.world().add_queue("outer", "queue_type=Route,route_destinations=\"short,inner\"");
    site.world().submit(1, "walltime=60").set("queue", "outer");
    site.world().submit(2, "walltime=1:00:00").set("queue", "outer");
    let cluster = site.observe();
    let places = &cluster.terms_of(waiting(&cluster, 1).request).places;
    assert_eq!(places.iter().map(|place| place.queue.to_string()).collect::<Vec<_>>(), ["short", "batch"]);
    assert_eq!([layout(&cluster, 1).0, layout(&cluster, 2).0], [2, 1]);
    site.world().change("set queue outer started=False");
    assert!(matches!(waiting(&site.observe(), 1).block(), Some(Block::Other(why)) if why.contains("outer is stopped")));
}

#[test]
fn rarer_forms_of_request_are_read() {
    let forms = [
        ("procs=6", (6, Spread::Anywhere(1))),
        ("nodes=1:ppn=4,procs=6", (12, Spread::PerHost(4))),
        ("nodes=1:ppn=2+2:ppn=3", (9, Spread::PerHost(3))),
        ("nodes=n1+n1+n1.example.org", (3, Spread::OneHost)),
        ("nodes=2:ppn=2:gpus=1:exclusive_process#shared", (4, Spread::PerHost(2))),
        ("nodes=1,ncpus=4,mem=1gb,pmem=1gb", (4, Spread::OneHost)),
        ("nodes=bigmem:ppn=2", (2, Spread::OneHost)),
    ];
    let site = StandIn::new();
    site.world().change("create node n1 np=4");
    for (id, (form, _)) in forms.iter().enumerate() {
        site.world().submit(id, form);
    }
    let cluster = under_pbs_sched(&site);
    for (id, (form, expected)) in forms.iter().enumerate() {
        assert_eq!((layout(&cluster, id as u64), cluster.waiting[id].block()), (*expected, None), "{form}");
    }
    let labels = |id: usize| &cluster.terms_of(cluster.waiting[id].request).labels;
    assert_eq!((labels(4).len(), labels(6)[0].0), (0, PROPERTIES));
    assert_eq!(asked(&cluster, cluster.waiting[5].request, MEMORY), Some(GIB));
}

#[test]
fn maui_keeps_all_of_ncpus_for_a_job_that_is_listed_on_one_slot() {
    let site = StandIn::new();
    site.world().change("create node n1 np=4");
    site.world().submit(1, "ncpus=3").run_on("n1/0");
    assert_eq!([free_slots(&site.observe(), "n1"), free_slots(&under_pbs_sched(&site), "n1")], [1.0, 3.0]);
}

#[test]
fn extensions_and_met_dependencies_are_read() {
    let site = StandIn::new();
    site.world().submit(1, "").set("x", "FLAGS:ADVRES:course.0");
    site.world().submit(2, "naccesspolicy=singlejob,qos=high");
    site.world().submit(3, "").set("submit_args", "-W depend=afterokarray:1[].head:2@head job.sh").set("egroup", "");
    let cluster = site.observe();
    assert_eq!(waiting(&cluster, 1).block(), Some(&Block::Reservation));
    assert!(cluster.terms_of(waiting(&cluster, 2).request).exclusive);
    assert_eq!(cluster[waiting(&cluster, 2).owner].qos.as_deref(), Some("high"));
    assert_eq!(waiting(&cluster, 3).extra.as_ref().unwrap().after, [1, 2].map(|id| Predecessor::Id(JobId(id))));
    assert_eq!(cluster[waiting(&cluster, 3).owner].group.as_deref(), Some("alices"), "from `id`");
}

#[test]
fn a_queues_access_lists_apply_while_they_are_enabled() {
    let site = StandIn::new();
    let admitted = |settings: &str| {
        site.world().change(&format!("set queue batch {settings}"));
        let rules = site.observe().shape_offers[0].queue_instances[0].rules.clone();
        [("ann", "ops"), ("bob", "cms"), ("cy", "ops")].map(|(user, group)| {
            let owner = Owner { user: user.into(), group: Some(group.into()), ..Owner::default() };
            rules.access.iter().all(|list| list.admits(&owner))
        })
    };
    assert_eq!(admitted("acl_users=\"ann@head,bob\",acl_groups=ops"), [true; 3]);
    assert_eq!(admitted("acl_user_enable=True"), [true, true, false]);
    assert_eq!(admitted("acl_group_enable=True"), [true, false, false]);
    assert_eq!(admitted("acl_logic_or=True"), [true; 3]);
    assert_eq!(admitted("acl_group_enable=False,acl_users=\"-bob,+\""), [true, false, true]);
}

#[test]
fn a_suspended_job_is_told_of_a_newer_job_or_a_reservation_with_the_remedy() {
    let site = StandIn::new();
    site.world().change("create node n1 np=4");
    site.world().settle();
    site.world().submit(1, "").run_on("n1/0-3").set("job_state", "S");
    let obstacle = || match running(&site.observe(), 1).state.clone() {
        RunState::Suspended(obstacle) => obstacle.unwrap_or_default(),
        RunState::Running => panic!("it is suspended"),
    };
    assert_eq!(obstacle(), "");
    site.world().reserved.push("n1 Job 9 Idle 4 00:29:49 1:00:00 Fri Dec 25 16:29:45".into());
    assert!(obstacle().starts_with("n1 is reserved for the waiting job 9; set RESERVATIONPOLICY"));
    site.world().submit(2, "").run_on("n1/0").set("start_time", "2000");
    assert!(obstacle().starts_with("the newer job 2 was started over it on n1; set USAGEEXECUTIONTIMEWEIGHT"));
}

#[test]
fn a_cap_within_a_class_has_two_filters_and_an_unknown_cap_blocks() {
    let sets = caps::parse("atlas 0 [NONE] 0.00 MAXIJOB=3 MAXPS=9\n  MAXPROC[CLASS:long]=2,8\n", Facet::Group);
    assert_eq!(super::caps(&sets), ["GROUPCFG[atlas] MAXPROC[CLASS:long]=8"]);
    assert_eq!(
        sets[0].rules[0].filters[1],
        Filter { facet: Facet::Queue, pattern: Pattern::word("long"), each: false }
    );
    let verdicts = holds::of_maui("job 5 violates active HARD MAXPS limit of 9 for group atlas  (R: 2, U: 9)");
    let expected = Verdict::Capped("it would pass Maui's MAXPS of 9 for group atlas".into());
    assert_eq!(verdicts.into_values().collect::<Vec<_>>(), [expected]);
}

#[test]
fn moab_is_asked_in_its_own_commands_and_honours_procs_and_features() {
    let (site, sent) = (StandIn::new(), Arc::new(std::sync::Mutex::new(Vec::new())));
    site.world().submit(1, "procs=6,feature=ssd");
    site.world().submit(2, "");
    let log = sent.clone();
    let mut torque = adapter(&config("policy_engine: moab"), move |command| match command.program.as_str() {
        "showq" => Ok(Answer::ok("blocked jobs---\n1 ann Deferred 6 1:00:00\n2 ann BatchHold 1 1:00:00\n")),
        "mdiag" => site.world().run(&Command { program: "diagnose".into(), ..command.clone() }),
        "mjobctl" | "diagnose" | "releasehold" => {
            log.lock().unwrap().push(command.to_string());
            Ok(Answer::default())
        }
        _ => site.world().run(command),
    });
    let cluster = torque.observe(&[]).unwrap();
    assert_eq!(
        (layout(&cluster, 1), cluster.terms_of(cluster.waiting[0].request).labels.len()),
        ((6, Spread::Anywhere(1)), 1)
    );
    assert_eq!(waiting(&cluster, 2).block(), Some(&Block::Held));
    torque.nudge(&[JobId(1), JobId(2)]).unwrap();
    assert_eq!(*sent.lock().unwrap(), ["mjobctl -u defer 1"]);
}

#[test]
fn a_shapes_own_figures_override_its_hardware_and_unknown_ones_are_named() {
    let mut torque = StandIn::new().connect(&config(""));
    let mut with = |pairs: &[(&str, &str)]| {
        let resources = pairs.iter().map(|(name, value)| (Name::from(*name), Name::from(*value))).collect();
        torque.observe(&[Shape { resources, ..shape() }]).map(|mut cluster| cluster.shape_offers.remove(0))
    };
    let offer = with(&[("mem", "12G"), ("properties", "ssd bigmem")]).unwrap();
    assert_eq!(Stock::find(&offer.stock, MEMORY).unwrap().total, 12.0 * GIB);
    assert_eq!(offer.traits.labels[0].values, ["ssd", "bigmem"]);
    assert!(failure(with(&[("virtual_free", "1G")])).contains("resources.virtual_free"));
}
