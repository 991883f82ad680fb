//! Does this request fit this host or shape, and if not, why? Launching, `explain` and `capacity`
//! all ask here.

use super::cores::{self, Portion};
use super::windows;
use crate::model::{
    Access, Ask, Charge, Cluster, Facet, Host, Job, Label, Layout, Misfit, Name, Offer, Owner, Pattern, Place,
    QueueInstance, QueueState, Relation, Reservation, ResourceId, Span, Spread, Stock, Terms, Time, wildcard_matches,
};
use crate::plan::inventory::HostUse;

/// Lets 8 × 0.1 fit into 0.8.
const ROUNDING: f64 = 1.0 + 1e-9;

/// One task, in one of its layouts.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub owner: &'a Owner,
    pub terms: &'a Terms,
    pub asks: &'a [Ask],
    pub layout: &'a Layout,
}

impl<'a> Need<'a> {
    /// One for each of the job's layouts.
    pub fn of(cluster: &'a Cluster, job: &Job) -> impl Iterator<Item = Self> + use<'a> {
        let (owner, terms, asks) = (&cluster[job.owner], cluster.terms_of(job.request), &cluster[job.request].asks[..]);
        terms.layouts.iter().map(move |layout| Self { owner, terms, asks, layout })
    }

    /// The fewest slots that it can use on one host.
    pub fn step(&self) -> u32 {
        step_of(self.layout)
    }

    /// So many of its slots in one queue instance.
    pub fn portion(&self, offer: &Offer, queue_instance: usize, slots: u32) -> Portion {
        Portion::new(self.terms, self.layout, offer, &offer.queue_instances[queue_instance].rules, slots)
    }

    /// Whether its first host must offer more than the others.
    pub fn has_special_leader(&self) -> bool {
        !self.terms.leader_places.is_empty() || self.asks.iter().any(|ask| ask.charge == Charge::PerJob)
    }

    /// A quick no, for passing over many nearly full hosts: [`Fitter`] would refuse each queue instance too.
    pub fn plainly_exceeds(&self, candidate: Candidate<'_>, leader: bool) -> bool {
        let step = self.step();
        let needed = |resource| match resource {
            ResourceId::SLOTS if candidate.reservations.is_empty() => step.into(),
            _ => match self.ask(resource) {
                Some(ask) if ask.charge != Charge::Divided => ask.used(step, leader),
                _ => 0.0,
            },
        };
        let is_short = |(needed, offered): (f64, f64)| needed > 0.0 && offered / needed * ROUNDING < 1.0;
        candidate.offer.stock.iter().map(|stock| (needed(stock.resource), candidate.amount(stock))).any(is_short)
    }

    fn ask(&self, resource: ResourceId) -> Option<&Ask> {
        self.asks.iter().find(|ask| ask.resource == resource)
    }
}

pub fn step_of(layout: &Layout) -> u32 {
    match layout.spread {
        Spread::OneHost => layout.slots,
        Spread::PerHost(slots) | Spread::Anywhere(slots) => slots,
    }
    .max(1)
}

/// A host, or a new node of some shape.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// A node that is yet to be launched has none.
    pub name: Option<&'a str>,
    pub offer: &'a Offer,
    /// Each with its slots here.
    pub reservations: &'a [(&'a Reservation, u32)],
    pub used_slots: u32,
    /// Judge it as if no job ran there.
    pub as_if_empty: bool,
}

impl<'a> Candidate<'a> {
    pub fn new_node(offer: &'a Offer) -> Self {
        Self { name: None, offer, reservations: &[], used_slots: 0, as_if_empty: true }
    }

    pub fn emptied(host: &'a Host) -> Self {
        Self { name: Some(&host.name), ..Self::new_node(&host.offer) }
    }

    pub fn as_it_is(host: &'a Host, host_use: &'a HostUse<'a>) -> Self {
        let (reservations, used_slots) = (host_use.reservations(host), host_use.used_slots(host));
        Self { reservations, used_slots, as_if_empty: false, ..Self::emptied(host) }
    }

    /// Whether `pattern` matches its name, its first label, or one of its groups.
    pub fn is_called(&self, pattern: &Pattern) -> bool {
        pattern.holds(&|word| {
            let matches = |text: &str| wildcard_matches(word, text);
            let mut names = self.name.into_iter().chain(self.name.and_then(|name| Some(name.split_once('.')?.0)));
            word == "*" || names.any(matches) || self.offer.traits.groups.iter().any(|group| matches(group))
        })
    }

