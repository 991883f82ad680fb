//! Changes to many nodes at once. Each is ordered so that, cut short anywhere, it is safe and can be repeated.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::client::{Client, quoted, word};
use super::listing::{Field, Record};
use super::marks::{Closure, NodeMark, remarked};
use super::nodes::Node;
use super::server::Server;
use super::values::{TaskId, exec_hosts, is_true};
use super::{Torque, offers};
use crate::model::Name;
use crate::scheduler::Registration;
use crate::scheduler::batch::{Batch, Limits};

/// qmgr takes a list of up to 32 KiB.
const NAMES_PER_DIRECTIVE: usize = 100;
/// Nodes are deleted and jobs freed one by one, which can take seconds each. No older listing of jobs is acted on.
const OLDEST_LISTING: Duration = Duration::from_secs(30);

type Nodes<'b, 'n> = Batch<'b, &'n Node>;

impl Torque {
    pub(super) fn limits(&self) -> Limits {
        Limits::new(NAMES_PER_DIRECTIVE, self.client.timeout)
    }

    /// Runs `change` on a fresh reading of `hosts`. `missing` is the outcome for one that Torque does not have.
    pub(super) fn change(
        &self,
        hosts: &[Name],
        missing: fn(&Name) -> Result<()>,
        change: impl FnOnce(Nodes<'_, '_>) -> Result<()>,
    ) -> Vec<Result<()>> {
        self.limits().change(hosts, |mut hosts| {
            hosts.check(|host| word(host).map(drop));
            let listed = if hosts.is_empty() { FxHashMap::default() } else { self.by_name()? };
            let nodes =
                hosts.map(|host| listed.get(host).map_or_else(|| missing(host).map(|()| None), |it| Ok(Some(it))));
            if nodes.is_empty() { Ok(()) } else { change(nodes) }
        })
    }

    fn by_name(&self) -> Result<FxHashMap<Name, Node>> {
        Ok(self.client.nodes()?.into_iter().map(|node| (node.name.clone(), node)).collect())
    }

    pub(super) fn register_nodes(&self, mut nodes: Batch<'_, &Registration<'_>>) -> Result<()> {
        nodes.check(|Registration { host, .. }| {
            // The server accepts such a node, and then fails at its next start.
            let is_sound = word(host)?.starts_with(char::is_alphabetic);
            ensure!(is_sound, "Torque needs a node's name to start with a letter: {host}");
            Ok(())
        });
        if nodes.is_empty() {
            return Ok(());
        }
        let (server, listed) = (self.client.server()?, self.by_name()?);
        self.one_by_one(&mut nodes, |&&node| {
            let Registration { host, instance, shape, .. } = node;
            match listed.get(host).map(|node| &node.mark) {
                Some(None) => bail!("{host} is a static node, which gridtide does not take over"),
                Some(Some(mark)) => {
                    ensure!(mark.instance == *instance, "{host} is still the node of {}", mark.instance)
                }
                None => self.create(node, &server)?,
            }
            self.queues_to_join(&server, host, &shape.pool).iter().try_for_each(|queue| {
                self.client.qmgr(&format!("set queue {} acl_hosts += {host}", word(queue)?)).map(drop)
            })
        });
        Ok(())
    }

    fn create(&self, Registration { host, instance, shape, .. }: Registration<'_>, server: &Server) -> Result<()> {
        let equipment = offers::equip(shape, self.pool(&shape.pool)?, server)?;
        let mark = NodeMark { pool: shape.pool.clone(), instance: instance.clone() }.word();
        let mut directive = format!("create node {host} np={},requestid={}", equipment.slots, word(&mark)?);
        if equipment.gpus > 0 {
            directive += &format!(",gpus={}", equipment.gpus);
        }
        if !equipment.properties.is_empty() {
            directive += &format!(",properties={}", quoted(&equipment.properties.join(",")));
        }
        self.client.qmgr(&directive).map(drop)
    }

