//! What `explain` finds. `tests/cli/snapshot.rs` has its words.

use std::collections::BTreeSet;

use strum::VariantNames;

use super::*;
use crate::plan::{Explanation, JobExplanation, Planned};
use crate::report::ExplainReport;

fn explain(world: &World, subject: &str) -> Option<Explanation> {
    let mut world = world.clone();
    let plan = world.plan().plan;
    Planned { config: &world.config, snapshot: &world.snapshot, memory: &world.memory, plan: &plan }.explain(subject)
}

fn explain_job(world: &World, id: JobId) -> JobExplanation {
    let Some(Explanation::Job(job)) = explain(world, &id.to_string()) else { panic!("no job {id}") };
    job
}

/// Six full hosts of 102G, eight idle ones of 60G, and a job of 8 × 12G.
fn per_slot_memory(types: &str) -> (World, JobId) {
    let mut world = World::with_types(types);
    for number in 0..14 {
        let name = format!("host{number}");
        world.add_static(
            &name,
            8,
            if number < 6 { "virtual_free=102G,h_vmem=102G" } else { "virtual_free=60G,h_vmem=60G" },
        );
        if number < 6 {
            world.run(job().slots(8), &name);
        }
    }
    let id = world.submit(job().slots(8).asks("virtual_free=12G,h_vmem=5G"));
    (world, id)
}

const SMALL: &str = "{ name: r7i.2xlarge, price: 0.5, resources: { virtual_free: 60G, h_vmem: 60G } }";
const LARGE: &str = "{ name: r7i.4xlarge, price: 1, slots: 8, resources: { virtual_free: 102G, h_vmem: 102G } }";

#[test]
fn a_job_is_found_by_each_id_that_a_scheduler_prints() {
    let mut world = World::new("");
    let [first, second] = [job().tasks(4), job()].map(|spec| world.submit(spec));
    world.cluster().task_ids.push((JobId(9), first));
    let plan = world.plan().plan;
    let planned =
        crate::plan::Planned { config: &world.config, snapshot: &world.snapshot, memory: &world.memory, plan: &plan };
    let found = |subject| match planned.explain(subject)? {
        crate::plan::Explanation::Job(explanation) => Some(explanation.job),
        _ => None,
    };
    assert_eq!(["1_3", "1_[1-4%2]", "1+0", "9"].map(found), [Some(first); 4]);
    assert_eq!(
        ["1+1", "1+1.batch", "1+2", "1+18446744073709551615"].map(found),
        [Some(second), Some(second), None, None]
    );
}

#[test]
fn a_request_per_slot_is_multiplied_out_and_gets_the_shape_that_holds_it() {
    let (mut world, id) = per_slot_memory(&format!("{SMALL}, {LARGE}"));
    let job = explain_job(&world, id);
    let [idle, full] = &job.hosts[..] else { panic!("{:?}", job.hosts) };
    assert_eq!(
        idle.misfits[0].to_string(),
        "virtual_free is requested per slot, 8 × 12G = 96G, and 60G is available, so 7.5G per slot would fit"
    );
    assert_eq!((idle.names.len(), idle.fits_when_empty, full.names.len(), full.fits_when_empty), (8, false, 6, true));
    assert_eq!((job.actions.len(), job.expected_start), (1, Some(world.snapshot.now + Span::minutes(3))));
    assert_eq!(world.plan().bought(), "1 r7i.4xlarge");
}

#[test]
fn without_a_shape_that_holds_it_nothing_is_bought_and_that_is_said() {
    let (mut world, id) = per_slot_memory(SMALL);
    let job = explain_job(&world, id);
    assert_eq!((&job.waiting[0].cause, job.expected_start, job.shapes[0].room), (&Cause::WaitsForHost, None, 0));
    assert_eq!(world.plan().bought(), "nothing");
}

#[test]
fn a_start_is_expected_when_the_booting_node_should_join() {
    let mut world = World::new("");
    let id = world.submit(job());
    let launched = world.plan_and_launch().at;
    world.wait("1m");
    assert_eq!(explain_job(&world, id).expected_start, Some(launched + Span::minutes(3)));
}

/// In every subnet, with a full stop as in EC2's own messages.
fn refuse(world: &mut World, refusal: Refusal) {
    for subnet in ["subnet-a", "subnet-b"] {
        let (pool, instance_type, subnet) = ("general".into(), "m7i.xlarge".into(), Some(subnet.into()));
        let order = Order { pool, instance_type, subnet, market: Market::OnDemand, count: 1, job: None };
        let Snapshot { catalogue, now, .. } = &world.snapshot;
        crate::plan::note_refusal(&mut world.memory.health, catalogue, &order, refusal, "You may not.", *now);
    }
}