    fn amount(&self, stock: &Stock) -> f64 {
        if self.as_if_empty { stock.total } else { stock.free }
    }

    fn is_in(&self, places: &[Place], queue_instance: &QueueInstance) -> bool {
        let covers = |place: &Place| {
            place.queue.matches(&queue_instance.queue) && place.host.as_ref().is_none_or(|host| self.is_called(host))
        };
        places.is_empty() || places.iter().any(covers)
    }
}

/// The room that one queue instance has for a need.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Placement {
    pub queue_instance: usize,
    /// How many separate tasks can each have one step of slots.
    pub tasks: u32,
    /// The most slots that one task can have.
    pub slots: u32,
}

pub type Fit = Result<Placement, Misfit>;

pub struct Fitter<'a> {
    cluster: &'a Cluster,
    now: Time,
    required: Vec<ResourceId>,
    adds_up_queues: bool,
}

impl<'a> Fitter<'a> {
    pub fn new(cluster: &'a Cluster, now: Time) -> Self {
        let required = cluster.resources.iter().enumerate().filter(|(_, resource)| resource.required);
        let required = required.map(|(index, _)| ResourceId(index as u16)).collect();
        // A job is counted against the limits of just one queue on each host.
        let mut filters = cluster.limits.iter().flat_map(|set| &set.rules).flat_map(|limit| &limit.filters);
        let adds_up_queues = cluster.quirks.adds_up_queues && filters.all(|filter| filter.facet != Facet::Queue);
        Self { cluster, now, required, adds_up_queues }
    }

    /// The roomiest queue instance, or the objection of the queue instance that came nearest.
    pub fn fit(&self, need: Need<'_>, candidate: Candidate<'_>) -> Fit {
        self.fit_host(need, candidate, true)
    }

    /// Likewise for the `leader` of a multi-host job, or for one of its other hosts.
    pub fn fit_host(&self, need: Need<'_>, candidate: Candidate<'_>, leader: bool) -> Fit {
        nearest(self.fit_each(need, candidate, leader), |placement| placement.slots).unwrap_or(Err(Misfit::WrongQueue))
    }

    /// For each of its queue instances.
    pub fn fit_each(&self, need: Need<'_>, candidate: Candidate<'_>, leader: bool) -> impl Iterator<Item = Fit> {
        (0..candidate.offer.queue_instances.len()).map(move |index| self.fit_part(need, candidate, index, leader))
    }

    /// Only the `leader`, a job's first host, needs what is charged per job and must be in its `leader_places`.
    pub fn fit_part(&self, need: Need<'_>, candidate: Candidate<'_>, index: usize, leader: bool) -> Fit {
        let queue_instance = &candidate.offer.queue_instances[index];
        self.admit(need, candidate, index, leader)?;
        self.compare(need, candidate, index, leader)?;
        let placement = self.count(need, candidate, index, leader)?;
        if let Some(misfit) = windows::obstacle(need.owner, need.terms, need.asks, candidate.offer, self.now) {
            return Err(misfit);
        }
        let has_opened = || self.cluster.queue_openings.get(&queue_instance.queue).is_some_and(|at| *at <= self.now);
        if queue_instance.state != QueueState::Open && !(queue_instance.state == QueueState::OffHours && has_opened()) {
            return Err(Misfit::QueueClosed { queue: queue_instance.queue.clone(), state: queue_instance.state });
        }
        Ok(placement)
    }

    /// The host's queue instances beside `index` in which a parallel job may have more slots, each with how many.
    pub fn further_queues(&self, need: Need<'_>, candidate: Candidate<'_>, index: usize) -> Vec<(usize, f64)> {
        if !self.adds_up_queues || need.layout.environment.is_none() {
            return Vec::new();
        }
        let slots_in = |other: usize| {
            let queue_instance = &candidate.offer.queue_instances[other];
            let usable = queue_instance.state == QueueState::Open
                && queue_instance.stock.iter().all(|stock| need.ask(stock.resource).is_none())
                && self.admit(need, candidate, other, false).is_ok()
                && self.compare(need, candidate, other, false).is_ok();
            Stock::find(&queue_instance.stock, ResourceId::SLOTS).filter(|_| usable).map(|it| candidate.amount(it))
        };
        let others = (0..candidate.offer.queue_instances.len()).filter(|other| *other != index);
        others.filter_map(|other| Some((other, slots_in(other)?))).collect()
    }

