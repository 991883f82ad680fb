//! The site's settings that rarely change.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::client::Client;
use super::complexes::Complexes;
use super::object::{Object, words};
use crate::model::{Access, Name, Principal, Spread};

const HOST_LISTS: [&str; 4] = ["user_lists", "xuser_lists", "projects", "xprojects"];

#[derive(Debug, Default)]
pub struct Settings {
    pub complexes: Complexes,
    pub environments: BTreeMap<Name, Object>,
    pub calendars: BTreeMap<Name, Object>,
    pub quotas: Vec<Object>,
    /// The execute hosts that admit only some jobs, and perhaps `global`.
    pub guarded_hosts: BTreeMap<Name, Object>,
    /// Users, and Unix groups with an `@`.
    pub user_sets: BTreeMap<Name, Vec<Name>>,
    pub has_projects: bool,
    pub jobs_per_user: Option<u32>,
    pub tasks_per_array: Option<u32>,
}

impl Settings {
    pub fn read(client: &Client) -> Result<Self> {
        let by_name = |objects: Vec<Object>| objects.into_iter().map(|object| (object.name(), object)).collect();
        let all = |list: &str, show: &str| client.show(show, &client.names(list)?);
        let entries = |set: &Object| (set.name(), words(set.get("entries")).map(Name::from).collect());
        let quotas = client.qconf_unless(&["-srqs"], &["No resource quota set"])?.unwrap_or_default();
        let configuration = Object::parse_all(&client.text("qconf", &["-sconf", "global", "-ssconf"])?);
        let limit = |key| configuration.iter().find_map(|part| part.get(key).parse().ok()).filter(|&most| most > 0);
        Ok(Self {
            complexes: Complexes::parse(&client.text("qconf", &["-sc"])?)?,
            environments: by_name(all("-spl", "-sp")?),
            calendars: by_name(all("-scall", "-scal")?),
            quotas: Object::parse_all(&quotas),
            guarded_hosts: by_name(guarded_hosts(client)?),
            user_sets: all("-sul", "-su")?.iter().map(entries).collect(),
            has_projects: !client.names("-sprjl")?.is_empty(),
            jobs_per_user: limit("maxujobs"),
            tasks_per_array: limit("max_aj_instances"),
        })
    }

    /// The access lists of a host, a queue or a parallel environment, whose values `get` gives.
    pub fn access<'a>(&self, whose: &str, get: impl Fn(&str) -> &'a str) -> Vec<Access> {
        let users = |key| {
            let entries = words(get(key)).flat_map(|set| self.user_sets.get(set).into_iter().flatten());
            entries.map(|entry| principal(entry)).collect()
        };
        let projects = |key| words(get(key)).map(|project| Principal::Project(project.into())).collect();
        let pair = |allow: &'static str, deny: &'static str, read: &dyn Fn(&'static str) -> Vec<Principal>| {
            let is_set = |key: &&str| words(get(key)).next().is_some();
            let keys = [allow, deny].into_iter().filter(is_set).join(" and ");
            (!keys.is_empty()).then(|| Access {
                name: format!("{keys} of {whose}").into(),
                allow: is_set(&allow).then(|| read(allow)),
                deny: read(deny),
            })
        };
        [pair("user_lists", "xuser_lists", &users), pair("projects", "xprojects", &projects)]
            .into_iter()
            .flatten()
            .collect()
    }
}

pub fn principal(entry: &str) -> Principal {
    entry.strip_prefix('@').map_or_else(|| Principal::User(entry.into()), |group| Principal::Group(group.into()))
}

/// How a parallel environment spreads a job.
pub fn spread(environment: &Object) -> Spread {
    match environment.get("allocation_rule") {
        "$pe_slots" => Spread::OneHost,
        rule => rule.parse().ok().filter(|&slots| slots > 0).map_or(Spread::Anywhere(1), Spread::PerHost),
    }
}

/// Finds the few hosts with access lists, without asking for every host's configuration.
fn guarded_hosts(client: &Client) -> Result<Vec<Object>> {
    let args = HOST_LISTS.iter().flat_map(|list| ["-sobjl", "exechost", list, "NONE"]).collect_vec();
    let unguarded = client.text("qconf", &args)?;
    let empty_lists = unguarded.split_whitespace().counts();
    let mut hosts = client.names("-sel")?;
    hosts.push("global".into());
    hosts.retain(|host| empty_lists.get(host.as_str()) != Some(&HOST_LISTS.len()));
    // qconf does not show a host that has gone or whose name no longer resolves; neither takes jobs.
    let args = hosts.iter().flat_map(|host| ["-se", host]).collect_vec();
    if args.is_empty() {
        return Ok(Vec::new());
    }
    match client.qconf_unless(&args, &[UNRESOLVED, NO_SUCH_HOST])? {
        Some(text) => Ok(Object::parse_all(&text)),
        None => hosts.iter().map(|host| look_up(client, host)).filter_map_ok(Lookup::found).collect(),
    }
}

pub const UNRESOLVED: &str = "can't resolve";
const NO_SUCH_HOST: &str = "is not an execution host";

pub enum Lookup {
    Found(Object),
    Absent,
    Unresolved,
}

impl Lookup {
    pub fn found(self) -> Option<Object> {
        if let Self::Found(host) = self { Some(host) } else { None }
    }
}

/// Asks for one execute host. Unlike most commands, this does not make qmaster remember a name
/// that fails to resolve.
pub fn look_up(client: &Client, host: &str) -> Result<Lookup> {
    let command = client.command("qconf", &["-se", host]);
    let output = command.output(&*client.head)?;
    match Object::parse_all(&output.stdout).pop() {
        Some(object) if output.status == 0 => Ok(Lookup::Found(object)),
        _ if output.message().contains(NO_SUCH_HOST) => Ok(Lookup::Absent),
        _ if output.message().contains(UNRESOLVED) => Ok(Lookup::Unresolved),
        _ => Err(command.failure(&output)),
    }
}
