//! A task's share of a node: the largest of its shares of the slots, the memory, the GPUs and any other
//! resource that the scheduler sets aside for it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::config::HostNames;
use crate::model::{
    Ask, Cluster, Exit, Host, InstanceId, Name, Period, ResourceId, Run, Stock, TaskRecord, TaskUsage, Time, Unit,
};
use crate::plan::inventory::Fleet;

/// Our nodes' hosts by the first label of their names, since an accounting may spell them either way.
pub struct Hosts<'a> {
    cluster: &'a Cluster,
    by_label: FxHashMap<&'a str, (&'a InstanceId, &'a Host)>,
}

fn share_of(host: &Host, resource: ResourceId, amount: f64) -> f64 {
    let total = match resource {
        ResourceId::SLOTS => host.offer.slots().total,
        _ => Stock::find(&host.offer.stock, resource).map_or(0.0, |stock| stock.total),
    };
    if total > 0.0 { (amount / total).min(1.0) } else { 0.0 }
}

impl<'a> Hosts<'a> {
    pub fn of(cluster: &'a Cluster, fleet: &'a Fleet<'_>) -> Self {
        let hosts = fleet.nodes.iter().filter_map(|node| Some((node.id(), node.entry()?)));
        Self { cluster, by_label: hosts.map(|(id, host)| (HostNames::Short.of(&host.name), (id, host))).collect() }
    }

    pub fn instance_of(&self, name: &str) -> Option<&'a InstanceId> {
        self.by_label.get(HostNames::Short.of(name)).map(|(id, _)| *id)
    }

    /// `None` if it runs on static hosts alone.
    pub fn record_of_run(&self, run: &Run, now: Time) -> Option<TaskRecord> {
        let (request, owner) = (&self.cluster[run.request], &self.cluster[run.owner]);
        let used = |ask: &Ask, slots: u32, leader: bool| ask.share(slots, run.slots(), leader);
        let nodes = run.shares.iter().enumerate().filter_map(|(index, share)| {
            let (id, host) = self.by_label.get(HostNames::Short.of(&share.host))?;
            let of_asks =
                request.asks.iter().map(|ask| share_of(host, ask.resource, used(ask, share.slots, index == 0)));
            let largest = of_asks.fold(share_of(host, ResourceId::SLOTS, share.slots.into()), f64::max);
            Some(((*id).clone(), if self.cluster[request.terms].exclusive { 1.0 } else { largest }))
        });
        let nodes: SmallVec<_> = nodes.collect();
        let memory = request.asks.iter().find(|ask| self.cluster[ask.resource].unit == Unit::Bytes).map(|ask| {
            let on_hosts = run.shares.iter().enumerate().map(|(index, share)| used(ask, share.slots, index == 0));
            on_hosts.sum::<f64>().max(ask.amount)
        });
        (!nodes.is_empty()).then(|| TaskRecord {
            job: run.job,
            task: run.task,
            user: owner.user.clone(),
            group: owner.group.clone(),
            account: owner.project.clone(),
            period: Period { from: run.started, to: now.max(run.started) },
            nodes,
            usage: TaskUsage { slots: run.slots(), time_limit: request.time_limit(), memory, ..TaskUsage::default() },
        })
    }

    /// Where the accounting does not say how a task was spread, it is taken to have had the same on each host.
    pub fn shares_of_exit(&self, Exit { host, accounted, .. }: &Exit) -> SmallVec<[(InstanceId, f64); 1]> {
        let share = |name: &str, slots: u32, resources: &[(Name, f64)], hosts: usize| {
            let (id, host) = self.by_label.get(HostNames::Short.of(name))?;
            let known = |name: &Name| self.cluster.resources.iter().position(|resource| resource.name == *name);
            let amounts =
                resources.iter().filter_map(|(name, amount)| Some((ResourceId(known(name)? as u16), *amount)));
            let amounts = amounts.chain([(ResourceId::SLOTS, slots.max(1).into())]);
            let shares = amounts.map(|(resource, amount)| share_of(host, resource, amount / hosts as f64));
            Some(((*id).clone(), shares.fold(0.0, f64::max)))
        };
        if !accounted.by_host.is_empty() {
            return accounted.by_host.iter().filter_map(|it| share(&it.host, it.slots, &it.resources, 1)).collect();
        }
        let (names, hosts) = ([host].into_iter().chain(&accounted.other_hosts), accounted.other_hosts.len() + 1);
        names.filter_map(|name| share(name, accounted.usage.slots, &accounted.resources, hosts)).collect()
    }

    /// For a task that no tick has seen.
    pub fn record_of_exit(&self, exit: &Exit, period: Period) -> Option<TaskRecord> {
        let (accounted, nodes) = (&exit.accounted, self.shares_of_exit(exit));
        (!nodes.is_empty()).then(|| TaskRecord {
            job: exit.job,
            task: exit.task,
            user: exit.user.clone(),
            group: accounted.group.clone(),
            account: accounted.account.clone(),
            period,
            nodes,
            usage: accounted.usage,
        })
    }
}
