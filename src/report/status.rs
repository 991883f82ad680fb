//! How the cluster stands.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::Serialize;

use super::plan::{self, age};
use super::text::{clause, count, section, table};
use crate::config::{Budget, Config};
use crate::model::{Money, Name, OperatorAction, OperatorRequest, Plan, Privacy, Span, Time, told};
use crate::plan::{CostSwitch, Planned};

#[derive(Serialize)]
pub struct StatusReport<'a> {
    cluster: &'a Name,
    /// Of the acting controller.
    last_tick: Option<Time>,
    budget: &'a Budget,
    #[serde(rename = "wishes")]
    operator_requests: &'a [OperatorRequest],
    cost_rules_off: Vec<RuleOff<'a>>,
    #[serde(flatten)]
    plan: &'a Plan,
    #[serde(skip)]
    why_unpriced: String,
    /// After this long without a tick, nothing is likely to be running.
    #[serde(skip)]
    longest_silence: Span,
    /// For an ordinary user, what the scheduler hides.
    #[serde(skip)]
    hidden: Option<Privacy>,
}

#[derive(Serialize)]
struct RuleOff<'a> {
    #[serde(serialize_with = "told")]
    setting: CostSwitch,
    pools: Vec<&'a Name>,
}

fn rules_off(config: &Config) -> Vec<RuleOff<'_>> {
    let with_pools = |&setting: &CostSwitch| {
        let pools = config.pools.iter().filter(|pool| setting.is_set(config, pool));
        RuleOff { setting, pools: pools.map(|pool| &pool.name).collect() }
    };
    CostSwitch::ALL.iter().map(with_pools).filter(|rule| !rule.pools.is_empty()).collect()
}

impl Display for RuleOff<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let noun = if self.pools.len() == 1 { "pool" } else { "pools" };
        write!(f, "{noun} {}: {}", self.pools.iter().join(", "), self.setting)
    }
}

impl<'a> StatusReport<'a> {
    pub fn new(Planned { config, snapshot, plan, .. }: Planned<'a>, last_tick: Option<Time>) -> Self {
        Self {
            cluster: &config.cluster,
            last_tick,
            budget: &config.budget,
            operator_requests: &snapshot.operator_requests,
            cost_rules_off: rules_off(config),
            plan,
            why_unpriced: clause(snapshot.catalogue.prices.why_unpriced()),
            longest_silence: config.longest_silence(),
            hidden: None,
        }
    }

    /// For a plan from which that has been taken out. The answer that it is part of says how old it is.
    pub fn hiding(self, hidden: Privacy) -> Self {
        Self { hidden: Some(hidden), ..self }
    }

    fn headline(&self) -> String {
        let (totals, hidden) = (&self.plan.totals, self.hidden.unwrap_or_default());
        let tasks = format!("{} running, {} waiting.", count(totals.running_tasks, "task"), totals.waiting_tasks);
        match (hidden.nodes, hidden.jobs) {
            (false, false) => plan::headline(self.plan),
            (false, true) => format!("{}; you have {tasks}", count(self.plan.nodes.len(), "node")),
            (true, true) => format!("you have {tasks}"),
            (true, false) => tasks,
        }
    }

