//! Standing and administrative reservations: where and when from `showres -n`, and for whom from
//! `diagnose -r`.

use anyhow::{Result, bail};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::model::{Access, Cluster, Name, Principal, Reservation, ReservedSlots, Span, Time};
use crate::scheduler::torque::nodes::Node;
use crate::scheduler::torque::values::{TaskId, seconds};

/// One reservation on one node.
#[derive(Debug)]
pub struct Row {
    pub host: Name,
    pub name: Name,
    pub for_job: bool,
    /// Its job has yet to start.
    pub waits: bool,
    tasks: u32,
    /// From now; `Err` if it is in the past.
    start: Result<Span, Span>,
    duration: Option<Span>,
}

pub fn rows(text: &str) -> Result<Vec<Row>> {
    let (mut rows, mut last_host) = (Vec::new(), None);
    for line in text.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let (host, rest) = match words[..] {
            // A node's further rows may leave its name out.
            ["Job" | "User", ..] => (last_host, &words[..]),
            [host, "Job" | "User", ..] => (Some(host), &words[1..]),
            _ => continue,
        };
        last_host = host;
        match host.and_then(|host| row(host.into(), rest)) {
            Some(row) => rows.push(row),
            // A job's row is only a forecast. Where a job runs is known from Torque itself.
            None if rest[0] == "Job" => {}
            None => bail!("cannot read this of `showres -n`: {line}"),
        }
    }
    Ok(rows)
}

fn row(host: Name, words: &[&str]) -> Option<Row> {
    let [kind, name, state, tasks, start, duration, ..] = *words else { return None };
    let span = |text: &str| {
        if text.starts_with("INFINIT") { Some(None) } else { Some(Some(Span::from_seconds(seconds(text)?))) }
    };
    // Times are spelt out only up to about this far from now.
    let offset = span(start.trim_start_matches('-'))?.unwrap_or(Span::hours(100 * 24));
    Some(Row {
        host,
        name: name.into(),
        for_job: kind == "Job",
        waits: state == "Idle",
        tasks: tasks.parse().ok()?,
        start: if start.starts_with('-') { Err(offset) } else { Ok(offset) },
        duration: span(duration)?,
    })
}

pub type Details = FxHashMap<Name, Detail>;

#[derive(Debug, Clone, Default)]
pub struct Detail {
    allow: Vec<Principal>,
    deny: Vec<Principal>,
    pub queues: Vec<Name>,
    by_name: bool,
    /// `None` takes the whole node.
    slots_per_task: Option<u32>,
}

pub fn details(text: &str) -> Details {
    let (mut details, mut current) = (Details::default(), None);
    for line in text.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        if !line.starts_with(' ') {
            current = matches!(words[..], [_, "User", ..]).then(|| Name::from(words[0]));
        }
        let Some(detail) = current.clone().map(|name| details.entry(name).or_default()) else { continue };
        match words[..] {
            ["Flags:", ..] => detail.by_name = line.contains("BYNAME"),
            ["ACL:", ref lists @ ..] => lists.iter().for_each(|list| detail.admit(list)),
            ["Task", "Resources:", "PROCS:", slots, ..] => detail.slots_per_task = slots.parse().ok(),
            ["Task", "Resources:", ..] => detail.slots_per_task = Some(0),
            _ => {}
        }
    }
    details
}

impl Detail {
    /// `list` is like `CLASS==a+:==b+`. A name ends in its affinity, and in `!` if it is denied.
    fn admit(&mut self, list: &str) {
        let Some((kind, entries)) = list.split_once("==") else { return };
        for entry in entries.split(":==") {
            let marked = entry.trim_end_matches(['*', '!', '^']);
            let name = Name::from(marked.strip_suffix(['+', '-', '=', '?']).unwrap_or(marked));
            let denied = entry[marked.len()..].contains('!');
            let list = if denied { &mut self.deny } else { &mut self.allow };
            match kind {
                "USER" => list.push(Principal::User(name)),
                "GROUP" => list.push(Principal::Group(name)),
                "ACCT" => list.push(Principal::Project(name)),
                "QOS" => list.push(Principal::Qos(name)),
                "CLASS" if !denied => self.queues.push(name),
                _ => {}
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Bookings {
    pub reservations: Vec<Reservation>,
    /// For each host, a waiting job that it is promised to.
    pub promised: FxHashMap<Name, TaskId>,
}

impl Bookings {
    pub fn new(rows: &[Row], details: &Details, nodes: &[Node], now: Time) -> Self {
        let slots_of: FxHashMap<&Name, u32> = nodes.iter().map(|node| (&node.name, node.equipment.slots)).collect();
        let (mut reservations, mut promised) = (IndexMap::new(), FxHashMap::default());
        for row in rows {
            // Maui remembers deleted nodes.
            let Some(&all) = slots_of.get(&row.host) else { continue };
            if row.for_job {
                promised.extend(TaskId::parse(&row.name).filter(|_| row.waits).map(|task| (row.host.clone(), task)));
                continue;
            }
            let detail = details.get(&row.name).cloned().unwrap_or_default();
            let slots = detail.slots_per_task.map_or(all, |slots| slots.saturating_mul(row.tasks).min(all));
            let start = row.start.map_or_else(|ago| now - ago, |ahead| now + ahead);
            let reservation = reservations.entry(&row.name).or_insert_with(|| Reservation {
                name: row.name.clone(),
                start,
                end: row.duration.map(|duration| start + duration),
                access: Access {
                    name: format!("reservation {}", row.name).into(),
                    allow: Some(detail.allow),
                    deny: detail.deny,
                },
                queues: detail.queues,
                automatic: !detail.by_name,
                hosts: Vec::new(),
            });
            reservation.hosts.push(ReservedSlots { host: row.host.clone(), slots });
        }
        Self { reservations: reservations.into_values().collect(), promised }
    }
}

/// The future reservations of waiting jobs. Another job may start there only if it ends in time.
pub fn promises(rows: &[Row], cluster: &Cluster, now: Time) -> Vec<Reservation> {
    let promise = |rows: Vec<&Row>| {
        let (first, id) = (rows[0], TaskId::parse(&rows[0].name)?);
        let job = cluster.waiting.iter().find(|job| job.id == id.job)?;
        // Maui's task is one slot, or all the slots of a job that asks for `ncpus`.
        let tasks: u32 = rows.iter().fold(0, |sum, row| row.tasks.saturating_add(sum));
        let each = cluster.terms_of(job.request).fewest_slots().checked_div(tasks)?.max(1);
        let part = |row: &&Row| ReservedSlots { host: row.host.clone(), slots: row.tasks.saturating_mul(each) };
        let start = now + first.start.ok().filter(|ahead| *ahead > Span::ZERO)?;
        let owner = Principal::User(cluster[job.owner].user.clone());
        Some(Reservation {
            name: first.name.clone(),
            start,
            end: first.duration.map(|duration| start + duration),
            access: Access { name: format!("job {id}").into(), allow: Some(vec![owner]), deny: Vec::new() },
            queues: Vec::new(),
            automatic: true,
            hosts: rows.iter().map(part).collect(),
        })
    };
    let by_job = rows.iter().filter(|row| row.for_job && row.waits).into_group_map_by(|row| &row.name);
    by_job.into_iter().sorted_by_key(|(name, _)| *name).filter_map(|(_, rows)| promise(rows)).collect()
}
