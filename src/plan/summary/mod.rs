//! The parts of a plan that only describe: nodes, pools, waiting jobs by cause, and totals.

mod waiting;
pub mod wake;

pub use self::waiting::{SUSPENSION, group_waiting, suspension};
use crate::config::Pool;
use crate::model::{
    Cause, MatchingMemory, NodeReport, Plan, PoolReport, Reason, Stage, Totals, Verdicts, WaitingGroup,
};
use crate::plan::decisions::Decisions;
use crate::plan::health::pools;
use crate::plan::inventory::Fleet;
use crate::plan::offerings::caps::Caps;
use crate::plan::offerings::{Offerings, Wanted};
use crate::plan::tick::Tick;

pub struct Summary<'a> {
    pub fleet: &'a Fleet<'a>,
    pub offerings: &'a Offerings<'a>,
    pub waits: &'a MatchingMemory,
}

impl Summary<'_> {
    /// `reasons` is parallel to the fleet's nodes, and `remarks` add to those of some.
    pub fn plan(
        &self,
        mut decided: Decisions,
        verdicts: Verdicts,
        mut reasons: Vec<Vec<Reason>>,
        remarks: Vec<(usize, Reason)>,
    ) -> Plan {
        let Self { fleet, offerings: offerings @ &Offerings { tick, spend, .. }, waits } = *self;
        if let Some(error) = tick.unsaved.clone() {
            decided.alert(Reason::StateNotSaved { error });
        }
        remarks.into_iter().for_each(|(node, remark)| reasons[node].push(remark));
        let (actions, alerts) = decided.in_order();
        let nodes = report_nodes(tick, fleet, reasons);
        let pools = tick.config.pools.iter().map(|pool| report_pool(offerings, fleet, pool)).collect();
        let waiting = group_waiting(tick.cluster(), tick.now(), &verdicts, tick.cluster().running.iter(), waits);
        let (totals, wake_at) = (totals(tick, fleet, &waiting), tick.timers.next());
        let budgets = offerings.budgets.uses.clone();
        Plan { at: tick.now(), budgets, actions, nodes, pools, waiting, alerts, totals, spend, wake_at, verdicts }
    }

    /// A plan that does nothing, and gives `alert` as the reason for everything.
    pub fn suspect_view(&self, mut decided: Decisions, alert: Reason) -> Plan {
        let mut verdicts = Verdicts::default();
        for (index, job) in self.offerings.tick.cluster().waiting.iter().enumerate() {
            verdicts.record(index, job.tasks, &job.block().map_or(Cause::ViewSuspect, Cause::from));
        }
        decided.alert(alert.clone());
        let mut plan = self.plan(decided, verdicts, vec![vec![alert]; self.fleet.nodes.len()], Vec::new());
        for pool in &mut plan.pools {
            pool.obstacles.push(Cause::ViewSuspect);
            pool.has_other_types = false;
        }
        plan
    }
}

fn report_nodes(tick: &Tick<'_>, fleet: &Fleet<'_>, reasons: Vec<Vec<Reason>>) -> Vec<NodeReport> {
    let present = fleet.nodes.iter().zip(reasons).filter(|(node, _)| node.host.is_some() || !node.is_gone());
    let mut nodes = Vec::with_capacity(fleet.nodes.len());
    let reports = present.map(|(node, reasons)| {
        let of_shape = node.shape.map_or(0, |shape| tick.snapshot.shapes[shape].slots);
        let slots = node.host.map_or(of_shape, |host| host.offer.slots().total as u32);
        NodeReport {
            instance: node.id().clone(),
            host: node.name.clone(),
            pool: node.instance.tags.pool.clone(),
            instance_type: node.instance.instance_type.clone(),
            market: node.instance.market,
            launched: node.instance.launched,
            stage: if node.must_go == Some(Reason::Retired)
                && !matches!(node.stage, Stage::Quarantined | Stage::Standby)
            {
                Stage::Draining
            } else {
                node.stage
            },
            slots,
            // Suspended and oversubscribed jobs share slots with others.
            used_slots: node.host.map_or(0, |host| fleet.host_use.used_slots(host).min(slots)),
            reasons,
        }
    });
    nodes.extend(reports);
    nodes
}

