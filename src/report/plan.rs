//! A plan, and the parts of it that `status` shows too.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::Serialize;

use super::text::{count, section, table};
use crate::control::{Fate, Tick};
use crate::model::{Action, Plan, Span, Step};

#[derive(Serialize)]
pub struct PlanReport<'a>(pub &'a Plan);

impl Display for PlanReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan = self.0;
        writeln!(f, "{}", headline(plan))?;
        alerts(f, plan)?;
        section(f, "The next tick would:", plan.actions.iter().flat_map(lines))?;
        if plan.actions.is_empty() {
            writeln!(f, "\nThe next tick would do nothing.")?;
        }
        waiting(f, plan)?;
        nodes(f, plan)
    }
}

/// One tick that was carried out. Its actions are in the log, so its text is one line.
#[derive(Serialize)]
pub struct TickReport<'a>(pub &'a Tick);

impl Display for TickReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Tick { plan, outcomes, .. } = self.0;
        write!(f, "{} {}", headline(plan), count(outcomes.len(), "action"))?;
        let undone = outcomes.iter().filter_map(|outcome| match outcome.result {
            Fate::Done | Fate::Launched { .. } => None,
            Fate::Stopped { .. } => Some("cancelled"),
            Fate::Failed { .. } => Some("failed"),
            Fate::Deferred { .. } => Some("deferred"),
            Fate::Interrupted { .. } => Some("interrupted"),
            Fate::NotTried => Some("not tried"),
        });
        undone.sorted().dedup_with_count().try_for_each(|(actions, fate)| write!(f, ", {actions} {fate}"))?;
        f.write_str(".")
    }
}

/// A set-up has a line for each change, because it is what a new administrator reads first.
fn lines(planned: &Step) -> Vec<String> {
    let Action::SetUp { changes } = &planned.action else { return vec![step(planned)] };
    let title = format!("set up the scheduler, because {}:", planned.reason);
    [title].into_iter().chain(changes.iter().map(|change| format!("  {change}"))).collect()
}

pub fn step(step: &Step) -> String {
    format!("{}, because {}", step.action, step.reason)
}

pub fn headline(plan: &Plan) -> String {
    let totals = &plan.totals;
    let statics = if totals.static_hosts > 0 {
        format!(" and {}", count(totals.static_hosts, "static host"))
    } else {
        String::new()
    };
    let booting = if totals.booting_slots > 0 {
        format!(", {} booting", count(totals.booting_slots, "more slot"))
    } else {
        String::new()
    };
    let standbys = if plan.standbys() > 0 { format!(", {}", count(plan.standbys(), "standby")) } else { String::new() };
    let unreachable = match totals.unreachable_slots {
        0 => String::new(),
        slots => format!(", {slots} more on unreachable hosts"),
    };
    format!(
        "{}{standbys}{statics}; {} of {} in use{unreachable}{booting}; {} running, {} waiting.",
        count(plan.nodes.len() - plan.standbys(), "node"),
        totals.used_slots,
        count(totals.slots, "slot"),
        count(totals.running_tasks, "task"),
        totals.waiting_tasks,
    )
}

pub fn alerts(f: &mut Formatter<'_>, plan: &Plan) -> fmt::Result {
    section(f, "Needs attention:", &plan.alerts)
}

pub fn waiting(f: &mut Formatter<'_>, plan: &Plan) -> fmt::Result {
    let rows = plan.waiting.iter().map(|group| {
        let (tasks, slots) = (group.tasks.to_string(), group.slots.to_string());
        [tasks, slots, age(plan.at - group.oldest), group.examples.iter().join(", "), group.why()]
    });
    table(f, ["WAITING", "SLOTS", "OLDEST", "EXAMPLE JOBS", "WHY"], rows)
}

pub fn nodes(f: &mut Formatter<'_>, plan: &Plan) -> fmt::Result {
    let rows = plan.nodes.iter().map(|node| {
        [
            node.host.as_deref().unwrap_or("-").into(),
            node.instance.to_string(),
            node.pool.to_string(),
            format!("{}{}", node.instance_type, node.market.suffix()),
            node.stage.to_string(),
            format!("{}/{}", node.used_slots, node.slots),
            age(plan.at - node.launched),
            node.reasons.iter().join("; "),
        ]
    });
    table(f, ["HOST", "INSTANCE", "POOL", "TYPE", "STAGE", "SLOTS", "AGE", "WHY"], rows)
}

/// Its two largest units.
pub fn age(span: Span) -> String {
    span.to_string().split(' ').take(2).join(" ")
}