#[test]
fn no_start_is_expected_from_a_refusal_until_a_launch_has_worked() {
    for refusal in [Refusal::Configuration, Refusal::Account, Refusal::Quota, Refusal::Capacity] {
        let mut world = World::new("");
        let id = world.submit(job());
        let outlook = |world: &World| {
            let job = explain_job(world, id);
            (job.waiting[0].cause.code(), job.expected_start.is_some(), job.launches_fail)
        };
        refuse(&mut world, refusal);
        assert_eq!(outlook(&world), ("backing_off", false, true), "{refusal:?}");
        let text = ExplainReport(&Explanation::Job(explain_job(&world, id))).to_string();
        assert!(text.contains("because You may not.\n") && text.contains("\nThe last tries to get a node"), "{text}");

        world.wait("11m");
        assert_eq!(outlook(&world), ("node_launching", false, true), "{refusal:?}");
        world.plan_and_launch();
        assert_eq!(outlook(&world), ("node_booting", true, false), "{refusal:?}");
        let next = world.submit(job().slots(4));
        assert!(explain_job(&world, next).expected_start.is_some(), "{refusal:?}");
    }
}

#[test]
fn a_job_is_told_of_refusals_while_other_types_are_still_tried() {
    let mut world = World::with_types("{ name: m7i.xlarge }, { name: m7i.4xlarge }");
    let [small, large] = [job(), job().slots(16)].map(|job| world.submit(job));
    refuse(&mut world, Refusal::Capacity);
    let explanation = explain_job(&world, small);
    assert_eq!(explanation.waiting[0].cause.code(), "node_launching");
    let text = ExplainReport(&Explanation::Job(explanation)).to_string();
    assert!(text.contains("refused:\n  m7i.xlarge in subnet-a, at ") && text.contains(": You may not.\n"), "{text}");
    assert!(explain_job(&world, large).refusals.is_empty());
    assert!(world.plan().plan.pools[0].launches().starts_with("allowed, but for some types launches are backing off"));

    assert!(explain_job(&world, small).expected_start.is_some());
    let third = Backoff { instance_type: "m7i.4xlarge".into(), ..world.memory.health.backoffs[0].clone() };
    world.memory.health.backoffs.push(third);
    let explanation = explain_job(&world, small);
    assert_eq!((explanation.waiting[0].cause.code(), explanation.expected_start), ("node_launching", None));
}

#[test]
fn the_back_offs_of_a_pools_types_are_told_once() {
    let mut world = World::with_types("{ name: m7i.xlarge }, { name: m7i.4xlarge }");
    let mut pool = world.plan().plan.pools.remove(0);
    let back_off = |why: &str| Cause::BackingOff { until: world.snapshot.now, why: why.into() };
    pool.obstacles = ["no small one", "no large one"].map(back_off).into();
    assert_eq!(pool.launches(), format!("{} (and 1 more like this)", pool.obstacles[0]));
}

#[test]
fn a_job_whose_own_wait_ends_is_not_expected_to_start_then_if_launches_are_refused() {
    let mut world = World::new("");
    let at = world.snapshot.now + Span::hours(2);
    let id = world.submit(job().blocked(Block::StartTime(Some(at))));
    refuse(&mut world, Refusal::Throttled);
    assert_eq!(explain_job(&world, id).expected_start, Some(at));
    refuse(&mut world, Refusal::Configuration);
    assert_eq!(explain_job(&world, id).expected_start, None);
}

#[test]
fn in_a_long_queue_the_arithmetic_is_still_the_jobs_own() {
    let mut world = World::new("");
    let ids: Vec<JobId> = (0..1000).map(|more| world.submit(job().asks(&format!("mem={}M", 20_481 + more)))).collect();
    let cause = explain_job(&world, ids[0]).waiting.remove(0).cause.to_string();
    assert!(cause.ends_with("the job needs mem=20G, and 16G is available"), "{cause}");
}

#[test]
fn a_host_is_found_by_name_or_instance_and_says_when_it_goes() {
    let mut world = World::new("scale_down: { idle_after: 5m }");
    world.add_node("m7i.xlarge");
    for subject in ["node1", "node1.ec2.internal", "i-0001"] {
        let Some(Explanation::Host(host)) = explain(&world, subject) else { panic!("no host {subject}") };
        assert_eq!(host.goes_at, Some(world.snapshot.now + Span::minutes(5)));
    }
    assert!(explain(&world, "node2").is_none() && explain(&world, "7").is_none());
}

