//! The site's settings that rarely change.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::client::{BATCH, Client};
use super::complexes::Complexes;
use super::object::{Object, words};
use super::{accounting, marks, values};
use crate::model::{Access, Name, Principal, Spread, Unit};

#[derive(Debug, Default)]
pub struct Settings {
    pub complexes: Complexes,
    pub environments: BTreeMap<Name, Object>,
    pub calendars: BTreeMap<Name, Object>,
    pub quotas: Vec<Object>,
    /// At least the execute hosts that admit only some jobs. `global` may be among them.
    pub guarded_hosts: BTreeMap<Name, Object>,
    /// Users, and Unix groups with an `@`.
    pub user_sets: BTreeMap<Name, Vec<Name>>,
    pub has_projects: bool,
    /// What the scheduler adds to a host's load for each slot that it fills, as `NAME=AMOUNT,...`.
    pub load_adjustments: String,
    pub jobs_per_user: Option<u32>,
    pub tasks_per_array: Option<u32>,
    /// The seconds that a job without a time limit is taken to last, beside reservations.
    pub default_duration: Option<f64>,
}

impl Settings {
    /// Whom a list of users and `@` user sets stands for.
    pub fn principals(&self, entries: &[Name]) -> Vec<Principal> {
        let of_entry = |entry: &'_ Name| match entry.strip_prefix('@') {
            Some(set) => self.user_sets.get(set).into_iter().flatten().map(|it| Principal::user_or_group(it)).collect(),
            None => vec![Principal::User(entry.clone())],
        };
        entries.iter().flat_map(of_entry).collect()
    }

    pub fn quota(&self, name: &str) -> Option<&Object> {
        self.quotas.iter().find(|quota| quota.name() == name)
    }

    pub fn read(client: &Client) -> Result<Self> {
        let by_name = |objects: Vec<Object>| objects.into_iter().map(|object| (object.name(), object)).collect();
        let all = |list: &str, show: &str| client.show(show, &client.names(list)?);
        let entries = |set: &Object| (set.name(), words(set.get("entries")).map(Name::from).collect());
        let quotas = client.qconf_unless(&["-srqs"], &["No resource quota set"])?.unwrap_or_default();
        let configuration = Object::parse_all(&client.text("qconf", &["-sconf", "global", "-ssconf"])?);
        let limit = |key| configuration.iter().find_map(|part| part.get(key).parse().ok()).filter(|&most| most > 0);
        let has_projects = !client.names("-sprjl")?.is_empty();
        let mut complexes = Complexes::parse(&client.text("qconf", &["-sc"])?)?;
        if !client.names("-sckptl")?.is_empty() {
            complexes.add_checkpointing()?;
        }
        Ok(Self {
            complexes,
            load_adjustments: configuration.iter().map(|part| part.get("job_load_adjustments")).collect(),
            environments: by_name(all("-spl", "-sp")?),
            calendars: by_name(all("-scall", "-scal")?),
            quotas: Object::parse_all(&quotas),
            guarded_hosts: by_name(guarded_hosts(client, has_projects)?),
            user_sets: all("-sul", "-su")?.iter().map(entries).collect(),
            has_projects,
            jobs_per_user: limit("maxujobs"),
            tasks_per_array: limit("max_aj_instances"),
            default_duration: configuration
                .iter()
                .find_map(|part| values::amount(part.get("default_duration"), Unit::Seconds)),
        })
    }

    /// The access lists of a host, a queue or a parallel environment, whose values `get` gives.
    pub fn access<'a>(&self, whose: &str, get: impl Fn(&str) -> &'a str) -> Vec<Access> {
        let users = |key| {
            let entries = words(get(key)).flat_map(|set| self.user_sets.get(set).into_iter().flatten());
            entries.map(|entry| Principal::user_or_group(entry)).collect()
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

/// Whether `node` and `node.domain` are two hosts to it, as they are with Debian's package.
pub fn compares_full_names(client: &Client) -> Result<bool> {
    // Not every user may read the cell's files.
    let file = client.head.read(&accounting::usual_directory(client)?.join("bootstrap")).ok().flatten();
    let bootstrap = Object::parse_all(&String::from_utf8_lossy(&file.unwrap_or_default()));
    Ok(bootstrap.iter().any(|it| it.get("ignore_fqdn").eq_ignore_ascii_case("false")))
}

/// How a parallel environment spreads a job.
pub fn spread(environment: &Object) -> Spread {
    match environment.get("allocation_rule") {
        "$pe_slots" => Spread::OneHost,
        rule => rule.parse().ok().filter(|&slots| slots > 0).map_or(Spread::Anywhere(1), Spread::PerHost),
    }
}

/// Finds the few hosts with access lists, without asking for every host's configuration.
fn guarded_hosts(client: &Client, has_projects: bool) -> Result<Vec<Object>> {
    let select = |attribute, value: &str| -> Result<FxHashSet<Name>> {
        Ok(client
            .text("qconf", &["-sobjl", "exechost", attribute, value])?
            .split_whitespace()
            .map(Name::from)
            .collect())
    };
    let mut open = &select("user_lists", "NONE")? & &select("xuser_lists", "NONE")?;
    if has_projects {
        // qconf cannot select by projects, so only the hosts that gridtide made are taken to have none.
        open = &open & &select("complex_values", &format!("*{}=*", marks::HOST))?;
    }
    let hosts = client.names("-sel")?.into_iter().chain(["global".into()]);
    show_hosts(client, &hosts.filter(|host| !open.contains(host)).collect_vec())
}

/// Leaves out a host that has gone or whose name no longer resolves, which qconf cannot show.
pub fn show_hosts(client: &Client, mut hosts: &[Name]) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    while !hosts.is_empty() {
        let batch = &hosts[..hosts.len().min(BATCH)];
        let command = client.command("qconf", &batch.iter().flat_map(|host| ["-se", host]).collect_vec());
        let output = command.output(&*client.head)?;
        let shown = Object::parse_all(&output.stdout);
        let passed = match output.message() {
            // It stops at such a name.
            message if message.contains(UNRESOLVED) => batch.len().min(shown.len() + 1),
            message if output.status == 0 || message.contains(NO_SUCH_HOST) => batch.len(),
            _ => return Err(command.failure(&output)),
        };
        objects.extend(shown);
        hosts = &hosts[passed..];
    }
    Ok(objects)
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
