//! Torque guards queues, not nodes, and a node serves every queue that is not tied to others. So a pool
//! that admits only some work needs queues that admit no more, and all other queues tied down.

use itertools::Itertools;

use super::nodes::Equipment;
use super::server::Server;
use crate::config::{PolicyEngine, Pool};
use crate::model::{Access, Principal};

/// How other work could reach a node of `pool`, with the mend.
pub fn breach(pool: &Pool, node: &Equipment, server: &Server, engine: PolicyEngine) -> Option<String> {
    let own = Some(server.queues_of(pool)).filter(|_| pool.is_fenced())?;
    let has = |property: &str| node.properties.iter().any(|own| own == property);
    let mut others = server.execution_queues().filter(|(name, _)| !own.contains_key(name));
    if let Some((name, _)) = others.find(|(_, queue)| queue.needed_properties().all(has) && !queue.maps_hosts(engine)) {
        return Some(format!(
            "its nodes would also serve the queue {name}; give your own nodes a property, and tie the queue to it with \
             `set queue {name} resources_default.neednodes = PROPERTY`"
        ));
    }
    let wanted = pool.users.iter().map(|user| Principal::user_or_group(user)).collect_vec();
    let keeps_to_them =
        |list: &Access| list.allow.as_ref().is_some_and(|allowed| allowed.iter().all(|it| wanted.contains(it)));
    own.iter().find_map(|(name, queue)| {
        if !wanted.is_empty() && !queue.rules(name).access.iter().any(keeps_to_them) {
            return Some(format!(
                "the queue {name} admits others than {}; list them in its acl_users or acl_groups, and turn on \
                 acl_user_enable or acl_group_enable",
                pool.users.join(", ")
            ));
        }
        let property = pool.requires.as_ref().filter(|property| !queue.needed_properties().contains(property.as_str()))?;
        Some(format!("jobs of the queue {name} need not ask for {property}; `set queue {name} resources_default.neednodes = {property}`"))
    })
}
