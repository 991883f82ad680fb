//! The world with its ailments: the ground truth that the controller sees only through its ports.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::cloud::Weather;
use super::dependents::Booking;
use super::hooks::{Ailment, HookRun};
use super::ports::{Luck, Odds};
use super::promises::Checker;
use crate::config::Config;
use crate::model::{Ending, Instance, InstanceId, JobId, Name, Span, Time};
use crate::sim::world::Event;
use crate::sim::{Sim, World};

/// How long a black hole takes over a job.
const GULP: Span = Span::seconds(1);

/// How one machine really is.
#[derive(Debug, Clone, Default)]
pub struct Vitals {
    pub image: Option<Name>,
    /// Unlike a stopped one, it has given up its name and its disks.
    pub terminated: Option<Time>,
    /// It never booted, or has crashed, and the cloud shows it as running.
    pub hung: bool,
    pub black_hole: bool,
    /// Its jobs run on, but the scheduler does not hear from it.
    pub silent_until: Time,
    /// The scheduler takes a while to miss a dead host, and sends it jobs meanwhile.
    pub missed_at: Time,
    /// Something has happened to it for which it may rightly be replaced.
    pub troubled: bool,
    /// No cap can hold against that.
    pub started_by_hand: bool,
    /// All that the cloud has shown of it, oldest first.
    pub versions: Vec<(Time, Instance)>,
}

/// A mistake that is planted in the controller's ports, to show that the checker catches it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// The second read answers from the first.
    SkipsSecondRead,
    HidesFailedReads,
    ClaimsStrangers,
    ForgetsLaunches,
    ForgetsStandbys,
    /// A new node seems to take anybody's jobs.
    HidesRestrictions,
    MiscountsCores,
    SkipsSetUp,
    /// Every job seems to fail there at once.
    BlamesFirstHost,
    /// Nothing is noted before it is begun.
    ForgetsIntents,
    /// A site command is run for every node, however long that takes.
    WaitsForAll,
    HidesReservations,
    HidesDependencies,
}

type Deed = Box<dyn FnOnce(&mut Stage)>;

pub struct Stage {
    pub sim: Sim,
    pub chance: Rng,
    pub checker: RefCell<Checker>,
    agenda: Vec<(Time, Deed)>,
    /// What has happened, if anyone wants to read it.
    pub diary: Option<Vec<String>>,

    // The controller's process.
    pub odds: Odds,
    pub flaw: Option<Flaw>,
    /// How many calls it has made, and the fate of some to come.
    pub calls: usize,
    pub fated: BTreeMap<usize, Luck>,
    pub killed: bool,
    /// When it is killed, unless its tick has ended.
    pub deadline: Option<Time>,
    pub longest_tick: Span,
    /// How long each call takes.
    pub slowness: Span,
    /// Until when the present batch may start commands.
    pub commands_until: Option<Time>,
    /// How many batches of changes the scheduler has been given.
    pub batches: usize,
    /// By program.
    pub ailments: BTreeMap<&'static str, Ailment>,
    pub hook_runs: Vec<HookRun>,
    /// How long it is away before its next tick.
    pub downtime: Span,
    /// How far its clock is ahead, in seconds.
    pub skew: i64,
    pub disk_is_full: bool,
    /// The configuration file, once it has been edited and until it is read.
    pub edited: Option<Config>,
    pub consoles: Vec<InstanceId>,

    pub weather: Weather,
    /// Parallel to the world's machines.
    pub vitals: Vec<Vitals>,

    // The scheduler.
    /// Nodes make their own hosts, which take no job until they are registered, as on Slurm.
    /// Otherwise a daemon serves whatever host has its name, as on Grid Engine.
    pub self_joining: bool,

