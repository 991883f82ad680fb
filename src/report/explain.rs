//! Why a job waits or a host stays, in words.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::Serialize;

use super::plan::step;
use super::text::{clause, count, section, some_of};
use crate::model::{Misfit, Stage};
use crate::plan::capacity::Turn;
use crate::plan::{Explanation, HostExplanation, JobExplanation, JobInterruption, NearMiss, Verdict};

pub const GROUPS_SHOWN: usize = 12;
const REFUSALS_SHOWN: usize = 3;

#[derive(Serialize)]
pub struct ExplainReport<'a>(pub &'a Explanation);

impl Display for ExplainReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Explanation::Job(explanation) => job(f, explanation),
            Explanation::EndedJob(ended) => {
                writeln!(f, "Job {} has left the scheduler.", ended.job)?;
                interruptions(f, &ended.interruptions)
            }
            Explanation::Host(explanation) => host(f, explanation),
        }
    }
}

fn job(f: &mut Formatter<'_>, job: &JobExplanation) -> fmt::Result {
    let subject = format!("Job {} of {}", job.job, job.user);
    match &job.waiting[..] {
        [] => writeln!(f, "{subject} runs on {}.", some_of(&job.running_on))?,
        [only] if only.tasks == 1 && job.running_tasks == 0 => match clause(&only.cause).strip_prefix("it waits ") {
            Some(for_what) => writeln!(f, "{subject} waits {for_what}.")?,
            None => writeln!(f, "{subject} waits: {}.", clause(&only.cause))?,
        },
        parts => {
            writeln!(f, "{subject} has {} running.", count(job.running_tasks, "task"))?;
            for part in parts {
                writeln!(f, "{} waiting: {}.", count(part.tasks, "task"), clause(&part.cause))?;
            }
        }
    }
    writeln!(f, "It asks for {}.", job.request.join(", "))?;
    if let Some(since) = job.waiting_since {
        writeln!(f, "It has waited since {since}.")?;
    }
    interruptions(f, &job.interruptions)?;
    let (shown, others) = job.hosts.split_at(job.hosts.len().min(GROUPS_SHOWN));
    let others: usize = others.iter().map(|group| group.names.len()).sum();
    let others = (others > 0).then(|| format!("{}, which --format json lists", count(others, "other host")));
    let hosts = shown.iter().map(|group| {
        let hosts = count(group.names.len(), if group.idle { "idle host" } else { "busy host" });
        let now =
            if matches!(group.misfits[..], [Misfit::TooLittlePerSlot { .. }]) && group.idle { " now" } else { "" };
        format!("{hosts} of {} ({}): {}{now}", count(group.slots, "slot"), some_of(&group.names), fit(group))
    });
    section(f, "Hosts:", hosts.chain(others))?;
    let (shown, others) = types_worth_showing(job);
    let others = (others > 0).then(|| format!("{}, which --format json lists", count(others, "other type")));
    let shapes = shown.iter().map(|it| format!("{}, {}: {}", some_of(&it.names), count(it.slots, "slot"), fit(it)));
    section(f, "Instance types:", shapes.chain(others))?;
    job.near_miss.iter().try_for_each(|miss| writeln!(f, "\n{}", near_miss(miss)))?;
    section(f, "Launches that EC2 has refused:", refusals(job))?;
    section(f, "The next tick will:", job.actions.iter().map(step))?;
    match (job.expected_start, job.turn) {
        (Some(start), _) => writeln!(f, "\nIt is expected to start at about {start}."),
        (None, Some(Turn { expected, latest })) => {
            write!(
                f,
                "\nNo node is being launched for it. Judged by the jobs before it, it starts at about {expected}"
            )?;
            latest.map_or(Ok(()), |latest| write!(f, ", or at {latest} if they use up their time limits"))?;
            writeln!(f, ".")
        }
        _ if job.waiting.is_empty() => Ok(()),
        _ if job.launches_fail => {
            writeln!(f, "\nThe last tries to get a node for it have failed, so gridtide cannot say when it will start.")
        }
        _ => writeln!(f, "\nNo node is being launched for it, so gridtide cannot say when it will start."),
    }
}

