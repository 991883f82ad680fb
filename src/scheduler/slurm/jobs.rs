//! Waiting and running jobs, from the rows of `squeue`.

use std::hash::BuildHasher;

use anyhow::{Context, Result};
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::details::Details;
use super::figures::{self, Figures};
use super::node::Node;
use super::request::{Asks, Doubt, Reader, SiteRules};
use super::resources::Resources;
use super::rows;
use super::settings::Settings;
use super::text::{self, given};
use crate::model::{
    Block, Job, JobExtra, JobId, Name, Owner, OwnerId, Predecessor, Request, RequestId, Run, RunState, Share, Tables,
    Terms, Time,
};

const OWN_FIELDS: [&str; 12] = [
    "JobID",
    "ArrayJobID",
    "ArrayTaskID",
    "State",
    "NodeList",
    "BatchHost",
    "PriorityLong",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "Dependency",
    "Reason",
];
/// The account and the name are free text.
const LAST_FIELDS: [&str; 5] = ["UserName", "GroupName", "QOS", "Account", "Name"];

/// Like jobs come in runs, so a small memo saves most of the reading, and its size stays fixed.
const MOST_REMEMBERED: usize = 4096;

/// Reasons that more nodes may end, or that the planner works out for itself.
const OPEN_REASONS: [&str; 18] = [
    "None",
    "Resources",
    "Priority",
    "Nodes required for job",
    "ReqNodeNotAvail",
    "NodeDown",
    "BadConstraints",
    "Constraints",
    "PartitionConfig",
    "PartitionNodeLimit",
    "PartitionDown",
    "Licenses",
    "BeginTime",
    "Reservation",
    "Cleaning",
    "Prolog",
    "SchedDefer",
    "WaitingForScheduling",
];

pub fn fields(settings: &Settings) -> Vec<&'static str> {
    let exclusions: &[&str] = if settings.lists_exclusions() { &["ExcNodes"] } else { &[] };
    let request =
        figures::FIELDS.map(|field| if field == "OverSubscribe" { settings.exclusive_use().0 } else { field });
    [&OWN_FIELDS[..], exclusions, &request, &LAST_FIELDS].concat()
}

/// Where the nodes that a job excludes are found.
pub enum Exclusions {
    InRows,
    /// By each job's own id.
    Apart(FxHashMap<u64, Name>),
}

/// Given a job's own id, a digest of its request, and whether the answer is unlikely to be news.
pub type LookUp<'a> = &'a mut dyn FnMut(u64, u64, bool) -> Option<Details>;

/// Collects jobs, a row at a time.
pub struct Jobs<'a> {
    pub tables: Tables,
    pub waiting: Vec<Job>,
    pub running: Vec<Run>,
    pub task_ids: Vec<(JobId, JobId)>,
    pub resources: &'a mut Resources,
    site: &'a SiteRules,
    now: Time,
    exclusions: Exclusions,
    details: LookUp<'a>,
    /// By the text of a request, the last reading of a waiting job and of a running one.
    remembered: [FxHashMap<Box<str>, Reading>; 2],
}

/// What was made of a request's text.
#[derive(Clone)]
struct Reading {
    /// One for each part of the job.
    requests: SmallVec<[RequestId; 2]>,
    block: Option<Block>,
    doubt: Option<Doubt>,
    details: Option<Details>,
}

impl<'a> Jobs<'a> {
    pub fn new(
        site: &'a SiteRules,
        resources: &'a mut Resources,
        exclusions: Exclusions,
        details: LookUp<'a>,
        now: Time,
    ) -> Self {
        let (tables, waiting, running, task_ids, remembered) = Default::default();
        Self { tables, waiting, running, task_ids, resources, site, now, exclusions, details, remembered }
    }

    /// A row is an error only if it hides whether, or where, the job runs.
    pub fn take(&mut self, row: &str) -> Result<()> {
        self.read(row).with_context(|| format!("cannot read the job `{}`", format!("{row:.100}").escape_debug()))
    }

