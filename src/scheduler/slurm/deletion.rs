//! Deleting nodes, real or not, without harm to slurmctld. `docs/slurm.md` lists the dangers by release.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::backfill::Backfill;
use super::client::Client;
use super::marks::{PADDING_FEATURE, Role};
use super::node::Node;
use super::settings::Settings;
use super::text::{self, Record};
use super::{placeholders, release, rows};
use crate::model::{Name, Span};

/// How long a closed node waits for jobs that are completing elsewhere, one of which may be stuck.
pub const LONGEST_COMPLETION: Span = Span::minutes(3);
const PADDING_STEM: &str = "gridtide-pad-";
/// Keeps an argument far below the kernel's limit.
const NAMES_PER_COMMAND: usize = 500;

/// Deletes the nodes in a list such as `a,b`, which are drained or `FUTURE`. One that is gone is no error.
pub fn delete(client: &Client, names: &str) -> Result<()> {
    let (settings, names) = (Settings::read(client)?, names.split(',').collect_vec());
    let Some(backfill) = Backfill::read(client, &settings)? else { return send(client, &names) };
    let nodes = client.nodes()?;
    ensure_forgotten(&backfill, &nodes, &names)?;
    if backfill.has_plan(&nodes) {
        // Slurm does not show whether a reconfigure has just moved these into planned places. It would have
        // closed all other gaps, so new nodes fill those places again.
        let going = nodes.iter().filter(|node| names.contains(&&*node.name)).count();
        send(client, &names)?;
        return add_padding(client, &nodes, going);
    }
    let surplus = pad(client, &settings, nodes, &names)?;
    // The padding stays if the nodes do not go.
    send(client, &names)?;
    send(client, &surplus.iter().map(Name::as_str).collect_vec())
}

pub fn delete_padding(client: &Client) -> Result<()> {
    send(client, &padding(&client.nodes()?).map(|node| node.name.as_str()).collect_vec())
}

/// Why the last node of all must stay, if it must.
pub fn ensure_may_empty(client: &Client) -> Result<()> {
    let settings = Settings::read(client)?;
    if settings.has_database && settings.release < release::EMPTY_RESERVATION_FIXED && client.nodes()?.len() == 1 {
        let text = client.show("reservation")?;
        let holding = Record::all(&text, "ReservationName").find(|record| record.get("Nodes").is_some());
        if let Some(name) = holding.and_then(|record| record.get("ReservationName")) {
            bail!(
                "Slurm {} crashes if its only node is deleted while reservation {name} holds it; delete that \
                 reservation or add another node, and try again",
                settings.release
            );
        }
    }
    Ok(())
}

/// Such a job never ends if one of its nodes is deleted and slurmctld then restarts. Slurm shows only those
/// of its nodes that are still busy with it, so any node may be one of the others.
pub fn wide_job_is_completing(client: &Client) -> Result<bool> {
    let mut found = false;
    rows::each(client, &["--states=COMPLETING"], &["State", "tres-alloc"], |row| {
        let nodes = row.strip_prefix("COMPLETING").and_then(|rest| text::number(text::tres(rest, "node")?));
        found |= nodes.is_some_and(|nodes| nodes > 1.0);
        Ok(())
    })?;
    Ok(found)
}

pub fn padding(nodes: &[Node]) -> impl Iterator<Item = &Node> {
    nodes.iter().filter(|node| node.role == Role::Padding)
}

fn ensure_forgotten(backfill: &Backfill, nodes: &[Node], names: &[&str]) -> Result<()> {
    let names: FxHashSet<&str> = names.iter().copied().collect();
    match nodes.iter().find(|node| names.contains(&*node.name) && backfill.may_remember(node)) {
        Some(node) => bail!(
            "backfill may have planned {}, and this slurmctld would crash without it; it goes after the next pass",
            node.name
        ),
        None => Ok(()),
    }
}

/// A reconfigure closes the gaps in the table of nodes, and backfill then crashes on a planned place past
/// the new end. So the table gets a `FUTURE` node for each gap that `going` leaves before its last real node.
/// Returns the padding that is not needed for that.
fn pad(client: &Client, settings: &Settings, mut nodes: Vec<Node>, going: &[&str]) -> Result<Vec<Name>> {
    let going: FxHashSet<&str> = going.iter().copied().collect();
    let gaps = |nodes: &[Node]| {
        let goes = |node: &Node| going.contains(&*node.name);
        let last_real = nodes.iter().rposition(|node| !node.is("FUTURE") && !goes(node)).unwrap_or(0);
        nodes[..last_real].iter().filter(|node| goes(node) || node.role == Role::Padding).count()
    };
    // Slurm lists nodes in the table's order, but not its gaps. New nodes fill those first, and so show them.
    let present = padding(&nodes).count();
    let more = (present + gaps(&nodes)).min(settings.max_nodes.saturating_sub(nodes.len()));
    let refused = nodes.iter().any(|node| going.contains(&*node.name) && node.is("RESERVED"));
    if refused {
        return Ok(Vec::new());
    }
    if more > 0 {
        add_padding(client, &nodes, more)?;
        nodes = client.nodes()?;
    }
    // The first go, so that new nodes come before the padding.
    let surplus = padding(&nodes).count().saturating_sub(gaps(&nodes));
    Ok(padding(&nodes).take(surplus).map(|node| node.name.clone()).collect())
}

fn add_padding(client: &Client, nodes: &[Node], count: usize) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    let numbers = padding(nodes).filter_map(|node| node.name.strip_prefix(PADDING_STEM)?.parse::<u32>().ok());
    let first = numbers.max().unwrap_or(0) as usize + 1;
    let names = format!("{PADDING_STEM}[{first}-{}]", first + count - 1);
    placeholders::create(client, &names, &[format!("Features={PADDING_FEATURE}")])
}

fn send(client: &Client, names: &[&str]) -> Result<()> {
    for batch in names.chunks(NAMES_PER_COMMAND) {
        let list = format!("NodeName={}", batch.join(","));
        // Slurm goes on past a failure and merges the codes, so one missing node hides that others were refused.
        if client.scontrol_unless(&["delete", &list], &["Invalid node name"])?.is_none() && batch.len() > 1 {
            let left = client.nodes()?.into_iter().map(|node| node.name).filter(|name| batch.contains(&&**name));
            let left = left.take(5).join(", ");
            ensure!(left.is_empty(), "Slurm refused to delete {left}; slurmctld's log says why");
        }
    }
    Ok(())
}
