//! The parts of a plan that only describe: nodes, pools, waiting jobs by cause, and totals.

use crate::config::Pool;
use crate::model::{
    Action, Cause, JobId, NodeReport, Plan, PoolReport, Reason, Run, RunState, Stage, Time, Totals, WaitingGroup,
};
use crate::plan::context::Context;
use crate::plan::health::pools;
use crate::plan::inventory::fleet::Fleet;
use crate::plan::matching::eligibility;
use crate::plan::scale_up::caps;
use crate::plan::scale_up::offerings::{self, Wanted};

const EXAMPLES: usize = 3;

/// `reasons` is parallel to the fleet's nodes.
pub fn report_nodes(tick: &mut Context<'_>, fleet: &Fleet<'_>, reasons: Vec<Vec<Reason>>) {
    let present = fleet.nodes.iter().zip(reasons).filter(|(node, _)| node.host.is_some() || !node.is_gone());
    tick.plan.nodes.reserve(fleet.nodes.len());
    let reports = present.map(|(node, mut reasons)| {
        reasons.extend(node.remark.clone());
        let of_shape = node.shape.map_or(0, |shape| tick.snapshot.shapes[shape].slots);
        NodeReport {
            instance: node.id().clone(),
            host: node.name.clone(),
            pool: node.instance.tags.pool.clone(),
            instance_type: node.instance.instance_type.clone(),
            market: node.instance.market,
            launched: node.instance.launched,
            stage: if node.must_go == Some(Reason::Retired) && node.stage != Stage::Quarantined {
                Stage::Draining
            } else {
                node.stage
            },
            slots: node.host.map_or(of_shape, |host| host.offer.slots().total as u32),
            used_slots: node.host.map_or(0, |host| fleet.host_use.used_slots(host)),
            reasons,
        }
    });
    tick.plan.nodes.extend(reports);
}

pub fn finish(mut tick: Context<'_>, fleet: &Fleet<'_>) -> Plan {
    if let Some(error) = tick.memory.unsaved.clone() {
        tick.alert(Reason::StateNotSaved { error });
    }
    tick.plan.pools = tick.config.pools.iter().map(|pool| report_pool(&tick, fleet, pool)).collect();
    tick.plan.waiting = group_waiting(&tick);
    tick.plan.totals = totals(&tick, fleet);
    tick.plan.actions.sort_by_key(|step| urgency(&step.action));
    Plan { wake_at: tick.timers.next(), ..tick.plan }
}

/// A black hole is closed before anything else, and a node is reused before one is bought.
fn urgency(action: &Action) -> u8 {
    match action {
        Action::Quarantine { .. } => 0,
        Action::Close { .. } => 1,
        Action::Evict { .. } => 2,
        Action::Release { .. } | Action::Open { .. } | Action::Resume { .. } => 3,
        Action::SetUp { .. } => 4,
        Action::Register { .. } => 5,
        Action::Resend { .. } => 6,
        Action::Launch(_) => 7,
        Action::SaveConsole { .. } => 8,
        Action::Remove(_) => 9,
        Action::Nudge { .. } | Action::ForgetRequest { .. } => 10,
    }
}

fn report_pool(tick: &Context<'_>, fleet: &Fleet<'_>, pool: &Pool) -> PoolReport {
    let mut obstacles: Vec<Cause> = offerings::launch_block(tick, &pool.name).into_iter().collect();
    if obstacles.is_empty() && !tick.memory.backoffs.is_empty() {
        let own = tick.snapshot.shapes.iter().enumerate().filter(|(_, shape)| shape.pool == pool.name);
        obstacles.extend(own.filter_map(|(shape, _)| offerings::best(tick, shape, Wanted::default()).err()));
        obstacles.dedup();
    }
    PoolReport {
        name: pool.name.clone(),
        nodes: caps::nodes_in(fleet, &pool.name),
        min_nodes: pools::min_nodes(tick, pool),
        max_nodes: pool.max_nodes,
        boot_time_s: pools::boot_time(tick.memory, &pool.name).as_seconds(),
        obstacles,
    }
}

/// `None` unless it is suspended.
pub fn suspension(run: &Run) -> Option<Cause> {
    let RunState::Suspended(detail) = &run.state else { return None };
    Some(Cause::Suspended {
        detail: detail.clone().unwrap_or("its nodes and its room are kept until it resumes".into()),
    })
}

fn group_waiting(tick: &Context<'_>) -> Vec<WaitingGroup> {
    let cluster = tick.cluster();
    let mut groups: Vec<WaitingGroup> = Vec::new();
    let mut add = |cause: &Cause, job: JobId, tasks: u32, slots: u32, since: Time| {
        let known =
            groups.iter().position(|group| std::mem::discriminant(&group.cause) == std::mem::discriminant(cause));
        let index = known.unwrap_or_else(|| {
            groups.push(WaitingGroup { cause: cause.clone(), tasks: 0, slots: 0, oldest: since, examples: Vec::new() });
            groups.len() - 1
        });
        let group = &mut groups[index];
        group.tasks += u64::from(tasks);
        group.slots = group.slots.saturating_add(u64::from(tasks) * u64::from(slots));
        group.oldest = group.oldest.min(since);
        if group.examples.len() < EXAMPLES && !group.examples.contains(&job) {
            group.examples.push(job);
        }
    };
    for (index, tasks, cause) in tick.plan.verdicts.iter() {
        let job = &cluster.waiting[index];
        let since =
            if cause.is_eligible() { eligibility::since(&tick.memory.eligibility, job, tick.now()) } else { job.since };
        add(cause, job.id, tasks, cluster.terms_of(job.request).fewest_slots(), since);
    }
    for (run, cause) in cluster.running.iter().filter_map(|run| Some((run, suspension(run)?))) {
        add(&cause, run.job, 1, run.slots(), eligibility::suspended_since(tick, run.job));
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.slots));
    groups
}

fn totals(tick: &Context<'_>, fleet: &Fleet<'_>) -> Totals {
    let (cluster, snapshot) = (tick.cluster(), tick.snapshot);
    let waiting = || tick.plan.waiting.iter().filter(|group| !matches!(group.cause, Cause::Suspended { .. }));
    Totals {
        static_hosts: fleet.statics.len() as u32,
        slots: cluster
            .hosts
            .iter()
            .filter(|host| host.reachable && (host.occupied || !host.half_registered))
            .map(|host| host.offer.slots().total as u64)
            .sum(),
        booting_slots: fleet.booting(snapshot).map(|it| u64::from(snapshot.shapes[it.shape].slots) * it.nodes).sum(),
        running_tasks: cluster.running.len() as u64,
        running_slots: cluster.running.iter().map(|run| u64::from(run.slots())).sum(),
        waiting_tasks: waiting().map(|group| group.tasks).sum(),
        eligible_slots: waiting()
            .filter(|group| group.cause.is_eligible())
            .fold(0, |sum, group| group.slots.saturating_add(sum)),
    }
}