#[test]
fn a_name_that_was_used_again_and_an_instance_id_both_explain_the_living_node() {
    let mut world = World::new("");
    let name = world.add_node("m7i.xlarge");
    let newer = Instance { id: InstanceId("i-newer".into()), ..world.snapshot.instances[0].clone() };
    world.snapshot.instances[0].state = InstanceState::Gone;
    world.snapshot.instances.push(newer.clone());
    let mut forgotten = world.clone();
    forgotten.snapshot.unknown.push(forgotten.snapshot.instances.remove(0).id);
    forgotten.wait("1m");
    for (world, subject) in [(&world, name.as_str()), (&world, "i-newer"), (&forgotten, &name)] {
        let Some(Explanation::Host(found)) = explain(world, subject) else { panic!("no {subject}") };
        assert_eq!((&found.node.unwrap().instance, found.reachable), (&newer.id, true), "{subject}");
    }
}

/// The names in the first column of a page's tables of codes.
fn codes_in(page: &str) -> Vec<String> {
    let page = std::fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let rows = page.split("\n\n").filter(|block| block.starts_with("| Code |")).flat_map(str::lines);
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).map(String::from).collect()
}

#[test]
fn the_manual_lists_just_the_codes_that_exist() {
    let listed = [codes_in("codes.md"), codes_in("operating.md")].concat();
    let listed: BTreeSet<&str> = listed.iter().map(String::as_str).collect();
    let known = BTreeSet::from_iter([Cause::VARIANTS, Misfit::VARIANTS, Reason::VARIANTS].concat());
    assert_eq!(Vec::from_iter(known.difference(&listed)), [&""; 0], "docs/codes.md lacks a row for these");
    assert_eq!(Vec::from_iter(listed.difference(&known)), [&""; 0], "the program lacks these");
}

#[test]
fn a_job_that_waits_for_others_names_those_that_have_not_ended() {
    let mut world = World::new("");
    let [first, second] = [job(), job()].map(|spec| world.submit(spec));
    let id = world.submit(job().blocked(Block::Dependency));
    let (after, named) = (Predecessor::Id, || Predecessor::Named("align*".into()));
    for (predecessors, condition, expected) in [
        (vec![after(first), after(JobId(90))], Some("afterok"), "it waits for job 1 to finish (afterok)"),
        (vec![after(first), after(second)], Some("after"), "it waits for jobs 1, 2 to start (after)"),
        (vec![after(second), named()], None, "it waits for job 2 and the jobs named align* to finish"),
        (vec![after(JobId(90))], Some("afterok"), "it still depends on job 90, which has left the queue (afterok)"),
        (vec![], Some("singleton"), "it waits for its owner's earlier jobs of the same name to finish (singleton)"),
    ] {
        let extra = world.cluster().waiting[2].extra_mut();
        (extra.after, extra.condition) = (predecessors, condition.map(Name::from));
        assert_eq!(explain_job(&world, id).waiting[0].cause.to_string(), expected);
        let groups = world.clone().plan().plan.waiting;
        assert_eq!(groups.iter().find(|group| group.examples == [id]).unwrap().cause.to_string(), expected);
    }
}

#[test]
fn a_request_that_just_misses_a_cheaper_type_is_pointed_out() {
    let types = "{ name: m7i.xlarge, price: 0.2016 }, { name: r7i.2xlarge, price: 0.5292 }";
    let mut world = World::new(&format!("pools: [{{ memory_reserve: null, instance_types: [{types}] }}]"));
    let mut near_miss = |asks: &str| {
        let id = world.submit(job().asks(asks));
        let miss = explain_job(&world, id).near_miss?;
        Some(format!("{} {} {} {:.1}", miss.would_fit, miss.missed, miss.needed, miss.ratio))
    };
    assert_eq!(near_miss("mem=16G").as_deref(), Some("15G m7i.xlarge r7i.2xlarge 2.6"));
    assert_eq!([near_miss("mem=15G"), near_miss("mem=24G"), near_miss("")], [None, None, None]);
}

#[test]
fn at_a_limit_a_job_starts_once_one_host_has_room_and_those_before_it_have_had_theirs() {
    let mut world = World::new("pools: [{ max_nodes: 2 }]");
    let nodes = [(); 2].map(|()| world.add_node("m7i.xlarge"));
    let for_hours = |slots, hours: u32| {
        let limit = Ask::new(ResourceId::TIME, Span::hours(hours).as_seconds(), Charge::Compared);
        job().slots(slots).with(|job| job.asks.push(limit))
    };
    // Four slots are free after an hour, but on two hosts.
    for (node, hours) in [(0, 1), (0, 3), (1, 1), (1, 9)] {
        world.run(for_hours(2, hours), &nodes[node]);
    }
    let now = world.snapshot.now;
    world.cluster().running.iter_mut().for_each(|run| run.started = now);
    let [first, second, _] = [for_hours(4, 2), job().slots(4), job().slots(4)].map(|job| world.submit(job));
    let latest = |id| explain_job(&world, id).turn.unwrap().latest;
    assert_eq!([latest(first), latest(second)], [3, 5].map(|hours| Some(now + Span::hours(hours))));
    assert_eq!(latest(JobId(second.0 + 1)), None, "the job before it has no time limit");
}
