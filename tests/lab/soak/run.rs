//! Lives through the week on a lab, as its users and its administrator.

use std::collections::VecDeque;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::commands::{Change, TRANSFERS};
use super::records::{Incident, Records, StateLoss};
use super::verdict::{Breach, Promise};
use super::week::{Event, Job, Size, Trouble};
use crate::harness::{Lab, Node, stdout_of};

const GRIDTIDE: &str = "./gridtide -c gridtide.yaml";
/// Seconds by which each job that ran before it has ended, or is a ghost.
const AFTER_A_REBOOT: f64 = 90.0;

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

pub struct Run<'lab> {
    lab: &'lab Lab,
    pub records: Records,
    /// Those that show only at the time.
    pub breaches: Vec<Breach>,
    /// Each with its place in the records' incidents, whose `to` is when it is due.
    standing: Vec<(usize, Change)>,
    /// When, and the command. A killed master may need them again.
    undone: Vec<(f64, String)>,
}

impl<'lab> Run<'lab> {
    pub fn new(lab: &'lab Lab, records: Records) -> Self {
        Self { lab, records, breaches: Vec::new(), standing: Vec::new(), undone: Vec::new() }
    }

    /// Trouble that finds no node or job to strike is tried again, until the week is over.
    pub fn live_through(&mut self, events: Vec<(f64, Event)>, length: f64) {
        let (start, mut events) = (now(), VecDeque::from(events));
        self.records.ticks.push(start);
        while let Some((due, event)) = events.pop_front() {
            self.wait_until(|_| now() >= start + due, f64::INFINITY);
            let again = now() - start + 5.0;
            if !self.happen(&event) && again < length {
                events.insert(events.partition_point(|(at, _)| *at < again), (again, event));
            }
        }
    }

    /// After the week, the jobs must end and the cluster must return to zero, each within `patience`.
    pub fn settle(&mut self, patience: f64) {
        for incident in self.records.incidents.iter_mut().filter(|it| it.kind != Trouble::Reboot) {
            incident.to = incident.to.min(now());
        }
        // A killed qmaster forgets that a requeued task was released, however long ago.
        for (_, release) in self.undone.iter().filter(|(_, command)| command.starts_with("qrls")) {
            self.administer(release);
        }
        let is_empty = |lab: &Lab| {
            lab.try_run(lab.scheduler.release_failed_launches());
            lab.queue().is_empty()
        };
        if !self.wait_until(is_empty, patience) {
            self.breach(Promise::EveryJobEnds, format!("these are still queued: {:?}", self.lab.queue()));
        }
        // The cost policy would keep a node warm for a quarter of an hour after so busy a spell.
        self.lab.run(
            "sed -i 's/^scale_down:.*/scale_down: {idle_after: 5s}/' gridtide.yaml; kill -HUP $(<daemon.pid) || :",
        );
        let is_at_zero = |lab: &Lab| {
            lab.running_instances().iter().all(|it| it.tags.contains_key("stranger"))
                && lab.registered_hosts().is_empty()
        };
        if !self.wait_until(is_at_zero, patience) {
            self.breach(
                Promise::Converges,
                format!("not back at zero:\n{}", self.lab.run(&format!("{GRIDTIDE} status"))),
            );
        }
        self.records.ended = now();
    }

    /// For a cluster at zero whose daemon is stopped.
    pub fn offer_each_size(&mut self) {
        for size in [Size::OneHost(1), Size::OneHost(8), Size::WholeNode, Size::Parallel(12), Size::TwoWholeNodes] {
            let (name, user) = ("offered".into(), "alice");
            let job =
                Job { name, user, size, tasks: 1, throttle: None, seconds: 1, limit_minutes: None, rerunnable: false };
            self.submit(&job, None);
        }
    }

    /// It stays so until the week is over.
    pub fn drain_for_good(&mut self, host: &str) {
        assert!(self.change(Trouble::Drain, host, f64::INFINITY, self.lab.scheduler.drain(host)));
    }

    fn breach(&mut self, promise: Promise, text: String) {
        self.breaches.push((promise, format!("at {:.0}: {text}", now())));
    }

    fn wait_until(&mut self, holds: impl Fn(&Lab) -> bool, patience: f64) -> bool {
        let deadline = now() + patience;
        loop {
            self.look_after_things();
            if holds(self.lab) || now() > deadline {
                return now() <= deadline;
            }
            sleep(Duration::from_secs(2));
        }
    }

