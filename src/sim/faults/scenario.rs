//! A whole run, made up from one seed: a configuration, a storm of faults, and the calm after it.
//!
//! A new setting goes into [`settings`], and a new kind of event into [`MISHAPS`].

use std::sync::Arc;

use fastrand::Rng;
use strum::VariantArray;

use super::Rig;
use super::cloud::{Defect, Shortage};
use super::hooks::{Ailment, LOOKUP};
use super::ports::{Luck, Odds, SLOWEST};
use super::promises;
use super::stage::Stage;
use crate::config::{Billing, MarketChoice, Standby};
use crate::model::{
    Ending, InstanceId, JobId, Market, Name, OperatorAction, QueueState, Reason, Refusal, Span, Spread,
};
use crate::sim::JobSpec;

const STORM: Span = Span::minutes(30);
/// The longest back-off after a refusal is an hour, and it may follow a quarantine and a boot time-out.
const LONGEST_CALM: Span = Span::hours(6);
/// The default `cloud.listing_lag` less the time that a request may be on its way.
const WORST_LAG: Span = Span::minutes(4);
/// A jump of the clock can take two minutes more off the wait for a listing.
const WORST_LAG_WITH_JUMPS: Span = Span::seconds(90);

/// One of several, as a piece of the configuration or anything else.
fn any<T: Copy>(chance: &mut Rng, choices: &[T]) -> T {
    choices[chance.usize(..choices.len())]
}

/// Each cap leaves room for the pools' minimums and the widest job.
fn settings(chance: &mut Rng) -> String {
    const KEEP: &str = "keep_for_dependents: true, ";
    let mut pool = |name: &str, most_kept: u32, queues: &[&str], specials: &[&str]| {
        format!(
            "{{name: {name}, queues: [{}], min_nodes: {}, max_nodes: {}, market: {}, boot_timeout: {}, priority: {}, \
             {}{}{}image: ami-1, subnets: [subnet-a, subnet-b], instance_types: [{}]}}",
            any(chance, queues),
            chance.u32(..=most_kept).min(chance.u32(..=most_kept)),
            chance.u32(2..=6),
            any(chance, &["on_demand", "on_demand", "prefer_spot", "spot"]),
            any(chance, &["5m", "10m"]),
            any(chance, &[0, 0, 10]),
            any(chance, &["", "", "", "keep_failed_boot: 5m, ", KEEP, KEEP, "billing: hourly, "]),
            any(chance, &["", "", "wait_for_static: 3m, ", "max_age: 20m, "]),
            any(chance, specials),
            any(chance, &["{name: c2, price: 0.1}", "{name: c2, price: 0.1}, {name: c4, price: 0.18}"]),
        )
    };
    let pools = [
        pool("main", 2, &["all.q"], &["", "", promises::SCHEDULE]),
        pool("other", 1, &["all.q", "all.q", "other.q"], &["", "users: [alice], ", "strict_queues: true, "]),
    ];
    format!(
        "pools: [{}]\ninterval: {}\nscale_down: {{{}{}replace_at_once: {}}}\nlost_nodes: {{grace: {}, rerun_all: {}}}\n\
         black_hole: {{keep_for: 5m, close_static_hosts: {}{}}}\nscale_up: {{{}}}\nbudget: {{{}}}\n{}\
         scheduler: {{kind: gridengine, site_commands_at_once: {}{}{}}}\n",
        pools[..chance.usize(1..=2)].join(", "),
        any(chance, &["20s", "30s", "1m", "1m"]),
        any(chance, &["idle_after: 0s, ", "idle_after: 1m, ", "idle_after: 3m, ", ""]),
        any(chance, &["", "", "veto_command: ask, "]),
        any(chance, &[1, 1, 2]),
        any(chance, &["2m", "10m"]),
        chance.bool(),
        chance.bool(),
        any(chance, &["", "", "", ", exit_rate: 5/2m"]),
        any(chance, &["", "", "max_launches_per_tick: 2", "min_wait: 1m"]),
        any(chance, &["", "", "max_cores: 16", "per_hour: 0.75", "per_month: 1.0"]),
        any(chance, &["", "", "tick_budget: 5s\n", "tick_budget: 30s\n"]),
        any(chance, &[1, 1, 3]),
        any(chance, &["", "", ", before_register: add"]),
        any(chance, &["", "", ", after_remove: delete"]),
    )
}

