//! The entries of a site's static LDIF that dynamic figures belong to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::ConfigError;
use super::load::read_text_up_to;
use crate::model::Name;

const MOST_MEBIBYTES: u64 = 64;
const MOST_LINES: usize = 1_000_000;

/// The version of the schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Glue {
    One,
    Two,
}

/// A `GlueCE`, a `GlueVOView` or a GLUE 2 share.
#[derive(Debug, Clone, PartialEq)]
pub struct GlueEntry {
    pub dn: String,
    pub glue: Glue,
    pub queue: Name,
    /// `None` if it stands for the whole queue.
    pub vo: Option<Name>,
}

/// One entry of any kind.
#[derive(Debug)]
struct Record {
    /// The file and the line.
    origin: String,
    dn: String,
    attributes: Vec<(String, String)>,
}

impl Record {
    fn is_named_by(&self, attribute: &str) -> bool {
        self.dn.split_once('=').is_some_and(|(first, _)| first.trim().eq_ignore_ascii_case(attribute))
    }

    fn all(&self, attribute: &'static str) -> impl Iterator<Item = &str> {
        let named = self.attributes.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(attribute));
        named.map(|(_, value)| value.as_str()).filter(|value| !value.is_empty())
    }

    fn require(&self, attribute: &'static str) -> Result<&str> {
        self.all(attribute).next().with_context(|| format!("{}: the entry has no {attribute}", self.origin))
    }
}

/// In the order of the files. An entry may refer to one in another file.
pub fn read_glue_entries(files: &[PathBuf]) -> Result<Vec<GlueEntry>, ConfigError> {
    let read = |path: &PathBuf| {
        let file = path.display().to_string();
        records(&read_text_up_to(path, MOST_MEBIBYTES).with_context(|| format!("cannot read {file}"))?, &file)
    };
    let records: Result<Vec<Record>> = files.iter().unique().map(read).flatten_ok().collect();
    records.and_then(|records| entries(&records)).map_err(|error| ConfigError(format!("{error:#}")))
}

fn entries(records: &[Record]) -> Result<Vec<GlueEntry>> {
    let mut queue_of_element = BTreeMap::new();
    for element in records.iter().filter(|record| record.is_named_by("GlueCEUniqueID")) {
        queue_of_element.insert(element.require("GlueCEUniqueID")?, element.require("GlueCEName")?);
    }
    let domains = records.iter().flat_map(|policy| {
        // Two are enough to show that a share is not one VO's.
        let domains = policy.all("GLUE2PolicyUserDomainForeignKey").unique().take(2).collect_vec();
        policy.all("GLUE2MappingPolicyShareForeignKey").cartesian_product(domains)
    });
    let vos_of_share = domains.unique().into_group_map();

    let mut entries = Vec::new();
    for record in records.iter().unique_by(|record| &record.dn) {
        let (glue, queue, vo) = if record.is_named_by("GlueCEUniqueID") {
            (Glue::One, record.require("GlueCEName")?, None)
        } else if record.is_named_by("GlueVOViewLocalID") {
            let mut elements = record.all("GlueChunkKey").filter_map(|key| key.split_once('='));
            let queue = elements.find_map(|(_, id)| queue_of_element.get(id.trim()));
            let queue = queue.with_context(|| format!("{}: no GlueChunkKey names a known GlueCE", record.origin))?;
            (Glue::One, *queue, Some(vo_of_view(record)?))
        } else if record.is_named_by("GLUE2ShareID") {
            // Storage has shares too.
            let Some(queue) = record.all("GLUE2ComputingShareMappingQueue").next() else { continue };
            let vos = vos_of_share.get(record.require("GLUE2ShareID")?);
            (Glue::Two, queue, vos.and_then(|vos| vos.iter().copied().exactly_one().ok()))
        } else {
            continue;
        };
        entries.push(GlueEntry { dn: record.dn.clone(), glue, queue: queue.into(), vo: vo.map(Name::from) });
    }
    Ok(entries)
}

fn vo_of_view(view: &Record) -> Result<&str> {
    let mut rules = view.all("GlueCEAccessControlBaseRule").filter_map(|rule| rule.split_once(':'));
    let rule = rules.find(|(kind, _)| ["VO", "VOMS"].iter().any(|known| kind.trim().eq_ignore_ascii_case(known)));
    let missing = || format!("{}: no GlueCEAccessControlBaseRule starts with VO: or VOMS:", view.origin);
    Ok(rule.with_context(missing)?.1.trim())
}

/// Reads RFC 2849.
fn records(text: &str, file: &str) -> Result<Vec<Record>> {
    ensure!(
        text.lines().nth(MOST_LINES).is_none(),
        "{file} has more than {MOST_LINES} lines; keep only the computing entries"
    );
    let mut records: Vec<Record> = Vec::new();
    for (number, line) in unfolded(text).into_iter().filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let origin = || format!("{file}, line {number}");
        let (name, value) = attribute(&line).with_context(origin)?;
        match records.last_mut() {
            _ if name.eq_ignore_ascii_case("dn") => {
                records.push(Record { origin: origin(), dn: value, attributes: Vec::new() });
            }
            Some(record) => record.attributes.push((name.into(), value)),
            None if name.eq_ignore_ascii_case("version") => {}
            None => bail!("{}: an entry must start with `dn:`", origin()),
        }
    }
    Ok(records)
}

/// Each with the number of its first line. A line that starts with a space goes on with the last.
fn unfolded(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        match (line.strip_prefix(' '), lines.last_mut()) {
            _ if line.trim().is_empty() => lines.push((number, String::new())),
            (Some(rest), Some((_, last))) if !last.is_empty() => last.push_str(rest),
            _ => lines.push((number, line.into())),
        }
    }
    lines
}

fn attribute(line: &str) -> Result<(&str, String)> {
    let malformed = || format!("`{line:.60}` is not `NAME: VALUE`");
    let (name, value) = line.split_once(':').map(|(name, value)| (name.trim(), value)).with_context(malformed)?;
    ensure!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-;.".contains(&byte)), malformed());
    let Some(encoded) = value.strip_prefix(':') else { return Ok((name, value.trim().into())) };
    let bytes = BASE64_STANDARD.decode(encoded.trim()).with_context(|| format!("the value of {name} is not base64"))?;
    Ok((name, String::from_utf8_lossy(&bytes).into_owned()))
}

#[cfg(test)]
mod tests;
