//! A plan, in words that a test can compare.

use std::collections::BTreeMap;
use std::ops::Deref;

use itertools::Itertools;

use super::*;

pub struct Outcome {
    pub plan: Plan,
    /// What the plan's verdicts point into.
    pub waiting: Vec<JobId>,
}

impl Deref for Outcome {
    type Target = Plan;
    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl Outcome {
    pub fn orders(&self) -> impl Iterator<Item = &Order> {
        self.actions.iter().filter_map(|step| if let Action::Launch(order) = &step.action { Some(order) } else { None })
    }

    /// Such as `2 m7i.xlarge, 1 r7i.4xlarge`, or `nothing`.
    pub fn bought(&self) -> String {
        let mut counts: BTreeMap<&Name, u32> = BTreeMap::new();
        self.orders().for_each(|order| *counts.entry(&order.instance_type).or_default() += order.count);
        if counts.is_empty() {
            return "nothing".into();
        }
        counts.iter().map(|(instance_type, count)| format!("{count} {instance_type}")).join(", ")
    }

    /// The names of its actions, in order.
    pub fn did(&self) -> Vec<&'static str> {
        self.actions.iter().map(|step| step.action.name()).collect()
    }

    pub fn alert_codes(&self) -> Vec<&'static str> {
        self.alerts.iter().map(Reason::code).collect()
    }

    fn portions(&self, job: JobId) -> impl Iterator<Item = (u32, &Cause)> {
        let own = self.verdicts.iter().filter(move |(index, ..)| self.waiting[*index] == job);
        own.map(|(_, tasks, cause)| (tasks, cause))
    }

    /// The code of a job's cause; or, for several, such as `2 fits_now, 3 limit`.
    pub fn why(&self, job: JobId) -> String {
        let mut counts: BTreeMap<&str, u32> = BTreeMap::new();
        self.portions(job).for_each(|(tasks, cause)| *counts.entry(cause.code()).or_default() += tasks);
        match counts.keys().exactly_one() {
            Ok(code) => code.to_string(),
            Err(_) => counts.iter().map(|(code, tasks)| format!("{tasks} {code}")).join(", "),
        }
    }

    /// The sentences of a job's causes.
    pub fn says(&self, job: JobId) -> String {
        self.portions(job).map(|(_, cause)| cause.to_string()).unique().join("; ")
    }

    /// The codes of why a node stays or goes.
    pub fn reasons(&self, host: &str) -> Vec<&'static str> {
        let node = self.nodes.iter().find(|node| node.host.as_deref() == Some(host)).expect("a node of the plan");
        node.reasons.iter().map(Reason::code).collect()
    }
}