    fn look_after_things(&mut self) {
        let state: Value = serde_json::from_str(&self.lab.read("state/state.json")).unwrap_or_default();
        let tick = state["last_tick"].as_str().map(|time| time.parse::<DateTime<Utc>>().unwrap().timestamp() as f64);
        // The one that set the scheduler up came before the daemon's start.
        self.records.ticks.extend(tick.filter(|tick| self.records.ticks.last().is_some_and(|last| last < tick)));
        if !self.succeeds(self.lab.scheduler.master_runs()) {
            self.breach(Promise::MasterSurvives, format!("it has crashed:\n{}", self.lab.control("scheduler-state")));
            self.lab.control("master start");
        }
        if self.records.is_grid_engine {
            self.records.note_transfers(&self.lab.run(TRANSFERS), now());
        }
        let is_due = |(index, _): &mut (usize, Change)| self.records.incidents[*index].to <= now();
        for (index, change) in self.standing.extract_if(.., is_due).collect::<Vec<_>>() {
            self.undo(index, change);
        }
    }

    fn succeeds(&self, script: &str) -> bool {
        self.lab.try_run(script).status.success()
    }

    /// Runs it as the administrator, and keeps a log of that.
    fn administer(&self, script: &str) -> bool {
        self.succeeds(&format!("exec &>>log/administrator; PS4='+ $EPOCHSECONDS '; set -x; {script}"))
    }

    fn happen(&mut self, event: &Event) -> bool {
        match event {
            Event::Submit(chain) => {
                let mut last = None;
                for job in chain {
                    last = self.submit(job, last.as_deref());
                    self.records.jobs.extend(last.is_some().then(|| (job.name.clone(), (now(), job.clone()))));
                }
            }
            Event::Ask => self.ask_why(),
            Event::Trouble { kind, lasts, choice } => return self.strike(*kind, *lasts, *choice).unwrap_or(false),
        }
        true
    }

    fn submit(&mut self, job: &Job, after: Option<&str>) -> Option<String> {
        let command = self.lab.scheduler.submission(job, after);
        let output = self.lab.shell(job.user, &command).output().unwrap();
        if !output.status.success() {
            self.breach(Promise::QueueStaysOpen, format!("{command}: {}", String::from_utf8_lossy(&output.stderr)));
            return None;
        }
        Some(stdout_of(output).chars().take_while(char::is_ascii_digit).collect())
    }

    /// `None` if there is nothing to strike, and false if the scheduler refuses.
    fn strike(&mut self, kind: Trouble, lasts: f64, choice: usize) -> Option<bool> {
        let (scheduler, name) = (self.lab.scheduler, format!("r{}", self.records.incidents.len()));
        let (target, command) = match kind {
            Trouble::RestartMaster | Trouble::KillMaster => {
                self.outage(kind, lasts);
                return Some(true);
            }
            Trouble::ReserveNow | Trouble::ReserveLater => {
                let host = self.untroubled_host(choice)?;
                let reservation = scheduler.reservation(&name, &host, kind == Trouble::ReserveNow);
                return Some(self.change(kind, &host, lasts, reservation));
            }
            Trouble::MaintenanceNow | Trouble::MaintenanceNextMonth => {
                // A queue has one calendar.
                let window = scheduler.maintenance(&name, kind == Trouble::MaintenanceNow);
                return Some(!self.is_troubled("all") && self.change(kind, "all", lasts, window));
            }
            Trouble::Drain => {
                let host = self.untroubled_host(choice)?;
                return Some(self.change(kind, &host, lasts, scheduler.drain(&host)));
            }
            Trouble::Hold => {
                let (id, name) = self.job(scheduler.waiting_jobs(), choice)?;
                return Some(!self.is_troubled(&name) && self.change(kind, &name, lasts, scheduler.hold(&id)));
            }
            Trouble::Requeue => {
                let (id, name) = self.job(scheduler.running_jobs(), choice)?;
                (name, scheduler.requeue(&id))
            }
            Trouble::Reboot => {
                let host = self.untroubled_host(choice)?;
                return Some(self.change(kind, &host, AFTER_A_REBOOT, scheduler.reboot(&name, &host, choice >= 500)));
            }
            Trouble::Vanish => {
                let mut instances = self.lab.running_instances();
                instances.retain(|instance| !instance.tags.contains_key("stranger"));
                let instance = pick(instances, choice)?;
                (instance.host, format!("$LAB cloud end {}", instance.id))
            }
            Trouble::Reconfigure => (String::new(), scheduler.reconfiguration(choice)),
            Trouble::KillDaemon => (String::new(), "kill -KILL $(<daemon.pid)".into()),
            Trouble::KillDaemonInCall => (String::new(), format!("touch kill-at-{}", super::CALLS[choice % 3])),
        };
        let (from, done) = (now(), self.administer(&command));
        // A requeue can fail for some of an array's tasks, and still end the others.
        if done || kind == Trouble::Requeue {
            self.records.incidents.push(Incident { kind, target, from, to: from + lasts });
        }
        Some(done)
    }

