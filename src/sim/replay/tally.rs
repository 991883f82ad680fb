//! Adding up a replay's bill, one machine at a time.

use serde::Serialize;

use super::Stage;
use crate::config::Billing;
use crate::model::{Shape, Time};
use crate::plan::VOLUME_IN_CORES;
use crate::sim::machines::Machine;

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Waste {
    pub boot: f64,
    /// Nodes without any job, and what is billed beyond a node's end.
    pub idle: f64,
    pub partly_empty: f64,
    /// The volumes of stopped instances.
    pub standby: f64,
    /// Those of running ones, if they are billed.
    pub volumes: f64,
}

/// Of machines that were launched and ended together.
pub struct Life<'s> {
    pub shape: &'s Shape,
    pub from: Time,
    pub to: Time,
    pub count: u32,
}

pub struct Tally<'s> {
    stage: &'s Stage,
    pub bill: f64,
    pub work: f64,
    pub waste: Waste,
    /// Launches and starts.
    pub runs: usize,
    pub lives: Vec<Life<'s>>,
}

impl<'s> Tally<'s> {
    pub fn new(stage: &'s Stage) -> Self {
        Self { stage, bill: 0.0, work: 0.0, waste: Waste::default(), runs: 0, lives: Vec::new() }
    }

    pub fn add(&mut self, machine: &Machine, now: Time) {
        self.runs += 1;
        let (stage, instance) = (self.stage, &machine.instance);
        let is_its = |it: &&Shape| it.pool == instance.tags.pool && it.instance_type == instance.instance_type;
        let Some(shape) = stage.shapes.iter().find(is_its) else { return };
        let (from, to) = (instance.launched, machine.ended.unwrap_or(now));
        match self.lives.last_mut() {
            Some(last) if (last.from, last.to) == (from, to) && is_its(&last.shape) => last.count += 1,
            _ => self.lives.push(Life { shape, from, to, count: 1 }),
        }

        let price = shape.price.filter(|_| stage.is_priced()).unwrap_or(shape.hardware.vcpus.into());
        let launched = from + machine.held_back;
        let billing = stage.config.pool(&shape.pool).map_or(Billing::PerSecond, |pool| pool.billing);
        let billed = billing.billed(to - launched);
        let boot = to.min(machine.ready) - launched;
        let worked = machine.slot_seconds / 3600.0 / f64::from(shape.slots);
        let volume = volume_price(stage, shape, price);
        let standby = volume * machine.stopped_for(now).as_hours();
        let volumes = if stage.conditions.volumes { volume * (to - launched).as_hours() } else { 0.0 };
        self.bill += price * billed.as_hours() + standby + volumes;
        self.work += price * worked;
        self.waste.standby += standby;
        self.waste.volumes += volumes;
        self.waste.boot += price * boot.as_hours();
        self.waste.idle += price * (billed.as_hours() - (boot + machine.occupied).as_hours());
        self.waste.partly_empty += price * (machine.occupied.as_hours() - worked);
    }
}

/// For an hour. `price` is the shape's own, in the same unit.
fn volume_price(stage: &Stage, shape: &Shape, price: f64) -> f64 {
    let listed = shape.volume_price.filter(|_| stage.is_priced());
    listed.unwrap_or(VOLUME_IN_CORES * price / f64::from(shape.hardware.vcpus))
}
