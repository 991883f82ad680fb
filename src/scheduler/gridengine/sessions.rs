//! Connected DRMAA and `qsub -sync` clients.

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::client::Client;
use super::values::host_key;
use crate::model::Name;

/// Event clients' ids, by the key of their host.
#[derive(Debug, Default)]
pub struct Clients {
    by_host: FxHashMap<Name, Vec<Name>>,
    /// Some flavours cut the column short.
    by_prefix: Vec<(Name, Name)>,
}

impl Clients {
    pub fn on(&self, key: &str) -> Vec<Name> {
        let cut = self.by_prefix.iter().filter(|(prefix, _)| key.starts_with(prefix.as_str())).map(|(_, id)| id);
        self.by_host.get(key).into_iter().flatten().chain(cut).cloned().collect()
    }
}

/// While the scheduler's thread is stopped there may be no client at all, which qconf says on standard error.
pub fn read(client: &Client) -> Result<Clients> {
    let command = client.command("qconf", &["-secl"]);
    match command.output(&*client.head)? {
        output if output.status != 0 => Err(command.failure(&output)),
        output => parse(&(output.stdout + &output.stderr)),
    }
}

pub fn parse(text: &str) -> Result<Clients> {
    const COLUMN: std::ops::RangeInclusive<usize> = 24..=25;
    anyhow::ensure!(text.contains("HOST") || text.contains("no event client"), "`qconf -secl` printed no list");
    let mut clients = Clients::default();
    for line in text.lines() {
        match line.split_whitespace().collect_vec()[..] {
            [id, name, .., host] if name != "scheduler" && id.parse::<u64>().is_ok() => {
                if COLUMN.contains(&host.len()) && !host.contains('.') {
                    clients.by_prefix.push((host_key(host), id.into()));
                } else {
                    clients.by_host.entry(host_key(host)).or_default().push(id.into());
                }
            }
            _ => {}
        }
    }
    Ok(clients)
}
