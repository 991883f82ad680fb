//! Torque guards queues, not nodes, and a node serves every queue that is not tied to others. So a pool
//! that admits only some work needs queues that admit no more, and all other queues tied down.

use itertools::Itertools;

use super::nodes::Equipment;
use super::server::{Attributes, Server};
use crate::config::{PolicyEngine, Pool};
use crate::model::{Access, Name, Principal};

/// How other work could reach a node of `pool`, with the fix.
pub fn breach(pool: &Pool, node: &Equipment, server: &Server, engine: PolicyEngine) -> Option<String> {
    let own = Some(server.queues_of(pool)).filter(|_| pool.is_restricted())?;
    let mut others = server.execution_queues().filter(|(name, _)| !own.contains_key(name));
    if let Some((name, _)) = others.find(|(_, queue)| !queue.is_kept_off(node, engine) && !queue.maps_hosts(engine)) {
        let fix = fix(engine, name, "PROPERTY", "give your own nodes a property, and tie the queue to it with ");
        return Some(format!("its nodes would also serve the queue {name}; {fix}"));
    }
    own.iter()
        .find_map(|(name, queue)| other_users(pool, name, queue).or_else(|| other_jobs(pool, name, queue, engine)))
}

fn other_users(pool: &Pool, name: &Name, queue: &Attributes) -> Option<String> {
    let wanted = pool.users.iter().map(|user| Principal::user_or_group(user)).collect_vec();
    let keeps_to_them =
        |list: &Access| list.allow.as_ref().is_some_and(|allowed| allowed.iter().all(|it| wanted.contains(it)));
    (!wanted.is_empty() && !queue.rules(name).access.iter().any(keeps_to_them)).then(|| {
        format!(
            "the queue {name} admits others than {}; list them in its acl_users or acl_groups, and turn on \
             acl_user_enable or acl_group_enable",
            pool.users.join(", ")
        )
    })
}

fn other_jobs(pool: &Pool, name: &Name, queue: &Attributes, engine: PolicyEngine) -> Option<String> {
    let property = pool.requires.as_ref()?;
    let asked = engine != PolicyEngine::Builtin && queue.needed_properties().contains(property.as_str());
    (!asked)
        .then(|| format!("jobs of the queue {name} need not ask for {property}; {}", fix(engine, name, property, "")))
}

fn fix(engine: PolicyEngine, queue: &str, property: &str, preface: &str) -> String {
    match engine {
        PolicyEngine::Builtin => "pbs_sched cannot tie a queue to nodes, so that takes Maui or Moab".into(),
        _ => format!("{preface}`set queue {queue} resources_default.neednodes = {property}`"),
    }
}
