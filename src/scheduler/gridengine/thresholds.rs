//! What a queue's load thresholds make of a new, idle node.

use super::blueprint::Blueprint;
use super::complexes::Complex;
use super::layout::{Member, Queue};
use super::object::assignments;
use super::settings::Settings;
use crate::model::Relation;

pub struct IdleNode<'a> {
    pub settings: &'a Settings,
    pub member: &'a Member,
    pub blueprint: &'a Blueprint,
}

struct Threshold<'a> {
    complex: &'a Complex,
    load: f64,
    limit: f64,
}

impl IdleNode<'_> {
    /// Whether it is past a threshold with no job at all, as a small node is past `mem_free=16G`.
    pub fn is_in_alarm(&self, queue: &Queue) -> bool {
        let mut all = ["load_thresholds", "suspend_thresholds"].into_iter().flat_map(|it| self.thresholds(queue, it));
        all.any(|it| it.complex.resource.relation.holds(it.load, it.limit))
    }

    /// The scheduler adds `job_load_adjustments` for each slot that it fills, and stops at the threshold.
    pub fn most_slots_at_once(&self, queue: &Queue) -> u32 {
        let slots = |Threshold { complex, load, limit }: Threshold<'_>| {
            let mut adjustments = assignments(&self.settings.load_adjustments);
            let (_, each) = adjustments.find(|(name, _)| *name == complex.name() && !complex.is_consumable())?;
            let processors = if complex.name().starts_with("np_") { self.load("num_proc")? } else { 1.0 };
            let each = Some(complex.amount(each)? / processors).filter(|each| *each > 0.0)?;
            let room = match complex.resource.relation {
                Relation::AtLeast | Relation::Above => limit - load,
                Relation::AtMost | Relation::Below => load - limit,
                Relation::Equal | Relation::Unequal => return None,
            };
            Some(((room / each) as u32).saturating_add(1))
        };
        self.thresholds(queue, "load_thresholds").filter_map(slots).min().unwrap_or(u32::MAX)
    }

    /// Leaves out those that only a load sensor of the site's could answer.
    fn thresholds(&self, queue: &Queue, attribute: &str) -> impl Iterator<Item = Threshold<'_>> {
        assignments(queue.value(attribute, self.member)).filter_map(|(name, limit)| {
            let complex = self.settings.complexes.find(name)?;
            Some(Threshold { complex, load: self.load(complex.name())?, limit: complex.amount(limit)? })
        })
    }

    fn load(&self, name: &str) -> Option<f64> {
        match name.trim_start_matches("np_") {
            "load_avg" | "load_short" | "load_medium" | "load_long" => Some(0.0),
            _ => self.blueprint.amount(self.settings.complexes.find(name)?.id),
        }
    }
}
