//! A cluster that always has all the nodes that the limits allow.

use anyhow::Result;

use super::yard::Yard;
use crate::model::{Span, Time};
use crate::sim::Sim;
use crate::sim::replay::{Rule, Stage};

pub struct Fixed<'s>(Yard<'s>);

impl<'s> Fixed<'s> {
    pub fn new(stage: &'s Stage) -> Self {
        Self(Yard::new(stage))
    }
}

impl Rule for Fixed<'_> {
    fn interval(&self) -> Span {
        Span::minutes(1)
    }

    fn act(&mut self, sim: &Sim) -> Result<Option<Time>> {
        let (yard, world) = (&mut self.0, &mut *sim.world());
        if yard.nodes.is_empty() {
            // It was there before the trace began.
            world.setup.boot_time = Span::ZERO;
            // The pools take turns, since they may share a budget.
            let largest = yard.largest_of_pools();
            while largest.iter().map(|&shape| yard.launch(world, shape, 1)).sum::<u32>() > 0 {}
            (0..yard.stage.shapes.len()).rev().for_each(|shape| _ = yard.launch(world, shape, u32::MAX));
        }
        Ok(None)
    }
}
