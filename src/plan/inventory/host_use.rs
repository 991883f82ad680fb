//! What one reading of the scheduler has on each host.

use std::cell::OnceCell;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::model::{Cluster, Exit, Host, JobId, NameIndex, Reservation, Run, Time, host_called, names_agree};

/// By host name.
pub struct HostUse<'a> {
    pub cluster: &'a Cluster,
    /// The jobs of each host that has any, with their slots there.
    work: Vec<(Runs<'a>, u32)>,
    /// Into `work`.
    by_name: FxHashMap<&'a str, usize>,
    /// The same, parallel to the cluster's hosts.
    by_position: Vec<Option<usize>>,
    exits: FxHashMap<&'a str, Vec<&'a Exit>>,
    reservations: FxHashMap<&'a str, Vec<(&'a Reservation, u32)>>,
    named_by: FxHashMap<&'a str, JobId>,
    /// These two find a name however it is spelt. Most ticks need neither.
    host_names: OnceCell<NameIndex>,
    run_hosts: OnceCell<NameIndex>,
}

/// Most hosts have one. A `SmallVec` would make `HostUse` invariant in its lifetime.
enum Runs<'a> {
    One(&'a Run),
    Many(Vec<&'a Run>),
}

impl<'a> Runs<'a> {
    fn push(&mut self, run: &'a Run) {
        match self {
            Self::One(first) => *self = Self::Many(vec![first, run]),
            Self::Many(runs) => runs.push(run),
        }
    }

    fn as_slice(&self) -> &[&'a Run] {
        match self {
            Self::One(run) => std::slice::from_ref(run),
            Self::Many(runs) => runs,
        }
    }
}

impl<'a> HostUse<'a> {
    pub fn of(cluster: &'a Cluster, exits: &'a [Exit]) -> Self {
        let mut host_use = Self {
            cluster,
            work: Vec::with_capacity(cluster.hosts.len()),
            by_position: Vec::new(),
            by_name: FxHashMap::with_capacity_and_hasher(cluster.hosts.len(), Default::default()),
            exits: FxHashMap::default(),
            reservations: FxHashMap::default(),
            named_by: FxHashMap::default(),
            host_names: OnceCell::new(),
            run_hosts: OnceCell::new(),
        };
        for run in &cluster.running {
            for share in &run.shares {
                let at = *host_use.by_name.entry(&share.host).or_insert(host_use.work.len());
                match host_use.work.get_mut(at) {
                    Some((runs, slots)) => {
                        runs.push(run);
                        *slots = slots.saturating_add(share.slots);
                    }
                    None => host_use.work.push((Runs::One(run), share.slots)),
                }
            }
        }
        host_use.by_position =
            cluster.hosts.iter().map(|host| host_use.by_name.get(host.name.as_str()).copied()).collect();
        exits.iter().for_each(|exit| host_use.exits.entry(&exit.host).or_default().push(exit));
        for reservation in &cluster.reservations {
            for part in &reservation.hosts {
                host_use.reservations.entry(&part.host).or_default().push((reservation, part.slots));
            }
        }
        if cluster.tables.terms.iter().any(|terms| !terms.named_hosts.is_empty()) {
            for job in &cluster.waiting {
                for host in &cluster.terms_of(job.request).named_hosts {
                    host_use.named_by.entry(host).or_insert(job.id);
                }
            }
        }
        host_use
    }

    /// As [`Cluster::host`], for when many are looked for.
    pub fn host(&self, name: &str) -> Option<&'a Host> {
        let hosts = &self.cluster.hosts;
        let index = self.host_names.get_or_init(|| NameIndex::of(hosts.iter().map(|host| &host.name).enumerate()));
        host_called(index.candidates(name).map(|host| &hosts[host]), name)
    }

    /// Every phase asks this of every node, so the name is looked up only for a host that is not the cluster's own.
    fn work_on(&self, host: &Host) -> Option<&(Runs<'a>, u32)> {
        let by_name = || self.by_name.get(host.name.as_str()).copied();
        self.work.get(self.cluster.hosts.element_offset(host).map_or_else(by_name, |at| self.by_position[at])?)
    }

    pub fn runs(&self, host: &Host) -> &[&'a Run] {
        self.work_on(host).map_or(&[], |(runs, _)| runs.as_slice())
    }

    /// Under the short or the full name, whether or not there is such a host.
    pub fn runs_under(&self, name: &str) -> impl Iterator<Item = &'a Run> {
        let running = &self.cluster.running;
        let shares = running.iter().enumerate().flat_map(|(at, run)| run.shares.iter().map(move |it| (at, &it.host)));
        let runs = self.run_hosts.get_or_init(|| NameIndex::of(shares)).candidates(name).dedup().map(|at| &running[at]);
        runs.filter(move |run| run.shares.iter().any(|share| names_agree(&share.host, name)))
    }

    pub fn exits(&self, host: &Host) -> impl Iterator<Item = &'a Exit> {
        self.exits_under(&host.name)
    }

    /// Whether or not there still is such a host.
    pub fn exits_under(&self, name: &str) -> impl Iterator<Item = &'a Exit> {
        self.exits.get(name).into_iter().flatten().copied()
    }

    /// Each with its slots on this host.
    pub fn reservations(&self, host: &Host) -> &[(&'a Reservation, u32)] {
        self.reservations.get(host.name.as_str()).map_or(&[], |reservations| reservations)
    }

    /// A waiting job that asks for it by name.
    pub fn named_by(&self, host: &Host) -> Option<JobId> {
        self.named_by.get(host.name.as_str()).copied()
    }

    pub fn is_busy(&self, host: &Host) -> bool {
        host.occupied || !self.runs(host).is_empty()
    }

    pub fn started_since(&self, host: &Host, time: Time) -> bool {
        self.runs(host).iter().any(|run| run.started >= time)
    }

    /// A job may have come and gone between two ticks.
    pub fn saw_exit(&self, host: &Host) -> bool {
        self.exits(host).next().is_some()
    }

    pub fn used_slots(&self, host: &Host) -> u32 {
        self.work_on(host).map_or(0, |(_, slots)| *slots)
    }
}
