//! The tick: observe, plan, apply. It reports what it did, and renders nothing.

mod apply;
pub mod check;
mod clock;
mod daemon;
mod early_ticks;
mod event_delivery;
mod events;
mod files;
mod heartbeat;
mod last_tick;
mod ledger_files;
mod lock_guard;
mod markets;
mod notices;
mod observe;
mod preview;
mod save_error;
mod saved;
mod shapes;
mod site;
#[cfg(test)]
mod upgrade_tests;
mod versioned;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

pub use clock::SystemClock;
pub use daemon::{Daemon, Request};
pub use early_ticks::EarlyTicks;
pub use event_delivery::{Event, Recipient};
pub use files::{Entry, FileStore};
pub use last_tick::LastTick;
pub use lock_guard::LockGuarded;
pub use preview::Preview;
pub use site::HeadHooks;

use self::shapes::Shapes;
use crate::cloud::Cloud;
use crate::config::{Config, SiteCommand};
use crate::model::{
    Goal, Hook, HookNode, Instance, InstanceId, LedgerPage, Memory, Name, OperatorRequest, Plan, Privacy, Reason,
    Snapshot, Span, Step, Time, told,
};
use crate::plan;
use crate::scheduler::Scheduler;

/// Where the state, the operator requests and the journal are kept.
pub trait Store {
    /// `None` if there is no usable state. With `acting`, a damaged one is set aside.
    fn load(&mut self, acting: bool) -> Result<Option<Memory>>;
    fn save(&mut self, memory: &Memory) -> Result<()>;
    /// Why the state cannot be saved, as far as that is known without trying.
    fn save_error(&mut self) -> Option<String> {
        None
    }
    /// Keeps from other users what the scheduler does.
    fn keep_to(&mut self, _privacy: Privacy) -> Result<()> {
        Ok(())
    }
    /// Removes the state and the operator requests.
    fn clear(&mut self) -> Result<()>;
    /// Whether another directory holds the state of this installation.
    fn also_kept_in(&mut self, directory: &Path, installation: &Name) -> Result<bool>;
    fn operator_requests(&mut self) -> Result<Vec<OperatorRequest>>;
    fn forget(&mut self, request: &OperatorRequest) -> Result<()>;
    /// Notes actions that are about to begin, for [`journal_interrupted`](Self::journal_interrupted).
    fn intend(&mut self, at: Time, intents: &[Intent<'_>]) -> Result<()>;
    /// Each has been journalled or deferred.
    fn clear_intents(&mut self) -> Result<()>;
    /// Journals what a killed process had begun and not journalled, with those of `instances` that it launched.
    fn journal_interrupted(&mut self, instances: &[Instance]) -> Result<()>;
    fn journal(&mut self, at: Time, outcomes: &[Outcome]) -> Result<()>;
    fn save_console(&mut self, instance: &InstanceId, text: &str) -> Result<()>;
    /// A simulation needs no ledger.
    fn add_to_ledger(&mut self, _page: &LedgerPage, _days_kept: u32) -> Result<()> {
        Ok(())
    }
}

/// The head node's names, and the site's own commands.
pub trait SiteHooks {
    /// Makes gridtide's block of the hosts file hold exactly these lines.
    fn publish_names(&mut self, file: &Path, lines: &[String]) -> Result<()>;
    /// Replaces `heartbeat_file`. A simulation's nodes have no timer to read it.
    fn publish_heartbeat(&mut self, _file: &Path, _text: &str) -> Result<()> {
        Ok(())
    }
    /// Looks up the nodes' names on the head. It stops as [`run`](Self::run) does.
    fn resolve(&mut self, nodes: &[&HookNode], time: Span) -> Vec<Result<()>>;
    /// Runs the command for the nodes in order, `at_once` side by side. After the first, none starts once `time` is
    /// up or one has failed with [`TimedOut`](crate::head::TimedOut). Returns the results of those that started.
    fn run(&mut self, command: &SiteCommand, nodes: &[&HookNode], at_once: usize, time: Span) -> Vec<Result<()>>;
    /// As [`Head::limit_commands`](crate::head::Head::limit_commands), for the scheduler's commands.
    fn limit_commands(&mut self, _time: Option<Span>) {}
}

/// The time and chance, which a simulation replaces.
pub trait Clock {
    fn now(&self) -> Time;
    /// By a clock that never jumps. Only its differences mean anything.
    fn steady_time(&self) -> Time {
        self.now()
    }
    fn random(&mut self) -> u64;
}

/// Everything outside the controller.
pub struct Ports {
    pub scheduler: Box<dyn Scheduler>,
    pub cloud: Box<dyn Cloud>,
    pub store: Box<dyn Store>,
    pub site: Box<dyn SiteHooks>,
    pub clock: Box<dyn Clock>,
}

/// An action that is about to begin.
pub struct Intent<'a> {
    pub step: &'a Step,
    /// Of a new launch. Its instances' tokens begin with this.
    pub token: Option<&'a Name>,
}

impl Intent<'_> {
    pub fn interrupted(&self) -> Outcome {
        Outcome { step: self.step.clone(), result: Fate::Interrupted { token: self.token.cloned() } }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub step: Step,
    #[serde(flatten)]
    pub result: Fate,
}

impl Outcome {
    pub fn is_deferred(&self) -> bool {
        matches!(self.result, Fate::Deferred { .. })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fate {
    Done,
    Launched {
        instances: Vec<InstanceId>,
    },
    /// The check before destroying something found a reason not to.
    Stopped {
        #[serde(serialize_with = "told")]
        objection: Reason,
    },
    Failed {
        error: String,
    },
    /// It is left to a later tick, and is not journalled.
    Deferred {
        #[serde(serialize_with = "told")]
        cause: Reason,
    },
    /// Only in the journal: the process was killed before it knew the outcome.
    Interrupted {
        #[serde(skip_serializing_if = "Option::is_none")]
        token: Option<Name>,
    },
    /// It was a dry run.
    NotTried,
}

#[derive(Debug, Clone, Serialize)]
pub struct Tick {
    #[serde(flatten)]
    pub plan: Plan,
    pub outcomes: Vec<Outcome>,
    /// The alerts that the last tick did not have.
    #[serde(skip)]
    pub new_alerts: Vec<Reason>,
    #[serde(skip)]
    pub snapshot: Arc<Snapshot>,
}

impl Tick {
    pub fn failed(&self) -> bool {
        self.outcomes.iter().any(|outcome| matches!(outcome.result, Fate::Failed { .. }))
            || self.plan.alerts.iter().any(|alert| matches!(alert, Reason::StateNotSaved { .. }))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The caller holds the lock.
    Act,
    /// Nothing is changed anywhere. Timers run in this process alone.
    DryRun,
}

pub struct Controller {
    config: Arc<Config>,
    ports: Ports,
    mode: Mode,
    goal: Goal,
    memory: Memory,
    loaded: bool,
    has_acted: bool,
    /// By what could not be written: the error that has been logged.
    write_errors: BTreeMap<&'static str, String>,
    shapes: Option<Shapes>,
    notices: notices::NoticeWatch,
    /// The last that was written, and when.
    heartbeat: Option<(Time, plan::Heartbeat)>,
}

impl Controller {
    pub fn new(config: Arc<Config>, ports: Ports, mode: Mode) -> Self {
        Self {
            config,
            ports,
            mode,
            goal: Goal::Serve,
            memory: Memory::default(),
            loaded: false,
            has_acted: false,
            write_errors: BTreeMap::new(),
            shapes: None,
            notices: notices::NoticeWatch::default(),
            heartbeat: None,
        }
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The last that could see, whichever process did it.
    pub fn last_tick(&self) -> Option<Time> {
        self.memory.last_tick
    }

    pub fn aim_for(&mut self, goal: Goal) {
        self.goal = goal;
    }

    /// Carries on with a new configuration, keeping what has been remembered.
    pub fn reconfigure(&mut self, config: Arc<Config>, ports: Ports) {
        (self.config, self.ports, self.shapes) = (config, ports, None);
        plan::forget_changed_pools(&self.config, &mut self.memory, self.ports.clock.now());
    }

    /// A tick that cannot see does nothing, and is an error. A failed action is only an outcome.
    pub fn tick(&mut self) -> Result<Tick> {
        let snapshot = self.observe().inspect_err(|_| self.note_failed_read())?;
        if self.mode == Mode::Act {
            let restricted = self.ports.store.keep_to(snapshot.cluster.privacy);
            self.log_once("modes", restricted);
        }
        if self.mode == Mode::Act && self.memory.unsaved.is_none() {
            self.write_ledger();
        }
        let gap = self.memory.last_tick.map_or(Span::ZERO, |last| snapshot.now - last);
        let mut plan = plan::plan(&self.config, &snapshot, &mut self.memory);
        if self.mode == Mode::Act && !std::mem::replace(&mut self.has_acted, true) {
            let written = self.ports.store.journal_interrupted(&snapshot.instances);
            self.log_once("journal", written);
        }
        let outcomes = match self.mode {
            Mode::Act => self.apply(&snapshot, &plan),
            Mode::DryRun => {
                plan.actions.iter().map(|step| Outcome { step: step.clone(), result: Fate::NotTried }).collect()
            }
        };
        let mut new_alerts = self.announce(&plan.alerts);
        if self.mode == Mode::Act {
            self.save();
            self.write_heartbeat(&snapshot, &plan, gap);
        }
        if let Some(alert) = self.memory.unsaved.clone().map(|error| Reason::StateNotSaved { error })
            && self.memory.announced.insert(alert.topic())
        {
            new_alerts.push(alert.clone());
            plan.alerts.push(alert);
        }
        self.watch_for_notices(Some(&plan));
        Ok(Tick { plan, outcomes, new_alerts, snapshot: Arc::new(snapshot) })
    }

    /// Writes the pages that earlier ticks have saved in the state. One that fails stays there.
    fn write_ledger(&mut self) {
        let (mut written, Ports { store, .. }) = (Ok(()), &mut self.ports);
        self.memory.ledger.unwritten.retain(|page| {
            if written.is_ok() {
                written = store.add_to_ledger(page, self.config.ledger_days);
            }
            written.is_err()
        });
        self.log_once("ledger", written);
    }

    fn note_failed_read(&mut self) {
        self.watch_for_notices(None);
        self.memory.last_failed_read = Some(self.ports.clock.now());
        if self.loaded && self.memory.installation.is_some() && self.mode == Mode::Act {
            self.save();
        }
    }

    /// A failure becomes an alert, and stops launches.
    fn save(&mut self) {
        self.memory.unsaved = self.ports.store.save(&self.memory).err().map(|error| format!("{error:#}"));
    }

    /// A write that fails in every tick, as on a full disk, is logged once.
    fn log_once(&mut self, what: &'static str, written: Result<()>) {
        let Err(error) = written else { return drop(self.write_errors.remove(what)) };
        let error = format!("{error:#}");
        if self.write_errors.insert(what, error.clone()).as_ref() != Some(&error) {
            tracing::error!("{error}");
        }
    }

    fn announce(&mut self, alerts: &[Reason]) -> Vec<Reason> {
        let known = std::mem::replace(&mut self.memory.announced, alerts.iter().map(Reason::topic).collect());
        alerts.iter().filter(|alert| !known.contains(&alert.topic())).cloned().collect()
    }

    /// Whether no instance is left, and none can still turn up.
    pub fn is_empty(&self, plan: &Plan) -> bool {
        let acting = &self.memory.acting;
        plan.nodes.is_empty()
            && (acting.after_remove_due.is_empty() || acting.hangs(Hook::AfterRemove))
            && self.memory.inventory.launches.is_empty()
            && self.memory.inventory.launch_wait == Span::ZERO
    }

    /// Takes gridtide's own objects out of the scheduler, once no node is left.
    pub fn uninstall(&mut self) -> Result<()> {
        // Were this cut short, a state that still expected the scheduler's mark would refuse to go on.
        self.memory.mark_seen = false;
        self.ports.store.save(&self.memory)?;
        self.ports.scheduler.tear_down()?;
        if let Some(file) = &self.config.scheduler.hosts_file {
            self.ports.site.publish_names(file, &[])?;
        }
        for page in self.memory.ledger.pending_pages() {
            self.ports.store.add_to_ledger(&page, self.config.ledger_days)?;
        }
        self.ports.store.clear()
    }
}
