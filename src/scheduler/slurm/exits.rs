//! The jobs that have ended: from those that `squeue` still shows, or from the completion log.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::accounting::{CompletionLog, ending};
use super::client::Client;
use super::{rows, text};
use crate::model::{Exit, JobId, Span, Time};
use crate::scheduler::tail;

/// Starts a cursor of the form `squeue:VERSION:TIME:ID,ID…`: all jobs that ended before that time,
/// and those listed, have been told.
const QUEUE_CURSOR: &str = "squeue:";
/// A job shows as ended only after its epilog, some time after its `EndTime`.
const LATENESS: Span = Span::minutes(1);

pub fn from_log(client: &Client, path: &Path, cursor: Option<&str>) -> Result<(Vec<Exit>, String)> {
    let cursor = cursor.filter(|cursor| !cursor.starts_with(QUEUE_CURSOR)).map(str::parse).transpose()?;
    let (lines, next) = tail::follow(&*client.head, path, cursor)?;
    let mut log = CompletionLog::default();
    Ok((lines.lines().filter_map(|line| log.take(line)?.exit()).collect(), next.to_string()))
}

pub fn from_queue(client: &Client, cursor: Option<&str>, now: Time) -> Result<(Vec<Exit>, String)> {
    const FIELDS: [&str; 10] = [
        "JobID",
        "ArrayJobID",
        "ArrayTaskID",
        "State",
        "NodeList",
        "StartTime",
        "EndTime",
        "Partition",
        "UserName",
        "Name",
    ];
    let cursor = cursor.and_then(|cursor| cursor.strip_prefix(QUEUE_CURSOR)?.split(':').collect_array());
    ensure!(
        cursor.is_none_or(|[version, _, _]| version == "1"),
        "the place in the accounting was stored by a newer gridtide"
    );
    let since = cursor.and_then(|[_, since, _]| since.parse().ok()).map(Time::from_unix);
    let told: FxHashSet<&str> = cursor.into_iter().flat_map(|[_, _, ids]| ids.split(',')).collect();
    // A place that was noted by a clock that was ahead would hide every job until then.
    let next = Time::from_unix((now - LATENESS).unix()).max(since.filter(|since| *since <= now).unwrap_or_default());

    let (mut exits, mut recent) = (Vec::new(), Vec::new());
    let mut read = |row: &str| {
        let ([own_id, id, task, state, nodes, started, ended, queue, user], name) = rows::fields(row)?;
        let (started, ended) = (Time::from_unix(started.parse().ok()?), Time::from_unix(ended.parse().ok()?));
        let host = text::hosts(nodes)?.into_iter().next().filter(|_| state != "COMPLETING")?;
        if ended >= next {
            recent.push(own_id.to_owned());
        }
        if ended >= since? && !told.contains(own_id) {
            let (job, task) = (JobId(id.parse().ok()?), task.parse().ok());
            let (name, user, queue) = (name.into(), user.into(), queue.into());
            exits.push(Exit { job, task, name, user, queue, host, ran_for: ended - started, ending: ending(state) });
        }
        Some(())
    };
    rows::each(client, &["--states=CD,F,CA,TO,NF,PR,BF,DL,OOM", "--sort=e"], &FIELDS, |row| {
        read(row);
        Ok(())
    })?;
    Ok((exits, format!("{QUEUE_CURSOR}1:{}:{}", next.unix(), recent.join(","))))
}