    /// Hosts on which a change was cut short.
    pub ajar: BTreeSet<Name>,
    pub half_registered: BTreeSet<Name>,
    pub broken_statics: BTreeSet<Name>,
    /// Pools of which it says that it would not keep other work off their nodes.
    pub unrestricted: BTreeSet<Name>,
    /// For each task of an array, its first task, whose id stands for all.
    pub arrays: BTreeMap<JobId, JobId>,
    /// By host.
    pub bookings: BTreeMap<Name, Booking>,
    /// For each job that depends on another, that one.
    pub predecessors: BTreeMap<JobId, JobId>,
    /// Jobs and their machines, if some pool keeps nodes for dependents.
    pub ran_on: BTreeSet<(JobId, usize)>,
}

impl Stage {
    pub fn new(sim: Sim, seed: u64) -> Self {
        Self {
            sim,
            chance: Rng::with_seed(seed).fork(),
            checker: RefCell::default(),
            agenda: Vec::new(),
            diary: None,
            odds: Odds::default(),
            flaw: None,
            calls: 0,
            fated: BTreeMap::new(),
            killed: false,
            deadline: None,
            longest_tick: Span::ZERO,
            slowness: Span::ZERO,
            commands_until: None,
            batches: 0,
            ailments: BTreeMap::new(),
            hook_runs: Vec::new(),
            downtime: Span::ZERO,
            skew: 0,
            disk_is_full: false,
            edited: None,
            consoles: Vec::new(),
            weather: Weather::default(),
            vitals: Vec::new(),
            self_joining: false,

            ajar: BTreeSet::new(),
            half_registered: BTreeSet::new(),
            broken_statics: BTreeSet::new(),
            unrestricted: BTreeSet::new(),
            arrays: BTreeMap::new(),
            bookings: BTreeMap::new(),
            predecessors: BTreeMap::new(),
            ran_on: BTreeSet::new(),
        }
    }

