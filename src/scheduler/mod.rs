//! The site's scheduler. Each kind has a folder, which implements [`Scheduler`] for the tick and
//! [`Dialect`](dialect::Dialect) for the other commands.

mod batch;
mod check;
#[cfg(test)]
pub mod contract;
mod dialect;
pub mod gridengine;
#[cfg(test)]
mod many_hosts;
mod membership;
mod node_needs;
pub mod slurm;
mod survey;
mod tail;
mod test_job;
pub mod torque;
mod xml;

use std::sync::Arc;

use anyhow::Result;

pub use self::test_job::TestJob;
pub use check::check;
pub use dialect::{ReadAverages, dialect};
pub use membership::read_membership;
pub use node_needs::NodeNeeds;
pub use survey::Survey;

use crate::config::{Config, Pool};
use crate::head::Head;
use crate::model::{Cluster, Exit, Installation, InstanceId, JobId, Market, Name, Owner, Shape, Span};

/// In a pool of more instance types than this, similar types share their placeholders.
const MOST_EXACT_PLACEHOLDERS: usize = 10;

/// The time-out of [`Scheduler::activity`], during which the daemon does nothing else.
const ACTIVITY_TIMEOUT: Span = Span::seconds(2);

/// Counters of which only a change means anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Activity {
    /// It changes when a job is submitted or released.
    pub jobs: u64,
    /// It changes when a node's daemon reports for duty. `None` unless that is when the node needs registering.
    pub joins: Option<u64>,
}

/// A node as the scheduler is to know it.
#[derive(Debug, Clone, Copy)]
pub struct Registration<'a> {
    pub host: &'a Name,
    pub instance: &'a InstanceId,
    pub shape: &'a Shape,
    pub market: Market,
}

/// Every change can be repeated, and one that was cut short at any instant is completed by
/// repeating it. A read that fails, times out or ends early is an error, never an empty answer.
///
/// A change to a batch of hosts returns one outcome for each, in order, and a host that fails holds up
/// no other. A batch is never empty, and names no host twice.
pub trait Scheduler {
    /// Reads everything and changes nothing. `shapes` are answered, in order, in `shape_offers`.
    fn observe(&mut self, shapes: &[Shape]) -> Result<Cluster>;

    /// Asked about once a second between ticks, so it must cost the scheduler little however long its queue is.
    fn activity(&mut self) -> Result<Activity> {
        Ok(Activity::default())
    }

    /// The second read before a removal, past every cache. It holds at least those of `hosts` that
    /// exist, the jobs and reservations on them and the waiting jobs that name them; with
    /// `dependents`, also every unfinished job that has predecessors.
    fn recheck(&mut self, hosts: &[Name], dependents: bool) -> Result<Cluster>;

    /// The tasks that ended since `cursor`, and the cursor for the next call. The cursor is stored,
    /// and means something only to the adapter. Without one, reading starts from now.
    fn exits(&mut self, cursor: Option<&str>) -> Result<(Vec<Exit>, String)>;

    /// Does the set-up changes: writes the installation's mark, and keeps the queues open to every job
    /// that one of `shapes` could run.
    fn set_up(&mut self, installation: &Installation, shapes: &[Shape]) -> Result<()>;

    /// Takes out all that `set_up` put in, the installation's mark last.
    fn tear_down(&mut self) -> Result<()>;

    /// Whether `register` needs the host's name to resolve on the head.
    fn resolves_names(&self) -> bool {
        true
    }

    /// Makes each node a host that records its instance. It never takes over a static host.
    fn register(&mut self, nodes: &[Registration<'_>]) -> Vec<Result<()>>;

    /// Stops new jobs from landing, and leaves running ones and an administrator's settings alone.
    fn close(&mut self, hosts: &[Name]) -> Vec<Result<()>>;

    /// Replaces the [`Cluster::notes`] of hosts that are closed.
    fn annotate(&mut self, notes: &[(Name, Name)]) -> Vec<Result<()>> {
        notes.iter().map(|_| Ok(())).collect()
    }

    /// Undoes `close`, and nothing else.
    fn open(&mut self, hosts: &[Name]) -> Vec<Result<()>>;

    /// Removes closed hosts and all that mentions them. A host that is already gone is no error.
    fn deregister(&mut self, hosts: &[Name]) -> Vec<Result<()>>;

    /// Frees dead hosts of their jobs: those that may be rerun, or all with `rerun_all`, are
    /// requeued, and the others ended.
    fn evict(&mut self, hosts: &[Name], rerun_all: bool) -> Vec<Result<()>>;

    /// Sees to it that the jobs which asked for a signal before their end get it, on hosts that are about to end.
    /// With `rerun_all`, a job that has to be stopped for that is requeued even if it does not allow it.
    fn warn(&mut self, _hosts: &[Name], _rerun_all: bool) -> Result<()> {
        Ok(())
    }

    /// Requeues the jobs that allow it, or all with `rerun_all`, of closed hosts that are about to end. The others
    /// run on. It also undoes whatever `warn` has left behind, even if the hosts have gone meanwhile.
    fn requeue(&mut self, hosts: &[Name], rerun_all: bool) -> Result<()>;

    /// Those of the waiting `jobs` that would not be requeued if they lost a node of `pool`.
    fn cannot_rerun(&mut self, _jobs: &[JobId], _pool: &Pool) -> Result<Vec<JobId>> {
        Ok(Vec::new())
    }

    /// Adds on demand to what the waiting `jobs` ask for.
    fn send_on_demand(&mut self, _jobs: &[JobId]) -> Result<()> {
        anyhow::bail!("this scheduler's jobs cannot ask for a market")
    }

    /// Takes a host's queue instances out of their error state.
    fn clear_errors(&mut self, host: &Name) -> Result<()>;

    /// Puts a host back in service if it still shows as [`Returned`](crate::model::Condition::Returned).
    fn resume(&mut self, _host: &Name) -> Result<()> {
        Ok(())
    }

    /// Fills in the membership of a reading: enrols `members` as a job of theirs would show them, adds
    /// the limits that bind them, and says what each queue gives a job that asks for nothing.
    fn add_members(&mut self, cluster: &mut Cluster, members: Vec<Owner>) -> Result<()> {
        cluster.add_members(members);
        Ok(())
    }

    /// Has the scheduler look again at deferred jobs for which there is room now.
    fn nudge(&mut self, _jobs: &[JobId]) -> Result<()> {
        Ok(())
    }
}

/// The adapter for the configured scheduler. Nothing is run until it is used.
pub fn connect(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Box<dyn Scheduler>> {
    dialect(config.scheduler.kind).connect(config, head)
}
