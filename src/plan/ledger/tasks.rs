//! Following each attempt at a task. The queue says where it runs, and the accounting when it ended.
//! Either may miss it: a brief task is in no listing, and Slurm accounts for no attempt that it requeues.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::budgets::Meter;
use super::shares::Hosts;
use crate::model::{Exit, InstanceId, JobId, OpenTask, Period, Span, Spender, TaskRecord, TaskStage, TaskUsage, Time};
use crate::plan::inventory::Fleet;
use crate::plan::tick::Tick;

/// How long the accounting may take to tell of a task that has left the queue.
const ACCOUNTING_DELAY: Span = Span::minutes(10);
/// How much later than its queue a scheduler's accounting may start a task, if it does so at all.
const START_DELAY: Span = Span::seconds(30);
/// Schedulers give whole seconds.
const ROUNDING: Span = Span::seconds(1);

struct Attempt {
    task: OpenTask,
    is_listed: bool,
    /// Where its record ended before this tick.
    charged_until: Time,
}

/// Brings the `open` tasks up to now, and returns the records that are complete.
pub fn follow(
    tick: &Tick<'_>,
    fleet: &Fleet<'_>,
    was_away: bool,
    open: &mut Vec<OpenTask>,
    meter: &mut Meter<'_>,
) -> Vec<TaskRecord> {
    let (now, hosts, mut complete) = (tick.now(), Hosts::of(tick.cluster(), fleet), Vec::new());
    let mut attempts = Attempts::default();
    open.drain(..).for_each(|task| attempts.add(task.record.period.to, false, task));

    for record in tick.cluster().running.iter().filter_map(|run| hosts.record_of_run(run, now)) {
        match attempts.of(record.job, record.task).find(|&index| attempts.all[index].is(&record)) {
            Some(index) => attempts.all[index].goes_on(record),
            None => attempts.add(record.period.from, true, OpenTask { record, stage: TaskStage::Running }),
        }
    }
    let start_delay = if tick.cluster().quirks.accounts_later_start { START_DELAY } else { ROUNDING };
    for exit in &tick.snapshot.exits {
        let (index, period) = attempts.ended_by(exit, &hosts, start_delay, now);
        if let Some(index) = index {
            complete.push(attempts.all[index].end(period, exit, &hosts));
        } else if let Some(record) = hosts.record_of_exit(exit, period) {
            complete.push(record.clone());
            attempts.add(period.from, false, OpenTask { record, stage: TaskStage::Booked });
        }
    }
    let restarts = restarts(tick, &attempts.all, was_away);
    for Attempt { task, .. } in attempts.all.iter_mut().filter(|it| !it.is_listed) {
        let Period { from: start, to: end } = &mut task.record.period;
        if task.stage == TaskStage::Running {
            // While Slurm ends an attempt that it requeues, it lists one more, which starts at that moment.
            let could_end_it = |at: &&Time| **at == *start || (**at > *start && *end - **at <= ROUNDING);
            let restart = restarts.get(&task.record.job).into_iter().flatten().filter(could_end_it).max();
            // Half a tick is right on average. What happened in a gap is left to the gap.
            let guess = *end + Span::from_seconds(if was_away { 0.0 } else { (now - *end).as_seconds() / 2.0 });
            (*end, task.stage) = (restart.map_or(guess, |at| now.min(*at)), TaskStage::Vanished);
        } else if task.stage == TaskStage::Vanished && now - *end > ACCOUNTING_DELAY {
            complete.extend((start < end).then(|| task.record.clone()));
            task.stage = TaskStage::Booked;
        }
    }
    charge(fleet, &attempts.all, meter);
    open.extend(
        attempts.all.into_iter().filter(|it| it.is_listed || it.task.stage != TaskStage::Booked).map(|it| it.task),
    );
    complete
}

/// For each job with a task that has just left its hosts: since when it waits, or has a new attempt on them.
fn restarts(tick: &Tick<'_>, attempts: &[Attempt], was_away: bool) -> FxHashMap<JobId, Vec<Time>> {
    let left = attempts.iter().filter(|it| !it.is_listed && it.task.stage == TaskStage::Running);
    let tasks: FxHashSet<_> = left.map(|it| (it.task.record.job, it.task.record.task)).collect();
    let mut moments: FxHashMap<JobId, Vec<Time>> = tasks.iter().map(|(job, _)| (*job, Vec::new())).collect();
    if !tasks.is_empty() {
        let again = tick.cluster().running.iter().filter(|run| !was_away && tasks.contains(&(run.job, run.task)));
        let waiting = tick.cluster().waiting.iter().map(|job| (job.id, job.since));
        for (job, at) in waiting.chain(again.map(|run| (run.job, run.started))) {
            moments.entry(job).and_modify(|moments| moments.push(at));
        }
    }
    moments
}

