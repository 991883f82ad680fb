//! The cached reading of the cell's configuration.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::client::Client;
use super::layout::Layout;
use super::qhost::Listing;
use super::settings::Settings;
use super::unix_groups::UnixGroups;
use crate::model::{Name, Span};

pub struct CellSettings {
    pub expiry: Duration,
    pub unix_groups: UnixGroups,
    settings: Option<(Rc<Settings>, Instant)>,
    layout: Option<Rc<Layout>>,
    /// Names that were still unknown after a fresh reading, and so are no reason for another.
    strangers: BTreeSet<Name>,
}

impl CellSettings {
    pub fn new(interval: Span) -> Self {
        let expiry = (interval * 3).min(Span::minutes(1)).duration();
        Self { expiry, unix_groups: UnixGroups::default(), settings: None, layout: None, strangers: BTreeSet::new() }
    }

    pub fn forget(&mut self) {
        (self.settings, self.layout, self.unix_groups) = (None, None, UnixGroups::default());
    }

    pub fn settings(&mut self, client: &Client) -> Result<Rc<Settings>> {
        if let Some((settings, _)) = self.settings.as_ref().filter(|(_, read)| read.elapsed() < self.expiry) {
            return Ok(settings.clone());
        }
        self.forget();
        Ok(self.settings.insert((Rc::new(Settings::read(client)?), Instant::now())).0.clone())
    }

    /// Forgets everything if one of `unknown` is news, and says so.
    pub fn is_outdated_by(&mut self, unknown: BTreeSet<Name>) -> bool {
        let outdated = !unknown.is_subset(&self.strangers);
        self.strangers = unknown;
        if outdated {
            self.forget();
        }
        outdated
    }

    /// The cached layout, unless the hosts' queues show that it has changed.
    pub fn layout(&mut self, client: &Client, listing: &Listing) -> Result<Rc<Layout>> {
        let explains_hosts = |layout: &&Rc<Layout>| {
            listing.hosts.iter().all(|host| {
                let member = layout.member(&host.name);
                let expected = layout.queues.iter().filter(|queue| queue.contains(&member)).count();
                expected == host.live_instances().count()
                    && host.live_instances().all(|instance| {
                        layout.queue(&instance.queue).is_some_and(|queue| match queue.value("calendar", &member) {
                            "NONE" => !instance.is('D'),
                            _ => instance.is('D') || !queue.is_closed(&member),
                        })
                    })
            })
        };
        match self.layout.as_ref().filter(explains_hosts) {
            Some(layout) => Ok(layout.clone()),
            None => Ok(self.layout.insert(Rc::new(Layout::read(client)?)).clone()),
        }
    }

    /// A fresh layout that is not kept, for a change that is about to outdate it.
    pub fn take_layout(&mut self, client: &Client) -> Result<Layout> {
        self.layout = None;
        Layout::read(client)
    }
}
