//! The one node of `gridtide launch --test`: an operator request asks for it, and it stays while the request stands.

use crate::model::{Action, Goal, Name, OperatorAction, OperatorRequest, Reason, Span, Time, Trial};
use crate::plan::context::Context;
use crate::plan::inventory::fleet::Fleet;

/// How long a test may go on after its node's boot time-out, should its command have been killed.
const FOR_THE_JOB: Span = Span::minutes(30);

fn operator_requests<'a>(
    tick: &Context<'a>,
) -> impl Iterator<Item = (&'a OperatorRequest, &'a Name, &'a Name)> + use<'a> {
    tick.snapshot.operator_requests.iter().filter_map(|request| match &request.kind {
        OperatorAction::Trial { pool, instance_type } => Some((request, pool, instance_type)),
        _ => None,
    })
}

pub fn is_over(tick: &Context<'_>, pool: &Name, began: Time) -> bool {
    tick.config.pool(pool).is_none_or(|pool| tick.timers.passed(began + pool.boot_timeout + FOR_THE_JOB))
}

/// Takes the first new node of the right kind for each test, and returns the tests that lack one.
pub fn review<'a>(tick: &mut Context<'a>, fleet: &mut Fleet<'_>) -> Vec<(usize, Reason)> {
    let standing: Vec<_> =
        operator_requests(tick).filter(|(request, pool, _)| !is_over(tick, pool, request.at)).collect();
    tick.memory
        .trials
        .retain(|name, trial| standing.iter().any(|(request, pool, _)| *pool == name && request.at == trial.requested));
    let mut lacking = Vec::new();
    for (request, pool, instance_type) in standing {
        let Some(shape) = tick.snapshot.shape_index(pool, instance_type) else { continue };
        let reason = Reason::OnTrial { by: request.signature() };
        if let Some(node) =
            fleet.nodes.iter().find(|node| node.first_seen && node.shape == Some(shape) && node.outdated.is_none())
        {
            tick.memory
                .trials
                .entry(pool.clone())
                .or_insert(Trial { requested: request.at, instance: node.id().clone() });
        }
        match tick.memory.trials.get(pool) {
            Some(trial) => fleet
                .nodes
                .iter_mut()
                .filter(|node| *node.id() == trial.instance)
                .for_each(|node| node.on_trial = Some(reason.clone())),
            None if fleet.unlisted.iter().any(|order| order.pool == *pool && order.instance_type == *instance_type) => {
            }
            None => lacking.push((shape, reason)),
        }
    }
    lacking
}

/// A test that runs without a daemon neither buys nor removes anything else.
pub fn narrow(tick: &mut Context<'_>, fleet: &Fleet<'_>) {
    if tick.snapshot.goal != Goal::Trial {
        return;
    }
    let subjects = || fleet.nodes.iter().filter(|node| node.on_trial.is_some());
    tick.plan.actions.retain(|step| match &step.action {
        Action::SetUp { .. } | Action::Resend { .. } => true,
        Action::Launch(_) => matches!(step.reason, Reason::OnTrial { .. }),
        Action::SaveConsole { instance } => subjects().any(|node| node.id() == instance),
        Action::Remove(removal) => subjects().any(|node| *node.id() == removal.instance),
        action => action.host().is_some_and(|host| subjects().any(|node| node.name.as_ref() == Some(host))),
    });
}