#[derive(Default)]
struct Attempts {
    all: Vec<Attempt>,
    by_task: FxHashMap<(JobId, Option<u32>), SmallVec<[usize; 1]>>,
}

impl Attempts {
    fn add(&mut self, charged_until: Time, is_listed: bool, task: OpenTask) {
        self.by_task.entry((task.record.job, task.record.task)).or_default().push(self.all.len());
        self.all.push(Attempt { task, is_listed, charged_until });
    }

    /// The latest first.
    fn of(&self, job: JobId, task: Option<u32>) -> impl Iterator<Item = usize> + use<> {
        self.by_task.get(&(job, task)).cloned().unwrap_or_default().into_iter().rev()
    }

    /// The attempt that the accounting means, if a tick has seen it, and when that ran.
    fn ended_by(&self, exit: &Exit, hosts: &Hosts<'_>, start_delay: Span, now: Time) -> (Option<usize>, Period) {
        let leader = hosts.instance_of(&exit.host);
        let stated = exit.accounted.ended.map(|to| Period { from: to - exit.ran_for, to });
        let seen = self.of(exit.job, exit.task).filter(|&index| {
            let Attempt { task: OpenTask { record, stage }, .. } = &self.all[index];
            let overlaps =
                |stated: Period| stated.to >= record.period.from && stated.from <= record.period.to + start_delay;
            *stage != TaskStage::Booked
                && leader.is_none_or(|leader| record.first_node() == Some(leader))
                && stated.is_none_or(overlaps)
        });
        // One that is still listed may be the next attempt.
        let index = seen.min_by_key(|&index| self.all[index].is_listed);
        let start = index.map_or(now - exit.ran_for, |index| self.all[index].task.record.period.from);
        (index, stated.unwrap_or(Period { from: start, to: start + exit.ran_for }))
    }
}

impl Attempt {
    /// A later attempt starts after this one was last seen.
    fn is(&self, listed: &TaskRecord) -> bool {
        let record = &self.task.record;
        listed.period.from <= record.period.to && listed.nodes.iter().any(|(id, _)| record.first_node() == Some(id))
    }

    fn goes_on(&mut self, listed: TaskRecord) {
        self.is_listed = true;
        if self.task.stage != TaskStage::Booked {
            let OpenTask { record, stage } = &mut self.task;
            (*stage, record.period.to) = (TaskStage::Running, listed.period.to);
            // A first listing may only guess how its slots are spread, and a last one has lost the nodes that are done.
            if listed.nodes.len() >= record.nodes.len() {
                record.nodes = listed.nodes;
            }
        }
    }

    fn end(&mut self, period: Period, exit: &Exit, hosts: &Hosts<'_>) -> TaskRecord {
        let (OpenTask { record, stage }, accounted) = (&mut self.task, &exit.accounted);
        (*stage, record.period) = (TaskStage::Booked, period);
        // A listing knows more than an accounting that gives only the slots.
        let stated = accounted.by_host.iter().any(|it| !it.resources.is_empty()).then(|| hosts.shares_of_exit(exit));
        if let Some(nodes) = stated.filter(|nodes| nodes.len() >= record.nodes.len()) {
            record.nodes = nodes;
        }
        record.group = record.group.take().or_else(|| accounted.group.clone());
        record.account = record.account.take().or_else(|| accounted.account.clone());
        let TaskUsage { cpu_time, peak_memory, memory, .. } = accounted.usage;
        record.usage = TaskUsage { cpu_time, peak_memory, memory: memory.or(record.usage.memory), ..record.usage };
        record.clone()
    }
}

/// As in a report, shares that add up to more than a node are scaled down to it.
fn charge(fleet: &Fleet<'_>, attempts: &[Attempt], meter: &mut Meter<'_>) {
    let prices: FxHashMap<&InstanceId, f64> =
        fleet.nodes.iter().filter_map(|node| Some((node.id(), node.rate.price?))).collect();
    let running = attempts.iter().filter(|it| it.task.stage == TaskStage::Running);
    let loads = running.flat_map(|it| &it.task.record.nodes).map(|(id, share)| (id, *share)).into_grouping_map().sum();
    for Attempt { task: OpenTask { record, .. }, charged_until, .. } in attempts {
        let rate = |(id, share): &(InstanceId, f64)| {
            Some(prices.get(id)? * share / loads.get(id).map_or(1.0, |it| it.max(1.0)))
        };
        let payers = [
            (Spender::User, Some(&record.user)),
            (Spender::Group, record.group.as_ref()),
            (Spender::Account, record.account.as_ref()),
        ];
        meter.charge(payers, record.nodes.iter().filter_map(rate).sum(), *charged_until, record.period.to);
    }
}