fn report_pool(offerings: &Offerings<'_>, fleet: &Fleet<'_>, pool: &Pool) -> PoolReport {
    let Offerings { tick, health, .. } = offerings;
    let mut obstacles: Vec<Cause> = offerings.launch_block(&pool.name).into_iter().collect();
    let mut has_other_types = false;
    if obstacles.is_empty() && !health.backoffs.is_empty() {
        let own = tick.snapshot.shapes.iter().enumerate().filter(|(_, shape)| shape.pool == pool.name);
        for (shape, _) in own {
            match offerings.best(shape, Wanted::default()) {
                Ok(_) => has_other_types = true,
                Err(cause) => obstacles.push(cause),
            }
        }
        obstacles.dedup();
    }
    PoolReport {
        name: pool.name.clone(),
        nodes: fleet.size_of(&pool.name),
        standbys: fleet.nodes_of(&pool.name).filter(|(_, node)| node.stage == Stage::Standby).count() as u32,
        min_nodes: tick.min_nodes(pool),
        max_nodes: pool.max_nodes,
        boot_time_s: pools::boot_time(health, &pool.name).as_seconds(),
        obstacles,
        has_other_types,
        limit: limit_of(offerings, fleet, pool),
    }
}

fn limit_of(offerings: &Offerings<'_>, fleet: &Fleet<'_>, pool: &Pool) -> Option<Cause> {
    let Tick { config, snapshot, .. } = offerings.tick;
    if fleet.size_of(&pool.name) >= pool.max_nodes {
        return Some(Cause::MaxNodes { pool: pool.name.clone(), max_nodes: pool.max_nodes });
    } else if config.budget.max_cores.is_none() && !config.budget.is_in_money() {
        return None;
    }
    let (caps, mut limit) = (Caps::of(offerings, fleet).without_pace(), None);
    for (shape, _) in snapshot.shapes.iter().enumerate().filter(|(_, shape)| shape.pool == pool.name) {
        match offerings.best(shape, Wanted::default()).map(|offering| caps.check(&[(offering, 1)], false)) {
            Ok(Ok(())) => return None,
            Ok(Err(cause)) | Err(cause @ Cause::Unpriced { .. }) => limit = limit.or(Some(cause)),
            Err(_) => {}
        }
    }
    limit
}

fn totals(tick: &Tick<'_>, fleet: &Fleet<'_>, waiting: &[WaitingGroup]) -> Totals {
    let (cluster, snapshot) = (tick.cluster(), tick.snapshot);
    let (waiting_tasks, eligible_slots) = demand_in(waiting);
    let (mut slots, mut used_slots, mut unreachable_slots) = (0, 0, 0);
    for host in &cluster.hosts {
        let (total, used) = (host.offer.slots().total as u64, u64::from(fleet.host_use.used_slots(host)));
        if host.reachable && (host.occupied || !host.half_registered) {
            // Suspended and oversubscribed jobs share slots with others.
            (slots, used_slots) = (slots + total, used_slots + used.min(total));
        } else if !host.reachable {
            unreachable_slots += used;
        }
    }
    Totals {
        static_hosts: fleet.statics.len() as u32,
        slots,
        used_slots,
        unreachable_slots,
        booting_slots: fleet.booting(snapshot).map(|it| u64::from(snapshot.shapes[it.shape].slots) * it.nodes).sum(),
        running_tasks: cluster.running.len() as u64,
        running_slots: cluster.running.iter().map(|run| u64::from(run.slots())).sum(),
        waiting_tasks,
        eligible_slots,
    }
}

/// The waiting tasks, and the slots of those that only lack a host.
pub fn demand_in(groups: &[WaitingGroup]) -> (u64, u64) {
    let waiting = || groups.iter().filter(|group| !matches!(group.cause, Cause::Suspended { .. }));
    let eligible = waiting().filter(|group| group.cause.is_eligible());
    (waiting().map(|group| group.tasks).sum(), eligible.fold(0, |sum, group| group.slots.saturating_add(sum)))
}
