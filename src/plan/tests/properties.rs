//! What holds for any queue. A failure is shrunk to a small case. `PROPTEST_CASES` tries more of them.

use itertools::Itertools;
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::{
    Just, ProptestConfig, Strategy, prop_assert, prop_assert_eq, prop_compose, prop_oneof, proptest,
};
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;

const TYPES: [(&str, f64); 6] = [
    ("c7i.xlarge", 0.18),
    ("m7i.xlarge", 0.2),
    ("r7i.2xlarge", 0.53),
    ("c7i.4xlarge", 0.71),
    ("m7i.4xlarge", 0.81),
    ("g5.2xlarge", 1.21),
];

fn price(instance_type: &str) -> f64 {
    TYPES.iter().find(|(name, _)| *name == instance_type).unwrap().1
}

fn cost(plan: &Outcome, of_one: impl Fn(&str) -> f64) -> f64 {
    plan.orders().map(|order| f64::from(order.count) * of_one(&order.instance_type)).sum()
}

/// A job in few enough figures to be read in a failure.
#[derive(Debug, Clone)]
struct DrawnJob {
    slots: u32,
    spread: Spread,
    mebibytes: u32,
    gpu: bool,
    user: &'static str,
    tasks: u32,
    exclusive: bool,
}

impl DrawnJob {
    fn spec(&self) -> JobSpec {
        let spec = match self.spread {
            Spread::OneHost if self.slots == 1 => job(),
            Spread::OneHost => job().slots(self.slots),
            spread => job().spread(self.slots, spread),
        };
        let spec = spec.asks(&format!("mem={}M", self.mebibytes)).asks(if self.gpu { "gpu=1" } else { "" });
        spec.by(self.user).tasks(self.tasks).with(|job| job.terms.exclusive = self.exclusive)
    }
}

fn on_one_host() -> impl Strategy<Value = (u32, Spread)> {
    (prop_oneof![Just(1), 2..=8u32], Just(Spread::OneHost))
}

fn on_any_hosts() -> impl Strategy<Value = (u32, Spread)> {
    prop_oneof![
        4 => on_one_host(),
        1 => (2..=24u32, Just(Spread::Anywhere(1))),
        1 => (select(&[4, 6, 8][..]), Just(Spread::PerHost(2))),
    ]
}

fn any_jobs(layouts: impl Strategy<Value = (u32, Spread)>) -> impl Strategy<Value = Vec<DrawnJob>> {
    let (users, tasks) = (select(&["alice", "bob", "carol"][..]), select(&[1, 1, 2, 7][..]));
    let figures = (layouts, 1..=14u32, weighted(0.1), users, tasks, weighted(0.05));
    let jobs = figures.prop_map(|((slots, spread), halves, gpu, user, tasks, exclusive)| DrawnJob {
        slots,
        spread,
        mebibytes: 512 * halves,
        gpu,
        user,
        tasks,
        exclusive,
    });
    vec(jobs, 1..=10)
}

#[derive(Debug, Clone)]
struct Case {
    types: Vec<(&'static str, f64)>,
    /// The slots of each.
    static_hosts: Vec<u32>,
    jobs: Vec<DrawnJob>,
}

prop_compose! {
    fn any_case()(
        types in subsequence(TYPES.to_vec(), 1..=4),
        static_hosts in vec(1..=8u32, 0..3),
        jobs in prop_oneof![any_jobs(on_one_host()), any_jobs(on_any_hosts())],
    ) -> Case {
        Case { types, static_hosts, jobs }
    }
}

fn as_yaml(types: &[(&str, f64)]) -> String {
    types.iter().map(|(name, price)| format!("{{ name: {name}, price: {price} }}")).join(", ")
}

impl Case {
    fn world(&self) -> World {
        self.capped_world("", 10_000)
    }

