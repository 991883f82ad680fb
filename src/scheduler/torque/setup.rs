//! Keeps the pools' queues open at zero nodes, and remembers how the site had them.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::client::{Client, quoted, word};
use super::marks::{Change, ServerMark, remarked};
use super::server::Server;
use crate::config::Pool;
use crate::model::Installation;

pub struct Setup<'a> {
    server: &'a Server,
    pub mark: Option<ServerMark>,
    wanted: Vec<Change>,
}

impl<'a> Setup<'a> {
    pub fn new(server: &'a Server, pools: &[Pool]) -> Result<Self> {
        let mark = ServerMark::find(server.settings.get("comment").unwrap_or_default()).context("pbs_server")?;
        let mut setup = Self { server, mark, wanted: Vec::new() };
        let site = setup.as_the_site_has_it();
        let queues = pools.iter().flat_map(|pool| site.queues_of(pool)).unique_by(|(name, _)| *name);
        for (name, queue) in queues.filter(|(_, queue)| !queue.is("is_transit")) {
            // `is_transit` also lifts the server's limits, so the queue is given them first.
            let limits = site
                .settings
                .family("resources_max.")
                .map(|(resource, most)| (format!("resources_max.{resource}"), most));
            let lacking = limits.filter(|(attribute, _)| queue.get(attribute).is_none());
            setup.wanted.extend(lacking.chain([("is_transit".into(), "True")]).map(|(attribute, value)| Change {
                queue: name.clone(),
                earlier: queue.get(&attribute).map(Into::into),
                attribute,
                value: value.into(),
            }));
        }
        Ok(setup)
    }

    /// A value that somebody has changed since is the site's.
    fn as_the_site_has_it(&self) -> Server {
        let mut site = self.server.clone();
        for change in self.recorded().iter().filter(|change| self.in_force(change)) {
            let attributes = &mut site.queues.entry(change.queue.clone()).or_default().0;
            attributes.remove(&change.attribute);
            attributes.extend(change.earlier.clone().map(|earlier| (change.attribute.clone(), earlier)));
        }
        site
    }

    fn recorded(&self) -> &[Change] {
        self.mark.as_ref().map_or(&[], |mark| &mark.changes)
    }

    fn in_force(&self, change: &Change) -> bool {
        self.server.queues.get(&change.queue).and_then(|queue| queue.get(&change.attribute)) == Some(&change.value)
    }

    fn to_undo(&self) -> impl Iterator<Item = &Change> {
        self.recorded().iter().rev().filter(|change| self.in_force(change) && !self.wanted.contains(change))
    }

    fn to_make(&self) -> impl Iterator<Item = &Change> {
        self.wanted.iter().filter(|change| !self.in_force(change))
    }

    fn mark_is_stale(&self) -> bool {
        self.mark.as_ref().is_none_or(|mark| mark.changes != self.wanted)
    }

    pub fn setup_changes(&self) -> Vec<String> {
        let undo =
            self.to_undo().map(|Change { queue, attribute, .. }| format!("restore {attribute} of queue {queue}"));
        let mark = self.mark_is_stale().then(|| "write gridtide's mark into the server's comment".into());
        let make = self
            .to_make()
            .map(|Change { queue, attribute, value, .. }| format!("set {attribute} of queue {queue} to {value}"));
        undo.chain(mark).chain(make).collect()
    }

    /// The mark lists a change from before it is made until after it is undone.
    pub fn apply(&self, client: &Client, installation: &Installation) -> Result<()> {
        if let Some(ServerMark { installation: other, .. }) = &self.mark {
            ensure!(
                other.id == installation.id,
                "this server belongs to installation {} of {}",
                other.id,
                other.cluster
            );
        }
        self.undo(client)?;
        let mark = ServerMark { installation: installation.clone(), changes: self.wanted.clone() };
        if self.mark.as_ref() != Some(&mark) {
            self.write_mark(client, Some(&mark.word()?))?;
        }
        self.to_make().try_for_each(|change| set(client, change, Some(&change.value)))
    }

    pub fn remove(mut self, client: &Client) -> Result<()> {
        self.wanted.clear();
        self.undo(client)?;
        if self.mark.is_some() { self.write_mark(client, None) } else { Ok(()) }
    }

    fn undo(&self, client: &Client) -> Result<()> {
        self.to_undo().try_for_each(|change| set(client, change, change.earlier.as_deref()))
    }

    fn write_mark(&self, client: &Client, mark: Option<&str>) -> Result<()> {
        let comment = remarked(self.server.settings.get("comment").unwrap_or_default(), mark);
        client
            .qmgr(&directive("server", "comment", Some(comment.as_str()).filter(|comment| !comment.is_empty())))
            .map(drop)
    }
}

fn set(client: &Client, change: &Change, value: Option<&str>) -> Result<()> {
    client.qmgr(&directive(&format!("queue {}", word(&change.queue)?), word(&change.attribute)?, value)).map(drop)
}

fn directive(object: &str, attribute: &str, value: Option<&str>) -> String {
    match value {
        Some(value) => format!("set {object} {attribute} = {}", quoted(value)),
        None => format!("unset {object} {attribute}"),
    }
}
