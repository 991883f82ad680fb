//! One reading of the scheduler.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Index};
use std::path::PathBuf;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;
use smol_str::StrExt;

use super::{
    Condition, Host, Job, JobId, LimitSet, Membership, Name, Offer, Owner, OwnerId, Privacy, Quantity, Request,
    RequestId, Reservation, Resource, ResourceId, Run, Stock, Terms, TermsId, Time,
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cluster {
    pub installation: Option<Installation>,
    /// Starts with [`ResourceId::SLOTS`] and [`ResourceId::TIME`].
    pub resources: Vec<Resource>,
    /// What belongs to no host, such as licences.
    pub shared: Vec<Stock>,
    pub limits: Vec<LimitSet>,
    /// The name of every queue that runs jobs.
    pub queues: Vec<Name>,
    pub hosts: Vec<Host>,
    /// Parallel to `hosts`: what their own listing counts. It is empty if they and the jobs are read in one instant.
    #[serde(skip)]
    pub slots_in_use: Vec<u32>,
    /// By host name. Most hosts have none.
    #[serde(default)]
    pub conditions: BTreeMap<Name, Condition>,
    /// By host name: what the scheduler tells people of why gridtide has closed it. It is empty if nobody said why,
    /// and missing where gridtide can leave no note.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<Name, Name>,
    /// What an empty node would offer in its pool's queues, for each shape that was asked about.
    #[serde(rename = "prospects")]
    pub shape_offers: Vec<Offer>,
    pub reservations: Vec<Reservation>,
    /// By queue: when its calendar, which has closed it, opens it again. Only if that is soon.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub queue_openings: BTreeMap<Name, Time>,
    pub tables: Tables,
    /// In the order in which the scheduler considers them.
    pub waiting: Vec<Job>,
    pub running: Vec<Run>,
    /// Waiting jobs that are to ask for on demand, and do not yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub due_on_demand: Vec<JobId>,
    /// Numbers that the scheduler has given to single tasks, each with its array's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub task_ids: Vec<(JobId, JobId)>,
    /// What setting up the scheduler would change, a phrase each.
    #[serde(rename = "chores")]
    pub setup_changes: Vec<String>,
    /// Placeholders, present or to come, that need a line in the head's hosts file.
    pub placeholder_names: Vec<Name>,
    /// What an administrator should know about this reading, a sentence each.
    pub warnings: Vec<String>,
    /// By pool: why the scheduler would let work onto its nodes that the pool does not admit, and the fix.
    #[serde(default)]
    #[serde(rename = "breaches")]
    pub unenforced: BTreeMap<Name, String>,
    /// By queue: the scheduler's setting that would keep a pool's new nodes from serving it, and the fix.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub misconfigured: BTreeMap<Name, Name>,
    #[serde(default)]
    #[serde(rename = "habits")]
    pub quirks: Quirks,
    #[serde(default, skip_serializing_if = "Privacy::hides_nothing")]
    pub privacy: Privacy,
    /// Empty unless it was asked for.
    #[serde(default)]
    #[serde(rename = "census")]
    pub membership: Membership,
}

/// Where schedulers differ in a way that decisions must allow for.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Quirks {
    /// A node's daemon creates its host, so until then there is nothing to register.
    pub nodes_join_themselves: bool,
    /// A suspended job does not resume while one of its hosts is closed.
    pub resumes_only_on_open_hosts: bool,
    /// A host that is part of a reservation cannot be closed.
    pub reserved_hosts_stay_open: bool,
    /// A job no longer shows a predecessor that has finished.
    pub forgets_met_dependencies: bool,
    /// A waiting job fails once a host that it names has been deleted.
    pub fails_jobs_of_deleted_hosts: bool,
    /// It refuses a daemon that calls under its full name, unless the head gives that name first.
    pub compares_full_names: bool,
    /// A parallel job may take its slots on one host from several queues.
    pub adds_up_queues: bool,
    /// Its accounting starts a task on its host, a little later than its queue does.
    pub accounts_later_start: bool,
}

impl Cluster {
    pub fn quantity(&self, resource: ResourceId, amount: f64) -> Quantity {
        Quantity { amount, unit: self[resource].unit }
    }

    pub fn terms_of(&self, request: RequestId) -> &Terms {
        &self[self[request].terms]
    }

