//! Whom the answer is for, and who stands in for them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use smol_str::format_smolstr;

use super::{Question, Unanswerable};
use crate::model::{Cap, Cluster, Facet, Filter, Limit, Measure, Name, Owner, OwnerId, Pattern, ResourceId};

pub struct Audience {
    /// Those asked about. Some may only pass jobs on.
    pub queues: Vec<Name>,
    pub vos: Vec<Vo>,
    /// Somebody of no group, and then the members of every VO, asked about or not.
    pub everybody: Vec<OwnerId>,
    /// For each owner, an index into `vos`.
    vo_of_owner: Vec<Option<usize>>,
}

pub struct Vo {
    pub name: Name,
    pub groups: Vec<Name>,
    pub queues: Vec<Name>,
    pub members: Vec<OwnerId>,
}

impl Audience {
    /// Adds to the cluster the stand-ins that it lacks, and the question's own caps.
    pub fn gather(cluster: &mut Cluster, question: &Question) -> Result<Self, Unanswerable> {
        let mut queues = cluster.queues.iter().chain(cluster.membership.routes.keys()).cloned().collect_vec();
        match &question.queue {
            Some(queue) if queues.contains(queue) => queues = vec![queue.clone()],
            Some(queue) => return Err(Unanswerable::NoQueue(queue.clone(), queues)),
            None => {}
        }
        let mut groups_by_vo = groups_by_vo(cluster, question);
        add_caps(cluster, question, &groups_by_vo);
        let members = members_by_group(cluster, groups_by_vo.values().flatten());
        let everybody = [cluster.tables.owner(Owner::default())].into_iter().chain(members.values().flatten().copied());

        match &question.group {
            Some(vo) if groups_by_vo.contains_key(vo) => groups_by_vo.retain(|name, _| name == vo),
            Some(group) if members.contains_key(group) => groups_by_vo = [(group.clone(), vec![group.clone()])].into(),
            Some(unknown) => return Err(Unanswerable::NoGroup(unknown.clone())),
            None => {}
        }
        let vo = |(name, groups): (Name, Vec<Name>)| {
            let settings = &question.settings;
            let mapped = settings.vos.get(&name).or_else(|| settings.vos.get(settings.vo_of(&name)));
            let is_its = |queue: &&Name| mapped.is_none_or(|vo| vo.queues.is_empty() || vo.queues.contains(queue));
            let members = groups.iter().flat_map(|group| &members[group]).copied().collect();
            Vo { queues: queues.iter().filter(is_its).cloned().collect(), name, groups, members }
        };
        let vos = groups_by_vo.into_iter().map(vo).collect_vec();
        let index_of: BTreeMap<&Name, usize> =
            vos.iter().enumerate().flat_map(|(index, vo)| vo.groups.iter().map(move |group| (group, index))).collect();
        let vo_of_owner =
            cluster.tables.owners.iter().map(|owner| index_of.get(owner.group.as_ref()?).copied()).collect();
        Ok(Self { everybody: everybody.collect(), queues, vos, vo_of_owner })
    }

    pub fn vo_of(&self, owner: OwnerId) -> Option<usize> {
        self.vo_of_owner[owner.0 as usize]
    }
}

/// The configured VOs, and one for each other group that is known.
fn groups_by_vo(cluster: &Cluster, question: &Question) -> BTreeMap<Name, Vec<Name>> {
    let settings = &question.settings;
    let mut groups: BTreeSet<Name> = cluster.mentions().groups;
    groups.extend(settings.vos.values().flat_map(|vo| &vo.groups).chain(question.group_caps.keys()).cloned());
    let mut by_vo = BTreeMap::<Name, Vec<Name>>::new();
    for group in &groups {
        by_vo.entry(settings.vo_of(group).clone()).or_default().push(group.clone());
    }
    // Beside real groups, a made-up one would escape their caps.
    for name in settings.vos.keys().filter(|name| !groups.contains(*name)) {
        by_vo.entry(name.clone()).or_insert_with(|| vec![name.clone()]);
    }
    by_vo
}

fn add_caps(cluster: &mut Cluster, question: &Question, groups_by_vo: &BTreeMap<Name, Vec<Name>>) {
    for (vo, groups) in groups_by_vo {
        let caps = groups.iter().filter_map(|group| question.group_caps.get(group));
        let Some(most) = caps.map(|&cap| f64::from(cap)).reduce(|sum, cap| sum + cap) else { continue };
        let pattern = Pattern::Any(groups.iter().map(|group| Pattern::word(glob::Pattern::escape(group))).collect());
        let limit = Limit {
            name: format_smolstr!("vo_max_jobs_cmd for {vo}"),
            filters: vec![Filter { facet: Facet::Group, pattern, each: false }],
            caps: vec![Cap::new(Measure::Resource(ResourceId::SLOTS), most)],
        };
        cluster.limits.push(limit.into());
    }
}

/// The users in the membership; failing that the owners of jobs; failing that somebody without a name.
fn members_by_group<'g>(cluster: &mut Cluster, groups: impl Iterator<Item = &'g Name>) -> BTreeMap<Name, Vec<OwnerId>> {
    let named = |ids: &mut dyn Iterator<Item = OwnerId>| {
        let named = ids.filter(|&id| !cluster[id].user.is_empty());
        named.filter_map(|id| Some((cluster[id].group.clone()?, id))).into_group_map()
    };
    let mut counted = named(&mut cluster.membership.members.iter().copied());
    let mut seen = named(&mut (0..cluster.tables.owners.len() as u32).map(OwnerId));
    let of_group = |group: &Name| {
        let nameless = || vec![cluster.tables.owner(Owner { group: Some(group.clone()), ..Owner::default() })];
        (group.clone(), counted.remove(group).or_else(|| seen.remove(group)).unwrap_or_else(nameless))
    };
    groups.map(of_group).collect()
}
