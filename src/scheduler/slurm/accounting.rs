//! Slurm's records of finished jobs: the log of `jobcomp/filetxt`, and the output of `sacct -P`.

use chrono::NaiveDateTime;

use super::text::{self, Record};
use crate::model::{Ending, Exit, JobId, Name, Span};

/// A longer record is dropped.
const LONGEST_RECORD: usize = 1 << 20;

/// One attempt at a job. Its times are in the zone of the machine that wrote them.
#[derive(Debug, Clone, PartialEq)]
pub struct Finished {
    pub job: JobId,
    pub task: Option<u32>,
    pub name: Name,
    pub user: Name,
    pub group: Name,
    pub partition: Name,
    pub nodes: Name,
    pub submitted: NaiveDateTime,
    pub started: NaiveDateTime,
    pub ended: NaiveDateTime,
    pub slots: u32,
    pub time_limit: Option<Span>,
    pub ending: Ending,
}

impl Finished {
    pub fn exit(self) -> Option<Exit> {
        let Self { job, task, name, user, partition: queue, ending, .. } = self;
        let host = text::hosts(&self.nodes)?.into_iter().next()?;
        Some(Exit {
            job,
            task,
            name,
            user,
            queue,
            host,
            ran_for: Span::from_seconds((self.ended - self.started).as_seconds_f64()),
            ending,
        })
    }
}

pub fn ending(state: &str) -> Ending {
    match state {
        "COMPLETED" => Ending::Succeeded,
        "FAILED" | "BOOT_FAIL" => Ending::Failed,
        _ => Ending::Stopped,
    }
}

/// Reads `jobcomp/filetxt` a line at a time. A job's name or directory may span several.
#[derive(Default)]
pub struct CompletionLog {
    record: String,
}

impl CompletionLog {
    pub fn recognises(line: &str) -> bool {
        line.strip_prefix("JobId=")
            .and_then(|rest| rest.split_once(' '))
            .is_some_and(|(_, rest)| rest.starts_with("UserId="))
    }

    pub fn ends_record(line: &str) -> bool {
        line.contains(" DerivedExitCode=")
    }

    /// The job whose record ends with this line, if it ever started.
    pub fn take(&mut self, line: &str) -> Option<Finished> {
        if Self::recognises(line) || self.record.len() > LONGEST_RECORD {
            self.record.clear();
        } else if self.record.is_empty() {
            return None;
        } else {
            self.record.push('\n');
        }
        self.record.push_str(line);
        if !Self::ends_record(line) {
            return None;
        }
        let finished = completion(&self.record);
        self.record.clear();
        finished
    }
}

/// Each of Slurm's fields is looked for on the far side of the user's name and directory.
fn completion(record: &str) -> Option<Finished> {
    let (front, rest) = record.split_once(" Name=")?;
    let (name, rest) = rest.split_at(rest[..rest.rfind(" WorkDir=")?].rfind(" JobState=")?);
    let (front, middle, back) = (Record(front), Record(rest), Record(&rest[rest.rfind(" SubmitTime=")?..]));
    let who = |key| front.get(key)?.split('(').next().map(Name::from);
    Some(Finished {
        job: JobId(back.get("ArrayJobId").or(front.get("JobId"))?.parse().ok()?),
        task: back.get("ArrayTaskId").and_then(|task| task.parse().ok()),
        name: name.into(),
        user: who("UserId")?,
        group: who("GroupId")?,
        partition: middle.get("Partition")?.into(),
        nodes: middle.get("NodeList")?.into(),
        submitted: time(back.get("SubmitTime")?)?,
        started: time(middle.get("StartTime")?)?,
        ended: time(middle.get("EndTime")?)?,
        slots: middle.get("ProcCnt")?.parse().ok()?,
        time_limit: middle.get("TimeLimit").and_then(text::duration).map(Span::from_seconds),
        ending: ending(middle.get("JobState")?),
    })
}

/// The columns of `sacct -P` or `sacct -p`, in whatever order its header gives them.
pub struct Table {
    titles: Vec<String>,
}

impl Table {
    const REQUIRED: [&[&str]; 4] = [&["Submit"], &["Start"], &["End"], Self::CPUS];
    const CPUS: &[&str] = &["AllocCPUS", "NCPUS", "ReqCPUS"];

    pub fn recognises(header: &str) -> bool {
        header.contains('|') && header.split('|').any(|title| ["JobID", "JobIDRaw", "Submit"].contains(&title))
    }

    pub fn new(header: &str) -> anyhow::Result<Self> {
        let table = Self { titles: header.split('|').map(String::from).collect() };
        for titles in Self::REQUIRED {
            anyhow::ensure!(
                table.column(titles).is_some(),
                "it has no column {}; export it with `sacct -aXP -o JobID,User,Group,Partition,Submit,Start,End,AllocCPUS,Timelimit`",
                titles[0]
            );
        }
        Ok(table)
    }

    fn column(&self, titles: &[&str]) -> Option<usize> {
        titles.iter().find_map(|wanted| self.titles.iter().position(|title| title == wanted))
    }

    /// `None` for a job step, a job that never started or has not ended, and a broken row.
    pub fn take(&self, line: &str) -> Option<Finished> {
        let mut cells: Vec<&str> = line.split('|').collect();
        // Bars too many are in the job's name.
        let surplus = cells.len().checked_sub(self.titles.len())?;
        if surplus > 0 {
            let name = self.column(&["JobName"])?;
            cells.drain(name + 1..=name + surplus);
        }
        let cell = |titles: &[&str]| self.column(titles).map_or("", |column| cells[column]);
        let id = cell(&["JobID", "JobIDRaw"]);
        let (job, task) = id.split_once(['_', '+']).unwrap_or((id, ""));
        let limit = cell(&["Timelimit", "TimelimitRaw"]);
        (!id.contains('.')).then_some(Finished {
            job: JobId(job.parse().unwrap_or(0)),
            task: task.parse().ok(),
            name: cell(&["JobName"]).into(),
            user: cell(&["User", "UID"]).into(),
            group: cell(&["Group", "GID"]).into(),
            partition: cell(&["Partition"]).into(),
            nodes: cell(&["NodeList"]).into(),
            submitted: time(cell(&["Submit"]))?,
            started: time(cell(&["Start"]))?,
            ended: time(cell(&["End"]))?,
            slots: text::amount(cell(Self::CPUS), 1.0)? as u32,
            time_limit: text::duration(limit).map(Span::from_seconds),
            ending: ending(cell(&["State"])),
        })
    }
}

/// Slurm's usual form, or seconds as with `SLURM_TIME_FORMAT=%s`.
fn time(text: &str) -> Option<NaiveDateTime> {
    text.parse().ok().or_else(|| Some(chrono::DateTime::from_timestamp(text.parse().ok()?, 0)?.naive_utc()))
}