    fn read(&mut self, row: &str) -> Option<()> {
        let (own, rest) = rows::fields::<{ OWN_FIELDS.len() }>(row)?;
        let [own_id, id, task, state, nodes, leader, priority, submitted, eligible, started, dependency, reason] = own;
        let (own_id, id) = (own_id.parse().ok()?, JobId(id.parse().ok()?));
        let (excluded, rest) = match &self.exclusions {
            Exclusions::InRows => rows::fields(rest).map(|([excluded], rest)| (Name::from(excluded), rest))?,
            Exclusions::Apart(by_job) => (by_job.get(&own_id).cloned().unwrap_or_default(), rest),
        };
        let (figures, last) = rows::fields(rest)?;
        let text = &rest[..rest.len() - last.len()];
        let ([user, group, qos, account], name) = rows::fields(last)?;
        let owner = self.owner(user, group, qos, account);
        let runs = state != "PENDING" && given(nodes).is_some();
        let Reading { requests, block, .. } = self.reading(own_id, &figures, text, &excluded, runs);
        self.task_ids.extend((own_id != id.0).then_some((JobId(own_id), id)));
        let after = predecessors(dependency);

        if runs {
            let state = if state == "SUSPENDED" { RunState::Suspended(None) } else { RunState::Running };
            let (task, name, started) = (task.parse().ok(), name.into(), time(started).unwrap_or(self.now));
            let shares = shares(&Figures::new(&figures), nodes, leader)?;
            self.running.push(Run {
                job: id,
                task,
                name,
                owner,
                request: requests[0],
                state,
                started,
                environment: None,
                shares,
                after,
            });
            return Some(());
        }
        let array = given(task).map_or(Some((1, None)), text::array_tasks);
        let (tasks, throttle) = array.unwrap_or((1, None));
        let eligible = time(eligible);
        let deferred = priority == "0" && reason == "BadConstraints";
        // Backfill cuts such a job's time limit down to the partition's.
        let shortened = reason == "PartitionTimeLimit" && Figures::new(&figures).may_be_shortened;
        let open = shortened || OPEN_REASONS.iter().any(|open| reason.starts_with(open));
        let throttled = throttle.is_some() && reason == "JobArrayTaskLimit";
        let depends = given(dependency).is_some() && reason == "Dependency";
        let lasting = block.or_else(|| (!open && !throttled && !depends).then(|| Block::Other(reason.into())));
        let later = eligible.filter(|&time| time > self.now && starts_later(reason, eligible, submitted));
        let later = later.map(|time| Block::StartTime(Some(time)));
        let (block, next_block) = if array.is_none() {
            (Some(Block::Unreadable("array tasks".into())), None)
        } else if state != "PENDING" {
            (Some(Block::Other(state.into())), None)
        } else if priority == "0" && !deferred {
            (Some(if reason.contains("failed") { Block::Error } else { Block::Held }), None)
        } else if given(dependency).is_some() {
            (Some(Block::Dependency), lasting.or(later))
        } else if later.is_some() {
            (later, lasting)
        } else {
            (lasting, None)
        };
        let condition = (block == Some(Block::Dependency)).then(|| kinds_of(dependency));
        let any_one = dependency.contains('?');
        let extra = JobExtra { block, next_block, throttle, after, condition, any_one, deferred };
        let extra = (extra != JobExtra::default()).then(|| Box::new(extra));
        let since = eligible.filter(|eligible| *eligible <= self.now).or(time(submitted)).unwrap_or(self.now);
        let part = |request| Job { id, owner, request, tasks, since, extra: extra.clone() };
        self.waiting.extend(requests.into_iter().map(part));
        Some(())
    }

    fn owner(&mut self, user: &str, group: &str, qos: &str, account: &str) -> OwnerId {
        let name = |text| given(text).map(Name::from);
        self.tables.owner(Owner { user: user.into(), group: name(group), project: name(account), qos: name(qos) })
    }

