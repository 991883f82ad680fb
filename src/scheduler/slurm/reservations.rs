//! Reservations: of some nodes, of whatever nodes there are, and of licences.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use super::partition::{Members, principals};
use super::resources::Resources;
use super::text::{self, Record};
use crate::model::{
    Access, Ask, Block, Cluster, Name, Offer, Pattern, Request, RequestId, Reservation, ReservedSlots, Span, Stock,
    Terms, Time, Window,
};

/// A reservation, with what only Slurm's have.
pub struct Booking {
    pub reservation: Reservation,
    extent: Extent,
    flags: Vec<Name>,
    licences: Vec<(Name, f64)>,
}

enum Extent {
    Listed,
    /// `Nodes=ALL`
    Cluster,
    /// `Flags=PART_NODES`
    Partition(Name),
}

impl Booking {
    /// `cpus_of` gives the size of a host, and `None` for a placeholder.
    pub fn parse_all(text: &str, members: &Members, cpus_of: &dyn Fn(&str) -> Option<f64>) -> Result<Vec<Self>> {
        Record::all(text, "ReservationName").map(|record| Self::parse(record, members, cpus_of)).collect()
    }

    fn parse(record: Record<'_>, members: &Members, cpus_of: &dyn Fn(&str) -> Option<f64>) -> Result<Self> {
        // A name may hold spaces.
        let name = record.from("ReservationName").and_then(|rest| rest.split(" StartTime=").next()).unwrap_or_default();
        let unreadable = |part| format!("cannot read the {part} of reservation {name}");
        let time = |key| record.number(key).map(|seconds| Time::from_unix(seconds as i64));
        let names = text::hosts(record.get("Nodes").unwrap_or_default()).with_context(|| unreadable("nodes"))?;
        let hosts: Vec<(Name, f64)> =
            names.into_iter().filter_map(|host| cpus_of(&host).map(|cpus| (host, cpus))).collect();
        // Of a reservation of some cores, this listing gives the total.
        let cpus = record.get("TRES").and_then(|list| text::number(text::tres(list, "cpu")?));
        let share = cpus.map_or(1.0, |cpus| (cpus / hosts.iter().map(|(_, cpus)| cpus).sum::<f64>()).min(1.0));
        let has = |wanted| record.list("Flags").any(|flag| flag == wanted);
        let licence = |entry: &str| {
            let (name, count) = entry.split_once([':', '*', '=']).unwrap_or((entry, "1"));
            Some((name.into(), text::amount(count, 1.0)?))
        };
        Ok(Self {
            reservation: Reservation {
                name: name.into(),
                start: time("StartTime").with_context(|| unreadable("start"))?,
                end: time("EndTime"),
                access: access(name, record, members),
                queues: Vec::new(),
                automatic: has("MAGNETIC"),
                hosts: hosts
                    .into_iter()
                    .map(|(host, cpus)| ReservedSlots { host, slots: (cpus * share).round() as u32 })
                    .collect(),
            },
            extent: match record.get("PartitionName") {
                Some(partition) if has("PART_NODES") => Extent::Partition(partition.into()),
                _ if has("ALL_NODES") => Extent::Cluster,
                _ => Extent::Listed,
            },
            flags: record.list("Flags").map(Name::from).collect(),
            licences: record.list("Licenses").filter_map(licence).collect(),
        })
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own == flag)
    }

    fn overlaps(&self, from: Time, until: Time) -> bool {
        self.reservation.start <= until && self.reservation.end.is_none_or(|end| from < end)
    }

    fn is_active(&self, now: Time) -> bool {
        self.overlaps(now, now)
    }

    /// Slurm takes one that floats for active, although it never begins.
    pub fn blocks_deletion(&self, now: Time) -> bool {
        self.is_active(now) || self.has("TIME_FLOAT")
    }

    /// No node of these partitions would ever go again.
    pub fn warning(&self, partitions: &[Name]) -> Option<String> {
        (self.has("TIME_FLOAT") && self.takes_in(partitions)).then(|| {
            format!(
                "Slurm refuses to delete any node of the floating reservation {}, so idle nodes stay; have it list \
                 static nodes only, or use the partition's MaxTime instead",
                self.reservation.name
            )
        })
    }

    fn takes_in(&self, partitions: &[Name]) -> bool {
        match &self.extent {
            Extent::Listed => false,
            Extent::Cluster => true,
            Extent::Partition(name) => partitions.contains(name),
        }
    }

    /// Whether a new node could run a job that asks for it.
    fn is_open_to_new_nodes(&self, terms: &Terms, now: Time) -> bool {
        let reaches = match &self.extent {
            Extent::Listed => self.has("ANY_NODES"),
            Extent::Cluster => true,
            Extent::Partition(name) => terms.places.iter().all(|place| place.queue == Pattern::word(name.as_str())),
        };
        self.has("FLEX") || (reaches && self.is_active(now))
    }
}