    /// Whether the job may use the queue instance at all.
    fn admit(&self, need: Need<'_>, candidate: Candidate<'_>, index: usize, leader: bool) -> Result<(), Misfit> {
        let queue_instance = &candidate.offer.queue_instances[index];
        let (terms, rules) = (need.terms, &*queue_instance.rules);
        if !candidate.is_in(&terms.places, queue_instance)
            || (leader && !candidate.is_in(&terms.leader_places, queue_instance))
        {
            let mut places = terms.places.iter().chain(&terms.leader_places);
            let elsewhere = places.any(|place| place.host.is_some() && place.queue.matches(&queue_instance.queue));
            return Err(if elsewhere { Misfit::WrongHost } else { Misfit::WrongQueue });
        }
        if terms.host.as_ref().is_some_and(|host| !candidate.is_called(host)) {
            return Err(Misfit::WrongHost);
        }
        let environment = match &need.layout.environment {
            None if rules.parallel_only => return Err(Misfit::ParallelOnly { queue: queue_instance.queue.clone() }),
            None => None,
            Some(name) => match rules.environments.iter().find(|offered| offered.name == *name) {
                Some(offered) => offered.access.as_ref(),
                None => return Err(Misfit::NoEnvironment { queue: queue_instance.queue.clone() }),
            },
        };
        if let Some(resource) = rules.requires.as_ref().filter(|name| !self.asks_for(need, name)) {
            return Err(Misfit::ResourceRequired { resource: resource.clone() });
        }
        let mut lists = candidate.offer.traits.access.iter().chain(&rules.access).chain(environment);
        match lists.find(|list: &&Access| !list.admits(need.owner)) {
            Some(list) => Err(Misfit::AccessDenied { list: list.name.clone() }),
            None => Ok(()),
        }
    }

    /// For some of a resource, of any kind (`gpu:a100` is a `gpu`), or for a feature.
    fn asks_for(&self, need: Need<'_>, name: &str) -> bool {
        let is_it = |own: &str| own.strip_prefix(name).is_some_and(|kind| kind.is_empty() || kind.starts_with(':'));
        need.asks.iter().any(|ask| !ask.implied && ask.amount > 0.0 && is_it(&self.cluster[ask.resource].name))
            || need.terms.labels.iter().any(|(_, pattern)| pattern.literals().iter().any(|word| *word == name))
    }

    /// The requests that use nothing up. Each must hold wherever its resource is defined.
    fn compare(&self, need: Need<'_>, candidate: Candidate<'_>, index: usize, leader: bool) -> Result<(), Misfit> {
        let queue_instance = &candidate.offer.queue_instances[index];
        let name = |resource: ResourceId| self.cluster[resource].name.clone();
        let all_labels = || candidate.offer.traits.labels.iter().chain(&queue_instance.rules.labels);
        let labels = |resource| all_labels().filter(move |label: &&Label| label.resource == resource);
        let bounds = |resource| {
            queue_instance.rules.bounds.iter().filter(move |(it, _)| *it == resource).map(|(_, bound)| *bound)
        };
        let all_stocks = [&candidate.offer.stock[..], &queue_instance.stock, &self.cluster.shared];
        let stocks = |resource| all_stocks.into_iter().filter_map(move |all| Stock::find(all, resource));
        for &resource in &self.required {
            let offered = labels(resource).next().is_some()
                || stocks(resource).next().is_some()
                || bounds(resource).next().is_some();
            let asked = need.ask(resource).is_some_and(|ask| !ask.implied)
                || need.terms.labels.iter().any(|(it, _)| *it == resource);
            if offered && !asked {
                return Err(Misfit::ResourceRequired { resource: name(resource) });
            }
        }
        for (resource, pattern) in &need.terms.labels {
            let wanted = self.cluster[*resource].relation != Relation::Unequal;
            if labels(*resource).next().is_none() {
                return Err(Misfit::ResourceMissing { resource: name(*resource) });
            }
            if let Some(label) = labels(*resource).find(|label| pattern.matches_set(&label.values) != wanted) {
                let offered = match &label.values[..] {
                    [] => Name::new_static("empty"),
                    [only] => only.clone(),
                    several => several.join(",").into(),
                };
                return Err(Misfit::LabelDiffers { resource: name(*resource), offered });
            }
        }
        for ask in need.asks.iter().filter(|ask| leader || ask.charge != Charge::PerJob) {
            let resource = ask.resource;
            let compared =
                stocks(resource).filter(|_| ask.charge == Charge::Compared).map(|stock| candidate.amount(stock));
            let relation = self.cluster[resource].relation;
            if let Some(offered) =
                bounds(resource).chain(compared).find(|&offered| !relation.holds(ask.amount, offered))
            {
                let [asked, offered] = [ask.amount, offered].map(|amount| self.cluster.quantity(resource, amount));
                return Err(Misfit::ValueDiffers { resource: name(resource), asked, offered });
            }
            let optional = ask.implied || resource == ResourceId::TIME;
            if !optional && stocks(resource).next().is_none() && bounds(resource).next().is_none() {
                return Err(Misfit::ResourceMissing { resource: name(resource) });
            }
        }
        Ok(())
    }

