//! The free room on hosts that exist, as waiting jobs take it one after another.

use std::iter::zip;
use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::fit::{Candidate, Fitter, Need, Placement};
use super::limits::{Allowance, Ledger, Spot, Usage};
use super::outcome::{Claim, Claims};
use crate::model::{
    Ask, Cluster, Host, JobId, Name, Offer, Reservation, ResourceId, Run, ScaleUpMemory, Span, Stage, Stock, Time,
};
use crate::plan::inventory::{Fleet, HostUse, Node};
use crate::plan::tick::Tick;

/// After the scheduler restarts every host is silent for a moment, which is no reason to buy.
const BRIEF_SILENCE: Span = Span::minutes(2);

/// Keeps some jobs off a node's free room.
pub trait Guard {
    /// Whether the job should have so many slots there.
    fn admits(&self, fitter: &Fitter<'_>, job: JobId, need: Need<'_>, slots: u32) -> bool;
}

/// A host with room.
#[derive(Clone)]
pub struct Bin<'a> {
    host: &'a Host,
    /// An index into the fleet's nodes; `None` for a static host.
    pub node: Option<usize>,
    offer: Offer,
    reservations: &'a [(&'a Reservation, u32)],
    used_slots: u32,
    /// The jobs of which it has been given a part.
    pub(super) parts_of: Vec<JobId>,
    /// On a node that is closed to jobs which would keep it running.
    guard: Option<Rc<dyn Guard + 'a>>,
}

impl<'a> Bin<'a> {
    pub fn new(host: &'a Host, node: Option<usize>, host_use: &'a HostUse<'a>) -> Self {
        // A host stays `occupied` for a tick after the room of its last job has been given back.
        let Stock { total, free, .. } = host.offer.slots();
        let used_slots = host_use.used_slots(host).max((host.occupied && free < total).into());
        let (offer, reservations) = (host.offer.clone(), host_use.reservations(host));
        Self { host, node, offer, reservations, used_slots, parts_of: Vec::new(), guard: None }
    }

    /// Whether a job of `queue` may still find a slot here.
    pub fn may_serve(&self, queue: &str) -> bool {
        self.offer.queue_instances.iter().any(|queue_instance| queue_instance.queue == queue)
            && (self.offer.slots().free > 0.0 || !self.reservations.is_empty())
    }

