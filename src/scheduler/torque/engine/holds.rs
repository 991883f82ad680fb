//! Holds and deferrals, which leave no trace in Torque.

use rustc_hash::FxHashMap;

use super::caps;
use crate::model::{Block, Name};
use crate::scheduler::torque::values::TaskId;

pub type Verdicts = FxHashMap<TaskId, Verdict>;

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// Put aside for a while, mostly for lack of nodes.
    Deferred,
    Held,
    /// By a limit that the planner does not count, in the engine's words.
    Capped(Name),
}

impl Verdict {
    pub fn block(&self) -> Option<Block> {
        match self {
            Self::Deferred => None,
            Self::Held => Some(Block::Held),
            Self::Capped(words) => Some(Block::Other(words.clone())),
        }
    }
}

/// From `diagnose -q`, which may have several lines for a job.
pub fn of_maui(text: &str) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for line in text.lines() {
        let Some((id, finding)) = line.strip_prefix("job ").and_then(|rest| rest.split_once(' ')) else { continue };
        if let Some((task, verdict)) = TaskId::parse(id).zip(verdict(finding.trim())) {
            verdicts.entry(task).or_insert(verdict);
        }
    }
    verdicts
}

fn verdict(finding: &str) -> Option<Verdict> {
    if let Some(holds) = finding.strip_prefix("has the following hold(s) in place:") {
        return Some(if holds.trim() == "Defer" { Verdict::Deferred } else { Verdict::Held });
    }
    let words: Vec<&str> = finding.split_whitespace().collect();
    let ["violates", "active", "HARD", cap, "limit", "of", most, "for", kind, name, ..] = words[..] else {
        return None;
    };
    let counted = caps::measure(cap).is_some() && ["user", "group", "acct", "class"].contains(&kind);
    (!counted).then(|| Verdict::Capped(format!("it would pass Maui's {cap} of {most} for {kind} {name}").into()))
}

/// From `showq`, whose rows start with the job, the user and the state.
pub fn of_moab(text: &str) -> Verdicts {
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        let task = TaskId::parse(words.next()?.trim_end_matches('*'))?;
        match words.nth(1)? {
            "Deferred" => Some((task, Verdict::Deferred)),
            "BatchHold" | "SystemHold" | "UserHold" => Some((task, Verdict::Held)),
            _ => None,
        }
    };
    text.lines().filter_map(row).collect()
}
