//! The limits of associations and of qualities of service on what runs at once.
//!
//! Limits on a single job are left to Slurm, whose reason names them.

use anyhow::Result;
use itertools::Itertools;

use super::client::Client;
use super::partition::Partition;
use super::resources::{MEMORY, Resources};
use super::text::{self, MIB};
use crate::model::{Cap, Facet, Filter, Limit, LimitSet, Measure, Owner, Pattern, ResourceId};

/// As `sacctmgr` prints them.
#[derive(Debug, Clone, Default)]
pub struct Database {
    qualities: String,
    associations: String,
}

const QOS_FORMAT: &str = "format=Name,GrpJobs,GrpTRES,MaxJobsPU,MaxTRESPU,MaxJobsPA,MaxTRESPA";
const ASSOCIATION_FORMAT: &str = "format=Account,User,Partition,ParentName,GrpJobs,GrpTRES,MaxJobs";

/// Whose use is added up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Group,
    User,
    Account,
}

/// A limit with a single cap.
struct Rule {
    scope: Scope,
    limit: Limit,
}

impl Rule {
    fn caps_like(&self, other: &Rule) -> bool {
        self.scope == other.scope && self.limit.caps[0].measure == other.limit.caps[0].measure
    }
}

impl Database {
    pub fn read(client: &Client, cluster: &str) -> Result<Self> {
        let show = |what: &[&str]| client.text("sacctmgr", &[&["--noheader", "--parsable2", "show"], what].concat());
        Ok(Self {
            qualities: show(&["qos", QOS_FORMAT])?,
            associations: show(&["associations", &format!("cluster={cluster}"), ASSOCIATION_FORMAT])?,
        })
    }

    /// Those that can bind one of `owners`. For each kind of cap, a partition's QOS overrides the
    /// job's, and either overrides the associations.
    pub fn limits(&self, partitions: &[Partition], owners: &[&Owner], resources: &mut Resources) -> Vec<LimitSet> {
        let of_qualities = self.quality_rules(partitions, resources);
        let like = |rule: &Rule| {
            of_qualities.iter().filter(|other| other.caps_like(rule)).map(|other| other.limit.clone()).collect_vec()
        };
        let firsts = of_qualities
            .iter()
            .enumerate()
            .filter(|(index, rule)| !of_qualities[..*index].iter().any(|other| other.caps_like(rule)));
        let mut sets = firsts.map(|(_, rule)| LimitSet { rules: like(rule) }).collect_vec();
        for rule in self.association_rules(owners, resources) {
            let exemptions = like(&rule).into_iter().map(|limit| Limit { caps: Vec::new(), ..limit });
            sets.push(LimitSet { rules: exemptions.chain([rule.limit]).collect() });
        }
        sets
    }

    fn quality_rules(&self, partitions: &[Partition], resources: &mut Resources) -> Vec<Rule> {
        let qualities = rows(&self.qualities).collect_vec();
        let of_partitions = partitions.iter().filter_map(|partition| {
            let row = qualities.iter().find(|row| partition.qos.as_deref() == Some(row[0]))?;
            Some((row, filter(Facet::Queue, Pattern::word(partition.name.clone()))))
        });
        let of_jobs = qualities.iter().map(|row| (row, filter(Facet::Qos, Pattern::word(row[0]))));
        let each = |facet| Some(Filter { each: true, ..filter(facet, Pattern::word("*")) });
        let mut rules = Vec::new();
        for (row, selector) in of_partitions.chain(of_jobs) {
            let kinds = [
                (Scope::Group, ["GrpJobs", "GrpTRES"], [row[1], row[2]], None),
                (Scope::User, ["MaxJobsPU", "MaxTRESPU"], [row[3], row[4]], each(Facet::User)),
                (Scope::Account, ["MaxJobsPA", "MaxTRESPA"], [row[5], row[6]], each(Facet::Project)),
            ];
            for (scope, keys, values, each) in kinds {
                let filters = [selector.clone()].into_iter().chain(each).collect_vec();
                rules.extend(read_rules(scope, keys, values, &format!("QOS {}", row[0]), &filters, resources));
            }
        }
        rules
    }

    fn association_rules(&self, owners: &[&Owner], resources: &mut Resources) -> Vec<Rule> {
        let associations = rows(&self.associations).collect_vec();
        let accounts = associations.iter().filter(|row| row[1].is_empty());
        let parents: rustc_hash::FxHashMap<&str, &str> = accounts.map(|row| (row[0], row[3])).collect();
        let users: rustc_hash::FxHashSet<(&str, &str)> =
            owners.iter().filter_map(|owner| Some((owner.project.as_deref()?, &*owner.user))).collect();
        // The accounts with jobs, under each account above them.
        let below = users.iter().map(|(account, _)| *account).sorted().dedup().flat_map(|account| {
            let lineage = std::iter::successors(Some(account), |account| parents.get(account).copied());
            lineage.take(parents.len() + 1).map(move |ancestor| (ancestor, Pattern::word(account)))
        });
        let below = below.into_group_map();

        let mut rules = Vec::new();
        for [account, user, partition, _, group_jobs, group_tres, user_jobs] in associations {
            let (whose, filters) = match below.get(account) {
                Some(accounts) if user.is_empty() => {
                    (format!("account {account}"), vec![filter(Facet::Project, Pattern::Any(accounts.clone()))])
                }
                _ if users.contains(&(account, user)) => {
                    let sides = [(Facet::Project, account), (Facet::User, user), (Facet::Queue, partition)];
                    let given = sides.into_iter().filter(|(_, name)| !name.is_empty());
                    let filters = given.map(|(facet, name)| filter(facet, Pattern::word(name)));
                    (format!("{user} in account {account}"), filters.collect())
                }
                _ => continue,
            };
            rules.extend(read_rules(
                Scope::Group,
                ["GrpJobs", "GrpTRES"],
                [group_jobs, group_tres],
                &whose,
                &filters,
                resources,
            ));
            // An account's MaxJobs shows again on each of its users.
            if !user.is_empty() {
                rules.extend(read_rules(Scope::User, ["MaxJobs", ""], [user_jobs, ""], &whose, &filters, resources));
            }
        }
        rules
    }
}

fn rows(text: &str) -> impl Iterator<Item = [&str; 7]> {
    text.lines().filter_map(|line| line.split('|').collect_array())
}

fn filter(facet: Facet, pattern: Pattern) -> Filter {
    Filter { facet, pattern, each: false }
}

/// `keys` and `values` hold a number of jobs, then a list of resources.
fn read_rules(
    scope: Scope,
    keys: [&str; 2],
    values: [&str; 2],
    whose: &str,
    filters: &[Filter],
    resources: &mut Resources,
) -> Vec<Rule> {
    let jobs = text::number(values[0]).map(|most| (keys[0], Cap::new(Measure::Jobs, most)));
    let others = values[1].split(',').filter_map(|entry| {
        let (name, most) = entry.split_once('=')?;
        let measure = match name {
            "cpu" => Measure::Resource(ResourceId::SLOTS),
            "mem" => Measure::Resource(MEMORY),
            "node" => Measure::Hosts,
            _ if name.starts_with("gres/") || name.starts_with("license/") => {
                Measure::Resource(resources.counted(name.into())?)
            }
            _ => return None,
        };
        Some((keys[1], Cap::new(measure, text::amount(most, if name == "mem" { MIB } else { 1.0 })?)))
    });
    let rule = |(key, cap)| Rule {
        scope,
        limit: Limit { name: format!("{key} of {whose}").into(), filters: filters.to_vec(), caps: vec![cap] },
    };
    jobs.into_iter().chain(others).map(rule).collect()
}