    fn candidate(&self) -> Candidate<'_> {
        let Self { host, offer, reservations, used_slots, .. } = self;
        Candidate { name: Some(&host.name), offer, reservations, used_slots: *used_slots, as_if_empty: false }
    }

    fn spot(&self, queue_instance: usize) -> Spot<'_> {
        Spot { queue: &self.offer.queue_instances[queue_instance].queue, candidate: self.candidate() }
    }

    fn take(&mut self, need: Need<'_>, queue_instance: usize, slots: u32, tasks: u32, leader: bool) {
        // It is reopened, and then any job may land there.
        self.guard = None;
        let slots = if need.terms.exclusive { self.offer.slots().total as u32 } else { slots };
        let portion = need.portion(&self.offer, queue_instance, slots);
        self.used_slots = self.used_slots.saturating_add(portion.taken.saturating_mul(tasks));
        self.parts_of.extend(need.terms.part_of);
        let Offer { stock, queue_instances, .. } = &mut self.offer;
        for stock in stock.iter_mut().chain(&mut queue_instances[queue_instance].stock) {
            let ask = Ask::find(need.asks, stock.resource);
            stock.free -= ask.map_or(0.0, |ask| portion.used(ask, leader)) * f64::from(tasks);
        }
        if need.terms.exclusive {
            queue_instances.clear();
        }
    }

    /// Gives back what a running job uses here. The scheduler does not say exactly what that is.
    fn release(&mut self, cluster: &Cluster, run: &Run) {
        for (index, share) in run.shares.iter().enumerate().filter(|(_, share)| share.host == self.host.name) {
            self.used_slots = self.used_slots.saturating_sub(share.slots);
            let Offer { stock, queue_instances, .. } = &mut self.offer;
            let of_queue = queue_instances.iter_mut().filter(|it| it.queue == share.queue).flat_map(|it| &mut it.stock);
            for stock in stock.iter_mut().chain(of_queue) {
                let ask = Ask::find(&cluster[run.request].asks, stock.resource);
                stock.free = (stock.free + ask.map_or(0.0, |ask| ask.used(share.slots, index == 0))).min(stock.total);
            }
        }
    }

    /// Gives back all that is in use, but for what waiting jobs have taken.
    fn release_all(&mut self, running_slots: u32) {
        self.used_slots = self.used_slots.saturating_sub(running_slots);
        let (Offer { stock, queue_instances, .. }, listed) = (&mut self.offer, &self.host.offer);
        let of_queues =
            zip(queue_instances, &listed.queue_instances).flat_map(|(own, it)| zip(&mut own.stock, &it.stock));
        for (stock, listed) in zip(stock, &listed.stock).chain(of_queues) {
            stock.free += listed.total - listed.free;
        }
    }

    /// Moves what a parallel job has taken beyond one queue instance's slots to the others that it may use.
    fn spill(&mut self, fitter: &Fitter<'_>, need: Need<'_>, queue_instance: usize) {
        for (other, free) in fitter.further_queues(need, self.candidate(), queue_instance) {
            let own = Stock::find(&self.offer.queue_instances[queue_instance].stock, ResourceId::SLOTS);
            let moved = own.map_or(0.0, |own| (-own.free).min(free).max(0.0));
            for (index, change) in [(queue_instance, moved), (other, -moved)] {
                let stocks = self.offer.queue_instances[index].stock.iter_mut();
                stocks.filter(|stock| stock.resource == ResourceId::SLOTS).for_each(|stock| stock.free += change);
            }
        }
    }
}

/// A part of a multi-host job on one bin.
#[derive(Debug, Clone, Copy)]
pub struct Piece {
    pub bin: usize,
    queue_instance: usize,
    pub slots: u32,
}

pub struct Supply<'a> {
    pub bins: Vec<Bin<'a>>,
    pub claims: Claims,
}

impl<'a> Supply<'a> {
    pub fn new(bins: Vec<Bin<'a>>) -> Self {
        Self { bins, claims: Claims::default() }
    }

    pub fn of(tick: &Tick<'_>, fleet: &'a Fleet<'a>, scale_up: &ScaleUpMemory) -> Self {
        let has_room = |host: &Host, free| free > 0 || !fleet.host_use.reservations(host).is_empty();
        Self::new(Self::bins(tick, fleet, scale_up, has_room))
    }

    /// Adds the room that is free by `then`: that of the `ending` jobs, and of the reservations that are over.
    /// It comes first, so that a job follows its predecessor rather than keep another node.
    pub fn advance_to(
        &mut self,
        then: Time,
        ending: &[&Run],
        tick: &Tick<'_>,
        fleet: &'a Fleet<'a>,
        scale_up: &ScaleUpMemory,
    ) {
        let by_host =
            ending.iter().flat_map(|run| run.shares.iter().map(|it| &it.host).unique().map(move |it| (it, *run)));
        let by_host = by_host.into_group_map();
        let with_room: FxHashSet<&Name> = self.bins.iter().map(|bin| &bin.host.name).collect();
        let frees_up = |host: &Host, _| by_host.contains_key(&host.name) && !with_room.contains(&host.name);
        self.bins.extend(Self::bins(tick, fleet, scale_up, frees_up));
        for bin in &mut self.bins {
            let own = by_host.get(&bin.host.name).map_or(&[][..], Vec::as_slice);
            let ends = |run: &&Run| own.iter().any(|it| std::ptr::eq(*it, *run));
            let is_active = |(it, _): &(&Reservation, u32)| it.start <= then && it.end.is_none_or(|end| then < end);
            if fleet.host_use.runs(bin.host).iter().all(ends) && !bin.reservations.iter().any(is_active) {
                bin.release_all(fleet.host_use.used_slots(bin.host));
            } else {
                own.iter().for_each(|run| bin.release(tick.cluster(), run));
            }
            bin.guard.take_if(|_| !own.is_empty());
        }
        self.bins.sort_by_key(|bin| !by_host.contains_key(&bin.host.name));
    }

