//! The facts of each scenario are in `tests/recorded/torque/README.md`.

use super::*;
use crate::scheduler::torque::request::{GPUS, MEMORY, PROPERTIES};

fn ids(ids: impl Iterator<Item = JobId>) -> Vec<u64> {
    ids.map(|id| id.0).collect()
}

fn shares(run: &Run) -> Vec<(&str, u32)> {
    run.shares.iter().map(|share| (share.host.as_str(), share.slots)).collect()
}

#[test]
fn a_fresh_server_has_no_hosts_and_two_setup_changes() {
    let cluster = recorded("empty");
    assert!(cluster.hosts.is_empty() && cluster.waiting.is_empty() && cluster.installation.is_none());
    assert_eq!(
        cluster.setup_changes,
        ["write gridtide's mark into the server's comment", "set is_transit of queue batch to True"]
    );
    assert_eq!(cluster.shape_offers[0].slots(), Stock::full(ResourceId::SLOTS, 4.0));
    assert_eq!(cluster.shape_offers[0].queue_instances[0].queue, "batch");
}

#[test]
fn jobs_are_running_waiting_or_left_out_when_completed() {
    let cluster = recorded("jobs-mixed");
    assert_eq!(ids(cluster.running.iter().map(|run| run.job)), [298, 299, 300, 301, 302, 303, 311]);
    assert_eq!(ids(cluster.waiting.iter().map(|job| job.id)), [304, 305, 306, 307, 308, 309, 310, 312, 313, 314, 316]);
    assert_eq!(shares(running(&cluster, 300)), [("tqn2", 2), ("tqn1", 2)]);
    assert_eq!(shares(running(&cluster, 303)), [("tqn2", 1)]);
    assert_eq!(cluster[running(&cluster, 301).owner].group.as_deref(), Some("cms"));
    assert_eq!(waiting(&cluster, 304).since, Time::from_unix(1798214187));
}

#[test]
fn each_form_of_request_gets_its_layout_and_amounts() {
    let cluster = recorded("jobs-mixed");
    assert_eq!(layout(&cluster, 304), (12, Spread::PerHost(4)));
    assert_eq!(layout(&cluster, 306), (12, Spread::PerHost(4)));
    assert_eq!(layout(&cluster, 310), (8, Spread::OneHost));
    let terms = |id| cluster.terms_of(waiting(&cluster, id).request);
    assert_eq!(terms(305).labels, [(PROPERTIES, Pattern::All(vec![Pattern::word("cloud")]))]);
    assert_eq!(terms(307).named_hosts, ["tqn1", "tqn2"]);
    assert!(terms(307).host.as_ref().is_some_and(|hosts| hosts.matches("tqn2") && !hosts.matches("tqn3")));
    assert_eq!(asked(&cluster, waiting(&cluster, 308).request, GPUS), Some(2.0));
    assert_eq!(asked(&cluster, waiting(&cluster, 309).request, MEMORY), Some(900.0 * GIB));
    assert_eq!(asked(&cluster, running(&cluster, 301).request, MEMORY), Some(GIB), "mem is shared among slots");
    assert_eq!(asked(&cluster, running(&cluster, 302).request, MEMORY), Some(GIB / 2.0));
    assert_eq!(cluster[running(&cluster, 300).request].time_limit(), Some(Span::hours(2)));
}

#[test]
fn holds_of_torque_and_of_maui_block_but_too_few_nodes_do_not() {
    let cluster = recorded("jobs-mixed");
    let block = |id| waiting(&cluster, id).block().cloned();
    assert_eq!([block(304), block(305), block(309)], [None, None, None]);
    assert_eq!([block(312), block(306), block(316)], [const { Some(Block::Held) }; 3]);
    assert_eq!(block(313), Some(Block::Dependency));
    assert_eq!(block(314), Some(Block::StartTime(Some(Time::from_unix(1798286400)))));
    assert!(matches!(block(308), Some(Block::Other(why)) if why.contains("gpus=N")));
    assert_eq!(waiting(&cluster, 313).extra.as_ref().unwrap().after, [Predecessor::Id(JobId(299))]);
    assert_eq!(waiting(&cluster, 313).extra.as_ref().unwrap().condition.as_deref(), Some("afterok"));
    assert!(running(&cluster, 299).after.is_empty(), "beforeok is the reverse link");
}

#[test]
fn free_stock_follows_from_the_jobs_on_a_node() {
    let cluster = recorded("jobs-mixed");
    assert_eq!(["tqn1", "tqn2", "tqn3"].map(|host| free_slots(&cluster, host)), [0.0, 0.0, 1.0]);
    let memory = Stock::find(&cluster.host("tqn1").unwrap().offer.stock, MEMORY).unwrap();
    assert_eq!((memory.total, memory.total - memory.free), (24681188.0 * 1024.0, 2.0 * GIB));
}

#[test]
fn an_administrators_offline_disables_queue_instances_and_leaves_the_gate_open() {
    let cluster = recorded("nodes-down-offline");
    let state = |name| cluster.host(name).map(|host| (host.reachable, host.offer.queue_instances[0].state)).unwrap();
    assert_eq!(state("tqn2"), (true, QueueState::Open));
    assert_eq!(state("tqn1"), (true, QueueState::Disabled));
    assert_eq!(state("tqn3"), (false, QueueState::Disabled));
    assert_eq!(state("tqn5"), (false, QueueState::Open));
    assert!(cluster.hosts.iter().all(|host| host.gate == Gate::Open && host.instance.is_none()));
}