    /// The arithmetic of what the job uses up.
    fn count(&self, need: Need<'_>, candidate: Candidate<'_>, index: usize, leader: bool) -> Fit {
        let (step, rules) = (need.step(), &candidate.offer.queue_instances[index].rules);
        let (mut tasks, mut steps) = self.room(need, candidate, index, leader, step)?;
        if need.terms.exclusive {
            if !candidate.as_if_empty && candidate.used_slots > 0 {
                return Err(Misfit::NotEmpty);
            }
            tasks = 1;
        }
        let anywhere = matches!(need.layout.spread, Spread::Anywhere(_));
        if !anywhere {
            steps = 1;
        } else if candidate.offer.traits.topology.is_some() {
            // Steps share cores, so two may cost no more than one.
            let mut too_many = (candidate.offer.slots_of_host() / step).saturating_add(1);
            steps = 1;
            while steps + 1 < too_many {
                let middle = steps.midpoint(too_many);
                match self.room(need, candidate, index, leader, middle * step) {
                    Ok(_) => steps = middle,
                    Err(_) => too_many = middle,
                }
            }
        }
        let hosts = need.layout.slots.div_ceil(steps * step);
        if let Some(most) = rules.most_hosts.into_iter().chain(need.terms.most_hosts).min() {
            cores::at_least("nodes", hosts, most)?;
        }
        if !anywhere && hosts < rules.fewest_hosts {
            let [asked, offered] =
                [hosts, rules.fewest_hosts].map(|count| self.cluster.quantity(ResourceId::SLOTS, count.into()));
            return Err(Misfit::ValueDiffers { resource: "nodes".into(), asked, offered });
        }
        Ok(Placement { queue_instance: index, tasks, slots: steps * step })
    }

    /// How many separate tasks can each have `slots`, and how many times as many one task could have if
    /// each slot stood alone.
    fn room(
        &self,
        need: Need<'_>,
        candidate: Candidate<'_>,
        index: usize,
        leader: bool,
        slots: u32,
    ) -> Result<(u32, u32), Misfit> {
        let (queue_instance, portion) =
            (&candidate.offer.queue_instances[index], need.portion(candidate.offer, index, slots));
        let (mut tasks, mut steps) = (f64::from(u32::MAX), f64::from(u32::MAX / slots));
        for ask in std::iter::once(&Ask::SLOT).chain(need.asks) {
            let mut needed = portion.used(ask, leader);
            if needed <= 0.0 {
                continue;
            }
            if let Some(shared) = Stock::find(&self.cluster.shared, ask.resource) {
                let whole = if ask.charge == Charge::PerSlot { need.layout.slots } else { slots };
                if ask.used(whole, true) > shared.total * ROUNDING {
                    return Err(self.shortage(ask, whole, ask.used(whole, true), shared.total));
                }
            }
            let [of_host, of_queue_instance] = [&candidate.offer.stock[..], &queue_instance.stock]
                .map(|all| Stock::find(all, ask.resource).map(|stock| candidate.amount(stock)));
            let Some(mut offered) = of_host.into_iter().chain(of_queue_instance).reduce(f64::min) else { continue };
            if ask.resource == ResourceId::SLOTS {
                if offered >= 1.0 && of_host != Some(offered) {
                    offered += self.further_queues(need, candidate, index).iter().map(|(_, slots)| slots).sum::<f64>();
                    offered = offered.min(of_host.unwrap_or(offered));
                }
                if !candidate.as_if_empty && !candidate.reservations.is_empty() {
                    offered = self.beside_reservations(need, candidate, queue_instance, offered);
                }
                // A queue's limit may end in the middle of a core.
                if offered < needed && of_host.is_some_and(|free| free >= needed) && of_queue_instance == Some(offered)
                {
                    needed = portion.in_queue(need.terms).into();
                }
            }
            let times = (offered / needed * ROUNDING).floor();
            if times < 1.0 {
                return Err(self.shortage(ask, portion.charged(), needed, offered.max(0.0)));
            }
            tasks = tasks.min(times);
            if matches!(ask.charge, Charge::PerSlot | Charge::PerTask(_) | Charge::Divided) {
                steps = steps.min(times);
            }
        }
        if let Some(topology) = candidate.offer.traits.topology {
            cores::suit(&need.terms.cpus, topology, &queue_instance.rules, slots)?;
        }
        Ok((tasks as u32, steps as u32))
    }

