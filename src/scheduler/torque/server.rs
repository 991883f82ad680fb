//! The server's settings and queues, from `qmgr -c 'print server'`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use indexmap::{IndexMap, IndexSet};

use super::nodes::Equipment;
use super::values::{is_true, seconds};
use crate::config::{PolicyEngine, Pool};
use crate::model::{
    Access, Cap, Facet, Filter, Limit, LimitSet, Measure, Name, Pattern, Principal, QueueRules, ResourceId,
};

#[derive(Debug, Clone, Default)]
pub struct Server {
    pub settings: Attributes,
    pub queues: IndexMap<Name, Attributes>,
}

/// The values of a list are joined by commas.
#[derive(Debug, Clone, Default)]
pub struct Attributes(pub BTreeMap<String, String>);

impl Server {
    pub fn parse(text: &str) -> Result<Self> {
        let mut server = Self::default();
        for line in text.lines() {
            if let Some(setting) = line.strip_prefix("set server ") {
                server.settings.add(setting);
            } else if let Some((queue, setting)) = line.strip_prefix("set queue ").and_then(|rest| rest.split_once(' '))
            {
                server.queues.entry(queue.into()).or_default().add(setting);
            }
        }
        ensure!(!server.settings.0.is_empty(), "it has no setting of the server");
        Ok(server)
    }

    pub fn execution_queues(&self) -> impl Iterator<Item = (&Name, &Attributes)> {
        self.queues.iter().filter(|(_, queue)| !queue.routes())
    }

    /// The execution queues in which a job of `queue` can end up, in the order of routing.
    pub fn destinations<'a>(&'a self, queue: &'a str) -> Vec<(&'a Name, &'a Attributes)> {
        let (mut found, mut seen, mut next) = (Vec::new(), IndexSet::new(), vec![queue]);
        while let Some(name) = next.pop() {
            let Some((name, attributes)) = self.queues.get_key_value(name).filter(|_| seen.insert(name)) else {
                continue;
            };
            if attributes.routes() {
                next.extend(attributes.list("route_destinations").rev().filter_map(|to| to.split('@').next()));
            } else {
                found.push((name, attributes));
            }
        }
        found
    }

    pub fn queues_of<'a>(&'a self, pool: &'a Pool) -> IndexMap<&'a Name, &'a Attributes> {
        pool.queues.iter().flat_map(|queue| self.destinations(queue)).collect()
    }

    /// The caps on running jobs that are set in Torque and that `engine` keeps to.
    pub fn limits(&self, engine: PolicyEngine) -> Vec<LimitSet> {
        let builtin = engine == PolicyEngine::Builtin;
        let each = |facet| Some(Filter { facet, pattern: Pattern::word("*"), each: true });
        let kinds = [
            ("max_running", None),
            ("max_user_run", each(Facet::User)),
            ("max_queuable", None),
            ("max_user_queuable", each(Facet::User)),
            ("max_group_run", each(Facet::Group)),
        ];
        let queues = self.execution_queues().map(|(name, queue)| (Some(name), queue));
        let mut limits = Vec::new();
        for (queue, attributes) in queues.chain([(None, &self.settings)]) {
            for (attribute, filter) in &kinds {
                // The server enforces what may be queued. Of the rest, Maui reads two, and only from queues.
                let kept =
                    builtin || attribute.ends_with("queuable") || (queue.is_some() && *attribute != "max_group_run");
                let Some(most) = attributes.number(attribute).filter(|most| kept && *most > 0) else { continue };
                let in_queue = queue.map(|queue| Filter {
                    facet: Facet::Queue,
                    pattern: Pattern::word(queue.clone()),
                    each: false,
                });
                limits.push(LimitSet::from(Limit {
                    name: format!("{attribute} of {}", queue.map_or("the server", Name::as_str)).into(),
                    filters: in_queue.into_iter().chain(filter.clone()).collect(),
                    caps: vec![Cap::new(Measure::Jobs, most.into())],
                }));
            }
        }
        limits
    }
}

