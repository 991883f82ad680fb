//! Which host is in which group and queue, and with what settings. gridtide's changes alter this.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::client::Client;
use super::marks;
use super::object::{Object, words};
use super::values::host_key;
use crate::config::Pool;
use crate::model::Name;

#[derive(Debug, Default)]
pub struct Layout {
    pub queues: Vec<Queue>,
    /// Each host group with its direct members.
    pub groups: BTreeMap<Name, Vec<Name>>,
    /// The groups that list a host or a group, by its key.
    parents: FxHashMap<Name, Vec<Name>>,
    submit_hosts: FxHashSet<Name>,
}

/// A host, present or to come, as a queue's configuration sees it.
#[derive(Debug, Clone, Default)]
pub struct Member {
    pub key: Name,
    /// Direct and indirect, sorted.
    pub groups: Vec<Name>,
}

#[derive(Debug)]
pub struct Queue {
    pub name: Name,
    /// The keys of its hosts and groups.
    hostlist: FxHashSet<Name>,
    attributes: FxHashMap<Name, Attribute>,
}

/// `default,[host=value],[@group=value]`
#[derive(Debug)]
struct Attribute {
    default: String,
    overrides: FxHashMap<Name, String>,
}

/// Where a queue instance's value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Default,
    Group,
    Host,
    /// Several groups override it, which puts the instance out of use.
    Ambiguous,
}

/// The group that a pool's nodes join.
pub fn pool_group(pool: &Pool) -> Name {
    pool.hostgroup.clone().unwrap_or_else(|| format!("{}{}", marks::GROUP_PREFIX, pool.name).into())
}

/// A command that makes a queue from the template, whose parallel environments may not exist.
pub fn add_queue(name: &str) -> String {
    let line = format!("qname {name}");
    let line = shlex::try_quote(&line).unwrap_or_default();
    format!("f=$(mktemp); {{ echo {line}; qconf -sq | sed '1d; s/^pe_list .*/pe_list NONE/'; }} >$f; qconf -Aq $f")
}

impl Layout {
    pub fn read(client: &Client) -> Result<Self> {
        let queues = client.qconf_unless(&["-sq", "*"], &["No cluster queue"])?.unwrap_or_default();
        let groups = client.show("-shgrp", &client.names("-shgrpl")?)?;
        let mut layout = Self {
            queues: Object::parse_all(&queues).iter().map(Queue::new).collect(),
            submit_hosts: client.names("-ss")?.iter().map(|host| host_key(host)).collect(),
            ..Self::default()
        };
        for group in groups {
            let members: Vec<Name> = words(group.get("hostlist")).map(Name::from).collect();
            for member in &members {
                layout.parents.entry(host_key(member)).or_default().push(group.name());
            }
            layout.groups.insert(group.name(), members);
        }
        Ok(layout)
    }

    pub fn queue(&self, name: &str) -> Option<&Queue> {
        self.queues.iter().find(|queue| queue.name == name)
    }

    pub fn queues_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Queue> {
        self.queues.iter().filter(|queue| pool.queues.contains(&queue.name))
    }

    /// The groups that name a host or a group themselves.
    pub fn groups_listing(&self, member: &str) -> &[Name] {
        self.parents.get(&host_key(member)).map_or(&[], Vec::as_slice)
    }

    pub fn member(&self, host: &str) -> Member {
        self.member_of(host, self.groups_listing(host).to_vec())
    }

    /// What `host` would be if exactly `groups` listed it.
    pub fn member_of(&self, host: &str, mut groups: Vec<Name>) -> Member {
        let mut next = 0;
        while let Some(group) = groups.get(next) {
            let above: Vec<Name> =
                self.groups_listing(group).iter().filter(|up| !groups.contains(up)).cloned().collect();
            groups.extend(above);
            next += 1;
        }
        groups.sort();
        groups.dedup();
        Member { key: host_key(host), groups }
    }

    /// A new node of the pool.
    pub fn newcomer(&self, pool: &Pool) -> Member {
        self.member_of("", vec![pool_group(pool)])
    }