fn refusals(job: &JobExplanation) -> impl Iterator<Item = String> {
    let shown = job.refusals.iter().take(REFUSALS_SHOWN).map(|it| {
        let subnet = it.subnet.as_ref().map(|subnet| format!(" in {subnet}")).unwrap_or_default();
        format!("{}{subnet}, at {}: {}", it.instance_type, it.at, it.said)
    });
    let earlier = job.refusals.len().saturating_sub(REFUSALS_SHOWN);
    shown.chain((earlier > 0).then(|| format!("and {}", count(earlier, "earlier one"))))
}

/// Of a long list, the smallest that fit, or if none does, the largest; and how many that leaves out.
pub fn types_worth_showing(job: &JobExplanation) -> (Vec<&Verdict>, usize) {
    let mut shapes = job.shapes.iter().collect_vec();
    if shapes.len() > GROUPS_SHOWN {
        shapes.sort_by_key(|it| (it.room == 0, if it.room > 0 { it.slots } else { u32::MAX - it.slots }));
    }
    shapes.truncate(GROUPS_SHOWN);
    (shapes, job.shapes.len().saturating_sub(GROUPS_SHOWN))
}

pub fn near_miss(NearMiss { resource, asked, would_fit, missed, needed, ratio }: &NearMiss) -> String {
    format!(
        "{resource}={asked} just misses {missed}, so a node for it alone is {needed}, which costs {ratio:.1} times as \
         much. {resource}={would_fit} would fit."
    )
}

fn interruptions(f: &mut Formatter<'_>, all: &[JobInterruption]) -> fmt::Result {
    section(f, "Spot interruptions:", all.iter().map(interruption))
}

pub fn interruption(it: &JobInterruption) -> String {
    let JobInterruption { instance, instance_type, zone, ends, .. } = it;
    let node = format!("{} ({instance_type} in {zone})", it.host.as_ref().unwrap_or(&instance.0));
    let sentences = [
        Some(format!("EC2 {} {node} back at about {ends}.", if it.has_ended { "took" } else { "takes" })),
        it.warned.map(|at| format!("Jobs there that asked for a warning were signalled from {at}.")),
        it.requeued.map(|at| format!("Jobs that allow it were requeued by {at}.")),
        it.requeue_at.map(|at| format!("Jobs that allow it will be requeued by {at}.")),
    ];
    sentences.into_iter().flatten().join(" ")
}

pub fn fit(verdict: &Verdict) -> String {
    if verdict.misfits.is_empty() {
        return format!("the job can get {} there", count(verdict.room, "slot"));
    }
    let later = if verdict.fits_when_empty && !verdict.idle { "; it would fit if the host were empty" } else { "" };
    format!("{}{later}", verdict.misfits.iter().join("; "))
}

fn host(f: &mut Formatter<'_>, host: &HostExplanation) -> fmt::Result {
    match &host.node {
        Some(node) => writeln!(
            f,
            "{} is {}: instance {}, {}{} in pool {}, launched at {}, with {} of {} in use.",
            host.host,
            if node.stage == Stage::Standby { "a standby".into() } else { node.stage.to_string() },
            node.instance,
            node.instance_type,
            node.market.suffix(),
            node.pool,
            node.launched,
            node.used_slots,
            count(node.slots, "slot"),
        )?,
        None => writeln!(f, "{} is not managed by gridtide.", host.host)?,
    }
    section(f, "Why:", &host.reasons)?;
    section(
        f,
        "Jobs that ended there right after starting:",
        (!host.swallowed.is_empty()).then(|| host.swallowed.iter().join(" ")),
    )?;
    section(f, "The next tick will:", host.actions.iter().map(step))?;
    host.goes_at.map_or(Ok(()), |at| writeln!(f, "\nUnless a job needs it first, it will be removed at {at}."))
}