fn job(stage: &mut Stage) -> JobSpec {
    let config = stage.world().config.clone();
    let pool = &config.pools[stage.chance.usize(..config.pools.len())];
    JobSpec {
        user: pool.users.first().cloned().unwrap_or(any(&mut stage.chance, &["alice", "bob"]).into()),
        queue: Some(pool.queues[0].clone()),
        rerunnable: stage.chance.bool(),
        ..JobSpec::new(any(&mut stage.chance, &[1, 1, 2]), Span::seconds(5) + stage.up_to(Span::minutes(6)))
    }
}

fn submit_work(stage: &mut Stage) {
    let (job, count) = (job(stage), stage.chance.u32(1..=10));
    match stage.chance.u32(..10) {
        0 => stage.submit(1, &JobSpec { slots: 4, spread: Spread::PerHost(2), ..job }),
        1 => stage.submit_array(count * 3, &JobSpec { run_time: Span::seconds(2), ending: Ending::Failed, ..job }),
        2 | 3 => stage.submit_array(count, &job),
        4 | 5 => (0..count.div_ceil(3)).map(|_| submit_pipeline(stage, &job)).collect(),
        _ => stage.submit(count, &job),
    };
}

/// Returns its last job.
fn submit_pipeline(stage: &mut Stage, job: &JobSpec) -> JobId {
    let first = stage.world().submit(job.clone());
    (0..stage.chance.u32(1..=2)).fold(first, |earlier, _| stage.submit_after(earlier, job))
}

fn ail_program(stage: &mut Stage) {
    let ailments = [Ailment::HangsForEvery(1), Ailment::HangsForEvery(2), Ailment::Takes(stage.up_to(SLOWEST))];
    let ailment = any(&mut stage.chance, &ailments);
    let programs = ["add", "delete", "ask", LOOKUP].into_iter().filter(|_| stage.chance.bool());
    stage.ailments = programs.map(|program| (program, ailment)).collect();
    let ailments = stage.ailments.clone();
    stage.note(|| format!("  {ailments:?}"));
    for_a_while(stage, |stage| stage.ailments.clear());
}

fn any_pool(stage: &mut Stage) -> Name {
    let config = stage.world().config.clone();
    config.pools[stage.chance.usize(..config.pools.len())].name.clone()
}

fn to_any_machine(stage: &mut Stage, mishap: impl FnOnce(&mut Stage, usize)) {
    let living = stage.living();
    if let Some(machine) = stage.chance.choice(living) {
        stage.note(|| format!("  on machine {machine}"));
        mishap(stage, machine);
    }
}

/// `undo` comes within a quarter of an hour.
fn for_a_while(stage: &mut Stage, undo: impl FnOnce(&mut Stage) + 'static) {
    let delay = stage.up_to(Span::minutes(15));
    stage.after(delay, undo);
}

fn request_for_a_while(stage: &mut Stage, kind: OperatorAction) {
    stage.request(kind.clone());
    for_a_while(stage, move |stage| stage.withdraw(&kind));
}

fn run_short(stage: &mut Stage) {
    use Refusal::*;
    let chance = &mut stage.chance;
    let shortage = Shortage {
        instance_type: any(chance, &[None, Some("c2"), Some("c4")]).map(Name::from),
        subnet: any(chance, &[None, Some("subnet-a")]).map(Name::from),
        market: any(chance, &[None, Some(Market::Spot)]),
        left: chance.u32(..3),
        ..Shortage::everywhere(any(
            chance,
            &[Capacity, Capacity, Capacity, Subnet, Quota, Throttled, Account, Configuration],
        ))
    };
    stage.weather.shortages.push(shortage);
    for_a_while(stage, |stage| _ = stage.weather.shortages.pop());
}

