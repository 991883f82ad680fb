//! The journal. Entries are read loosely, so that those of every release stay readable.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;
use serde_json::Value;

use crate::model::names_agree;

#[derive(Serialize)]
pub struct HistoryReport {
    entries: Vec<Value>,
}

fn text<'a>(entry: &'a Value, pointer: &str) -> &'a str {
    entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn instances(entry: &Value) -> impl Iterator<Item = &str> {
    entry["instances"].as_array().into_iter().flatten().chain([&entry["instance"]]).filter_map(Value::as_str)
}

impl HistoryReport {
    /// A launch names no host, so a host's story is found through its instances.
    pub fn new(mut entries: Vec<Value>, subject: Option<&str>, last: Option<usize>) -> Self {
        if let Some(subject) = subject {
            let names_it = |entry: &Value| names_agree(text(entry, "/host"), subject);
            let mut ids: Vec<String> =
                entries.iter().filter(|entry| names_it(entry)).flat_map(instances).map(Into::into).collect();
            ids.push(subject.into());
            // Closing and opening name only the host, which between registration and removal is that instance's.
            let mut host_of_instance = None;
            entries.retain(|entry| {
                let (host, by_id) =
                    (text(entry, "/host"), instances(entry).any(|id| ids.iter().any(|known| known == id)));
                match instances(entry).next() {
                    Some(_) if by_id && !host.is_empty() => host_of_instance = Some(host.to_owned()),
                    Some(_) => drop(host_of_instance.take_if(|known| known == host)),
                    None => {}
                }
                by_id || names_it(entry) || host_of_instance.as_deref() == Some(host)
            });
        }
        entries.drain(..entries.len().saturating_sub(last.unwrap_or(usize::MAX)));
        Self { entries }
    }
}

impl Display for HistoryReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.entries.is_empty() {
            return f.write_str("The journal has no such entry.");
        }
        for entry in &self.entries {
            let at = text(entry, "/at").split(['.', 'Z']).next().unwrap_or_default();
            write!(f, "{at}Z  {}, because {}", text(entry, "/summary"), text(entry, "/reason/message"))?;
            match text(entry, "/outcome") {
                "failed" => writeln!(f, "; failed: {}", text(entry, "/error")),
                "stopped" => writeln!(f, "; stopped: {}", text(entry, "/objection/message")),
                "launched" => writeln!(f, "; got {}", instances(entry).collect::<Vec<_>>().join(", ")),
                _ => writeln!(f),
            }?;
        }
        Ok(())
    }
}
