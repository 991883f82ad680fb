//! A cloud whose listings lag, which runs short, and whose images may be broken.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::stage::{Flaw, Stage, Vitals};
use crate::cloud::{Cloud, Launch, LaunchError};
use crate::model::{Instance, InstanceId, InstanceState, Market, Name, Order, Refusal, Shape, Span, Time};
use crate::sim::World;
use crate::sim::machines::{Ender, KNOWN_AFTER_END};
use crate::sim::world::Event;

#[derive(Debug, Clone, Default)]
pub struct Weather {
    /// Each read shows each instance as it was at some time within this, so a listing can also go back.
    pub lag: Span,
    pub shortages: Vec<Shortage>,
    /// By pool.
    pub images: BTreeMap<Name, Defect>,
    /// A new instance gets the name of one that has ended.
    pub reuses_names: bool,
    /// The longest that an instance is `stopping`.
    pub slowest_stop: Span,
    /// Of `tag`, `stop` and `start`, what the policy does not allow for standbys.
    pub denied: Vec<&'static str>,
    /// Every request that has arrived.
    pub asked: Vec<(Time, Order)>,
}

/// What is wrong with every node of an image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Defect {
    NeverJoins,
    /// The cloud ends it at once, as when it cannot decrypt the disk.
    DiesAtOnce,
    FailsJobs,
}

/// It refuses the orders that match all that it names, once `left` instances have been delivered.
#[derive(Debug, Clone)]
pub struct Shortage {
    pub refusal: Refusal,
    pub pool: Option<Name>,
    pub instance_type: Option<Name>,
    pub subnet: Option<Name>,
    pub market: Option<Market>,
    pub left: u32,
}

impl Shortage {
    pub fn everywhere(refusal: Refusal) -> Self {
        Self { refusal, pool: None, instance_type: None, subnet: None, market: None, left: 0 }
    }

    pub fn meets(&self, order: &Order) -> bool {
        self.pool.as_ref().is_none_or(|pool| *pool == order.pool)
            && self.instance_type.as_ref().is_none_or(|name| *name == order.instance_type)
            && (self.subnet.is_none() || self.subnet == order.subnet)
            && self.market.is_none_or(|market| market == order.market)
    }
}

/// A [`Launch`] that can wait on the way.
#[derive(Debug, Clone)]
pub struct Request {
    pub token: Name,
    pub installation: Name,
    pub order: Order,
    pub shape: Shape,
    pub image: Option<Name>,
}

pub fn shape_of(world: &World, pool: &Name, instance_type: &Name) -> Option<Shape> {
    let pool = world.config.pool(pool)?;
    let kind = pool.instance_types.iter().find(|kind| kind.name == *instance_type)?;
    Some(pool.shape(kind, world.catalogue.types[instance_type]))
}

impl Stage {
    pub fn listing(&mut self, wanted: impl Fn(&InstanceId) -> bool) -> Vec<Instance> {
        let sim = self.sim.clone();
        let world = sim.world();
        let mut listed = Vec::new();
        for (index, machine) in world.machines.iter().enumerate() {
            let forgotten = self.vitals[index].terminated.is_some_and(|at| world.now() - at >= KNOWN_AFTER_END);
            if wanted(&machine.instance.id) && !forgotten {
                let as_of = world.now() - self.up_to(self.weather.lag);
                let version = self.vitals[index].versions.iter().rfind(|(since, _)| *since <= as_of);
                listed.extend(version.map(|(_, instance)| instance.clone()));
            }
        }
        if let Some(ours) = world.installation.as_ref().filter(|_| self.flaw == Some(Flaw::ClaimsStrangers)) {
            listed.iter_mut().for_each(|instance| instance.tags.installation = ours.id.clone());
        }
        listed
    }

    /// Lets listings show a change to an instance, in their own time.
    pub fn publish(&mut self, machine: usize) {
        let version = (self.now(), self.world().machines[machine].instance.clone());
        self.vitals[machine].versions.push(version);
    }

    pub fn run_instances(&mut self, request: &Request) -> Result<Vec<InstanceId>, LaunchError> {
        let Request { token, installation, order, shape, image } = request;
        let now = self.now();
        self.weather.asked.push((now, order.clone()));
        let earlier: Vec<usize> =
            self.world().machines.iter().positions(|it| it.instance.tags.launch == *token).collect();
        if earlier.iter().any(|&it| self.vitals[it].terminated.is_some() || self.vitals[it].image != *image) {
            return Err(LaunchError::Spent("its instance has ended, or it was for another image".into()));
        }
        let mut order = order.clone();
        let applies = |shortage: &Shortage| earlier.is_empty() || shortage.refusal == Refusal::Throttled;
        if let Some(shortage) = self.weather.shortages.iter_mut().find(|it| it.meets(&order) && applies(it)) {
            if shortage.left < if order.job.is_some() { order.count } else { 1 } {
                let refusal = shortage.refusal;
                return Err(LaunchError::Refused { refusal, message: format!("{refusal:?}") });
            }
            order.count = order.count.min(shortage.left);
            shortage.left -= order.count;
        }

        let ids = self.sim.launch(Launch { token, installation, order: &order, shape });
        let new = self.vitals.len()..self.world().machines.len();
        new.clone().for_each(|machine| self.deliver(machine, image.clone()));
        if !new.is_empty() {
            self.tell(|checker, stage| checker.launched(stage, &order));
        }
        if self.weather.images.get(&order.pool) == Some(&Defect::DiesAtOnce) {
            new.for_each(|machine| self.end(machine, Ender::Cloud, InstanceState::Gone, "Client.InternalError"));
        }
        ids
    }

    /// Gives a machine that the world has just made its name and its ailments.
    pub fn deliver(&mut self, machine: usize, image: Option<Name>) {
        let sim = self.sim.clone();
        let mut world = sim.world();
        if self.weather.reuses_names {
            let name = |index: usize| &world.machines[index].instance.dns_name;
            let is_free =
                |old: &usize| (0..machine).all(|it| name(it) != name(*old) || self.vitals[it].terminated.is_some());
            if let Some(name) = (0..machine).rfind(is_free).map(|old| name(old).clone()) {
                world.machines[machine].instance.dns_name = name;
            }
        }
        let defect = self.weather.images.get(&world.machines[machine].instance.tags.pool).copied();
        let (hung, black_hole) = (defect == Some(Defect::NeverJoins), defect == Some(Defect::FailsJobs));
        self.vitals.push(Vitals { image, hung, black_hole, troubled: defect.is_some(), ..Vitals::default() });
        if hung {
            let ready = world.machines[machine].ready;
            world.events.remove(&(ready, Event::DaemonStarts(machine)));
        }
        drop(world);
        self.publish(machine);
    }

    /// Pulls its plug, and leaves it stopped or gone. `code` is the cloud's word for why.
    pub fn end(&mut self, machine: usize, by: Ender, state: InstanceState, code: &str) {
        if self.vitals[machine].terminated.is_some() {
            return;
        }
        if self.world().machines[machine].is_up {
            self.vitals[machine].missed_at = self.now() + self.up_to(Span::minutes(3));
        }
        self.vitals[machine].troubled = true;
        self.vitals[machine].terminated = (state == InstanceState::Gone).then(|| self.now());
        let mut world = self.world();
        world.end_machine(machine, by);
        let instance = &mut world.machines[machine].instance;
        (instance.state, instance.state_reason) = (state, Some(code.into()));
        crate::cloud::codes::note_reclaimed(instance);
        drop(world);
        self.publish(machine);
    }
}