fn break_image(stage: &mut Stage, pool: Name) {
    let defect = any(&mut stage.chance, &[Defect::NeverJoins, Defect::DiesAtOnce, Defect::FailsJobs]);
    stage.note(|| format!("  {defect:?} in pool {pool}"));
    stage.weather.images.insert(pool, defect);
}

/// Returns the pool.
fn change_image(stage: &mut Stage) -> Name {
    let (pool, image) = (any_pool(stage), format!("ami-{}", stage.chance.u32(2..1000)));
    stage.set_image(&pool, Some(image.into()));
    pool
}

type Mishap = (&'static str, fn(&mut Stage));

const MISHAPS: &[Mishap] = &[
    ("an instance vanishes", |stage| to_any_machine(stage, Stage::vanish)),
    ("an instance is stopped", |stage| to_any_machine(stage, Stage::stop)),
    ("an instance is reclaimed", |stage| to_any_machine(stage, Stage::reclaim)),
    ("a node hangs", |stage| to_any_machine(stage, Stage::hang)),
    ("a node turns into a black hole", |stage| to_any_machine(stage, Stage::turn_black_hole)),
    ("a host is deleted", |stage| to_any_machine(stage, Stage::orphan)),
    ("all idle hosts are deleted", |stage| stage.living().into_iter().for_each(|machine| stage.orphan(machine))),
    ("a node is cut off", |stage| {
        let span = stage.up_to(Span::minutes(15));
        to_any_machine(stage, |stage, machine| stage.cut_off(machine, span));
    }),
    ("a queue goes into error", |stage| {
        to_any_machine(stage, |stage, it| stage.set_queue_state(it, QueueState::Error))
    }),
    ("the static host turns into a black hole", |stage| {
        stage.break_static_host("static");
        for_a_while(stage, |stage| stage.broken_statics.clear());
    }),
    ("the master restarts", |stage| {
        let (down_for, silence) = (stage.up_to(Span::minutes(5)), stage.up_to(Span::minutes(2)));
        stage.restart_master(down_for, silence);
    }),
    ("the cloud runs short", run_short),
    ("an image breaks", |stage| {
        let pool = any_pool(stage);
        break_image(stage, pool);
        for_a_while(stage, |stage| stage.weather.images.clear());
    }),
    ("a pool gets a new image", |stage| _ = change_image(stage)),
    ("a pool gets a bad image, and later its first one again", |stage| {
        let pool = change_image(stage);
        break_image(stage, pool.clone());
        for_a_while(stage, move |stage| {
            stage.weather.images.clear();
            stage.set_image(&pool, Some("ami-1".into()));
        });
    }),
    ("the second pool is deleted", |stage| stage.edit(|config| config.pools.truncate(1))),
    ("the larger type leaves the pools", |stage| {
        stage.edit(|config| config.pools.iter_mut().for_each(|pool| pool.instance_types.truncate(1)))
    }),
    ("a pool is tested", |stage| {
        let pool = any_pool(stage);
        request_for_a_while(stage, OperatorAction::Trial { pool, instance_type: "c2".into() });
    }),
    ("the scheduler stops guarding a pool", |stage| {
        let pool = any_pool(stage);
        stage.unrestricted.insert(pool);
        for_a_while(stage, |stage| stage.unrestricted.clear());
    }),
    ("a job is suspended", |stage| {
        let running: Vec<JobId> = stage.world().running.keys().copied().collect();
        if let Some(job) = stage.chance.choice(running) {
            stage.world().suspend(job);
            for_a_while(stage, move |stage| stage.resume(job));
        }
    }),
    ("a node is reserved", |stage| {
        let (starts_in, lasts) = (stage.up_to(Span::minutes(7)), stage.up_to(Span::minutes(7)));
        to_any_machine(stage, |stage, machine| stage.reserve(&stage.name(machine), starts_in, lasts));
    }),
    ("the site's commands are slow or hang", ail_program),
    ("every call is slow", |stage| {
        stage.slowness = stage.up_to(Span::seconds(5));
        for_a_while(stage, |stage| stage.slowness = Span::ZERO);
    }),
    ("the controller is restarted", |stage| stage.killed = true),
    ("a stranger takes the cluster's name", |stage| {
        if stage.world().installation.is_some() {
            stage.add_stranger();
        }
    }),
    ("the state is lost", Stage::lose_state),
    ("the disk fills up", |stage| {
        stage.disk_is_full = true;
        for_a_while(stage, |stage| stage.disk_is_full = false);
    }),
    ("the controller is away", |stage| {
        let longest = any(&mut stage.chance, &[5, 5, 20, 120]);
        (stage.killed, stage.downtime) = (true, stage.up_to(Span::minutes(longest)));
    }),
    ("the clock jumps", |stage| {
        // A clock that is wrong at all stays so for the rest of the storm.
        if !stage.checker.get_mut().clock_has_jumped && stage.weather.lag <= WORST_LAG_WITH_JUMPS {
            let furthest = any(&mut stage.chance, &[100, 4000, 4_000_000]);
            let seconds = stage.chance.i64(-furthest..=furthest);
            stage.set_skew(seconds);
        }
    }),
    ("a node is pinned", |stage| {
        to_any_machine(stage, |stage, machine| {
            request_for_a_while(stage, OperatorAction::Pin { instance: stage.id(machine) })
        });
    }),
    ("a node is drained", |stage| {
        to_any_machine(stage, |stage, machine| {
            request_for_a_while(stage, OperatorAction::Drain { instance: stage.id(machine) })
        });
    }),
    ("a host is released", |stage| {
        to_any_machine(stage, |stage, machine| stage.request(OperatorAction::Release { host: stage.name(machine) }));
    }),
    ("launches are paused", |stage| {
        let pool = Some(any_pool(stage)).filter(|_| stage.chance.bool());
        request_for_a_while(stage, OperatorAction::PauseLaunches { pool });
    }),
    ("removals are paused", |stage| request_for_a_while(stage, OperatorAction::PauseRemovals { pool: None })),
];

fn to_any_standby(stage: &mut Stage, mishap: impl FnOnce(&mut Stage, usize)) {
    let stopped = stage.stopped();
    if let Some(machine) = stage.chance.choice(stopped) {
        stage.note(|| format!("  on machine {machine}"));
        mishap(stage, machine);
    }
}

const STANDBY_MISHAPS: &[Mishap] = &[
    ("a standby is terminated", |stage| to_any_standby(stage, Stage::vanish)),
    ("a standby is started by hand", |stage| to_any_standby(stage, Stage::start_by_hand)),
    ("a standby is pinned", |stage| {
        to_any_standby(stage, |stage, it| request_for_a_while(stage, OperatorAction::Pin { instance: stage.id(it) }));
    }),
    ("a standby is drained", |stage| {
        to_any_standby(stage, |stage, it| request_for_a_while(stage, OperatorAction::Drain { instance: stage.id(it) }));
    }),
    ("a permission for standbys is taken away", |stage| {
        let denied = any(&mut stage.chance, &["tag", "stop", "start"]);
        stage.weather.denied.push(denied);
        for_a_while(stage, |stage| stage.weather.denied.clear());
    }),
    ("standby is turned off", |stage| stage.edit(|config| config.pools[0].standby = Standby::Off)),
    ("the cloud runs short", run_short),
    ("the state is lost", Stage::lose_state),
];

/// Gives the pools standbys, and returns more of the story: work that comes and goes, and their own mishaps.
fn add_standbys(stage: &mut Stage, chance: &mut Rng, settings: &mut String) -> Vec<Mishap> {
    stage.weather.slowest_stop = any(chance, &[Span::ZERO, Span::seconds(90)]);
    let world = &mut *stage.world();
    world.setup.start_time = Span::seconds(chance.u32(5..=60));
    let config = Arc::make_mut(&mut world.config);
    // Or few nodes would ever stop, and fewer be needed again within the storm.
    let first = &mut config.pools[0];
    (first.market, first.billing, first.min_nodes) = (MarketChoice::OnDemand, Billing::PerSecond, 0);
    first.idle_after = any(chance, &[None, Some(Span::ZERO), Some(Span::ZERO), Some(Span::seconds(30))]);
    *settings +=
        &format!("# pool main is on demand by the second, from 0 nodes, with idle_after: {:?}\n", first.idle_after);
    for pool in config.pools.iter_mut().filter(|it| it.market != MarketChoice::Spot) {
        pool.standby = any(chance, &[Standby::Auto, Standby::Auto, Standby::AtMost(1), Standby::AtMost(3)]);
        *settings += &format!("# pool {} has standby: {:?}\n", pool.name, pool.standby);
    }
    let mut story = vec![("one job arrives", submit_one_job as fn(&mut Stage)); chance.usize(4..=12)];
    story.extend((0..chance.u32(..=3)).map(|_| any(chance, STANDBY_MISHAPS)));
    story
}

fn submit_one_job(stage: &mut Stage) {
    let job = JobSpec { run_time: Span::seconds(5) + stage.up_to(Span::seconds(30)), ..job(stage) };
    stage.submit(1, &job);
}

pub struct Scenario {
    pub settings: String,
    pub rig: Rig,
}

impl Scenario {
    /// Each seed has only some kinds of trouble, so that those meet each other often. Every third has standbys.
    pub fn new(seed: u64) -> Self {
        let chance = &mut Rng::with_seed(seed);
        let mut settings = settings(chance);
        let mut rig = Rig::new(&settings, seed);
        rig.once = chance.u32(..4) == 0;
        let mut stage = rig.stage();
        stage.world().setup.boot_time = Span::seconds(chance.u32(10..=150));
        (stage.self_joining, stage.weather.reuses_names) = (chance.u32(..3) == 0, chance.bool());
        stage.weather.lag = any(chance, &[Span::ZERO, Span::seconds(20), WORST_LAG_WITH_JUMPS, WORST_LAG]);
        // A hang takes up half the storm, and would leave little room for anything else.
        let rarity = |luck| if luck == Luck::Hangs { 0.1 } else { 1.0 };
        let bad_luck = Luck::VARIANTS.iter().map(|&it| (it, rarity(it) * any(chance, &[0.0, 0.0, 0.3, 2.0]))).collect();
        stage.odds = Odds { bad_luck, ambush: any(chance, &[0.0, 10.0, 40.0]) };
        for (instance_type, zone, price) in
            [("c2", "ra", 0.04), ("c2", "rb", 0.03), ("c4", "ra", 0.05), ("c4", "rb", 0.09)]
        {
            stage.set_spot_price(instance_type, zone, price);
        }
        if chance.u32(..3) == 0 {
            stage.add_static_host("static");
        }
        let kinds: Vec<Mishap> = (0..chance.u32(1..=6)).map(|_| any(chance, MISHAPS)).collect();
        let mut story = vec![("work arrives", submit_work as fn(&mut Stage)); chance.usize(2..=6)];
        story.extend((0..chance.u32(..=12)).map(|_| any(chance, &kinds)));
        if seed % 3 == 2 {
            story.extend(add_standbys(&mut stage, chance, &mut settings));
        }
        for (what, deed) in story {
            let delay = stage.up_to(STORM);
            stage.after(delay, move |stage| {
                stage.note(|| what.into());
                deed(stage);
            });
        }
        drop(stage);
        Self { settings, rig }
    }

    /// The error is the first promise to be broken.
    pub fn run(&mut self) -> Result<(), String> {
        self.run_watched(|_| ())
    }

    /// `watch` is called after each tick, and the wait that follows it.
    pub fn run_watched(&mut self, mut watch: impl FnMut(&Rig)) -> Result<(), String> {
        let calm = self.rig.stage().now() + STORM;
        while self.rig.stage().now() < calm {
            self.rig.step()?;
            watch(&self.rig);
        }
        self.rig.interval = Span::minutes(2);
        let mut stage = self.rig.stage();
        stage.note(|| "the storm is over".into());
        stage.odds = Odds::default();
        stage.after(Span::minutes(10), |stage| stage.set_skew(0));
        // Or there would always be some node to replace.
        stage.after(Span::hours(2), |stage| {
            stage.edit(|config| config.pools.iter_mut().for_each(|pool| pool.max_age = None))
        });
        drop(stage);
        // By then all that lasts for a while is over, and every listing is up to date.
        let (earliest, deadline) = (calm + Span::minutes(17), self.rig.stage().now() + LONGEST_CALM);
        loop {
            self.rig.last = None;
            self.rig.step()?;
            watch(&self.rig);
            let restless = self.rig.last.as_ref().is_none_or(|tick| !tick.outcomes.is_empty());
            let now = self.rig.stage().now();
            let unfinished = promises::unfinished(&self.rig.stage());
            match unfinished.or(restless.then(|| "it never stops acting".into())) {
                None if now > earliest => return Ok(()),
                Some(why) if now > deadline => return Err(format!("promise 4 is broken: {why}")),
                _ => self.answer_alerts(),
            }
        }
    }

    /// An administrator who does just what the alerts ask for.
    fn answer_alerts(&mut self) {
        let Some(tick) = self.rig.last.take() else { return };
        let stage = &mut *self.rig.stage();
        for alert in tick.plan.alerts {
            match alert {
                Reason::PoolHalted { pool, .. } => stage.request(OperatorAction::Resume { pool: Some(pool) }),
                Reason::ManyOrphans { .. } => stage.request(OperatorAction::Resume { pool: None }),
                Reason::BudgetReached { limit, .. } if limit == "budget.per_month" => {
                    stage.edit(|config| config.budget.per_month = None);
                }
                Reason::RolloutBlocked { pool, why } if why.contains("raise that by one") => stage.edit(|config| {
                    config.pools.iter_mut().filter(|it| it.name == pool).for_each(|it| it.max_nodes += 1);
                }),
                Reason::RolloutBlocked { pool, why } if why.contains("gridtide resume") => {
                    stage.request(OperatorAction::Resume { pool: Some(pool) })
                }
                Reason::HeldForDependents { pool, limit, .. } => stage.edit(|config| match limit.as_str() {
                    "budget.max_cores" => config.budget.max_cores = None,
                    "budget.per_hour" => config.budget.per_hour = None,
                    _ => config.pools.iter_mut().filter(|it| it.name == pool).for_each(|it| it.max_nodes += 1),
                }),
                Reason::KeptForStuckJob { job, .. } => stage.cancel_if_it_can_never_run(job),
                Reason::BusyAndUnreachable { host, .. } => {
                    let by_id = stage.world().machine_index(&InstanceId(host.clone()));
                    let machine = by_id.or_else(|| stage.world().hosts.get(&host)?.machine);
                    if let Some(instance) = machine.filter(|&it| stage.vitals[it].hung).map(|it| stage.id(it)) {
                        stage.request(OperatorAction::ForceRemove { instance });
                    }
                }
                _ => {}
            }
        }
    }
}