#[test]
fn an_array_is_one_job_with_its_throttle() {
    let cluster = recorded("array");
    assert_eq!(
        cluster.waiting.iter().map(|job| (job.id.0, job.tasks, job.block())).collect::<Vec<_>>(),
        [(317, 95, None), (318, 4, None)]
    );
    assert_eq!(waiting(&cluster, 317).extra.as_ref().unwrap().throttle, Some(5));
    assert_eq!(cluster.running.iter().filter_map(|run| run.task).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
}

#[test]
fn all_sixteen_requests_are_read_at_zero_nodes() {
    let cluster = recorded("zero-nodes");
    let slots: Vec<u32> = (48..=63).map(|id| layout(&cluster, id).0).collect();
    assert_eq!(slots, [1, 1, 2, 4, 8, 1, 8, 1, 64, 2000, 2000, 1, 1, 1, 1, 1], "Maui ignores the procs=8 of job 59");
    assert!(cluster.terms_of(waiting(&cluster, 63).request).labels.is_empty(), "and feature=");
}

#[test]
fn a_deferred_job_is_demand() {
    let cluster = recorded("deferred");
    assert_eq!(waiting(&cluster, 84).extra.as_deref(), Some(&JobExtra { deferred: true, ..JobExtra::default() }));
}

#[test]
fn a_routed_job_gets_its_destination_with_its_defaults_and_cap() {
    let cluster = recorded("routing");
    let job = waiting(&cluster, 322);
    assert_eq!(cluster.terms_of(job.request).places, [Place { queue: Pattern::word("feed"), host: None }]);
    assert_eq!((layout(&cluster, 322), job.block()), ((4, Spread::OneHost), None));
    assert_eq!(cluster[job.request].time_limit(), Some(Span::hours(3)));
    assert!(caps(&cluster.limits).contains(&"max_queuable of feed=3".into()));
    assert!(!cluster.queues.contains(&"route".into()));
    let stopped = cluster
        .host("tqn1")
        .unwrap()
        .offer
        .queue_instances
        .iter()
        .find(|queue_instance| queue_instance.queue == "stopped");
    assert_eq!(stopped.unwrap().state, QueueState::Disabled);
}

#[test]
fn caps_are_the_hard_ones_and_default_comes_last() {
    let cluster = recorded("caps");
    let expected = [
        "max_queuable of feed=3",
        "max_running of maxrun=1",
        "GROUPCFG[atlas] MAXPROC=5",
        "GROUPCFG[DEFAULT] MAXPROC=50",
        "GROUPCFG[cms] MAXJOB=2",
        "USERCFG[carol] MAXJOB=10",
        "CLASSCFG[capped] MAXJOB=5",
        "CLASSCFG[maxrun] MAXJOB=1",
        "CLASSCFG[capped] MAXPROC=1",
    ];
    assert_eq!(caps(&cluster.limits), expected);
    assert_eq!(
        cluster.limits[2].rules[1].filters,
        [Filter { facet: Facet::Group, pattern: Pattern::word("*"), each: true }]
    );
    assert!(cluster.waiting.iter().all(|job| job.block().is_none()), "the planner counts these caps itself");
}

#[test]
fn reservations_have_their_hosts_times_and_access_lists() {
    let cluster = recorded("reservations");
    let named = |name| cluster.reservations.iter().find(|reservation| reservation.name == name).unwrap();
    let [ops, debug, bob, maintenance] = ["opsres.0.0", "dbg.0.0", "forbob.0", "maint.0"].map(named);
    assert_eq!(cluster.reservations.len(), 6);
    assert_eq!((&ops.access.allow, ops.end, ops.automatic), (&Some(vec![Principal::Group("ops".into())]), None, true));
    assert_eq!(
        (&debug.queues, &debug.hosts),
        (&vec!["debug".into()], &vec![ReservedSlots { host: "tqn2".into(), slots: 2 }])
    );
    assert_eq!(
        (&bob.access.allow, bob.end),
        (&Some(vec![Principal::User("bob".into())]), Some(bob.start + Span::minutes(30)))
    );
    assert_eq!((&maintenance.access.allow, maintenance.start - bob.start), (&Some(Vec::new()), Span::hours(2)));
    assert_eq!(named("a_very_long_reservation_name_here.0").hosts.len(), 3, "tqn4 is deleted");
    // As showbf said: two slots for anybody, although ten are unused.
    assert_eq!(["tqn1", "tqn2", "tqn3"].map(|host| free_slots(&cluster, host)), [0.0, 2.0, 0.0]);
}

#[test]
fn a_suspended_job_keeps_a_node_that_looks_free() {
    let cluster = recorded("suspended");
    assert_eq!(
        running(&cluster, 292).state,
        RunState::Suspended(Some("job 293 preempted it and still runs on tqn1".into()))
    );
    assert_eq!(free_slots(&cluster, "tqn1"), 0.0);

    let cluster = recorded("only-suspended");
    assert_eq!(running(&cluster, 292).state, RunState::Suspended(Some("its node tqn1 is offline".into())));
    assert_eq!((shares(running(&cluster, 292)), free_slots(&cluster, "tqn1")), (vec![("tqn1", 4)], 0.0));
    assert!(!cluster.host("tqn1").unwrap().occupied, "Torque's own list is what misleads");
}

#[test]
fn markup_and_raw_bytes_in_some_jobs_change_no_job() {
    let cluster = recorded("special-names");
    assert_eq!(ids(cluster.waiting.iter().map(|job| job.id)), [342, 343, 344, 345, 346, 347, 348, 349]);
    assert!(cluster.waiting.iter().all(|job| job.block() == Some(&Block::Held)));
    assert_eq!(cluster.tables.requests.len(), 1);
}