impl Attributes {
    fn add(&mut self, setting: &str) {
        let Some((name, (operator, value))) =
            setting.split_once(' ').and_then(|(name, rest)| Some((name, rest.split_once(' ')?)))
        else {
            return;
        };
        let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let stored = self.0.entry(name.into()).or_default();
        if operator == "+=" {
            stored.push(',');
        }
        stored.push_str(unquoted.unwrap_or(value));
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_true)
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    pub fn list<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
        self.get(name).unwrap_or_default().split(',').filter(|item| !item.is_empty())
    }

    /// The resources of a family such as `resources_max.`, with their values.
    pub fn family<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }

    pub fn routes(&self) -> bool {
        self.get("queue_type").is_some_and(|kind| kind.starts_with(['R', 'r']))
    }

    /// The properties that a node needs to run this queue's jobs.
    pub fn needed_properties(&self) -> impl Iterator<Item = &str> {
        properties_in(self.get("resources_default.neednodes").unwrap_or_default())
    }

    /// Whether a node lacks what every job of this queue needs. pbs_sched drops the queue's need for
    /// any job that has `nodes=`.
    pub fn is_kept_off(&self, node: &Equipment, engine: PolicyEngine) -> bool {
        let has = |property: &str| node.properties.iter().any(|own| own == property);
        engine != PolicyEngine::Builtin && !self.needed_properties().all(has)
    }

    /// Maui and Moab take `acl_hosts` for the queue's nodes while the server does not enforce it.
    pub fn maps_hosts(&self, engine: PolicyEngine) -> bool {
        engine != PolicyEngine::Builtin && self.get("acl_hosts").is_some() && !self.is("acl_host_enable")
    }

    pub fn lists_host(&self, host: &str) -> bool {
        self.list("acl_hosts").any(|listed| listed == host)
    }

    pub fn longest_walltime(&self) -> Option<f64> {
        seconds(self.get("resources_max.walltime")?)
    }

    pub fn rules(&self, queue: &str) -> QueueRules {
        let users = self.access(queue, "acl_users", "acl_user_enable", Principal::User);
        let groups = self.access(queue, "acl_groups", "acl_group_enable", Principal::Group);
        let access = match (users, groups) {
            // Any of a user's groups will do, and only the job's own is known.
            (_, Some(_)) if self.is("acl_group_sloppy") && self.is("acl_logic_or") => Vec::new(),
            (users, Some(_)) if self.is("acl_group_sloppy") => users.into_iter().collect(),
            (Some(users), Some(groups)) if self.is("acl_logic_or") => vec![Access {
                name: format!("acl_users or acl_groups of {queue}").into(),
                allow: users.allow.zip(groups.allow).map(|(users, groups)| [users, groups].concat()),
                deny: Vec::new(),
            }],
            (users, groups) => users.into_iter().chain(groups).collect(),
        };
        let bounds = self.longest_walltime().map(|most| (ResourceId::TIME, most)).into_iter().collect();
        QueueRules { access, bounds, ..QueueRules::default() }
    }

    /// Entries are `[+|-]name[@host]`, and a lone `+` lets in everybody else.
    fn access(&self, queue: &str, list: &str, switch: &str, principal: fn(Name) -> Principal) -> Option<Access> {
        let names = || self.list(list).filter_map(|entry| entry.split('@').next());
        let allowed = || names().filter(|name| !name.starts_with('-')).map(|name| name.trim_start_matches('+'));
        let everybody = allowed().any(|name| matches!(name, "" | "*"));
        self.is(switch).then(|| Access {
            name: format!("{list} of {queue}").into(),
            allow: (!everybody).then(|| allowed().map(|name| principal(name.into())).collect()),
            deny: names().filter_map(|name| Some(principal(name.strip_prefix('-')?.into()))).collect(),
        })
    }
}

/// The words of a `neednodes` that are no counts.
pub fn properties_in(need: &str) -> impl Iterator<Item = &str> {
    need.split(':').filter(|word| word.starts_with(char::is_alphabetic) && !word.contains('='))
}
