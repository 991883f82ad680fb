//! The life of each instance.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::ops::{Index, IndexMut};

use smol_str::format_smolstr;

use super::world::Event;
use super::{Setup, World};
use crate::model::{Instance, InstanceId, InstanceState, Market, Name, Shape, Span, Tags, Time};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 10);
/// How long after its end an instance can still be asked for by id.
pub(super) const KNOWN_AFTER_END: Span = Span::hours(1);

#[derive(Debug, Clone)]
pub struct Machine {
    /// As the cloud shows it.
    pub instance: Instance,
    /// The last that was added for it.
    pub host: Option<Name>,
    /// For how long the cloud's rate kept it from beginning. That time is not billed.
    pub held_back: Span,
    /// When its daemon starts.
    pub ready: Time,
    /// Its daemon runs.
    pub is_up: bool,
    /// When it was stopped or terminated.
    pub ended: Option<Time>,
    /// When it was terminated, or in an earlier run started again.
    pub gone: Option<Time>,
    /// For how long it has had any job, up to the last time that it fell empty.
    pub occupied: Span,
    /// Run time times slots, of the jobs that have left it.
    pub slot_seconds: f64,
}

impl Machine {
    fn booting(instance: Instance, ready: Time) -> Self {
        Self {
            instance,
            host: None,
            held_back: Span::ZERO,
            ready,
            is_up: false,
            ended: None,
            gone: None,
            occupied: Span::ZERO,
            slot_seconds: 0.0,
        }
    }

    /// For how long it has been stopped, after its run.
    pub fn stopped_for(&self, now: Time) -> Span {
        self.ended.map_or(Span::ZERO, |ended| self.gone.unwrap_or(now) - ended)
    }
}

/// Indexed in the order of launch. Only a replay forgets any, because it may launch millions.
#[derive(Debug, Clone, Default)]
pub struct Machines {
    all: Vec<Option<Box<Machine>>>,
    /// The indices of those that are terminated and not forgotten, the earliest first.
    gone: VecDeque<usize>,
}

impl Machines {
    /// With those that are forgotten.
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Machine> + Clone {
        self.all.iter().filter_map(Option::as_deref)
    }

    fn has(&self, index: usize) -> bool {
        self.all.get(index).is_some_and(Option::is_some)
    }
}

const FORGOTTEN: &str = "nothing refers to a forgotten machine";

impl Index<usize> for Machines {
    type Output = Machine;

    fn index(&self, index: usize) -> &Machine {
        self.all[index].as_deref().expect(FORGOTTEN)
    }
}

impl IndexMut<usize> for Machines {
    fn index_mut(&mut self, index: usize) -> &mut Machine {
        self.all[index].as_deref_mut().expect(FORGOTTEN)
    }
}

/// Who ended an instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ender {
    Autoscaler,
    /// A reclaim or a crash.
    Cloud,
}

impl World {
    /// Starts one instance, and returns its index among the machines.
    pub fn launch(&mut self, shape: &Shape, market: Market, zone: Name, tags: Tags) -> usize {
        let index = self.machines.len();
        self.launches.entry(tags.launch.clone()).or_insert(index..index).end = index + 1;
        let instance = Instance {
            id: InstanceId(format_smolstr!("i-{index:017x}")),
            instance_type: shape.instance_type.clone(),
            zone,
            market,
            state: InstanceState::Alive,
            state_reason: None,
            launched: self.now(),
            dns_name: Some(format_smolstr!("node-{}", index + 1)),
            address: Some(Ipv4Addr::from(FIRST_ADDRESS.to_bits() + index as u32).into()),
            interrupted: false,
            noticed: None,
            ended: None,
            reclaimed: false,
            status: Default::default(),
            tags,
        };
        let now = self.now();
        let held_back = self.throttle.as_mut().map_or(Span::ZERO, |throttle| throttle.instance(now) - now);
        let ready = now + held_back + self.boot_time_of(index);
        self.machines.all.push(Some(Box::new(Machine { held_back, ..Machine::booting(instance, ready) })));
        self.listed.push(index);
        self.events.insert((ready, Event::DaemonStarts(index)));
        index
    }

    fn boot_time_of(&self, machine: usize) -> Span {
        let Setup { boot_time, boot_spread, seed, .. } = self.setup;
        let draw = fastrand::Rng::with_seed(seed.rotate_left(32) ^ machine as u64).f64();
        Span::from_seconds(boot_time.as_seconds() + boot_spread.as_seconds() * (2.0 * draw - 1.0))
    }

    pub fn machine_index(&self, id: &InstanceId) -> Option<usize> {
        let index = usize::from_str_radix(id.0.strip_prefix("i-")?, 16).ok()?;
        self.machines.has(index).then_some(index)
    }

    /// Hands over the earlier runs, and the machines that no port shows any more.
    pub fn forget_machines(&mut self, mut take: impl FnMut(&Machine)) {
        self.earlier_runs.drain(..).for_each(|run| take(&run));
        let horizon = self.now() - KNOWN_AFTER_END.max(self.setup.listed_after_end);
        let is_out_of_sight = |&&index: &&usize| {
            let machine = &self.machines[index];
            let host = machine.host.as_ref().and_then(|name| self.hosts.get(name));
            machine.gone <= Some(horizon) && host.is_none_or(|host| host.machine != Some(index))
        };
        let count = self.machines.gone.iter().take_while(is_out_of_sight).count();
        let Machines { all, gone } = &mut self.machines;
        gone.drain(..count).filter_map(|index| all[index].take()).for_each(|machine| take(&machine));
        if count > 0 {
            self.listed.retain(|&index| self.machines.has(index));
        }
    }

    pub(super) fn start_daemon(&mut self, machine: usize) {
        self.machines[machine].is_up = true;
        self.unsettled = true;
    }

    pub fn end_machine(&mut self, index: usize, by: Ender) {
        self.stop_machine(index, by);
        let (now, machine) = (self.now(), &mut self.machines[index]);
        machine.instance.state = InstanceState::Gone;
        if machine.gone.is_none() {
            machine.gone = Some(now);
            self.machines.gone.push_back(index);
        }
    }

    /// Pulls the plug. The scheduler goes on listing the jobs that ran there, until they are evicted.
    pub fn stop_machine(&mut self, index: usize, by: Ender) {
        let now = self.now();
        let machine = &mut self.machines[index];
        if machine.ended.is_some() {
            return;
        }
        (machine.ended, machine.is_up) = (Some(now), false);
        machine.instance.state = InstanceState::Stopped;
        machine.instance.state_reason = Some(Name::new_static(match by {
            Ender::Autoscaler => "Client.UserInitiatedShutdown",
            Ender::Cloud => "Server.InternalError",
        }));
        self.events.remove(&(machine.ready, Event::DaemonStarts(index)));
        self.strand_jobs(index, by);
    }

    /// It does nothing unless the machine is stopped.
    pub fn start_machine(&mut self, index: usize) {
        let (now, machine) = (self.now(), &mut self.machines[index]);
        if machine.instance.state != InstanceState::Stopped {
            return;
        }
        let (state, ready) = (InstanceState::Alive, now + self.setup.start_time);
        let instance = Instance { state, state_reason: None, launched: now, ..machine.instance.clone() };
        let started = Machine { host: machine.host.clone(), ..Machine::booting(instance, ready) };
        self.earlier_runs.push(Machine { gone: Some(now), ..std::mem::replace(machine, started) });
        self.events.insert((ready, Event::DaemonStarts(index)));
    }
}
