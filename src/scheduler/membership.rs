//! Adding to a reading the groups of its owners, and the members of groups.

use anyhow::Result;
use itertools::Itertools;

use super::Scheduler;
use crate::head::Accounts;
use crate::model::{Cluster, Mentions, Name, Owner};

/// Covers `wanted`, and every group that the reading mentions, by itself or through a user.
pub fn read_membership(
    scheduler: &mut dyn Scheduler,
    accounts: Accounts<'_>,
    cluster: &mut Cluster,
    wanted: &[Name],
) -> Result<()> {
    let Mentions { users, groups } = cluster.mentions();
    let group_of = accounts.primary_groups(&users.into_iter().collect_vec())?;
    cluster.fill_groups(|user| group_of.get(user).cloned());
    let groups = groups.iter().chain(group_of.values()).chain(wanted).unique().cloned().collect_vec();
    let mut listed = accounts.members(&groups)?;
    for (user, group) in group_of {
        listed.entry(group).or_default().push(user);
    }
    let mut members = Vec::new();
    for (group, mut users) in listed {
        if users.is_empty() {
            users.push(Name::default());
        }
        let member = |user| Owner { user, group: Some(group.clone()), ..Owner::default() };
        members.extend(users.into_iter().sorted().dedup().map(member));
    }
    scheduler.add_members(cluster, members)
}