    /// Static hosts come first, then open nodes, then closed ones; and the fullest of each first.
    /// `is_wanted` is given each host with its free slots.
    fn bins(
        tick: &Tick<'_>,
        fleet: &'a Fleet<'a>,
        scale_up: &ScaleUpMemory,
        is_wanted: impl Fn(&Host, u32) -> bool,
    ) -> Vec<Bin<'a>> {
        let statics = fleet.statics_in_service().map(|host| (0, host, None));
        let stays = |node: &Node<'_>| node.must_go.is_none() && !scale_up.nodes.is(node.id(), |it| it.making_room);
        let nodes = fleet.nodes.iter().enumerate().filter(|(_, node)| stays(node)).filter_map(|(index, node)| {
            let tier = match node.stage {
                Stage::Ready => 1,
                Stage::Draining => 2,
                Stage::Unreachable if !tick.timers.passed(node.unreachable_since? + BRIEF_SILENCE) => 3,
                _ => return None,
            };
            Some((tier, node.host?, Some(index)))
        });
        let mut hosts: Vec<_> =
            statics.chain(nodes).map(|(tier, host, node)| (tier, host.offer.slots().free as u32, host, node)).collect();
        hosts.retain(|&(_, free, host, _)| is_wanted(host, free));
        hosts.sort_by_key(|&(tier, free, host, _)| (tier, !fleet.host_use.is_busy(host), free));
        hosts.into_iter().map(|(.., host, node)| Bin::new(host, node, &fleet.host_use)).collect()
    }

    /// `guard_of` is given the index of each node that has room.
    pub fn with_guards(mut self, mut guard_of: impl FnMut(usize) -> Option<Rc<dyn Guard + 'a>>) -> Self {
        self.bins.iter_mut().for_each(|bin| bin.guard = bin.node.and_then(&mut guard_of));
        self
    }
}

/// One job in one layout, looking for room.
pub struct Search<'s, 'a> {
    pub fitter: &'s Fitter<'a>,
    pub ledger: &'s mut Ledger<'a>,
    pub job: JobId,
    pub need: Need<'s>,
    pub usage: Usage<'s>,
    /// The local limit that last kept it off a host with room.
    pub barred: Option<Allowance<'a>>,
}

#[derive(Default)]
pub struct Started {
    pub tasks: u32,
    /// The last bin that the first of them needs.
    pub first_ready_on: Option<usize>,
    /// Slots that were too few for one more multi-host task.
    pub spare: u32,
}