/// Gives the offer of a node in these partitions the reservations that take in any such node.
pub fn add_windows(offer: &mut Offer, partitions: &[Name], bookings: &[Booking], now: Time) {
    for booking in
        bookings.iter().filter(|booking| booking.takes_in(partitions)).sorted_by_key(|it| it.reservation.start)
    {
        let Reservation { name, start, end, access, automatic, .. } = &booking.reservation;
        Arc::make_mut(&mut offer.traits).windows.push(Window {
            name: name.clone(),
            start: *start,
            end: end.unwrap_or(*start + Window::LONGEST),
            attracts: automatic.then(|| access.clone()),
            blocks_deletion: booking.blocks_deletion(now),
            boot_time: Span::ZERO,
        });
    }
}

/// The nodes, placeholders included, that a reservation would lose for good if they were deleted.
pub fn listed_nodes(text: &str) -> impl Iterator<Item = Name> {
    let follows = |record: &Record<'_>| record.list("Flags").any(|flag| matches!(flag, "ALL_NODES" | "PART_NODES"));
    let listed = Record::all(text, "ReservationName").filter(move |record| !follows(record));
    listed.filter_map(|record| text::hosts(record.get("Nodes")?)).flatten()
}

/// Makes demand of the jobs whose reservation needs no node in particular.
pub fn admit_jobs(cluster: &mut Cluster, bookings: &[Booking], now: Time) {
    for index in 0..if bookings.is_empty() { 0 } else { cluster.waiting.len() } {
        let job = &cluster.waiting[index];
        if job.block() != Some(&Block::Reservation) {
            continue;
        }
        let terms = cluster.terms_of(job.request);
        let asked = |booking: &&Booking| terms.reservation.as_ref() == Some(&booking.reservation.name);
        if bookings.iter().find(asked).is_some_and(|booking| booking.is_open_to_new_nodes(terms, now)) {
            cluster.waiting[index].extra_mut().block = None;
        }
    }
}

/// The shared stock of a licence is what a brief job outside any reservation can have. A job that may use
/// reserved licences, or that would still run when more are reserved, draws on a stock of its own.
/// `licences` is the answer to `scontrol show licenses`.
pub fn share_licences(
    cluster: &mut Cluster,
    bookings: &[Booking],
    licences: &str,
    resources: &mut Resources,
    now: Time,
) {
    for record in Record::all(licences, "LicenseName") {
        let Some(((name, total), free)) =
            record.get("LicenseName").zip(record.number("Total")).zip(record.number("Free"))
        else {
            continue;
        };
        let count = |booking: &Booking| booking.licences.iter().find(|(own, _)| own == name).map(|(_, count)| *count);
        let holding = bookings.iter().filter_map(|booking| Some((booking, count(booking)?))).collect_vec();
        let Some(licence) = resources.licence(name).filter(|_| !holding.is_empty()) else { continue };
        let mut redirect = |cluster: &mut Cluster, id: RequestId| {
            let (mut request, own): (Request, _) = (cluster[id].clone(), cluster.terms_of(id).reservation.clone());
            let ask = request.asks.iter().position(|ask| ask.resource == licence)?;
            let end = now + request.time_limit().unwrap_or(Window::LONGEST).min(Window::LONGEST);
            let is_own = |booking: &Booking| own.as_ref() == Some(&booking.reservation.name);
            let others = holding.iter().filter(|(booking, _)| !is_own(booking) && booking.overlaps(now, end));
            let coming =
                others.clone().map(|(it, _)| it).filter(|it| !it.is_active(now)).max_by_key(|it| it.reservation.start);
            let inside = holding.iter().map(|(it, _)| it).find(|it| is_own(it));
            let side = if inside.is_some() { "for" } else { "outside" };
            let resource = resources
                .counted(format_smolstr!("license/{name} {side} {}", inside.or(coming)?.reservation.access.name))?;
            if Stock::find(&cluster.shared, resource).is_none() {
                let reserved: f64 = others.map(|(_, count)| count).sum();
                cluster.shared.push(Stock { resource, total, free: (free - reserved).max(0.0) });
            }
            let drawn = Ask { resource, ..request.asks[ask] };
            if inside.is_some() {
                request.asks.remove(ask);
            }
            request.asks.push(drawn);
            Some(cluster.tables.request(request))
        };
        let mut redirected: FxHashMap<RequestId, RequestId> = FxHashMap::default();
        for index in 0..cluster.waiting.len() {
            let id = cluster.waiting[index].request;
            cluster.waiting[index].request =
                *redirected.entry(id).or_insert_with(|| redirect(cluster, id).unwrap_or(id));
        }
    }
}

fn access(name: &str, record: Record<'_>, members: &Members) -> Access {
    let (mut allow, mut deny) = (Vec::new(), Vec::new());
    // Slurm demands a place on each list that is given, so the narrowest comes last and stands.
    for kind in ["Accounts", "Groups", "Users"] {
        let (denied, allowed): (Vec<_>, Vec<_>) = record.list(kind).partition(|entry| entry.starts_with('-'));
        deny.extend(denied.iter().flat_map(|entry| principals(kind, &entry[1..], members)));
        if !allowed.is_empty() {
            allow = allowed.iter().flat_map(|entry| principals(kind, entry, members)).collect();
        }
    }
    Access { name: format!("reservation {name}").into(), allow: (!allow.is_empty()).then_some(allow), deny }
}