    fn outage(&mut self, kind: Trouble, lasts: f64) {
        let asked = now();
        assert!(self.administer(if kind == Trouble::KillMaster { "$LAB master kill" } else { "$LAB master stop" }));
        // A stopping qmaster falls silent within seconds, and may take over a minute more to end.
        let from = now().min(asked + 10.0);
        sleep(Duration::from_secs_f64(lasts));
        let to = now();
        self.records.incidents.push(Incident { kind, target: String::new(), from, to });
        if kind == Trouble::KillMaster && !self.records.is_grid_engine {
            let jobs_saved = self.lab.run("stat -c %Y slurm/state/job_state").parse().unwrap();
            self.records.state_losses.push(StateLoss { jobs_saved, outage: from..to });
        }
        assert!(self.administer("$LAB master start"), "the master does not start again");
        for (_, command) in self.undone.iter().filter(|(at, _)| *at > from - 10.0 && self.records.maybe_forgotten(*at))
        {
            self.administer(command);
        }
    }

    fn change(&mut self, kind: Trouble, target: &str, lasts: f64, change: Change) -> bool {
        let made = self.administer(&change.make);
        if made {
            self.standing.push((self.records.incidents.len(), change));
            self.records.incidents.push(Incident { kind, target: target.into(), from: now(), to: now() + lasts });
        }
        made
    }

    fn undo(&mut self, index: usize, change: Change) {
        self.records.incidents[index].to = now();
        let Incident { target, from, .. } = &self.records.incidents[index];
        let vanished = self.records.incidents(Trouble::Vanish).any(|it| it.target == *target);
        if !(self.administer(&change.stands) || vanished || self.records.maybe_forgotten(*from)) {
            self.breach(Promise::OnlyItsOwn, format!("this was taken back: {}", change.make));
        }
        self.administer(&change.undo);
        self.undone.push((now(), change.undo));
    }

    fn is_troubled(&self, target: &str) -> bool {
        self.records.incidents.iter().any(|it| it.target == target && it.to > now() - 2.0)
    }

    fn untroubled_host(&self, choice: usize) -> Option<String> {
        let (mut hosts, running) = (self.lab.registered_hosts(), self.lab.running_hosts());
        hosts.retain(|host| running.contains(host) && !self.is_troubled(host));
        pick(hosts, choice)
    }

    /// An id and a name.
    fn job(&self, listing: &str, choice: usize) -> Option<(String, String)> {
        let listing = self.lab.run(listing);
        let (id, name) = pick(listing.lines().collect(), choice)?.split_once(' ')?;
        Some((id.into(), name.into()))
    }

    /// Of a job and of instances that were there both before and after the question.
    fn ask_why(&mut self) {
        let (lab, waiting) = (self.lab, self.lab.scheduler.waiting_jobs());
        let ask = |question: &str| {
            let output = lab.try_run(&format!("{GRIDTIDE} {question} --format json"));
            serde_json::from_slice::<Value>(&output.stdout).map_err(|_| String::from_utf8(output.stderr).unwrap())
        };
        if let Some(job @ (id, _)) = &self.job(waiting, 0) {
            let has_cause = |answer: &Value| {
                let cause = &answer["waiting"][0]["cause"];
                ["code", "message"].iter().all(|key| cause[key].as_str().is_some_and(|text| !text.is_empty()))
            };
            // Twice, because a job can start and be requeued between two listings.
            let answers = (0..2).map(|_| ask(&format!("explain {id}")));
            let unexplained: Vec<_> = answers
                .take_while(|answer| {
                    !answer.as_ref().is_ok_and(has_cause) && self.job(waiting, 0).as_ref() == Some(job)
                })
                .collect();
            if let [_, answer] = &unexplained[..] {
                self.breach(Promise::GivesReasons, format!("job {id} waits, but: {answer:?}"));
            }
        }
        let (before, answer) = (lab.running_instances(), ask("status"));
        let nodes = answer.as_ref().map(Node::all_in).unwrap_or_default();
        for instance in lab.running_instances().iter().filter(|it| before.iter().any(|old| old.id == it.id)) {
            let has_reason = nodes.iter().any(|node| node.instance == instance.id && !node.reasons.is_empty());
            if !has_reason && !instance.tags.contains_key("stranger") {
                self.breach(Promise::GivesReasons, format!("{} runs, but: {answer:?}", instance.host));
            }
        }
    }
}

fn pick<T>(list: Vec<T>, choice: usize) -> Option<T> {
    let index = choice.checked_rem(list.len())?;
    list.into_iter().nth(index)
}
