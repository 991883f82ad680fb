//! Changes to one host. Each is ordered so that, cut short anywhere, it is safe and can be repeated.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::blueprint::Blueprint;
use super::client::{BATCH, Client};
use super::complexes::Complexes;
use super::details;
use super::layout::{Layout, Queue, Source, pool_group};
use super::marks::{self, HostMark};
use super::object::{Object, assignments, is_true};
use super::qhost::ListedHost;
use super::qstat;
use super::settings::{Lookup, UNRESOLVED, look_up};
use super::values::host_key;
use crate::config::Pool;
use crate::model::{JobId, Name};
use crate::scheduler::Registration;

/// Added to a node's `seq_no`, so that Grid Engine sorts it behind static hosts.
const AFTER_STATIC_HOSTS: u32 = 1000;
/// How `qmod -rj` refuses a job by its own nature, and by its queue's.
const CANNOT_RERUN: [&str; 2] = ["not restartable", "not rerunable"];

/// The group comes last: only then can a job land.
pub fn register(
    client: &Client,
    complexes: &Complexes,
    layout: &Layout,
    pool: &Pool,
    node: Registration<'_>,
) -> Result<()> {
    let Registration { host, instance, shape } = node;
    let (blueprint, group) = (Blueprint::configured(shape, pool, complexes)?, pool_group(pool));
    let mark = HostMark::Node { instance: instance.clone(), pool: pool.name.clone() };
    let values = blueprint.complex_values(complexes, &mark);
    let mut member = layout.member_of(host, [layout.groups_listing(host), std::slice::from_ref(&group)].concat());
    match look_up(client, host)? {
        Lookup::Unresolved => bail!("{host} does not resolve on the head"),
        Lookup::Absent => {
            // A former host of this name may have left its calendar or its slots behind.
            purge(client, layout, host)?;
            member.key = Name::default();
            write_host(client, "-Ae", host, &values).map_err(|error| match error.to_string().contains(UNRESOLVED) {
                true => {
                    error.context("its daemon called before its name resolved, which qmaster remembers for a minute")
                }
                false => error,
            })?;
        }
        Lookup::Found(existing) => match mark_of(&existing)? {
            Some(HostMark::Node { instance: known, .. }) if known == *instance => {
                client.change(&["-mattr", "exechost", "complex_values", &values, host])?;
            }
            Some(HostMark::Node { instance: other, .. }) => {
                bail!("{host} is still registered for the instance {other}")
            }
            _ => bail!("{host} is an execute host already, and not one of gridtide's nodes"),
        },
    }
    let short = layout.queues_of(pool).filter(|queue| queue.needs_slots_override(&member, blueprint.slots()));
    set_in_queues(client, "slots", &blueprint.slots().to_string(), short, host)?;
    for queue in layout.queues_of(pool).filter(|_| pool.hostgroup.is_none()) {
        if let (usual, Source::Default) = queue.setting("seq_no", &member) {
            let rank = usual.parse::<u32>().unwrap_or(0).saturating_add(AFTER_STATIC_HOSTS);
            set_in_queues(client, "seq_no", &rank.to_string(), [queue], host)?;
        }
    }
    if pool.submit_hosts && !layout.is_submit_host(host) {
        client.change(&["-as", host])?;
    }
    client.change(&["-aattr", "hostgroup", "hostlist", host, &group])
}

pub fn close(client: &Client, layout: &Layout, host: &ListedHost) -> Result<()> {
    let member = layout.member(&host.name);
    let open = layout.queues.iter().filter(|queue| queue.contains(&member) && !queue.is_closed(&member)).collect_vec();
    let own = open.iter().filter_map(|queue| match queue.setting("calendar", &member) {
        (calendar, Source::Host) => Some((queue.name.clone(), calendar.into())),
        _ => None,
    });
    let displaced = own.chain(host.displaced.iter().cloned()).unique_by(|(queue, _)| queue.clone()).collect_vec();
    if displaced != host.displaced {
        let mark = format!("{}={}", marks::DISPLACED, marks::write_displaced(&displaced));
        client.change(&["-mattr", "exechost", "complex_values", &mark, &host.name])?;
    }
    let closed = set_in_queues(client, "calendar", marks::CALENDAR, open, &host.name);
    if host.is_reserved() {
        closed.context("a host with a reservation takes no calendar; only qmod -d keeps jobs off it")
    } else {
        closed
    }
}

pub fn open(client: &Client, layout: &Layout, host: &ListedHost) -> Result<()> {
    let member = layout.member(&host.name);
    for queue in layout.queues.iter().filter(|queue| queue.is_closed(&member)) {
        match host.displaced.iter().find(|(of, _)| *of == queue.name) {
            Some((_, calendar)) => set_in_queues(client, "calendar", calendar, [queue], &host.name)?,
            None => client.change(&["-purge", "queue", "calendar", &queue.instance(&host.name)])?,
        }
    }
    if !host.displaced.is_empty() {
        client.change(&["-dattr", "exechost", "complex_values", marks::DISPLACED, &host.name])?;
    }
    Ok(())
}

/// The host keeps its calendar until it is in no queue, and its mark until the end. `qconf -de`
/// refuses a host that still has a job or a reservation.
pub fn remove_host(client: &Client, layout: &Layout, host: &str) -> Result<()> {
    unlist(client, layout, host)?;
    if layout.is_submit_host(host) {
        client.qconf_unless(&["-ds", host], &["does not exist"])?;
    }
    client.qconf_unless(&["-dconf", host], &["does not exist", UNRESOLVED])?;
    client.qconf_unless(&["-de", host], &["does not exist"]).map(drop)
}

