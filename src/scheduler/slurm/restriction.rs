//! Slurm guards partitions, not nodes. So a pool that admits only some work needs partitions that admit
//! no more, and those are set in slurm.conf, where gridtide does not write.

use super::marks::pool_feature;
use super::partition::Partition;
use super::settings::Settings;
use crate::config::Pool;
use crate::model::{Name, Principal};

/// How other work could reach a node of `pool` that is in the partitions `joined`, with the fix.
pub fn breach(pool: &Pool, joined: &[Name], partitions: &[Partition], settings: &Settings) -> Option<String> {
    if let Some(stray) = joined.iter().find(|name| pool.is_restricted() && !pool.queues.contains(name)) {
        let feature = pool_feature(&pool.name);
        return Some(format!(
            "its nodes would also be in the partition {stray}; in slurm.conf, give that one Nodes other than ALL and {feature}"
        ));
    }
    partitions.iter().filter(|partition| pool.queues.contains(&partition.name)).find_map(|partition| {
        let name = &partition.name;
        let groups: Vec<&str> = pool.users.iter().map(|group| group.trim_start_matches('@')).collect();
        let accounts: Vec<&str> = pool.projects.iter().map(Name::as_str).collect();
        for (key, wanted) in [("AllowGroups", groups), ("AllowAccounts", accounts)] {
            let is_wanted = |principal: &Principal| match principal {
                Principal::Group(name) | Principal::Project(name) => wanted.contains(&name.as_str()),
                // The members of its groups.
                _ => true,
            };
            let allowed = partition
                .rules
                .access
                .iter()
                .find(|list| list.name.starts_with(key))
                .and_then(|list| list.allow.as_ref());
            if !wanted.is_empty() && !allowed.is_some_and(|allowed| allowed.iter().all(is_wanted)) {
                return Some(format!(
                    "the partition {name} admits others; in slurm.conf, give it {key}={}",
                    wanted.join(",")
                ));
            }
        }
        let resource = pool.requires.as_ref().filter(|_| partition.qos.is_none() && !settings.filters_submissions)?;
        Some(format!(
            "the partition {name} admits jobs that do not ask for {resource}; give it a QOS with MinTRESPerJob, \
             or refuse them in a job_submit plugin"
        ))
    })
}
