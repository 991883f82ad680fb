//! What an ordinary user sees of a tick.

use super::*;
use crate::plan::{Planned, UserView};

const JOBS: Privacy = Privacy { jobs: true, usage: true, nodes: false, reservations: false };
/// No other figure of a plan has these digits.
const BOBS_JOBS: u64 = 7_654_000;

/// bob's jobs run beside alice's and alone, wait ahead of hers, and have nodes launched for them.
fn world() -> (World, [JobId; 2]) {
    let mut world = World::new(
        "pools: [{ instance_types: [{ name: m7i.xlarge, price: 60 }] }]\nbudget: { users: { '*': { per_day: 99 } } }",
    );
    let hosts = [0; 2].map(|_| world.add_node("m7i.xlarge"));
    world.run(job().by("bob").slots(3), &hosts[0]);
    world.run(job().by("bob").slots(4), &hosts[1]);
    world.submit(job().by("bob").spread(8, Spread::PerHost(4)));
    world.submit(job().by("bob").blocked(Block::Held));
    let cluster = world.cluster();
    cluster.running.iter_mut().for_each(|run| run.job.0 += BOBS_JOBS);
    cluster.waiting.iter_mut().for_each(|job| job.id.0 += BOBS_JOBS);
    cluster.warnings.push(format!("job {BOBS_JOBS} of bob is odd"));
    let own = [world.run(job(), &hosts[0]), world.submit(job().blocked(Block::Held))];
    world.wait("1m");
    (world, own)
}

/// alice's status, and the explanation of each subject.
fn seen(world: &World, hidden: Privacy, subjects: &[&str]) -> (Plan, Vec<Option<String>>) {
    let (mut world, alice) = (world.clone(), "alice".into());
    let plan = &world.plan().plan;
    let planned = Planned { config: &world.config, snapshot: &world.snapshot, memory: &world.memory, plan };
    let view = UserView::new(planned, &alice, hidden);
    let explain = |subject: &&str| view.explain(subject).map(|it| serde_json::to_string(&it).unwrap());
    (view.plan(), subjects.iter().map(explain).collect())
}

#[test]
fn hidden_jobs_are_named_nowhere_and_own_ones_are_shown() {
    let (world, [running, held]) = world();
    let subjects = ["node1", "node2", &running.to_string(), &held.to_string(), "7654001", "7654003"];
    let names_bob = |hidden| {
        let (plan, explanations) = seen(&world, hidden, &subjects);
        let all = serde_json::to_string(&(plan, explanations)).unwrap();
        ["7654", "bob", "multi_host_job"].map(|word| all.contains(word))
    };
    assert_eq!((names_bob(Privacy::default()), names_bob(JOBS)), ([true; 3], [false; 3]));

    let (plan, explanations) = seen(&world, JOBS, &subjects);
    assert_eq!(explanations.iter().map(Option::is_some).collect::<Vec<_>>(), [true, true, true, true, false, false]);
    let reasons: Vec<_> = plan.nodes.iter().map(|node| node.reasons[0].clone()).collect();
    assert_eq!(reasons, [Reason::RunningJob { job: running, tasks: 1 }, Reason::Private]);
    assert_eq!(plan.waiting.iter().map(|it| (it.tasks, &it.examples[..])).collect::<Vec<_>>(), [(1, &[held][..])]);
    assert_eq!((plan.totals.running_tasks, plan.totals.waiting_tasks, plan.budgets.len()), (1, 1, 1));
}

#[test]
fn hidden_nodes_are_not_listed() {
    let (world, [_, held]) = world();
    let (plan, explanations) =
        seen(&world, Privacy { nodes: true, ..Privacy::default() }, &["node2", &held.to_string()]);
    assert!(plan.nodes.is_empty() && explanations[0].is_none());
    assert!(!explanations[1].as_ref().unwrap().contains("node2"));
}

#[test]
fn every_reason_that_names_a_job_is_known_to_the_view() {
    let (reasons, view) = (include_str!("../../model/reason.rs"), include_str!("../query/user_view.rs"));
    let variants = reasons.split_once("pub enum Reason {").unwrap().1.split("\n}").next().unwrap().split("\n    },");
    let with_job = variants.filter(|text| text.contains("JobId")).map(|text| text.rsplit_once(" {").unwrap().0);
    let names = with_job.map(|text| text.rsplit(' ').next().unwrap());
    // An alert is hidden unless the view lists it.
    let unknown: Vec<_> = names.filter(|name| !view.contains(&format!("Reason::{name} {{"))).collect();
    assert_eq!(unknown, ["KeptForStuckJob", "NamesLostHost", "HeldForDependents"]);
}
