//! Hosts are listed before jobs, and jobs end and start in between. Uncorrected, one that ends would get its
//! successor a needless node, and one that starts would cost another job the node that is kept for it.

use std::collections::BTreeMap;
use std::iter::zip;
use std::mem::take;

use super::HostUse;
use crate::model::{Ask, Cluster, Host, Memory, Name, Offer, ResourceId, Run, Stock};

/// Brings each host's room up to the listing of the jobs. A host stays `occupied`, so this never lets one be removed.
///
/// Slots in use that no job has are freed only once: if the tick before saw them too, or there was none, they may be
/// something other than an ended job's.
pub fn reconcile_listings(cluster: &mut Cluster, memory: &mut Memory) {
    let (in_use, before) = (take(&mut cluster.slots_in_use), take(&mut memory.inventory.slots_without_job));
    if in_use.is_empty() {
        return;
    }
    let (host_use, mut without_job, mut corrected) = (HostUse::of(cluster, &[]), BTreeMap::new(), Vec::new());
    for (index, (host, in_use)) in zip(&cluster.hosts, in_use).enumerate() {
        let (runs, of_jobs) = (host_use.runs(host), host_use.used_slots(host));
        let excess = in_use.saturating_sub(of_jobs);
        without_job.extend((excess > 0).then(|| (host.name.clone(), excess)));
        let ended = excess.saturating_sub(before.get(&host.name).copied().unwrap_or(0));
        if of_jobs > in_use {
            corrected.push((index, recount(host, runs, cluster, |stock, left| stock.free.min(left))));
        } else if ended > 0 && memory.last_tick.is_some() {
            // Nothing says what the ended jobs had besides slots.
            let freed = |stock: &Stock, left: f64| match stock.resource {
                ResourceId::SLOTS => stock.free.max(left.min(stock.free + f64::from(ended))),
                _ => stock.free.max(left),
            };
            corrected.push((index, recount(host, runs, cluster, freed)));
        }
    }
    memory.inventory.slots_without_job = without_job;
    corrected.into_iter().for_each(|(index, offer)| cluster.hosts[index].offer = offer);
}

/// `free` is given each stock as the host lists it, and what the `runs` would leave of it.
fn recount(host: &Host, runs: &[&Run], cluster: &Cluster, free: impl Fn(&Stock, f64) -> f64) -> Offer {
    let correct = |stock: &mut Stock, queue: Option<&Name>| {
        let used_by = |run: &&Run| -> f64 {
            let ask = Ask::find(&cluster[run.request].asks, stock.resource);
            let shares = run.shares.iter().enumerate();
            let here = shares.filter(|(_, share)| share.host == host.name && queue.is_none_or(|it| *it == share.queue));
            here.filter_map(|(index, share)| Some(ask?.share(share.slots, run.slots(), index == 0))).sum()
        };
        stock.free = free(stock, (stock.total - runs.iter().map(used_by).sum::<f64>()).max(0.0));
    };
    let mut offer = host.offer.clone();
    offer.stock.iter_mut().for_each(|stock| correct(stock, None));
    for queue_instance in &mut offer.queue_instances {
        queue_instance.stock.iter_mut().for_each(|stock| correct(stock, Some(&queue_instance.queue)));
    }
    offer
}
