//! Hosts are listed before jobs. A job that ends in between still takes up its host, while the jobs that waited for it
//! are free to start, and would get a node.

use std::collections::BTreeMap;
use std::iter::zip;
use std::mem::take;

use super::HostUse;
use crate::model::{Ask, Charge, Cluster, Host, Memory, Name, Offer, ResourceId, Run, Stock};

/// Frees the slots in use that no listed job has, and what went with them. Those that the tick before saw too are
/// something else, and stay taken. So do all in a first reading, which cannot tell.
/// The host stays `occupied`, so this never lets one be removed.
pub fn free_room_of_ended_jobs(cluster: &mut Cluster, memory: &mut Memory) {
    let (in_use, before) = (take(&mut cluster.slots_in_use), take(&mut memory.inventory.slots_without_job));
    if in_use.is_empty() {
        return;
    }
    let (host_use, mut without_job, mut corrected) = (HostUse::of(cluster, &[]), BTreeMap::new(), Vec::new());
    for (index, (host, in_use)) in zip(&cluster.hosts, in_use).enumerate() {
        let slots = in_use.saturating_sub(host_use.used_slots(host));
        without_job.extend((slots > 0).then(|| (host.name.clone(), slots)));
        let ended = slots.saturating_sub(before.get(&host.name).copied().unwrap_or(0));
        if ended > 0 && memory.last_tick.is_some() {
            corrected.push((index, offer_without(ended, host, host_use.runs(host), cluster)));
        }
    }
    memory.inventory.slots_without_job = without_job;
    corrected.into_iter().for_each(|(index, offer)| cluster.hosts[index].offer = offer);
}

/// Nothing says what else the ended jobs had, so that is counted afresh from the `runs` that are left.
fn offer_without(ended_slots: u32, host: &Host, runs: &[&Run], cluster: &Cluster) -> Offer {
    let per_slot = Ask::new(ResourceId::SLOTS, 1.0, Charge::PerSlot);
    let recount = |stock: &mut Stock, queue: Option<&Name>| {
        let used_by = |run: &&Run| -> f64 {
            let ask = cluster[run.request].asks.iter().chain([&per_slot]).find(|ask| ask.resource == stock.resource);
            let shares = run.shares.iter().enumerate();
            let here = shares.filter(|(_, share)| share.host == host.name && queue.is_none_or(|it| *it == share.queue));
            here.filter_map(|(index, share)| Some(ask?.used(share.slots, index == 0))).sum()
        };
        let left = stock.total - runs.iter().map(used_by).sum::<f64>();
        let most = if stock.resource == ResourceId::SLOTS { stock.free + f64::from(ended_slots) } else { left };
        stock.free = stock.free.max(left.min(most));
    };
    let mut offer = host.offer.clone();
    offer.stock.iter_mut().for_each(|stock| recount(stock, None));
    for queue_instance in &mut offer.queue_instances {
        queue_instance.stock.iter_mut().for_each(|stock| recount(stock, Some(&queue_instance.queue)));
    }
    offer
}
