//! What holds for any queue, tried on seeded ones.

use fastrand::Rng;
use itertools::Itertools;

use super::*;

const SEEDS: u64 = 150;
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

fn any_job(rng: &mut Rng, spanning: bool) -> JobSpec {
    let spec = match rng.u8(..if spanning { 6 } else { 4 }) {
        0 | 1 => job(),
        2 | 3 => job().slots(rng.u32(2..=8)),
        4 => job().spread(rng.u32(2..=24), Spread::Anywhere(1)),
        _ => job().spread(2 * rng.u32(2..=4), Spread::PerHost(2)),
    };
    let spec = spec.asks(&format!("mem={}M", 512 * rng.u32(1..=14))).asks(if rng.u8(..10) == 0 { "gpu=1" } else { "" });
    let spec = spec.by(["alice", "bob", "carol"][rng.usize(..3)]).tasks([1, 1, 2, 7][rng.usize(..4)]);
    spec.with(|job| job.terms.exclusive = rng.u8(..20) == 0)
}

struct Draw {
    seed: u64,
    spanning: bool,
    settings: &'static str,
    max_nodes: u32,
    reversed: bool,
}

impl Draw {
    fn of(seed: u64) -> Self {
        Self { seed, spanning: seed.is_multiple_of(2), settings: "", max_nodes: 10_000, reversed: false }
    }

    fn world(&self) -> World {
        let mut rng = Rng::with_seed(self.seed);
        let mut types = rng.clone().choose_multiple(TYPES, rng.usize(1..=4));
        if self.reversed {
            types.reverse();
        }
        let types = types.iter().map(|(name, price)| format!("{{ name: {name}, price: {price} }}")).join(", ");
        let Self { settings, max_nodes, .. } = self;
        let mut world =
            World::new(&format!("{settings}\npools: [{{ max_nodes: {max_nodes}, instance_types: [{types}] }}]"));
        for number in 0..rng.u8(..3) {
            world.add_static(&format!("static{number}"), rng.u32(1..=8), "mem=16G");
        }
        for _ in 0..rng.u8(1..=10) {
            world.submit(any_job(&mut rng, self.spanning));
        }
        world
    }
}

#[test]
fn the_order_of_the_shapes_does_not_matter() {
    for seed in 0..SEEDS {
        let [plain, reversed] = [false, true].map(|reversed| Draw { reversed, ..Draw::of(seed) }.world().plan());
        assert_eq!(plain.actions, reversed.actions, "seed {seed}");
    }
}

#[test]
fn every_task_has_one_cause_and_planning_again_changes_nothing() {
    for seed in 0..SEEDS {
        let mut world = Draw::of(seed).world();
        let tasks: u32 = world.cluster().waiting.iter().map(|job| job.tasks).sum();
        for tick in 0..2 {
            let plan = world.plan_and_launch();
            assert_eq!(plan.totals.waiting_tasks, u64::from(tasks), "seed {seed}");
            assert!(tick == 0 || plan.bought() == "nothing", "seed {seed} bought {} more", plan.bought());
            for group in &plan.plan.waiting {
                let hopeless = matches!(group.cause, Cause::NoShapeFits { .. } | Cause::WaitsForHost);
                assert!(group.cause.is_served() || hopeless, "seed {seed}: {}", group.cause);
            }
        }
    }
}

#[test]
fn caps_hold_tick_after_tick() {
    for seed in 0..SEEDS {
        let settings = "budget: { max_cores: 40, per_hour: 2.1 }";
        let mut world = Draw { settings, max_nodes: 6, ..Draw::of(seed) }.world();
        let plans = [(); 2].map(|()| world.plan_and_launch());
        let sum = |of_one: &dyn Fn(&str) -> f64| plans.iter().map(|plan| cost(plan, of_one)).sum::<f64>();
        let (nodes, cores) = (sum(&|_| 1.0), sum(&|name| resources::hardware(name).vcpus.into()));
        assert!(nodes <= 6.0 && cores <= 40.0 && sum(&price) <= 2.1 + 1e-9, "seed {seed}");
        assert!(plans[0].plan.waiting.iter().all(|group| group.cause != Cause::NoPool), "seed {seed}");
    }
}

#[test]
fn the_nodes_hold_all_that_they_are_bought_for() {
    for seed in 0..SEEDS {
        let mut world = Draw::of(seed).world();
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
        assert!(slots <= free_slots + cost(&plan, |name| resources::hardware(name).vcpus.into()), "seed {seed}");
        assert!(bytes <= free_bytes + cost(&plan, |name| resources::hardware(name).memory_bytes as f64), "seed {seed}");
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

#[test]
fn a_few_jobs_get_the_cheapest_nodes_that_there_are() {
    let empty =
        World::with_types(&TYPES.iter().map(|(name, price)| format!("{{ name: {name}, price: {price} }}")).join(", "));
    for seed in 0..SEEDS {
        let (mut world, mut rng) = (empty.clone(), Rng::with_seed(seed));
        let mut task = || {
            let (slots, each) = (rng.u32(1..=8), rng.u64(1..=8));
            world.submit(job().slots(slots).asks(&format!("mem={each}G")));
            (slots, each * u64::from(slots))
        };
        let tasks = [(); 5].map(|()| task());
        assert!((cost(&world.plan(), price) - least_price(&tasks, &[])).abs() < 1e-9, "seed {seed}");
    }
}