    /// A job cannot have slots that it would still hold when another's reservation begins, and can
    /// have those of an active one that takes it in unasked.
    fn beside_reservations(
        &self,
        need: Need<'_>,
        candidate: Candidate<'_>,
        queue_instance: &QueueInstance,
        free: f64,
    ) -> f64 {
        let end = need.ask(ResourceId::TIME).map(|ask| self.now + Span::from_seconds(ask.amount));
        let changes = candidate.reservations.iter().map(|&(reservation, slots)| {
            let welcome = need.terms.reservation.as_ref() == Some(&reservation.name)
                || reservation.automatic
                    && (reservation.access.admits(need.owner) || reservation.queues.contains(&queue_instance.queue));
            match reservation.start <= self.now {
                true if welcome => f64::from(slots),
                false if !welcome && end.is_none_or(|end| end > reservation.start) => -f64::from(slots),
                _ => 0.0,
            }
        });
        let (gained, lost) = changes.fold((0.0, 0.0), |(gained, lost), it| (gained + it.max(0.0), it.min(lost)));
        (free + gained).min(candidate.offer.slots().total - f64::from(candidate.used_slots)).max(free) + lost
    }

    fn shortage(&self, ask: &Ask, slots: u32, needed: f64, offered: f64) -> Misfit {
        let quantity = |amount| self.cluster.quantity(ask.resource, amount);
        let (resource, needed) = (self.cluster[ask.resource].name.clone(), quantity(needed));
        if ask.charge == Charge::PerSlot && slots > 1 && ask.resource != ResourceId::SLOTS {
            let (each, would_fit) = (quantity(ask.amount), quantity(offered / f64::from(slots)));
            Misfit::TooLittlePerSlot { resource, slots, each, needed, offered: quantity(offered), would_fit }
        } else {
            Misfit::TooLittle { resource, needed, offered: quantity(offered) }
        }
    }
}

/// The best success by `room`, or else the misfit that came nearest to fitting.
pub fn nearest<T>(
    results: impl IntoIterator<Item = Result<T, Misfit>>,
    room: impl Fn(&T) -> u32,
) -> Option<Result<T, Misfit>> {
    let merit =
        |result: &Result<T, Misfit>| result.as_ref().map_or_else(nearness, |found| 100.0 + f64::from(room(found)));
    results.into_iter().reduce(|best, next| if merit(&next) > merit(&best) { next } else { best })
}

/// Later checks rank higher, and among shortages the smaller ones.
pub fn nearness(misfit: &Misfit) -> f64 {
    match misfit {
        Misfit::WrongQueue => 0.0,
        Misfit::WrongHost => 1.0,
        Misfit::NoEnvironment { .. } | Misfit::ParallelOnly { .. } => 2.0,
        Misfit::AccessDenied { .. } => 3.0,
        Misfit::ResourceRequired { .. } | Misfit::ResourceMissing { .. } => 4.0,
        Misfit::LabelDiffers { .. } | Misfit::ValueDiffers { .. } => 5.0,
        Misfit::TooLittle { resource, needed, offered } => {
            (if resource == "slots" { 6.0 } else { 7.0 }) + offered.amount / needed.amount
        }
        Misfit::TooLittlePerSlot { needed, offered, .. } => 7.0 + offered.amount / needed.amount,
        Misfit::NotEmpty => 8.0,
        Misfit::Reserved { .. } | Misfit::RunsIntoReservation { .. } => 9.5,
        Misfit::QueueClosed { .. } | Misfit::Unreachable | Misfit::Closed => 9.0,
    }
}
