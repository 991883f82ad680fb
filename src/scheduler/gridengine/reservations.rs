//! Advance reservations.

use anyhow::{Context, Result};

use super::client::{BATCH, Client};
use super::qhost::Spellings;
use super::settings::Settings;
use super::values;
use crate::model::{Access, Name, Reservation, ReservedSlots, Share, Time};

#[derive(Debug, Default)]
pub struct Booking {
    pub id: u64,
    pub active: bool,
    pub submitted: Time,
    pub shares: Vec<Share>,
    owner: Name,
    start: Time,
    end: Option<Time>,
    /// Users, and user sets with an `@`.
    allowed: Vec<Name>,
    denied: Vec<Name>,
}

pub fn read(client: &Client, spellings: &Spellings) -> Result<Vec<Booking>> {
    let mut ids: Vec<Name> = Vec::new();
    client.xml("qrstat", &["-xml", "-u", "*"], &["qrstat"], |element| {
        ids.extend((element.name() == "id").then(|| element.text().into()));
        Ok(())
    })?;
    let mut bookings = Vec::new();
    for batch in ids.chunks(BATCH) {
        let mut booking = Booking::default();
        client.xml("qrstat", &["-xml", "-ar", &batch.join(",")], &["qrstat"], |element| {
            let (text, attribute) = (element.text(), |name| element.attribute(name).unwrap_or_default());
            match element.name() {
                "id" => booking.id = text.parse().context("a reservation has no number")?,
                "owner" => booking.owner = text.into(),
                "state" => booking.active = !text.contains(['w', 'W']),
                "start_time" => booking.start = values::instant(text).unwrap_or_default(),
                "end_time" => booking.end = values::instant(text),
                "submission_time" => booking.submitted = values::instant(text).unwrap_or_default(),
                "acl" => booking.allowed.push(attribute("user").into()),
                "xacl" => booking.denied.push(attribute("user").into()),
                "granted_slots" => {
                    let instance = attribute("queue_instance");
                    let (queue, host) = instance.split_once('@').context("a reservation names no host")?;
                    let slots = attribute("slots").parse().context("a reservation has no number of slots")?;
                    booking.shares.push(Share { host: spellings.host(host), queue: queue.into(), slots });
                }
                "ar_summary" => bookings.push(std::mem::take(&mut booking)),
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(bookings)
}

impl Booking {
    pub fn reservation(&self, settings: &Settings) -> Reservation {
        let principals = |entries: &[Name]| settings.principals(entries);
        let allowed = if self.allowed.is_empty() { std::slice::from_ref(&self.owner) } else { &self.allowed };
        let name = format!("the users of reservation {}", self.id).into();
        let mut hosts: Vec<ReservedSlots> = Vec::new();
        for share in &self.shares {
            match hosts.iter_mut().find(|known| known.host == share.host) {
                Some(known) => known.slots = known.slots.saturating_add(share.slots),
                None => hosts.push(ReservedSlots { host: share.host.clone(), slots: share.slots }),
            }
        }
        Reservation {
            name: self.id.to_string().into(),
            start: self.start,
            end: self.end,
            access: Access { name, allow: Some(principals(allowed)), deny: principals(&self.denied) },
            automatic: false,
            queues: Vec::new(),
            hosts,
        }
    }
}
