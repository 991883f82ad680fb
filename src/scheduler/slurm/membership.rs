//! Users' default accounts with their limits, and what a job gets that asks for nothing.

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Slurm;
use super::limits::Database;
use super::partition::{Members, Partition};
use super::resources::{MEMORY, Resources};
use super::settings::Settings;
use super::text::{self, MIB, Record, given};
use crate::model::{Ask, Cap, Charge, Cluster, Facet, Filter, Limit, Measure, Name, Owner, Pattern, ResourceId};

impl Slurm {
    /// Unlike a tick, it fails without the database: unknown limits would pass for free slots.
    pub(super) fn fill_membership(&mut self, cluster: &mut Cluster, mut members: Vec<Owner>) -> Result<()> {
        let (settings, partitions) = (self.settings()?, self.client.show("partition")?);
        for record in Record::all(&partitions, "PartitionName") {
            let name = record.require("PartitionName")?;
            let asks = default_asks(record, &settings);
            // Without a default, a job takes all of a node's memory.
            let greedy = settings.tracks_memory && asks.iter().all(|ask| ask.resource != MEMORY);
            if greedy || record.get("OverSubscribe") == Some("EXCLUSIVE") || record.get("Exclusive") == Some("NODE") {
                cluster.membership.exclusive_queues.insert(name.into());
            }
            cluster.membership.default_asks.insert(name.into(), asks);
        }
        if !settings.enforces_limits {
            cluster.add_members(members);
            return Ok(());
        }
        self.give_default_accounts(&settings, &mut members)?;
        let strangers = members.iter().filter(|member| member.project.is_none() && !member.user.is_empty());
        let strangers = shut_out(strangers.map(|member| &member.user));
        cluster.add_members(members);

        // The reading holds only the limits of those who have jobs.
        let partitions = Partition::parse_all(&partitions, &Members::default(), settings.allocation)?;
        let mut resources = Resources::resume(std::mem::take(&mut cluster.resources));
        let owners = cluster.tables.owners.iter().collect_vec();
        cluster.limits = Database::read(&self.client, &settings.cluster)?.limits(&partitions, &owners, &mut resources);
        cluster.limits.push(strangers.into());
        cluster.resources = resources.list;
        Ok(())
    }

    fn give_default_accounts(&self, settings: &Settings, members: &mut [Owner]) -> Result<()> {
        let cluster = format!("cluster={}", settings.cluster);
        let format = "format=User,Account,DefaultQOS,QOS";
        let args = ["--noheader", "--parsable2", "show", "associations", "onlydefaults", &cluster, format];
        let table = self.client.text("sacctmgr", &args)?;
        let rows = table.lines().filter_map(|line| line.split('|').collect_array());
        let defaults: FxHashMap<&str, [&str; 3]> = rows.map(|[user, a, b, c]| (user, [a, b, c])).collect();
        for member in members.iter_mut().filter(|member| !member.user.is_empty()) {
            let Some(&[account, default, allowed]) = defaults.get(&*member.user) else { continue };
            let only = given(allowed).filter(|allowed| !allowed.contains(','));
            member.project = Some(account.into());
            member.qos = Some(given(default).or(only).unwrap_or("normal").into());
        }
        Ok(())
    }
}

/// Slurm refuses the jobs of users who have no association.
fn shut_out<'a>(users: impl Iterator<Item = &'a Name>) -> Limit {
    let pattern = Pattern::Any(users.cloned().map(Pattern::Word).collect());
    Limit {
        name: "AccountingStorageEnforce".into(),
        filters: vec![Filter { facet: Facet::User, pattern, each: false }],
        caps: vec![Cap::new(Measure::Jobs, 0.0)],
    }
}

fn default_asks(partition: Record<'_>, settings: &Settings) -> Vec<Ask> {
    let time = ["DefaultTime", "MaxTime"].into_iter().find_map(|key| text::duration(partition.get(key)?));
    let own = |key| partition.number(key).map(|mib| mib * MIB);
    let memories = [
        (own("DefMemPerCPU"), Charge::PerSlot),
        (own("DefMemPerNode"), Charge::PerHost),
        (settings.default_memory_per_cpu, Charge::PerSlot),
        (settings.default_memory_per_node, Charge::PerHost),
    ];
    let memory = memories.into_iter().find_map(|(bytes, charge)| Some(Ask::new(MEMORY, bytes?, charge)));
    let time = time.map(|seconds| Ask::new(ResourceId::TIME, seconds, Charge::Compared));
    time.into_iter().chain(memory.filter(|_| settings.tracks_memory)).collect()
}
