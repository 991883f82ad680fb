//! What it takes to speak for people who have no job yet. A tick does without it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};

use super::{Access, Ask, Cluster, Facet, Name, Owner, OwnerId, Principal, Reservation};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Membership {
    /// The users of the groups of interest, each with their default project and QOS. A group
    /// without a known user has one without a name.
    pub members: Vec<OwnerId>,
    /// By queue: what a job gets that asks for nothing.
    pub default_asks: BTreeMap<Name, Vec<Ask>>,
    /// The queues in which such a job gets its host to itself.
    pub exclusive_queues: BTreeSet<Name>,
    /// The queues that only pass jobs on, each with those in which they end up.
    pub routes: BTreeMap<Name, Vec<Name>>,
    /// What the scheduler holds for waiting jobs. A new job has to leave it alone.
    pub promises: Vec<Reservation>,
}

/// The users and Unix groups that a reading mentions.
#[derive(Debug, Default)]
pub struct Mentions {
    pub users: BTreeSet<Name>,
    pub groups: BTreeSet<Name>,
}

impl Cluster {
    pub fn add_members(&mut self, members: impl IntoIterator<Item = Owner>) {
        self.membership.members.extend(members.into_iter().map(|member| self.tables.owner(member)));
    }

    /// Gives the owners that lack a group their user's.
    pub fn fill_groups(&mut self, group_of: impl Fn(&Name) -> Option<Name>) {
        if self.tables.owners.iter().all(|owner| owner.group.is_some()) {
            return;
        }
        let owners = std::mem::take(&mut self.tables.owners);
        let fill =
            |owner: &Owner| Owner { group: owner.group.clone().or_else(|| group_of(&owner.user)), ..owner.clone() };
        let ids: Vec<OwnerId> = owners.iter().map(|owner| self.tables.owner(fill(owner))).collect();
        let waiting = self.waiting.iter_mut().map(|job| &mut job.owner);
        let running = self.running.iter_mut().map(|run| &mut run.owner);
        chain!(waiting, running, &mut self.membership.members).for_each(|id| *id = ids[id.0 as usize]);
    }

    /// By owners, limits, access lists and reservations.
    pub fn mentions(&self) -> Mentions {
        let mut found = Mentions::default();
        for owner in self.tables.owners.iter() {
            found.users.insert(owner.user.clone());
            found.groups.extend(owner.group.clone());
        }
        for filter in self.limits.iter().flat_map(|set| &set.rules).flat_map(|rule| &rule.filters) {
            for word in filter.pattern.literals() {
                match (filter.facet, word.strip_prefix('@')) {
                    (Facet::User, Some(group)) => found.groups.insert(group.into()),
                    (Facet::User, None) => found.users.insert(word.clone()),
                    (Facet::Group, _) => found.groups.insert(word.clone()),
                    _ => continue,
                };
            }
        }
        for principal in self.access_lists().flat_map(|list| list.allow.iter().flatten().chain(&list.deny)) {
            match principal {
                Principal::User(user) => found.users.insert(user.clone()),
                Principal::Group(group) => found.groups.insert(group.clone()),
                Principal::Project(_) | Principal::Qos(_) => continue,
            };
        }
        found
    }

    fn access_lists(&self) -> impl Iterator<Item = &Access> {
        let offers = || self.hosts.iter().map(|host| &host.offer).chain(&self.shape_offers);
        let rules = offers().flat_map(|offer| &offer.queue_instances).map(|queue_instance| &queue_instance.rules);
        chain!(
            offers().flat_map(|offer| &offer.traits.access),
            rules.unique_by(|rules| std::sync::Arc::as_ptr(rules)).flat_map(|rules| &rules.access),
            self.reservations.iter().map(|reservation| &reservation.access),
        )
    }
}
