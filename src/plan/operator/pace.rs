//! StarCluster's waits, which hold only under `gridtide loadbalance`.

use crate::model::{Cause, OperatorMemory, Reason, Span, Time};
use crate::plan::inventory::{Fleet, Node};
use crate::plan::tick::Tick;

/// The number of nodes, and since when that has been stable.
#[derive(Clone, Copy)]
pub struct Stability(Option<(usize, Time)>);

/// Notes when the cluster last grew or shrank. A process's first tick counts as such a change.
pub fn stability(tick: &Tick<'_>, fleet: &Fleet<'_>, memory: &mut OperatorMemory) -> Stability {
    if tick.config.pace.is_some() {
        let size = fleet.nodes.iter().filter(|node| node.is_alive()).count() + fleet.unlisted.len();
        let growing = !fleet.unlisted.is_empty() || fleet.nodes.iter().any(Node::is_booting);
        let unchanged = memory.resized.filter(|(was, _)| *was == size && !growing);
        memory.resized = Some((size, unchanged.map_or(tick.now(), |(_, since)| since.min(tick.now()))));
    }
    Stability(memory.resized)
}

impl Stability {
    /// With no slot anywhere, the first node is bought without any wait.
    pub fn starts_from_nothing(self, tick: &Tick<'_>) -> bool {
        self.0.is_some_and(|(size, _)| size == 0) && !tick.cluster().hosts.iter().any(|host| host.reachable)
    }

    pub fn launch_block(self, tick: &Tick<'_>) -> Option<Cause> {
        let until = self.unstable_until(tick).filter(|_| !self.starts_from_nothing(tick))?;
        Some(Cause::BackingOff { until, why: "--stabilization_time has not passed yet".into() })
    }

    pub fn keeps_idle_node(self, tick: &Tick<'_>, launched: Time) -> Option<Reason> {
        let kill_after = tick.config.pace?.kill_after;
        if kill_after >= Span::hours(1) {
            return Some(Reason::RemovalsPaused { by: "a --kill_after of 60 or more".into() });
        }
        let until = launched + Span::hours((tick.now() - launched).as_hours() as u32) + kill_after;
        match tick.timers.passed(until) {
            true => self.unstable_until(tick).map(|until| Reason::IdleUntil { until }),
            false => Some(Reason::PaidUntil { until }),
        }
    }

    fn unstable_until(self, tick: &Tick<'_>) -> Option<Time> {
        let until = self.0?.1 + tick.config.pace?.stabilization;
        (!tick.timers.passed(until)).then_some(until)
    }
}
