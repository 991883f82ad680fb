//! Free slots and response times, as a grid site's information system reads them.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use crate::config::{Glue, GlueEntry};
use crate::plan::capacity::{Capacity, Figures};

/// The response time by which sites have long said "do not send work here".
const NEVER: u64 = 2_146_660_842;
/// Brokers read 32-bit numbers.
const LARGEST: u64 = i32::MAX as u64;

/// Running, waiting, total, free, estimated and worst.
fn attributes(glue: Glue) -> (&'static str, [&'static str; 6]) {
    let (free, estimated, worst) = match glue {
        Glue::One => ("FreeJobSlots", "EstimatedResponseTime", "WorstResponseTime"),
        Glue::Two => ("FreeSlots", "EstimatedAverageWaitingTime", "EstimatedWorstWaitingTime"),
    };
    let prefix = if glue == Glue::One { "GlueCEState" } else { "GLUE2ComputingShare" };
    (prefix, ["RunningJobs", "WaitingJobs", "TotalJobs", free, estimated, worst])
}

fn figures_of<'a>(capacity: &'a Capacity, entry: &GlueEntry) -> Option<&'a Figures> {
    let queues = match &entry.vo {
        Some(vo) => &capacity.vos.iter().find(|it| it.vo == *vo)?.queues,
        None => &capacity.queues,
    };
    queues.iter().find(|it| it.queue == entry.queue).map(|it| &it.figures)
}

/// The dynamic attributes of each entry that there are figures for.
pub fn ldif(capacity: &Capacity, entries: &[GlueEntry]) -> String {
    let mut text = String::new();
    for entry in entries {
        let Some(figures) = figures_of(capacity, entry) else { continue };
        let values = [
            figures.running,
            figures.waiting,
            figures.running + figures.waiting,
            figures.free(capacity.publish),
            figures.estimated_response_s.unwrap_or(NEVER),
            figures.worst_response_s.unwrap_or(NEVER),
        ];
        let (prefix, names) = attributes(entry.glue);
        let lines = names.iter().zip(values).map(|(name, value)| format!("{prefix}{name}: {}", value.min(LARGEST)));
        let _ = writeln!(text, "{}\n{}\n", dn_line(&entry.dn), lines.format("\n"));
    }
    text
}

/// What RFC 2849 does not allow as it stands goes in base64.
fn dn_line(dn: &str) -> String {
    let plain =
        dn.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !dn.starts_with([' ', ':', '<']) && !dn.ends_with(' ');
    if plain { format!("dn: {dn}") } else { format!("dn:: {}", BASE64_STANDARD.encode(dn)) }
}

/// The reader adds up a VO's groups and subtracts its running jobs. So each group has its running
/// jobs, and one of them the VO's free slots besides.
pub fn vomaxjobs(capacity: &Capacity) -> String {
    let totals = capacity.vos.iter().flat_map(|vo| {
        let mut free = vo.figures.free(capacity.publish);
        vo.running_by_group.iter().map(move |(group, running)| (group, running + std::mem::take(&mut free)))
    });
    let entries = totals.sorted().map(|(group, total)| format!("'{}': {total}", python_text(group)));
    format!("{{{}}}\n", entries.format(", "))
}

/// Braces are escaped too, because the reader cuts at the first one.
fn python_text(name: &str) -> String {
    let spell = |letter: char| match u32::from(letter) {
        code @ ..0x100 if letter.is_control() || "'\"\\{}".contains(letter) => format!("\\x{code:02x}"),
        _ => letter.into(),
    };
    name.chars().map(spell).collect()
}

#[cfg(test)]
mod tests;
