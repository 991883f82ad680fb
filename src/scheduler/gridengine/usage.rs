//! What running jobs and active reservations take from the cluster, each host and each queue instance.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::complexes::Complex;
use super::details::DetailCache;
use super::reservations::Booking;
use crate::model::{Name, ResourceId, Run, RunState, Share, Tables};

#[derive(Debug, Default)]
pub struct Usage {
    pub slots: f64,
    pub suspended: f64,
    /// Slots of active reservations that their own jobs are not using.
    pub reserved: f64,
    pub exclusive: bool,
    /// Exact totals, where they had to be asked for.
    pub totals: Vec<(ResourceId, f64)>,
    charges: SmallVec<[(ResourceId, f64); 2]>,
}

impl Usage {
    pub fn charged(&self, complex: &Complex) -> f64 {
        match self.charges.iter().find(|(resource, _)| *resource == complex.id) {
            _ if complex.id == ResourceId::SLOTS => self.slots,
            Some(_) if complex.exclusive => 1.0,
            Some((_, amount)) => *amount,
            None => 0.0,
        }
    }

    pub fn configured(&self, resource: ResourceId) -> Option<f64> {
        self.totals.iter().find(|(known, _)| *known == resource).map(|(_, total)| *total)
    }

    fn charge(&mut self, resource: ResourceId, amount: f64) {
        match self.charges.iter_mut().find(|(known, _)| *known == resource) {
            Some((_, sum)) => *sum = (*sum + amount).min(f64::MAX),
            None => self.charges.push((resource, amount.min(f64::MAX))),
        }
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub cluster: Usage,
    pub hosts: FxHashMap<Name, Usage>,
    /// By host, then queue.
    queue_instances: FxHashMap<(Name, Name), Usage>,
    nothing: Usage,
}

impl Ledger {
    pub fn new(tables: &Tables, running: &[Run], bookings: &[Booking], details: &DetailCache) -> Self {
        let mut ledger = Self::default();
        for share in bookings.iter().filter(|booking| booking.active).flat_map(|booking| &booking.shares) {
            ledger.accounts(share).into_iter().for_each(|usage| usage.reserved += f64::from(share.slots));
        }
        for run in running {
            let request = &tables.requests[run.request.0 as usize];
            let exclusive = tables.terms[request.terms.0 as usize].exclusive;
            let in_reservation = details.get(run.job).is_some_and(|detail| detail.reservation.is_some());
            for (index, share) in run.shares.iter().enumerate() {
                let slots = f64::from(share.slots);
                for usage in ledger.accounts(share) {
                    usage.slots += slots;
                    usage.exclusive |= exclusive;
                    if run.state != RunState::Running {
                        usage.suspended += slots;
                    }
                    if in_reservation {
                        usage.reserved = (usage.reserved - slots).max(0.0);
                    }
                    for ask in request.asks.iter().filter(|ask| ask.amount > 0.0) {
                        usage.charge(ask.resource, ask.used(share.slots, index == 0));
                    }
                }
            }
        }
        ledger
    }

    fn accounts(&mut self, share: &Share) -> [&mut Usage; 3] {
        let queue_instance = self.queue_instances.entry((share.host.clone(), share.queue.clone())).or_default();
        [&mut self.cluster, self.hosts.entry(share.host.clone()).or_default(), queue_instance]
    }

    pub fn host(&self, host: &Name) -> &Usage {
        self.hosts.get(host).unwrap_or(&self.nothing)
    }

    pub fn queue_instance(&self, host: &Name, queue: &Name) -> &Usage {
        self.queue_instances.get(&(host.clone(), queue.clone())).unwrap_or(&self.nothing)
    }
}
