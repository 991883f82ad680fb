//! Jobs as a test describes them: `job().slots(8).asks("mem=12G").by("bob")`.

use super::*;

#[derive(Debug, Clone)]
pub struct JobSpec {
    pub owner: Owner,
    pub terms: Terms,
    pub asks: Vec<Ask>,
    pub tasks: u32,
    pub extra: JobExtra,
}

/// One task of one slot, of alice, for any queue.
pub fn job() -> JobSpec {
    let owner = Owner { user: "alice".into(), ..Owner::default() };
    JobSpec { owner, terms: Terms::on_one_host(1), asks: Vec::new(), tasks: 1, extra: JobExtra::default() }
}

impl JobSpec {
    /// On one host, in `smp`.
    pub fn slots(self, slots: u32) -> Self {
        self.with(|job| {
            job.terms.layouts = vec![Layout { slots, spread: Spread::OneHost, environment: Some("smp".into()) }]
        })
    }

    /// Over several hosts, in `mpi`.
    pub fn spread(self, slots: u32, spread: Spread) -> Self {
        self.with(|job| job.terms.layouts = vec![Layout { slots, spread, environment: Some("mpi".into()) }])
    }

    pub fn asks(mut self, settings: &str) -> Self {
        let (amounts, texts) = resources::parse(settings);
        self.asks.extend(amounts);
        self.terms.labels.extend(texts.into_iter().map(|(resource, text)| (resource, Pattern::parse(text).unwrap())));
        self
    }

    pub fn tasks(self, tasks: u32) -> Self {
        Self { tasks, ..self }
    }

    pub fn by(self, user: &str) -> Self {
        self.with(|job| job.owner.user = user.into())
    }

    /// A list such as `short.q,*.q@static1`.
    pub fn queues(self, list: &str) -> Self {
        let place = |text: &str| match text.split_once('@') {
            Some((queue, host)) => Place { queue: Pattern::word(queue), host: Some(Pattern::word(host)) },
            None => Place { queue: Pattern::word(text), host: None },
        };
        self.with(|job| job.terms.places = list.split(',').map(place).collect())
    }

    pub fn blocked(self, block: Block) -> Self {
        self.with(|job| job.extra.block = Some(block))
    }

    /// For what has no method of its own.
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn enter(&self, tables: &mut Tables) -> (OwnerId, RequestId) {
        let terms = tables.terms(self.terms.clone());
        (tables.owner(self.owner.clone()), tables.request(Request { terms, asks: self.asks[..].into() }))
    }
}