    fn spend(&self) -> String {
        let (spend, budget) = (&self.plan.spend, self.budget);
        let money = |amount: f64| Money(amount, spend.currency);
        // Without prices every sum is 0, which is not what the nodes cost.
        let costing = |sum: f64, lacks_some: bool, limit: Option<f64>, period: &str| match (sum, lacks_some) {
            _ if !spend.priced => String::new(),
            (0.0, true) => ", at a cost that is not known".into(),
            _ => {
                let of = limit.map(|limit| format!(" of {}", money(limit))).unwrap_or_default();
                format!(", costing {}{:.2}{of}{period}", if lacks_some { "at least " } else { "" }, money(sum))
            }
        };
        let mut text = format!(
            "Running now: {}{}{}. This month: {:.1} core-hours{}{}.",
            count(spend.cores, "core"),
            budget.max_cores.map(|limit| format!(" of {limit}")).unwrap_or_default(),
            costing(spend.per_hour, spend.unpriced_nodes > 0, budget.per_hour, " an hour"),
            spend.core_hours_this_month,
            costing(spend.this_month, spend.unpriced_core_hours_this_month > 0.0, budget.per_month, ""),
            if spend.has_gap { ", and perhaps more, because the state was lost or the clock was wrong" } else { "" },
        );
        if spend.volumes_this_month > 0.0 {
            let hourly = spend.volumes_per_hour.map(|it| format!("{:.3} an hour and ", money(it))).unwrap_or_default();
            let counted = if budget.count_volumes { ", which the budget counts too" } else { "" };
            text += &format!("\nRoot volumes add {hourly}{:.2} this month{counted}.", money(spend.volumes_this_month));
        }
        if spend.priced && spend.unpriced_nodes > 0 {
            text += &format!("\nNo price is known for {}: {}.", count(spend.unpriced_nodes, "node"), self.why_unpriced);
        } else if spend.priced && spend.unpriced_core_hours_this_month > 0.0 {
            let hours = spend.unpriced_core_hours_this_month;
            text += &format!("\nNo price was known for {hours:.1} of this month's core-hours.");
        }
        text
    }
}

fn requested_nodes(request: &OperatorRequest) -> Option<String> {
    matches!(request.kind, OperatorAction::Launch { .. })
        .then(|| format!("{}, by {}", request.kind, request.signature()))
}

pub(super) fn pause(request: &OperatorRequest) -> Option<String> {
    let (what, pool) = match &request.kind {
        OperatorAction::PauseLaunches { pool } => ("launches", pool),
        OperatorAction::PauseRemovals { pool } => ("removals", pool),
        _ => return None,
    };
    let pools = pool.as_ref().map_or("all pools".into(), |pool| format!("pool {pool}"));
    Some(format!("{what} in {pools}, since {}, by {}", request.at, request.signature()))
}

impl Display for StatusReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan = self.plan;
        writeln!(f, "Cluster {}: {}\n{}", self.cluster, self.headline(), self.spend())?;
        if let Some(forecast) = plan.spend.forecast.filter(|forecast| *forecast > 0.0) {
            writeln!(f, "The whole month is on course to cost {:.2}.", Money(forecast, plan.spend.currency))?;
        }
        match self.last_tick {
            _ if self.hidden.is_some() => {}
            Some(at) if plan.at - at > self.longest_silence => writeln!(
                f,
                "The last tick was {} ago. Nothing scales unless `gridtide run` is running.",
                age(plan.at - at)
            )?,
            Some(at) => writeln!(f, "The last tick was {} ago.", age(plan.at - at))?,
            None => writeln!(f, "gridtide has not run yet. Start it with `gridtide run`.")?,
        }
        plan::alerts(f, plan)?;
        section(f, "Requested with `gridtide launch`:", self.operator_requests.iter().filter_map(requested_nodes))?;
        section(f, "Paused:", self.operator_requests.iter().filter_map(pause))?;
        let pools = plan.pools.iter().map(|pool| {
            let [nodes, min, max] = [pool.nodes, pool.min_nodes, pool.max_nodes].map(|nodes| nodes.to_string());
            [pool.name.to_string(), nodes, min, max, age(Span::from_seconds(pool.boot_time_s)), pool.launches()]
        });
        table(f, ["POOL", "NODES", "MIN", "MAX", "BOOT TIME", "LAUNCHES"], pools)?;
        section(f, "Budgets:", &plan.budgets)?;
        plan::nodes(f, plan)?;
        plan::waiting(f, plan)?;
        section(f, "Cost rules that your settings turn off:", &self.cost_rules_off)
    }
}
