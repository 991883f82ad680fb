//! The world as a cloud shows it. Its listings are up to date.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Sim;
use super::machines::{Ender, KNOWN_AFTER_END};
use crate::cloud::{CallError, Cloud, Launch, LaunchError};
use crate::model::{Catalogue, Instance, InstanceId, Refusal, Tag, Tags};

impl Cloud for Sim {
    fn catalogue(&mut self) -> Result<Arc<Catalogue>> {
        Ok(self.world().catalogue.clone())
    }

    fn instances(&mut self) -> Result<Vec<Instance>> {
        let world = &mut *self.world();
        let horizon = world.now() - world.setup.listed_after_end;
        world.listed.retain(|&index| world.machines[index].gone.is_none_or(|gone| gone > horizon));
        Ok(world.listed.iter().map(|&index| world.machines[index].instance.clone()).collect())
    }

    fn look_up(&mut self, ids: &[InstanceId]) -> Result<Vec<Instance>> {
        let world = self.world();
        let machines = ids.iter().filter_map(|id| Some(&world.machines[world.machine_index(id)?]));
        let known = machines.filter(|machine| machine.gone.is_none_or(|gone| world.now() - gone < KNOWN_AFTER_END));
        Ok(known.map(|machine| machine.instance.clone()).collect())
    }

    fn launch(
        &mut self,
        Launch { token, installation, order, shape }: Launch<'_>,
    ) -> Result<Vec<InstanceId>, LaunchError> {
        let mut world = self.world();
        let earlier = world.launches.get(token).cloned().unwrap_or_default();
        let is_listed_with_token = |index: &usize| {
            world.listed.binary_search(index).is_ok() && world.machines[*index].instance.tags.launch == *token
        };
        let mut launched: Vec<usize> = earlier.filter(is_listed_with_token).collect();
        if launched.is_empty() {
            if world.sold_out.as_ref() == Some(&order.instance_type) {
                let message = format!("InsufficientInstanceCapacity: there is no {} to be had", order.instance_type);
                return Err(LaunchError::Refused { refusal: Refusal::Capacity, message });
            }
            let now = world.now();
            world.throttle.iter_mut().for_each(|throttle| throttle.call(now));
            let zone = world.catalogue.zone_of(order.subnet.as_ref()).cloned();
            let zone = zone.unwrap_or_else(|| format!("{}a", world.config.cloud.region).into());
            let (installation, pool, launch) = (installation.clone(), order.pool.clone(), token.clone());
            let tags = Tags {
                installation,
                pool,
                launch,
                job: order.job,
                fingerprint: Some(shape.fingerprint),
                ..Tags::default()
            };
            launched.extend((0..order.count).map(|_| world.launch(shape, order.market, zone.clone(), tags.clone())));
        }
        Ok(launched.into_iter().map(|index| world.machines[index].instance.id.clone()).collect())
    }

    fn tag(&mut self, ids: &[InstanceId], tag: &Tag) -> Result<()> {
        for id in ids {
            let index = self.find(id)?;
            let tags = &mut self.world().machines[index].instance.tags;
            match tag {
                Tag::Retired => tags.retired = true,
                Tag::Pinned(by) => tags.pinned.clone_from(by),
                Tag::Quarantined(since) => tags.quarantined = *since,
                Tag::Standby(tag) => {
                    tags.standby = tag.map(|tag| tag.launched);
                    tags.first_launched = tag.map(|tag| tag.first_launched).or(tags.first_launched);
                }
            }
        }
        Ok(())
    }

    fn terminate(&mut self, ids: &[InstanceId]) -> Vec<Result<()>> {
        ids.iter().map(|id| self.find(id).map(|index| self.world().end_machine(index, Ender::Autoscaler))).collect()
    }

    fn stop(&mut self, ids: &[InstanceId]) -> Vec<Result<(), CallError>> {
        let stop = |index| self.world().stop_machine(index, Ender::Autoscaler);
        ids.iter().map(|id| self.find(id).map(stop).map_err(CallError::within)).collect()
    }

    fn start(&mut self, ids: &[InstanceId]) -> Vec<Result<(), CallError>> {
        let start = |index| self.world().start_machine(index);
        ids.iter().map(|id| self.find(id).map(start).map_err(CallError::within)).collect()
    }

    fn console_output(&mut self, id: &InstanceId) -> Result<String> {
        self.find(id).map(|_| format!("{id} is simulated, and has no console"))
    }
}

impl Sim {
    fn find(&self, id: &InstanceId) -> Result<usize> {
        self.world().machine_index(id).with_context(|| format!("there is no instance {id}"))
    }
}
