//! The whole simulated state, and the passing of its time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::hosts::ExecHost;
use super::jobs::{Casualty, Queued, Record, Running};
use super::machines::{Machine, Machines};
use super::placement::Width;
use super::store::Disk;
use super::throttle::Throttle;
use crate::config::Config;
use crate::model::{Catalogue, Exit, Hardware, Installation, JobId, Name, Span, Time};

#[derive(Debug, Clone)]
pub struct Setup {
    pub start: Time,
    /// The instance types that the cloud knows.
    pub types: BTreeMap<Name, Hardware>,
    /// From an instance's launch until its daemon is up.
    pub boot_time: Span,
    /// The same from the start of a stopped instance.
    pub start_time: Span,
    /// A boot takes up to so much more or less.
    pub boot_spread: Span,
    /// How long an instance stays in the cloud's listing after its end.
    pub listed_after_end: Span,
    pub seed: u64,
}

impl Setup {
    pub fn new(types: impl IntoIterator<Item = (Name, Hardware)>) -> Self {
        Self {
            start: Time::from_unix(1_767_225_600),
            types: types.into_iter().collect(),
            boot_time: Span::minutes(3),
            start_time: Span::seconds(45),
            boot_spread: Span::ZERO,
            listed_after_end: Span::hours(1),
            seed: 0,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    JobEnds(JobId),
    /// An index into the machines.
    DaemonStarts(usize),
}

pub struct World {
    pub config: Arc<Config>,
    pub setup: Setup,
    pub chance: fastrand::Rng,
    now: Time,
    pub(super) events: BTreeSet<(Time, Event)>,

    // The cloud.
    pub catalogue: Arc<Catalogue>,
    /// An instance type for which it has no capacity.
    pub sold_out: Option<Name>,
    pub machines: Machines,
    /// Each machine as it was when it was started again.
    pub earlier_runs: Vec<Machine>,
    /// Those that the cloud still lists, as indices.
    pub(super) listed: Vec<usize>,
    /// By token, the indices from its first instance to its last.
    pub(super) launches: FxHashMap<Name, Range<usize>>,
    /// Without one, every instance begins at once.
    pub(super) throttle: Option<Throttle>,

    // The scheduler.
    pub master_is_up: bool,
    pub installation: Option<Installation>,
    /// In the order in which they were added.
    pub hosts: IndexMap<Name, ExecHost, FxBuildHasher>,
    /// In the order of arrival.
    pub waiting: BTreeMap<JobId, Queued>,
    /// The same jobs, so that those too wide for the free room need not be looked at.
    pub(super) waiting_by_width: BTreeMap<Width, BTreeSet<JobId>>,
    pub running: BTreeMap<JobId, Running>,
    pub accounting: Vec<Exit>,
    /// A job or some room has appeared since jobs were last placed.
    pub(super) unsettled: bool,

    pub disk: Disk,

    // What no port shows.
    /// Of every job, in the order of their ids.
    pub records: Vec<Record>,
    pub casualties: Vec<Casualty>,
}

impl World {
    pub fn new(config: Arc<Config>, setup: Setup) -> Self {
        let subnets: BTreeSet<&Name> = config.pools.iter().flat_map(|pool| &pool.subnets).collect();
        let zones = ('a'..='f').cycle().map(|letter| format!("{}{letter}", config.cloud.region).into());
        let catalogue = Catalogue {
            account: "000000000000".into(),
            types: setup.types.clone(),
            zones: subnets.into_iter().cloned().zip(zones).collect(),
            ..Catalogue::default()
        };
        Self {
            chance: fastrand::Rng::with_seed(setup.seed),
            now: setup.start,
            events: BTreeSet::new(),
            catalogue: Arc::new(catalogue),
            sold_out: None,
            machines: Machines::default(),
            earlier_runs: Vec::new(),
            listed: Vec::new(),
            launches: FxHashMap::default(),
            throttle: None,
            master_is_up: true,
            installation: None,
            hosts: IndexMap::default(),
            waiting: BTreeMap::new(),
            waiting_by_width: BTreeMap::new(),
            running: BTreeMap::new(),
            accounting: Vec::new(),
            unsettled: false,
            disk: Disk::default(),
            records: Vec::new(),
            casualties: Vec::new(),
            config,
            setup,
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// When the world next changes by itself.
    pub fn next_event(&mut self) -> Option<Time> {
        self.dispatch();
        self.events.first().map(|&(time, _)| time)
    }

    /// Lets everything happen that is due by `time`. Jobs start the instant that there is room.
    pub fn advance_to(&mut self, time: Time) {
        while let Some(instant) = self.next_event().filter(|&instant| instant <= time) {
            self.now = instant.max(self.now);
            while let Some(&(_, event)) = self.events.first().filter(|(due, _)| *due == instant) {
                self.events.pop_first();
                match event {
                    Event::JobEnds(job) => self.complete(job),
                    Event::DaemonStarts(machine) => self.start_daemon(machine),
                }
            }
        }
        self.now = time.max(self.now);
    }
}