    /// By its short or its full name: a scheduler may list either, whichever it was given.
    pub fn host(&self, name: &str) -> Option<&Host> {
        host_called(self.hosts.iter(), name)
    }
}

/// The one with that very name, or else the first whose name agrees.
pub fn host_called<'a>(mut hosts: impl Iterator<Item = &'a Host> + Clone, name: &str) -> Option<&'a Host> {
    hosts.clone().find(|host| host.name == name).or_else(|| hosts.find(|host| names_agree(&host.name, name)))
}

/// Whether two host names are the same, or one is the other's first label.
pub fn names_agree(a: &str, b: &str) -> bool {
    let (short, full) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let (start, rest) = full.as_bytes().split_at(short.len());
    let same_start = || start.eq_ignore_ascii_case(short.as_bytes());
    rest.first().map_or_else(same_start, |&next| next == b'.' && same_start() && !short.contains('.'))
}

/// Finds the few of many host names that may agree with one. Each is given by its position in some list.
pub struct NameIndex(FxHashMap<Name, SmallVec<[usize; 2]>>);

impl NameIndex {
    pub fn of<'a>(names: impl Iterator<Item = (usize, &'a Name)>) -> Self {
        let mut index = Self(FxHashMap::with_capacity_and_hasher(names.size_hint().0, FxBuildHasher));
        names.for_each(|(position, name)| index.0.entry(first_label(name)).or_default().push(position));
        index
    }

    /// In the order in which they were given. [`names_agree`] has the last word.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = usize> + Clone + use<'_> {
        self.0.get(&first_label(name)).into_iter().flatten().copied()
    }
}

fn first_label(name: &str) -> Name {
    name.split('.').next().unwrap_or_default().to_ascii_lowercase_smolstr()
}

/// The mark by which a scheduler, a state directory and instances are known to belong together.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installation {
    /// Random: 16 lower-case hexadecimal digits.
    pub id: Name,
    pub cluster: Name,
    pub account: Name,
    pub region: Name,
    pub state_dir: PathBuf,
}

/// What jobs point into. Equal entries are stored once.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tables {
    pub owners: Table<Owner>,
    pub terms: Table<Terms>,
    pub requests: Table<Request>,
}

#[derive(Debug, Clone)]
pub struct Table<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T> Deref for Table<T> {
    type Target = IndexSet<T, FxBuildHasher>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Serialize> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

impl<'de, T: Deserialize<'de> + Hash + Eq> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Vec::deserialize(deserializer)?.into_iter().collect()))
    }
}

impl Tables {
    pub fn owner(&mut self, owner: Owner) -> OwnerId {
        OwnerId(self.owners.0.insert_full(owner).0 as u32)
    }

    pub fn terms(&mut self, terms: Terms) -> TermsId {
        TermsId(self.terms.0.insert_full(terms).0 as u32)
    }

    pub fn request(&mut self, request: Request) -> RequestId {
        RequestId(self.requests.0.insert_full(request).0 as u32)
    }
}

// Adapters refuse amounts that are not finite, so equality is reflexive.
impl Eq for Request {}

impl Hash for Request {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.terms.hash(state);
        for ask in &self.asks {
            (ask.resource, ask.amount.to_bits().swap_bytes()).hash(state);
        }
    }
}

macro_rules! look_up {
    ($id:ty => $entry:ty, $($table:ident).+) => {
        impl Index<$id> for Cluster {
            type Output = $entry;
            fn index(&self, id: $id) -> &$entry {
                &self.$($table).+[id.0 as usize]
            }
        }
    };
}

look_up!(ResourceId => Resource, resources);
look_up!(OwnerId => Owner, tables.owners);
look_up!(TermsId => Terms, tables.terms);
look_up!(RequestId => Request, tables.requests);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_agrees_only_with_a_first_label() {
        for (a, b, agree) in [
            ("node1", "NODE1", true),
            ("node1", "Node1.ec2.internal", true),
            ("node1", "node12", false),
            ("node1.ec2", "node1.ec2.internal", false),
            ("né", "nè.internal", false),
        ] {
            assert_eq!([names_agree(a, b), names_agree(b, a)], [agree; 2], "{a} and {b}");
            let finds = |listed: &str, name| NameIndex::of([(7, &listed.into())].into_iter()).candidates(name).eq([7]);
            assert!(!agree || (finds(a, b) && finds(b, a)), "{a} and {b}");
        }
    }
}