    fn reading(
        &mut self,
        own_id: u64,
        fields: &[&str; figures::FIELDS.len()],
        text: &str,
        excluded: &str,
        runs: bool,
    ) -> Reading {
        let like = self.remembered[usize::from(runs)].get(text).filter(|_| given(excluded).is_none());
        let doubt = like.map_or_else(|| self.site.doubt(&Figures::new(fields)), |like| like.doubt).filter(|_| !runs);
        let details = doubt.and_then(|doubt| {
            (self.details)(own_id, FxBuildHasher.hash_one(text), like.is_some() || doubt == Doubt::Slight)
        });
        // A job that there is no time to ask about is taken to be like the one before it.
        if let Some(like) = like.filter(|like| details.is_none() || details == like.details) {
            return like.clone();
        }
        let figures = Figures::new(fields);
        let reader = Reader { figures: &figures, details, site: self.site };
        let (parts, block) = match reader.read((!runs).then_some(JobId(own_id)), excluded, self.resources) {
            Ok(parts) => {
                let obstacle = reader.obstacle().map(|words| Block::Other(words.into()));
                (parts, obstacle.or(figures.reservation.map(|_| Block::Reservation)))
            }
            Err(part) => {
                let terms = Terms { named_hosts: figures.named_nodes().unwrap_or_default(), ..Terms::default() };
                (smallvec![(terms, Asks::new())], Some(Block::Unreadable(part.into())))
            }
        };
        let requests = parts.into_iter().map(|(terms, asks)| {
            let terms = self.tables.terms(terms);
            self.tables.request(Request { terms, asks })
        });
        let reading = Reading { requests: requests.collect(), block, doubt, details };
        // What is read of a part depends on its job's id.
        if given(excluded).is_none() && reading.requests.len() == 1 && figures.components.is_none() {
            let remembered = &mut self.remembered[usize::from(runs)];
            if remembered.len() == MOST_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(text.into(), reading.clone());
        }
        reading
    }
}

/// A job that is eligible from its submission waits for nothing, even if Slurm's clock is ahead.
fn starts_later(reason: &str, eligible: Option<Time>, submitted: &str) -> bool {
    reason == "BeginTime" || eligible > time(submitted)
}

fn time(text: &str) -> Option<Time> {
    text.parse().ok().map(Time::from_unix)
}

/// `squeue` gives only the total of CPUs, which is spread evenly until [`fit_shares`] knows better.
fn shares(figures: &Figures<'_>, nodes: &str, leader: &str) -> Option<SmallVec<[Share; 1]>> {
    let mut hosts = text::hosts(nodes).filter(|hosts| !hosts.is_empty())?;
    if let Some(index) = hosts.iter().position(|host| host == leader) {
        hosts.swap(0, index);
    }
    let queue = Name::from(figures.partitions.split(',').next()?);
    let (each, more) = (figures.cpus / hosts.len() as u32, figures.cpus as usize % hosts.len());
    let share = |(index, host)| Share { host, queue: queue.clone(), slots: each + u32::from(index < more) };
    Some(hosts.into_iter().enumerate().map(share).collect())
}

/// Spreads each job of several nodes as evenly as the CPUs that those nodes have allocated allow.
pub fn fit_shares(running: &mut [Run], nodes: &[Node]) {
    let mut left: FxHashMap<&str, u32> = nodes.iter().map(|node| (&*node.name, node.used_cpus as u32)).collect();
    let running = running.iter_mut().filter(|run| run.state == RunState::Running);
    for run in running.sorted_by_key(|run| run.shares.len()) {
        let (mut cpus, hosts) = (run.slots(), run.shares.len() as u32);
        let room = |share: &Share| left.get(&*share.host).copied().unwrap_or(0);
        // Otherwise the job is oversubscribed, or has started since the nodes were read.
        if run.shares.iter().all(|share| room(share) > 0) && run.shares.iter().map(room).sum::<u32>() >= cpus {
            let fullest_first = run.shares.iter_mut().rev().sorted_by_key(|share| room(share));
            for (share, hosts_left) in fullest_first.zip((1..=hosts).rev()) {
                share.slots = room(share).min(cpus / hosts_left);
                cpus -= share.slots;
            }
        }
        for share in &run.shares {
            left.get_mut(&*share.host).into_iter().for_each(|left| *left = left.saturating_sub(share.slots));
        }
    }
}

/// The jobs in `afterok:7(unfulfilled),after:8_*+5(unfulfilled)?singleton(unfulfilled)`.
fn predecessors(dependency: &str) -> Vec<Predecessor> {
    let ids = dependency.split(':').skip(1).filter_map(|rest| rest.split(|digit: char| !digit.is_ascii_digit()).next());
    ids.filter_map(|id| id.parse().ok()).map(|id| Predecessor::Id(JobId(id))).collect()
}

/// `afterok, after, singleton` for the same.
fn kinds_of(dependency: &str) -> Name {
    dependency.split([',', '?']).filter_map(|part| part.split([':', '(']).next()).unique().join(", ").into()
}