/// Takes a host or a group out of every group and queue.
pub fn unlist(client: &Client, layout: &Layout, member: &str) -> Result<()> {
    for group in layout.groups_listing(member) {
        client.change(&["-dattr", "hostgroup", "hostlist", member, group])?;
    }
    for queue in layout.queues.iter().filter(|queue| queue.lists(member)) {
        client.change(&["-dattr", "queue", "hostlist", member, &queue.name])?;
    }
    purge(client, layout, member)
}

fn purge(client: &Client, layout: &Layout, member: &str) -> Result<()> {
    let mut queues = layout.queues.iter().filter(|queue| queue.has_overrides(member));
    queues.try_for_each(|queue| client.change(&["-purge", "queue", "*", &queue.instance(member)]))
}

pub fn set_in_queues<'a>(
    client: &Client,
    attribute: &str,
    value: &str,
    queues: impl IntoIterator<Item = &'a Queue>,
    host: &str,
) -> Result<()> {
    queues
        .into_iter()
        .try_for_each(|queue| client.change(&["-mattr", "queue", attribute, value, &queue.instance(host)]))
}

/// `option` is `-Ae` or `-Me`.
pub fn write_host(client: &Client, option: &str, name: &str, complex_values: &str) -> Result<()> {
    // The global host shows which attributes this flavour expects.
    let global = look_up(client, "global")?.found().context("Grid Engine has no global host")?;
    let lines = global.0.iter().filter_map(|(key, _)| match key.as_str() {
        "hostname" => Some(format!("hostname {name}\n")),
        "complex_values" => Some(format!("complex_values {complex_values}\n")),
        "load_values" | "processors" => None,
        _ => Some(format!("{key} NONE\n")),
    });
    client.load(option, &lines.collect::<String>())
}

pub fn mark_of(host: &Object) -> Result<Option<HostMark>> {
    let mark = assignments(host.get("complex_values")).find(|(name, _)| *name == marks::HOST);
    mark.map(|(_, mark)| HostMark::read(mark)).transpose()
}

/// A task with a slot on the host.
struct Victim {
    job: JobId,
    /// As qdel and qmod take it.
    task: String,
    queue: Name,
    deleted: bool,
    /// It was sent to the host, which has not said that it has begun.
    in_transfer: bool,
}

pub fn evict(client: &Client, layout: &Layout, host: &ListedHost, rerun_all: bool) -> Result<()> {
    let victims = tasks_on(client, &host.name)?;
    if victims.is_empty() {
        return Ok(());
    }
    // Until qmaster misses the host, it would send requeued jobs straight back to it.
    if !host.is_reserved() {
        close(client, layout, host)?;
    }
    let details = details::read(client, &victims.iter().map(|victim| victim.job).unique().collect_vec());
    let member = layout.member(&host.name);
    let (mut requeued, mut doubtful, mut ended) = (Vec::new(), Vec::new(), Vec::new());
    for victim in &victims {
        let by_queue = || layout.queue(&victim.queue).is_some_and(|queue| is_true(queue.value("rerun", &member)));
        let forced = rerun_all || victim.in_transfer;
        let fate = match details.get(&victim.job) {
            _ if victim.deleted => &mut ended,
            Some(Ok(it)) if !it.interactive && (forced || it.rerun.unwrap_or_else(by_queue)) => &mut requeued,
            Some(Ok(_)) => &mut ended,
            _ => &mut doubtful,
        };
        fate.push(victim);
    }
    // These commands fail for a job that has just ended, so only the next listing can judge them.
    let mut said = Vec::new();
    let mut run = |program, options: &[&str], victims: &[&Victim]| -> Result<String> {
        for batch in victims.chunks(BATCH) {
            let command = client.command(program, options).args(batch.iter().map(|victim| &victim.task));
            said.push(command.output(&*client.head)?.message());
        }
        Ok(said.last().cloned().unwrap_or_default())
    };
    run("qmod", &["-f", "-rj"], &requeued)?;
    // Without a job's details, Grid Engine decides whether it may run again.
    for victim in doubtful {
        let answer = run("qmod", if rerun_all || victim.in_transfer { &["-f", "-rj"] } else { &["-rj"] }, &[victim])?;
        ended.extend(CANNOT_RERUN.iter().any(|words| answer.contains(words)).then_some(victim));
    }
    if !ended.is_empty() {
        // One that has gone back to the queue meanwhile is safe there.
        let still_here: FxHashSet<String> = tasks_on(client, &host.name)?.into_iter().map(|it| it.task).collect();
        ended.retain(|victim| still_here.contains(&victim.task));
    }
    run("qdel", &["-f"], &ended)?;
    let left = tasks_on(client, &host.name)?.into_iter().map(|victim| victim.task).join(", ");
    ensure!(left.is_empty(), "{} still has the jobs {left:.200}: {}", host.name, said.join("; "));
    Ok(())
}

fn tasks_on(client: &Client, host: &str) -> Result<Vec<Victim>> {
    let mut victims = Vec::new();
    qstat::read(client, &qstat::Selection::All, false, |row| {
        let is_here = |(_, on): &(&str, &str)| {
            *on == host || (!on.contains('.') || !host.contains('.')) && host_key(on) == host_key(host)
        };
        if let Some((queue, _)) = row.instance.split_once('@').filter(is_here) {
            let task = if row.tasks.is_empty() { row.id.to_string() } else { format!("{}.{}", row.id, row.tasks) };
            let (deleted, in_transfer) = (row.state.contains('d'), row.state.contains('t'));
            victims.push(Victim { job: row.job(), task, queue: queue.into(), deleted, in_transfer });
        }
    })?;
    Ok(victims.into_iter().unique_by(|victim| victim.task.clone()).collect())
}