    /// What keeps a pool's nodes out of its queues, and that only an administrator can fix.
    pub fn faults(&self, pool: &Pool) -> Vec<String> {
        let (member, group) = (self.newcomer(pool), pool_group(pool));
        let fault = |name: &Name| match self.queue(name) {
            None if self.queues.is_empty() => Some(format!("Grid Engine has no queue; run `{}`", add_queue(name))),
            None => Some(format!("Grid Engine has no queue {name}; name one that qconf -sql lists")),
            Some(queue) if pool.hostgroup.is_some() && !queue.contains(&member) => Some(format!(
                "the queue {name} does not contain {group}; add the group to its hostlist, or leave hostgroup out"
            )),
            Some(queue) => queue.ambiguous_attribute(&member).map(|attribute| {
                format!("several host groups of its nodes override {attribute} in {name}; keep one of the overrides")
            }),
        };
        pool.queues.iter().filter_map(fault).map(|fault| format!("pool {}: {fault}", pool.name)).collect()
    }

    pub fn is_submit_host(&self, host: &str) -> bool {
        self.submit_hosts.contains(&host_key(host))
    }
}

impl Queue {
    pub fn new(object: &Object) -> Self {
        let attribute = |text: &str| {
            let mut parts = text.split('[').map(|part| part.trim_matches([' ', ',', ']']));
            let default = parts.next().unwrap_or_default().to_owned();
            let overrides = parts.filter_map(|part| part.split_once('='));
            Attribute { default, overrides: overrides.map(|(whose, value)| (host_key(whose), value.into())).collect() }
        };
        Self {
            name: object.name(),
            hostlist: words(object.get("hostlist")).map(host_key).collect(),
            attributes: object.0.iter().map(|(key, text)| (key.clone(), attribute(text))).collect(),
        }
    }

    pub fn instance(&self, host: &str) -> String {
        format!("{}@{host}", self.name)
    }

    /// Whether its own hostlist names a host or a group.
    pub fn lists(&self, member: &str) -> bool {
        self.hostlist.contains(&host_key(member))
    }

    pub fn contains(&self, member: &Member) -> bool {
        self.hostlist.contains(&member.key) || member.groups.iter().any(|group| self.hostlist.contains(group))
    }

    pub fn setting(&self, attribute: &str, member: &Member) -> (&str, Source) {
        let Some(Attribute { default, overrides }) = self.attributes.get(attribute) else {
            return ("", Source::Default);
        };
        let mut of_groups = member.groups.iter().filter_map(|group| overrides.get(group));
        match (overrides.get(&member.key), of_groups.next(), of_groups.next()) {
            (Some(value), ..) => (value, Source::Host),
            (None, Some(value), None) => (value, Source::Group),
            (None, Some(_), Some(_)) => (default, Source::Ambiguous),
            (None, None, _) => (default, Source::Default),
        }
    }

    pub fn value(&self, attribute: &str, member: &Member) -> &str {
        self.setting(attribute, member).0
    }

    pub fn ambiguous_attribute(&self, member: &Member) -> Option<&Name> {
        self.attributes.keys().filter(|attribute| self.setting(attribute, member).1 == Source::Ambiguous).min()
    }

    /// Whether any attribute has a value for this very host or group.
    pub fn has_overrides(&self, member: &str) -> bool {
        let key = host_key(member);
        self.attributes.values().any(|attribute| attribute.overrides.contains_key(&key))
    }

    /// The keys of the hosts that have gridtide's calendar.
    pub fn closed_hosts(&self) -> impl Iterator<Item = &Name> {
        let overrides = self.attributes.get("calendar").into_iter().flat_map(|calendar| &calendar.overrides);
        overrides.filter(|(_, calendar)| *calendar == marks::CALENDAR).map(|(host, _)| host)
    }

    pub fn is_closed(&self, member: &Member) -> bool {
        self.value("calendar", member) == marks::CALENDAR
    }

    pub fn slots(&self, member: &Member) -> u32 {
        self.value("slots", member).parse().unwrap_or(0)
    }

    /// Whether the queue's default would leave some of a host's `slots` unused.
    pub fn needs_slots_override(&self, member: &Member, slots: u32) -> bool {
        self.setting("slots", member).1 == Source::Default && self.slots(member) < slots
    }
}