    pub(super) fn close_nodes(&self, mut nodes: Nodes<'_, '_>) -> Result<()> {
        nodes.check(|node| {
            ensure!(!node.is_new(), "{} is so new that Torque does not let it be set offline yet", node.name);
            Ok(())
        });
        // The mark comes first, so that a crash cannot leave what looks like an administrator's offline.
        self.set(&mut nodes, |node| {
            let closure = match (node.is_offline(), node.closure) {
                (true, Some(_)) => return None,
                (true, None) => Closure::Shared,
                (false, _) => Closure::Ours,
            };
            Some(format!("note={}", quoted(&remarked(&node.note, Some(&closure.word())))))
        })?;
        let mut nodes = nodes.map(|node| Ok((!node.is_offline()).then_some(&node.name)));
        if nodes.is_empty() {
            return Ok(());
        }
        // qmgr's `state=offline` would wipe out `down`, and `pbsnodes` exits 0 when it fails.
        let mut said = String::new();
        nodes.send(
            |&name| Some(name),
            |names| {
                said += &self.client.command("pbsnodes").args(["-o"]).args(names).output(&*self.client.head)?.stderr;
                Ok(())
            },
        )?;
        let listed = self.by_name()?;
        nodes.check(|&name| {
            let why = || said.lines().find(|line| line.split(' ').contains(&name.as_str())).unwrap_or(said.trim());
            ensure!(
                listed.get(name).is_some_and(Node::is_offline),
                "`pbsnodes -o {name}` had no effect: {:.500}",
                why()
            );
            Ok(())
        });
        Ok(())
    }

    pub(super) fn open_nodes(&self, mut nodes: Nodes<'_, '_>) -> Result<()> {
        self.set(&mut nodes, |node| {
            let state = if node.closure? == Closure::Ours { "state-=offline," } else { "" };
            Some(format!("{state}note={}", quoted(&remarked(&node.note, None))))
        })
    }

    /// Torque would kill whatever runs on a node, so the last guard is here.
    pub(super) fn deregister_nodes(&self, mut nodes: Nodes<'_, '_>) -> Result<()> {
        // Once a node is seen offline, all jobs that it will get are in the listing that follows.
        nodes.check(|node| ensure_removable(node));
        if nodes.is_empty() {
            return Ok(());
        }
        let server = self.client.server()?;
        let mut on_hosts = JobsByHost::read(&self.client, nodes.iter().map(|node| &node.name))?;
        self.one_by_one(&mut nodes, |Node { name: host, .. }| {
            ensure!(on_hosts.on(host)?.is_empty(), "{host} still holds a job");
            // Somebody may have put it back in service while the others were deleted.
            let Some(node) = self.client.node(host)? else { return Ok(()) };
            ensure_removable(&node)?;
            for (name, queue) in &server.queues {
                if queue.maps_hosts(self.engine().kind) && queue.lists_host(host) {
                    self.client.qmgr(&format!("set queue {} acl_hosts -= {host}", word(name)?))?;
                }
            }
            self.client.qmgr(&format!("delete node {host}")).map(drop)
        });
        Ok(())
    }

    /// Jobs can be left on a node that has been deleted, so `hosts` need not be listed.
    pub(super) fn evict_hosts(&self, mut hosts: Batch<'_, &Name>, rerun_all: bool) -> Result<()> {
        hosts.check(|host| word(host).map(drop));
        // The server takes minutes to notice a death, and until then waits for the daemon with each job.
        let listed = self.by_name()?;
        self.set(&mut hosts, |&host| {
            let node = listed.get(host).filter(|node| node.is_reachable())?;
            Some(format!("state={}", quoted(if node.is_offline() { "down,offline" } else { "down" })))
        })?;
        let (mut on_hosts, mut freed) = (JobsByHost::read(&self.client, hosts.iter().copied())?, FxHashSet::default());
        self.one_by_one(&mut hosts, |&host| {
            let free = |&JobOnHost { id, rerunnable, stranded }: &JobOnHost| {
                let id = id.with_context(|| format!("the id of a job on {host} cannot be read"))?;
                match (rerunnable, rerun_all) {
                    // It was on another of these hosts too.
                    _ if freed.contains(&id) => {}
                    (false, false) => self.client.act_on("qdel", if stranded { &["-p"] } else { &[] }, id)?,
                    (true, _) => self.client.act_on("qrerun", &["-f"], id)?,
                    (false, true) => {
                        self.client.act_on("qalter", &["-r", "y"], id)?;
                        self.client.act_on("qrerun", &["-f"], id)?;
                    }
                }
                freed.insert(id);
                Ok(())
            };
            // One job that resists does not keep the others waiting.
            let outcomes: Vec<Result<()>> = on_hosts.on(host)?.iter().map(free).collect();
            outcomes.into_iter().collect()
        });
        Ok(())
    }