    pub fn world(&self) -> RefMut<'_, World> {
        self.sim.world()
    }

    pub fn now(&self) -> Time {
        self.world().now()
    }

    /// What the controller and the administrator take the time to be.
    pub fn clock(&self) -> Time {
        self.clock_in(&self.world())
    }

    pub fn clock_in(&self, world: &World) -> Time {
        let skew = Span::from_seconds(self.skew.abs() as f64);
        if self.skew < 0 { world.now() - skew } else { world.now() + skew }
    }

    pub fn tell(&self, news: impl FnOnce(&mut Checker, &Self)) {
        news(&mut self.checker.borrow_mut(), self);
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        let now = self.now();
        if let Some(diary) = &mut self.diary {
            diary.push(format!("{now} {}", line()));
        }
    }

    /// True so many times in a hundred.
    pub fn happens(&mut self, percent: f32) -> bool {
        percent > 0.0 && self.chance.f32() * 100.0 < percent
    }

    pub fn up_to(&mut self, most: Span) -> Span {
        Span::seconds(self.chance.u32(..=most.as_seconds() as u32))
    }

    /// It may come in the middle of a tick.
    pub fn after(&mut self, delay: Span, deed: impl FnOnce(&mut Self) + 'static) {
        let due = self.now() + delay;
        self.agenda.insert(self.agenda.partition_point(|(other, _)| *other > due), (due, Box::new(deed)));
    }

    /// The controller waits for something that is always slow, which is no excuse for a long tick.
    pub fn wait(&mut self, span: Span) {
        if span > Span::ZERO && !self.killed {
            self.tell(|checker, _| checker.waited(span));
            self.pass(span);
        }
    }

    pub fn pass(&mut self, span: Span) {
        let end = self.now() + span;
        loop {
            self.settle();
            let next = self.world().next_event().into_iter().chain(self.agenda.last().map(|(due, _)| *due)).min();
            let Some(next) = next.filter(|&next| next <= end) else { break };
            self.world().advance_to(next);
            if let Some((_, deed)) = self.agenda.pop_if(|(due, _)| *due <= next) {
                self.settle();
                deed(self);
            }
        }
        self.world().advance_to(end);
    }

    fn works(&self, world: &World, machine: usize) -> bool {
        let it = &world.machines[machine];
        it.ended.is_none() && it.ready <= world.now() && !self.vitals[machine].hung
    }

    /// The machine that runs a host's jobs: its own, or a newer one that has its name.
    pub fn runner(&self, world: &World, host: &Name) -> Option<usize> {
        let own = world.hosts.get(host)?.machine?;
        let last = if self.self_joining || !self.weather.reuses_names { own } else { world.machines.len() - 1 };
        (own..=last).find(|&it| self.works(world, it) && world.machines[it].instance.dns_name.as_ref() == Some(host))
    }

    /// Brings the world into line with the ailments, and lets jobs start.
    pub fn settle(&mut self) {
        let sim = self.sim.clone();
        let world = &mut *sim.world();
        if self.self_joining && world.master_is_up {
            self.let_nodes_join(world);
        }
        let now = world.now();
        for index in 0..world.hosts.len() {
            let Some((name, Some(own))) = world.hosts.get_index(index).map(|(name, host)| (name, host.machine)) else {
                continue;
            };
            let heard = match self.runner(world, name) {
                Some(runner) => self.vitals[runner].silent_until <= now,
                None => now < self.vitals[own].missed_at,
            };
            world.unsettled |= std::mem::replace(&mut world.machines[own].is_up, heard) != heard;
        }
        self.release_dependents(world);
        world.dispatch();
        self.note_where_jobs_run(world);
        if self.vitals.iter().any(|it| it.troubled) || !self.broken_statics.is_empty() {
            self.afflict_jobs(world);
        }
    }

    fn let_nodes_join(&mut self, world: &mut World) {
        for machine in 0..world.machines.len() {
            let instance = &world.machines[machine].instance;
            let Some(name) = instance.dns_name.as_ref().filter(|_| self.works(world, machine)) else { continue };
            // Some make their host again in the moment between its deletion and their stop.
            let stays_out = instance.tags.standby == Some(instance.launched) && machine % 3 != 1;
            if !world.hosts.contains_key(name) && !stays_out && self.vitals[machine].silent_until <= world.now() {
                let Some(shape) = super::cloud::shape_of(world, &instance.tags.pool, &instance.instance_type) else {
                    continue;
                };
                let name = name.clone();
                world.add_host(name.clone(), &shape, Some(machine));
                world.hosts[&name].queues.clear();
                self.half_registered.insert(name);
            }
        }
    }

    /// Jobs die with their machine, fail on a black hole, and are dropped by a daemon that never had them.
    fn afflict_jobs(&self, world: &mut World) {
        let now = world.now();
        let has_daemon = |host: &Name| world.hosts[host].machine.is_none() || self.runner(world, host).is_some();
        let swallows = |host: &Name| {
            self.broken_statics.contains(host) || self.runner(world, host).is_some_and(|it| self.vitals[it].black_hole)
        };
        let mut changes = Vec::new();
        for (&job, run) in &world.running {
            let served = run.shares.iter().all(|share| has_daemon(&share.host));
            match run.ends {
                _ if !served && run.ends.or(run.suspended_since).is_some() => changes.push((job, None)),
                Some(ends) if run.started == now && ends > now + GULP && swallows(&run.shares[0].host) => {
                    changes.push((job, Some(Ending::Failed)));
                }
                None if served && run.suspended_since.is_none() => changes.push((job, Some(Ending::Stopped))),
                _ => {}
            }
        }
        for (job, ending) in changes {
            let run = world.running.get_mut(&job).unwrap();
            run.suspended_since = None;
            if let Some(ends) = run.ends.take() {
                world.events.remove(&(ends, Event::JobEnds(job)));
            }
            match ending {
                Some(Ending::Failed) => {
                    run.spec.ending = Ending::Failed;
                    world.events.insert((*run.ends.insert(now + GULP), Event::JobEnds(job)));
                }
                Some(ending) => world.end_job(job, ending),
                None => {}
            }
        }
    }
}
