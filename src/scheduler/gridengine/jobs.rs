//! From qstat's rows to the model's jobs, runs and tables.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::client::Client;
use super::qhost::Spellings;
use super::qstat::{self, Row, Selection, Want};
use super::settings::Settings;
use super::terms::{self, ReadTerms};
use super::values::Range;
use crate::model::{
    Ask, Block, Job, JobId, Name, Owner, OwnerId, Predecessor, Request, RequestId, ResourceId, Run, RunState, Share,
    Tables, TermsId,
};

#[derive(Debug, Default)]
pub struct Jobs {
    pub tables: Tables,
    pub waiting: Vec<Job>,
    pub running: Vec<Run>,
    /// Which of `waiting` are arrays.
    pub arrays: Vec<usize>,
    /// For each resource, whether any job asks for it.
    pub asked: Vec<bool>,
    /// The complexes and parallel environments that jobs name and the settings lack.
    pub unknown: BTreeSet<Name>,
}

impl Jobs {
    pub fn read(client: &Client, settings: &Settings, spellings: &Spellings, which: &Selection) -> Result<Self> {
        let mut reader = Reader {
            settings,
            spellings,
            jobs: Self { asked: vec![false; settings.complexes.all.len()], ..Self::default() },
            owners: FxHashMap::default(),
            terms: FxHashMap::default(),
            parallel: FxHashMap::default(),
            key: String::new(),
        };
        qstat::read(client, which, settings.has_projects, |row| reader.take(row))?;
        Ok(reader.finish())
    }
}

struct Reader<'a> {
    settings: &'a Settings,
    spellings: &'a Spellings,
    jobs: Jobs,
    /// These two are keyed by the text that they were read from, so that each is read once.
    owners: FxHashMap<String, OwnerId>,
    terms: FxHashMap<String, (TermsId, Option<Name>)>,
    key: String,
    /// For each running task that may have more rows: its place in `running`, and its granted slots.
    parallel: FxHashMap<(JobId, Option<u32>), (usize, Option<u32>)>,
}

