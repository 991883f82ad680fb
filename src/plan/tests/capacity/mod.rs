//! What `capacity` tells queues and VOs.

mod free_now;
mod growth;
mod questions;
mod response;

use super::*;
use crate::plan::query::capacity::{Bottleneck, Capacity, Figures, Question, Unanswerable, capacity};

/// Its pool can launch nothing.
const NO_GROWTH: &str = "pools: [{ max_nodes: 0 }]";

/// A job of the group's one user, who is called `GROUP1`.
fn job_of(group: &str) -> JobSpec {
    job().by(&format!("{group}1")).with(|job| job.owner.group = Some(group.into()))
}

fn filter(facet: Facet, word: &str) -> Filter {
    Filter { facet, pattern: Pattern::word(word), each: word == "*" }
}

impl World {
    fn question(&self) -> Question {
        Question::new(self.config.capacity.clone())
    }

    fn try_to_answer(&self, question: &Question) -> Result<Capacity, Unanswerable> {
        let mut snapshot = self.snapshot.clone();
        let cluster = &mut snapshot.cluster;
        let offers = cluster.hosts.iter().map(|host| &host.offer).chain(&cluster.shape_offers);
        let queues: std::collections::BTreeSet<_> =
            offers.flat_map(|it| &it.queue_instances).map(|it| it.queue.clone()).collect();
        cluster.queues = queues.into_iter().collect();
        capacity(&self.config, snapshot, self.memory.clone(), question)
    }

    /// In all its queues together.
    fn answer(&self, vo: &str, question: &Question) -> Figures {
        self.try_to_answer(question).unwrap().vos.into_iter().find(|it| it.vo == vo).expect("a known VO").figures
    }

    fn told(&self, vo: &str) -> Figures {
        self.answer(vo, &self.question())
    }

    fn told_of_queue(&self, queue: &str) -> Figures {
        let queues = self.try_to_answer(&self.question()).unwrap().queues;
        queues.into_iter().find(|it| it.queue == queue).expect("a known queue").figures
    }

    /// Gives each group so many users, from `GROUP1` on.
    fn add_group_members(&mut self, groups: &[&str], users: u32) {
        for (group, number) in groups.iter().flat_map(|group| (1..=users).map(move |number| (group, number))) {
            self.cluster().add_members([job_of(group).by(&format!("{group}{number}")).owner]);
        }
    }

    fn cap_slots(&mut self, name: &str, filters: Vec<Filter>, most: u32) {
        let caps = vec![Cap::new(Measure::Resource(ResourceId::SLOTS), most.into())];
        self.cluster().limits.push(Limit { name: name.into(), filters, caps }.into());
    }

    fn cap_group(&mut self, group: &str, most: u32) {
        self.cap_slots(&format!("cap of {group}"), vec![filter(Facet::Group, group)], most);
    }

    /// Sets a whole idle host aside for one group, from so long from now.
    pub fn set_aside(&mut self, host: &str, group: &str, from: Span) -> &mut Reservation {
        let offer = &mut self.host(host).offer;
        let slots = offer.slots().total as u32;
        if from == Span::ZERO {
            offer.stock[0].free = 0.0;
        }
        let reservation = Reservation {
            name: host.into(),
            start: self.snapshot.now + from,
            end: None,
            access: Access { name: host.into(), allow: Some(vec![Principal::Group(group.into())]), deny: Vec::new() },
            queues: Vec::new(),
            automatic: true,
            hosts: vec![ReservedSlots { host: host.into(), slots }],
        };
        self.cluster().reservations.push(reservation);
        self.cluster().reservations.last_mut().unwrap()
    }
}

/// One static host, `big`, and no growth.
fn candidate_of(slots: u32) -> World {
    let mut world = World::new(NO_GROWTH);
    world.add_static("big", slots, "");
    world
}

fn limited_by(limit: &str) -> Bottleneck {
    Bottleneck::Limit { limit: limit.into() }
}
