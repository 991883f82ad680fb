//! What happened, as the cloud, the scheduler and the jobs themselves wrote it down. Times are seconds since 1970.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;

use super::week::{Job, Trouble};
use crate::harness::{Instance, Lab, short_name};

/// Runs in the cloud as each call arrives, under the call's name. It may kill the daemon that waits for the reply.
pub fn hook(list_hosts: &str) -> String {
    format!(
        r#"cd "$LAB_DIR"; action=${{0##*/}} at=$EPOCHREALTIME
        if rm "kill-at-$action" 2>/dev/null; then kill -KILL "$(<daemon.pid)"; fi
        [[ $action != TerminateInstances ]] || hosts=$(exec 2>/dev/null; timeout 3 {list_hosts})
        echo "$action" "$at" $(printf '%s\n' "$@" | sed -nE 's/^(InstanceId.*|ResourceId.*|Tag\..*Key)=//p') $hosts >>calls"#
    )
}

#[derive(Debug)]
pub struct Call {
    pub action: String,
    pub at: f64,
    /// The instances and tags that it names. For a termination, also the hosts that the scheduler then had.
    pub words: Vec<String>,
}

impl Call {
    pub fn names(&self, word: &str) -> bool {
        self.words.iter().any(|it| it == word)
    }
}

/// One start of a task, such as `j7.1`.
#[derive(Debug)]
pub struct Attempt {
    pub task: String,
    pub job_id: String,
    pub hosts: Vec<String>,
    pub start: f64,
    pub end: Option<f64>,
}

/// A line of the scheduler's accounting.
#[derive(Debug)]
pub struct Ending {
    pub task: String,
    pub job_id: String,
    pub at: f64,
    pub succeeded: bool,
    pub hosts: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Incident {
    pub kind: Trouble,
    /// A host, a job's name, or nothing.
    pub target: String,
    pub from: f64,
    pub to: f64,
}

/// A kill of `slurmctld`, which saves its state every five seconds and loses the rest.
#[derive(Debug)]
pub struct StateLoss {
    pub jobs_saved: f64,
    pub outage: Range<f64>,
}

/// Slots that Grid Engine holds for a job which it is still sending. If the host reboots or qmaster is killed
/// meanwhile, that takes minutes.
#[derive(Debug)]
pub struct Transfer {
    /// The job's number, and when it was dispatched.
    pub dispatch: String,
    pub host: String,
    pub slots: u32,
    pub seen: Range<f64>,
}

#[derive(Debug, Default)]
pub struct Records {
    pub is_grid_engine: bool,
    pub state_losses: Vec<StateLoss>,
    pub transfers: Vec<Transfer>,
    pub interval: f64,
    pub jobs: BTreeMap<String, (f64, Job)>,
    pub incidents: Vec<Incident>,
    /// Each time at which the daemon had read both the scheduler and the cloud.
    pub ticks: Vec<f64>,
    pub ended: f64,
    pub instances: Vec<Instance>,
    /// Instances that are not gridtide's.
    pub strangers: Vec<Instance>,
    pub calls: Vec<Call>,
    pub attempts: Vec<Attempt>,
    pub endings: Vec<Ending>,
    /// When the daemon ended, and with which status.
    pub exits: Vec<(f64, u8)>,
    pub journal: Vec<Value>,
}

impl Records {
    /// Adds all that was written down elsewhere.
    pub fn collect(&mut self, lab: &Lab) {
        (self.strangers, self.instances) = lab.instances().into_iter().partition(|it| it.tags.contains_key("stranger"));
        let number = |text: &str| text.parse::<f64>().unwrap();
        let hosts = |names: &[&str]| names.iter().map(|name| short_name(name)).collect::<Vec<_>>();
        for row in rows(&lab.read("calls")) {
            self.calls.push(Call { action: row[0].into(), at: number(row[1]), words: hosts(&row[2..]) });
        }
        for row in rows(&lab.read("ledger")) {
            let (task, start) = (row[1].to_owned(), number(row[2]));
            match self.attempts.iter_mut().find(|it| it.task == task && it.start == start) {
                Some(attempt) => attempt.end = Some(number(row[3])),
                None => self.attempts.push(Attempt {
                    task,
                    job_id: row[3].into(),
                    hosts: hosts(&row[4..]),
                    start,
                    end: None,
                }),
            }
        }
        for row in rows(&lab.run(lab.scheduler.accounting())) {
            let (task, succeeded) = (row[0].into(), row[2] == "1");
            self.endings.push(Ending {
                task,
                job_id: row[3].into(),
                at: number(row[1]),
                succeeded,
                hosts: hosts(&row[4..]),
            });
        }
        self.exits = rows(&lab.read("exits")).map(|row| (number(row[0]), row[1].parse().unwrap())).collect();
        self.journal = lab.read("state/journal.jsonl").lines().flat_map(serde_json::from_str).collect();
    }

    /// Takes the output of [`TRANSFERS`](super::commands::TRANSFERS).
    pub fn note_transfers(&mut self, listing: &str, at: f64) {
        for row in rows(listing) {
            let (dispatch, host, slots) = (row[0].to_owned(), short_name(row[1]), row[2].parse().unwrap());
            match self.transfers.iter_mut().find(|it| it.dispatch == dispatch && it.host == host) {
                Some(transfer) => transfer.seen.end = at,
                None => self.transfers.push(Transfer { dispatch, host, slots, seen: at..at }),
            }
        }
    }

    pub fn job_of(&self, task: &str) -> &Job {
        &self.jobs[task.split('.').next().unwrap()].1
    }

    pub fn incidents(&self, kind: Trouble) -> impl Iterator<Item = &Incident> {
        self.incidents.iter().filter(move |incident| incident.kind == kind)
    }

    pub fn outages(&self) -> impl Iterator<Item = &Incident> {
        self.incidents(Trouble::RestartMaster).chain(self.incidents(Trouble::KillMaster))
    }

    /// Whether the master may have forgotten anything that happened then, such as a node's arrival. The margin is
    /// for a busy machine.
    pub fn maybe_forgotten(&self, at: f64) -> bool {
        self.state_losses.iter().any(|loss| (loss.outage.start - 8.0..loss.outage.end).contains(&at))
    }

    /// It began after the last save of the jobs, which on a busy disk can be longer ago than that margin.
    pub fn start_was_lost(&self, attempt: &Attempt) -> bool {
        self.state_losses.iter().any(|loss| (loss.jobs_saved..loss.outage.start).contains(&attempt.start))
    }

    pub fn start_maybe_forgotten(&self, attempt: &Attempt) -> bool {
        self.maybe_forgotten(attempt.start) || self.start_was_lost(attempt)
    }

    /// A killed `slurmctld` gives the ids of the jobs that it has forgotten to later ones. If such a job ended during
    /// the outage, its `slurmd` is never told, and refuses the next job with that id however much later it comes.
    pub fn met_duplicate_id(&self, ending: &Ending) -> bool {
        let mut others = self.attempts.iter().filter(|it| it.job_id == ending.job_id && it.task != ending.task);
        others.any(|it| ending.hosts.contains(&it.hosts[0]) && self.start_maybe_forgotten(it))
    }
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect())
}