impl Reader<'_> {
    fn take(&mut self, row: &Row) {
        match row.instance.split_once('@') {
            Some((queue, host)) => self.take_running(row, queue, host),
            None => self.take_waiting(row),
        }
    }

    fn take_waiting(&mut self, row: &Row) {
        let (request, mut unreadable) = self.request(row);
        let mut tasks = 1;
        if !row.tasks.is_empty() {
            self.jobs.arrays.push(self.jobs.waiting.len());
            match Range::list(&row.tasks) {
                Some(ranges) => tasks = ranges.iter().fold(0u32, |sum, range| sum.saturating_add(range.count())),
                None => unreadable = Some(format!("its tasks, {:.100}", row.tasks).into()),
            }
        }
        if row.time.is_none() {
            unreadable = Some("its time of submission".into());
        }
        let block = match &row.state {
            state if state.contains('E') => Some(Block::Error),
            state if state.contains('h') && row.has_unfinished_predecessors => Some(Block::Dependency),
            state if state.contains('h') => Some(Block::Held),
            state if state.contains('d') => Some(Block::Other("it is being deleted".into())),
            _ => unreadable.map(Block::Unreadable),
        };
        let since = row.time.unwrap_or_default();
        let mut job = Job { id: row.job(), owner: self.owner(row), request, tasks, since, extra: None };
        let after = predecessors(row);
        if block.is_some() || !after.is_empty() {
            (job.extra_mut().block, job.extra_mut().after) = (block, after);
        }
        self.jobs.waiting.push(job);
    }

    fn take_running(&mut self, row: &Row, queue: &str, host: &str) {
        let task = row.tasks.parse().ok();
        let share = Share { host: self.spellings.host(host), queue: queue.into(), slots: row.slots.unwrap_or(1) };
        if let Some(&(index, _)) = self.parallel.get(&(row.job(), task)) {
            let run = &mut self.jobs.running[index];
            let same = run.shares.iter().rposition(|known| known.host == share.host && known.queue == share.queue);
            match same {
                Some(at) => run.shares[at].slots = run.shares[at].slots.saturating_add(share.slots),
                None => run.shares.push(share),
            }
            if !row.is_slave {
                let last = run.shares.len() - 1;
                run.shares.swap(0, same.unwrap_or(last));
            }
            return;
        }
        let granted = row.wants().find(|(want, ..)| *want == Want::GrantedEnvironment);
        let slots = granted.and_then(|(_, _, slots)| slots.parse().ok());
        self.parallel.insert((row.job(), task), (self.jobs.running.len(), slots));
        let state = match &row.state {
            state if state.contains('s') => RunState::Suspended(Some(
                format!("it was suspended by hand; resume it with qmod -usj {}", row.id).into(),
            )),
            state if state.contains(['S', 'T']) => RunState::Suspended(None),
            _ => RunState::Running,
        };
        let run = Run {
            job: row.job(),
            task,
            name: row.name.as_str().into(),
            owner: self.owner(row),
            request: self.request(row).0,
            state,
            started: row.time.unwrap_or_default(),
            environment: granted.map(|(_, name, _)| name.into()),
            shares: [share].into(),
            after: predecessors(row),
        };
        self.jobs.running.push(run);
    }

    fn finish(mut self) -> Jobs {
        // Without job_is_first_task, the job script has a row of its own but no slot.
        for (index, granted) in self.parallel.into_values() {
            let shares = &mut self.jobs.running[index].shares;
            let listed: u64 = shares.iter().map(|share| u64::from(share.slots)).sum();
            if granted.is_some_and(|granted| listed > granted.into()) {
                shares[0].slots = shares[0].slots.saturating_sub(1);
            }
        }
        self.jobs
    }

    fn owner(&mut self, row: &Row) -> OwnerId {
        self.key.clear();
        self.key.extend([&row.owner, "\0", &row.project]);
        if let Some(&owner) = self.owners.get(&self.key) {
            return owner;
        }
        let project = Some(row.project.as_str()).filter(|project| !project.is_empty()).map(Name::from);
        let owner = self.jobs.tables.owner(Owner { user: row.owner.as_str().into(), project, ..Owner::default() });
        self.owners.insert(self.key.clone(), owner);
        owner
    }

    /// With the part that could not be read, if any. The rest of the request still holds.
    fn request(&mut self, row: &Row) -> (RequestId, Option<Name>) {
        let complexes = &self.settings.complexes;
        let (mut asks, mut unreadable) = (SmallVec::<[Ask; 2]>::new(), None);
        self.key.clear();
        for (want, name, value) in row.wants() {
            let tag = match want {
                Want::GrantedEnvironment | Want::Predecessor => continue,
                Want::Environment => "\0e",
                Want::Queue => "\0q",
                Want::MasterQueue => "\0m",
                Want::Resource => {
                    let Some(complex) = complexes.find(name) else {
                        self.jobs.unknown.insert(name.into());
                        unreadable = Some(format!("its request for {name:.100}, which is not a complex").into());
                        continue;
                    };
                    self.jobs.asked[usize::from(complex.id.0)] = true;
                    match complex.amount(value).filter(|amount| *amount >= 0.0 || !complex.is_consumable()) {
                        Some(_) if complex.id == ResourceId::SLOTS => {}
                        Some(amount) => {
                            asks.retain(|ask| ask.resource != complex.id);
                            asks.push(Ask::new(complex.id, amount, complex.charge));
                        }
                        None if complex.is_text() => {}
                        None => unreadable = Some(format!("its request {name}={value:.100}").into()),
                    }
                    if !complex.is_text() && !complex.exclusive {
                        continue;
                    }
                    "\0l"
                }
            };
            self.key.extend([tag, name, "=", value]);
        }
        for default in &complexes.defaults {
            if asks.iter().all(|ask| ask.resource != default.resource) {
                asks.push(*default);
            }
        }
        asks.sort_unstable_by_key(|ask| ask.resource);
        let (terms, unreadable_terms) = match self.terms.get(&self.key) {
            Some(known) => known.clone(),
            None => {
                let ReadTerms { terms, unreadable, unknown } = terms::read(row, self.settings, self.spellings);
                self.jobs.unknown.extend(unknown);
                let known = (self.jobs.tables.terms(terms), unreadable);
                self.terms.insert(self.key.clone(), known.clone());
                known
            }
        };
        (self.jobs.tables.request(Request { terms, asks }), unreadable.or(unreadable_terms))
    }
}

/// As the user gave them, which keeps finished ones, and as Grid Engine has resolved them.
fn predecessors(row: &Row) -> Vec<Predecessor> {
    let named = row.wants().filter(|(want, ..)| *want == Want::Predecessor).map(|(.., value)| value);
    let read =
        |name: &str| name.parse().map_or_else(|_| Predecessor::Named(name.into()), |id| Predecessor::Id(JobId(id)));
    named.collect::<BTreeSet<_>>().into_iter().map(read).collect()
}