    /// The hosts still answer, so nothing is forced.
    pub(super) fn requeue_jobs(&self, hosts: &[Name], rerun_all: bool) -> Result<()> {
        let on_hosts = JobsByHost::read(&self.client, hosts.iter())?.by_host.into_values().flatten();
        let due = on_hosts.filter(|it| it.rerunnable || rerun_all).filter_map(|it| Some((it.id?, it.rerunnable)));
        let outcomes = due.unique().map(|(id, rerunnable)| {
            if !rerunnable {
                self.client.act_on("qalter", &["-r", "y"], id)?;
            }
            self.client.act_on("qrerun", &[], id)
        });
        Vec::from_iter(outcomes).into_iter().collect()
    }

    /// Gives each node its `attributes`, if it has any.
    fn set<T>(&self, nodes: &mut Batch<'_, T>, attributes: impl Fn(&T) -> Option<String>) -> Result<()> {
        nodes.send_alike(attributes, |names, attributes| {
            self.client.qmgr(&format!("set node {names} {attributes}")).map(drop)
        })
    }

    /// After a failure it goes on only if the server still answers, so that no more time-outs pile up.
    fn one_by_one<T>(&self, hosts: &mut Batch<'_, T>, mut change: impl FnMut(&T) -> Result<()>) {
        let (mut server, mut in_doubt) = (Ok(()), false);
        hosts.check(|host| {
            if std::mem::take(&mut in_doubt) {
                server = self.client.qmgr("list server total_jobs").map(drop);
            }
            server.as_ref().map_err(|error| anyhow!("{error:#}"))?;
            change(host).inspect_err(|_| in_doubt = true)
        });
    }
}

fn ensure_removable(node: &Node) -> Result<()> {
    let host = &node.name;
    ensure!(node.mark.is_some(), "{host} is a static node, which gridtide does not remove");
    ensure!(node.is("offline"), "{host} is not offline, so a job could still land on it");
    ensure!(node.used_slots == 0, "{host} still holds a job");
    Ok(())
}

/// A job with processes on some host.
#[derive(Clone, Copy)]
struct JobOnHost {
    /// `None` if it cannot be read.
    id: Option<TaskId>,
    rerunnable: bool,
    /// One of the hosts leads it, or it is already ending, so no daemon would finish a plain deletion.
    stranded: bool,
}

/// The jobs on some hosts. They come from the job listing, because a node's own list leaves out suspended ones.
struct JobsByHost<'a> {
    client: &'a Client,
    by_host: FxHashMap<Name, Vec<JobOnHost>>,
    listed: Instant,
}

impl<'a> JobsByHost<'a> {
    fn read<'n>(client: &'a Client, hosts: impl Iterator<Item = &'n Name>) -> Result<Self> {
        let mut by_host: FxHashMap<_, _> = hosts.map(|host| (host.clone(), Vec::new())).collect();
        client.jobs(|job: &Record| {
            let hosts = exec_hosts(&job[Field::ExecHost]);
            let Some((leader, _)) = hosts.first().filter(|_| job.holds_hosts()) else { return };
            let on_host = JobOnHost {
                id: TaskId::parse(&job[Field::Id]),
                rerunnable: is_true(&job[Field::Rerunnable]),
                stranded: by_host.contains_key(*leader) || &job[Field::JobState] != "R",
            };
            for (host, _) in &hosts {
                by_host.get_mut(*host).into_iter().for_each(|jobs| jobs.push(on_host));
            }
        })?;
        Ok(Self { client, by_host, listed: Instant::now() })
    }

    fn on(&mut self, host: &Name) -> Result<&[JobOnHost]> {
        if self.listed.elapsed() > OLDEST_LISTING {
            *self = Self::read(self.client, self.by_host.keys())?;
        }
        Ok(&self.by_host[host])
    }
}