impl<'s> Search<'s, '_> {
    /// Starts up to `most` tasks, and counts them against the limits. Room only shrinks, so `cursor`
    /// passes for good over the bins that cannot take this need.
    pub fn start(&mut self, supply: &mut Supply<'_>, cursor: &mut usize, most: u32) -> Started {
        let (mut started, step) = (Started::default(), self.need.step());
        while started.tasks < most && *cursor < supply.bins.len() {
            let bin = &mut supply.bins[*cursor];
            if step < self.need.layout.slots {
                let pieces = self.gather(supply, cursor);
                let found = pieces.iter().map(|piece| piece.slots).sum();
                if found < self.need.layout.slots {
                    (started.spare, *cursor) = (found, supply.bins.len());
                    break;
                }
                self.take(supply, &pieces);
                pieces.iter().for_each(|piece| supply.claims.add(supply.bins[piece.bin].node, self.claim()));
                started.first_ready_on = started.first_ready_on.or(pieces.last().map(|piece| piece.bin));
                started.tasks += 1;
            } else if let Some(placement) = self.placement(bin, true, step) {
                let tasks = placement.tasks.min(most - started.tasks);
                self.ledger.charge(self.part(step, true), Some(bin.spot(placement.queue_instance)), tasks);
                bin.take(self.need, placement.queue_instance, step, tasks, true);
                bin.spill(self.fitter, self.need, placement.queue_instance);
                supply.claims.add(bin.node, self.claim());
                started.first_ready_on.get_or_insert(*cursor);
                started.tasks += tasks;
            } else {
                *cursor += 1;
            }
        }
        self.ledger.charge(self.usage, None, started.tasks);
        started
    }

    fn claim(&self) -> Claim {
        Claim { job: self.job, ready: true }
    }

    /// Room for as much of one multi-host task as there is, its first host first. Nothing is taken yet.
    pub fn gather(&mut self, supply: &Supply<'_>, cursor: &mut usize) -> Vec<Piece> {
        let (mut pieces, mut missing) = (Vec::new(), self.need.layout.slots);
        while supply.bins.get(*cursor).is_some_and(|bin| self.placement(bin, true, missing).is_none()) {
            *cursor += 1;
        }
        let (leader, end) = (*cursor, supply.bins.len());
        let passed = if self.need.has_special_leader() && leader < end { 0..leader } else { 0..0 };
        for index in (leader..end).take(1).chain(passed).chain(leader + 1..end) {
            let bin = &supply.bins[index];
            let Some(placement) = self.placement(bin, index == leader, missing) else { continue };
            let slots = placement.slots.min(missing);
            // The pieces count against a limit together.
            self.ledger.charge(self.part(slots, index == leader), Some(bin.spot(placement.queue_instance)), 1);
            pieces.push(Piece { bin: index, queue_instance: placement.queue_instance, slots });
            missing -= slots;
            if missing == 0 {
                break;
            }
        }
        for (index, piece) in pieces.iter().enumerate() {
            self.ledger
                .refund(self.part(piece.slots, index == 0), Some(supply.bins[piece.bin].spot(piece.queue_instance)));
        }
        pieces
    }

    pub fn take(&mut self, supply: &mut Supply<'_>, pieces: &[Piece]) {
        for (index, piece) in pieces.iter().enumerate() {
            let bin = &mut supply.bins[piece.bin];
            self.ledger.charge(self.part(piece.slots, index == 0), Some(bin.spot(piece.queue_instance)), 1);
            bin.take(self.need, piece.queue_instance, piece.slots, 1, index == 0);
            bin.spill(self.fitter, self.need, piece.queue_instance);
        }
    }

    fn part(&self, slots: u32, leader: bool) -> Usage<'s> {
        Usage { slots, hosts: 1, leader, ..self.usage }
    }

    /// The first queue instance with room, narrowed to what the local limits allow.
    fn placement(&mut self, bin: &Bin<'_>, leader: bool, wanted: u32) -> Option<Placement> {
        let has_other_part = self.need.terms.part_of.is_some_and(|whole| bin.parts_of.contains(&whole));
        if has_other_part || self.need.plainly_exceeds(bin.candidate(), leader) {
            return None;
        }
        let step = self.need.step();
        self.fitter.fit_each(self.need, bin.candidate(), leader).flatten().find_map(|placement| {
            let (queue_instance, slots) = (placement.queue_instance, placement.slots.min(wanted));
            if bin.guard.as_ref().is_some_and(|it| !it.admits(self.fitter, self.job, self.need, slots)) {
                return None;
            }
            let allowance = self.ledger.allowance(self.part(step, leader), Some(bin.spot(queue_instance)));
            if allowance.tasks == 0 {
                self.barred = Some(allowance);
                return None;
            }
            let slots = placement.slots.min(allowance.tasks.saturating_mul(step));
            Some(Placement { queue_instance, tasks: placement.tasks.min(allowance.tasks), slots })
        })
    }
}