    fn capped_world(&self, settings: &str, max_nodes: u32) -> World {
        let types = as_yaml(&self.types);
        let mut world =
            World::new(&format!("{settings}\npools: [{{ max_nodes: {max_nodes}, instance_types: [{types}] }}]"));
        for (number, &slots) in self.static_hosts.iter().enumerate() {
            world.add_static(&format!("static{number}"), slots, "mem=16G");
        }
        for job in &self.jobs {
            world.submit(job.spec());
        }
        world
    }
}

/// The least price for tasks of so many slots and GiB, by trying every way to group them.
fn least_price(tasks: &[(u32, u64)], groups: &[(u32, u64)]) -> f64 {
    let Some((&(slots, gib), rest)) = tasks.split_first() else {
        let cheapest = |&(slots, gib): &(u32, u64)| {
            let holds =
                |name| resources::hardware(name).vcpus >= slots && resources::hardware(name).memory_bytes >> 30 >= gib;
            TYPES.iter().find(|(name, _)| holds(name)).map_or(f64::INFINITY, |(_, price)| *price)
        };
        return groups.iter().map(cheapest).sum();
    };
    let with_group = |index: usize| {
        let mut groups = groups.to_vec();
        groups.resize(groups.len().max(index + 1), (0, 0));
        groups[index] = (groups[index].0 + slots, groups[index].1 + gib);
        least_price(rest, &groups)
    };
    (0..=groups.len()).map(with_group).fold(f64::INFINITY, f64::min)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_order_of_the_instance_types_does_not_matter(case in any_case()) {
        let mut reversed = case.clone();
        reversed.types.reverse();
        let [plain, reversed] = [case, reversed].map(|case| case.world().plan());
        prop_assert_eq!(&plain.actions, &reversed.actions);
    }

    #[test]
    fn every_task_has_one_cause_and_planning_again_changes_nothing(case in any_case()) {
        let mut world = case.world();
        let tasks: u32 = case.jobs.iter().map(|job| job.tasks).sum();
        for tick in 0..2 {
            let plan = world.plan_and_launch();
            prop_assert_eq!(plan.totals.waiting_tasks, u64::from(tasks));
            prop_assert!(tick == 0 || plan.bought() == "nothing", "it bought {} more", plan.bought());
            for group in &plan.plan.waiting {
                let hopeless = matches!(group.cause, Cause::NoShapeFits { .. } | Cause::WaitsForHost);
                prop_assert!(group.cause.is_served() || hopeless, "{}", group.cause);
            }
        }
    }

    #[test]
    fn caps_hold_tick_after_tick(case in any_case()) {
        let mut world = case.capped_world("budget: { max_cores: 40, per_hour: 2.1 }", 6);
        let plans = [(); 2].map(|()| world.plan_and_launch());
        let sum = |of_one: &dyn Fn(&str) -> f64| plans.iter().map(|plan| cost(plan, of_one)).sum::<f64>();
        let (nodes, cores) = (sum(&|_| 1.0), sum(&|name| resources::hardware(name).vcpus.into()));
        prop_assert!(nodes <= 6.0 && cores <= 40.0 && sum(&price) <= 2.1 + 1e-9);
        prop_assert!(plans[0].plan.waiting.iter().all(|group| group.cause != Cause::NoPool));
    }

    #[test]
    fn the_nodes_hold_all_that_they_are_bought_for(case in any_case()) {
        let mut world = case.world();
        let plan = world.plan();
        let cluster = &world.snapshot.cluster;
        let (mut slots, mut bytes) = (0.0, 0.0);
        for (index, tasks, _) in plan.verdicts.iter().filter(|(.., cause)| cause.is_served()) {
            let request = cluster.waiting[index].request;
            let own = f64::from(tasks * cluster.terms_of(request).fewest_slots());
            slots += own;
            bytes += own * cluster[request].asks[0].amount;
        }
        let of_hosts = |resource| cluster.hosts.iter().filter_map(move |host| Stock::find(&host.offer.stock, resource));
        let [free_slots, free_bytes] =
            ["slots", "mem"].map(|it| of_hosts(resources::id(it)).map(|it| it.free).sum::<f64>());
        prop_assert!(slots <= free_slots + cost(&plan, |name| resources::hardware(name).vcpus.into()));
        prop_assert!(bytes <= free_bytes + cost(&plan, |name| resources::hardware(name).memory_bytes as f64));
    }

    #[test]
    fn a_few_jobs_get_the_cheapest_nodes_that_there_are(slots_and_gib in vec((1..=8u32, 1..=8u64), 1..=5)) {
        let mut world = World::with_types(&as_yaml(&TYPES));
        for &(slots, each) in &slots_and_gib {
            world.submit(job().slots(slots).asks(&format!("mem={each}G")));
        }
        let tasks = slots_and_gib.iter().map(|&(slots, each)| (slots, each * u64::from(slots))).collect_vec();
        let (paid, least) = (cost(&world.plan(), price), least_price(&tasks, &[]));
        prop_assert!((paid - least).abs() < 1e-9, "it pays {paid}, and {least} would do");
    }
}
