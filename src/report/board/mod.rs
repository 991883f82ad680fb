//! What a running controller shows of itself: its health, its metrics and its status page.

mod background;
mod concerns;
mod folding;
mod metrics;
mod names;
mod pages;
mod records;
#[cfg(test)]
mod tests;
mod trend;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::concerns::Concern;
use self::names::UserNames;
use self::pages::Readings;
pub use self::pages::{Page, Route, SCRIPT};
pub use self::records::Records;
use self::trend::{Sample, Trend};
use super::plan::age;
use crate::config::Config;
use crate::control::{Controller, Fate, LastTick, Tick};
use crate::model::{Memory, Plan, Reason, Span, SpendReport, Time};
use crate::plan::remembered_spend;

/// One or two failed ticks are everyday life, as when the scheduler restarts.
const FAILURES_TOLERATED: u32 = 2;
/// A tick that is still working may meet several time-outs, one after another.
const TIMEOUTS_TOLERATED: u32 = 5;

/// A copy is cheap, so each request works on its own and holds up no tick.
#[derive(Clone)]
pub struct Board {
    config: Arc<Config>,
    /// Shown beside the cluster's name, for what is not the real thing.
    caveat: Option<&'static str>,
    /// The last that could see.
    last_tick: Option<Arc<LastTick>>,
    failed_actions: Vec<Concern>,
    /// What an earlier process knew, until this one has a tick of its own.
    inherited: Option<Arc<Memory>>,
    failure: Option<Failure>,
    /// When the last tick ended, by a clock that is never set.
    heard: Instant,
    took: Duration,
    counts: Counts,
    trend: Arc<Trend>,
    names: UserNames,
    records: Records,
    readings: Readings,
}

#[derive(Clone)]
struct Failure {
    since: Time,
    latest: Time,
    ticks: u32,
    error: String,
}

#[derive(Clone, Default)]
struct Counts {
    ticks: u64,
    failed_ticks: u64,
    /// By action, reason and outcome.
    actions: BTreeMap<[&'static str; 3], u64>,
    /// In the last tick that could see.
    failed_actions: usize,
}

impl Board {
    pub fn new(config: Arc<Config>, caveat: Option<&'static str>, records: Records) -> Self {
        Self {
            config,
            caveat,
            last_tick: None,
            failed_actions: Vec::new(),
            inherited: None,
            failure: None,
            heard: Instant::now(),
            took: Duration::ZERO,
            counts: Counts::default(),
            trend: Arc::default(),
            names: UserNames::default(),
            records,
            readings: Readings::default(),
        }
    }

    pub fn tick(&mut self, tick @ Tick { plan, outcomes, .. }: &Tick, kept: Arc<LastTick>, took: Duration) {
        (self.heard, self.took, self.config) = (Instant::now(), took, kept.config.clone());
        (self.failure, self.inherited) = (None, None);
        self.counts.ticks += 1;
        self.counts.failed_actions = outcomes.iter().filter(|it| matches!(it.result, Fate::Failed { .. })).count();
        for outcome in outcomes {
            let kind = [outcome.step.action.name(), outcome.step.reason.code(), (&outcome.result).into()];
            *self.counts.actions.entry(kind).or_default() += 1;
        }
        self.failed_actions = concerns::of_outcomes(outcomes);
        self.names.learn(&kept.config, &kept.memory, Some(&kept.snapshot));
        self.records.note(tick, &kept.memory);
        Arc::make_mut(&mut self.trend).record(plan.at, Some(Sample::of(plan)));
        self.last_tick = Some(kept);
    }

    pub fn failure(&mut self, controller: &Controller, at: Time, error: &anyhow::Error, took: Duration) {
        (self.heard, self.took, self.config) = (Instant::now(), took, controller.config().clone());
        self.counts.failed_ticks += 1;
        let (since, ticks) = self.failure.as_ref().map_or((at, 0), |failure| (failure.since, failure.ticks));
        self.failure = Some(Failure { since, latest: at, ticks: ticks.saturating_add(1), error: format!("{error:#}") });
        if self.memory().is_none() && controller.last_tick().is_some() {
            self.inherited = Some(Arc::new(controller.memory().clone()));
        }
        self.names.learn(&self.config, controller.memory(), None);
        Arc::make_mut(&mut self.trend).record(at, None);
    }

    fn plan(&self) -> Option<&Plan> {
        self.last_tick.as_ref().map(|tick| &tick.plan)
    }

    fn memory(&self) -> Option<&Memory> {
        self.last_tick.as_ref().map(|tick| &tick.memory).or(self.inherited.as_deref())
    }

    /// In any process.
    fn last_success(&self) -> Option<Time> {
        self.memory()?.last_tick
    }

    /// The time that the page's figures are for.
    fn now(&self) -> Time {
        self.plan().map(|plan| plan.at).or(self.failure.as_ref().map(|it| it.latest)).unwrap_or_default()
    }

    fn spend(&self) -> Option<SpendReport> {
        self.plan().map(|plan| plan.spend).or_else(|| remembered_spend(&self.config, self.memory()?, self.now()))
    }

    /// Why the controller is not doing its work, if it is not.
    pub fn why_unhealthy(&self) -> Option<String> {
        let why_unhealthy = self.why_unhealthy_after(Span::from_seconds(self.heard.elapsed().as_secs_f64()))?;
        Some(self.names.text(&why_unhealthy).into())
    }

    fn why_unhealthy_after(&self, silence: Span) -> Option<String> {
        let Config { interval, scheduler, cloud, .. } = &*self.config;
        if silence
            > *interval + ((scheduler.timeout + cloud.timeout) * TIMEOUTS_TOLERATED).max(self.config.tick_budget() * 3)
        {
            return Some(format!("no tick has ended for {}", age(silence)));
        }
        if let Some(Failure { since, ticks, error, .. }) =
            self.failure.as_ref().filter(|it| it.ticks > FAILURES_TOLERATED)
        {
            return Some(format!("all {ticks} ticks since {since} have failed: {error}"));
        }
        let mut alerts = self.plan().into_iter().flat_map(|plan| &plan.alerts);
        alerts.find(|alert| matches!(alert, Reason::StateNotSaved { .. })).map(Reason::to_string)
    }
}
