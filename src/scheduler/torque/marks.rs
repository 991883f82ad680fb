//! What gridtide writes into Torque. Each mark is one word that starts with `gridtide.VERSION.`.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::{Installation, InstanceId, Name};

const VERSION: u32 = 1;

/// In the server's `comment`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServerMark {
    pub installation: Installation,
    pub changes: Vec<Change>,
}

/// A queue's attribute that gridtide has set, or is about to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub queue: Name,
    pub attribute: String,
    pub earlier: Option<String>,
    pub value: String,
}

impl ServerMark {
    pub fn find(comment: &str) -> Result<Option<Self>> {
        let decode = |payload| anyhow::Ok(serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload)?)?);
        payload(comment)?.map(decode).transpose().context("gridtide's mark in the server's comment is damaged")
    }

    pub fn word(&self) -> Result<String> {
        Ok(word(&URL_SAFE_NO_PAD.encode(serde_json::to_vec(self)?)))
    }
}

/// In a node's `requestid`, because administrators and health checks overwrite its note.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeMark {
    pub pool: Name,
    pub instance: InstanceId,
}

impl NodeMark {
    pub fn find(request_id: &str) -> Result<Option<Self>> {
        let parts = payload(request_id)?.and_then(|payload| payload.split_once('.'));
        Ok(parts.map(|(pool, instance)| Self { pool: pool.into(), instance: InstanceId(instance.into()) }))
    }

    pub fn word(&self) -> String {
        word(&format!("{}.{}", self.pool, self.instance))
    }
}

/// In the note of a node that gridtide has closed. Whoever replaces the note takes the offline over.
#[derive(Debug, Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
pub enum Closure {
    #[strum(serialize = "closed")]
    Ours,
    /// An administrator had set it offline before, so opening leaves it so.
    #[strum(serialize = "closed-was-offline")]
    Shared,
}

impl Closure {
    pub fn find(note: &str) -> Result<Option<Self>> {
        Ok(payload(note)?.and_then(|payload| payload.parse().ok()))
    }

    pub fn word(self) -> String {
        word(self.into())
    }
}

fn word(payload: &str) -> String {
    format!("gridtide.{VERSION}.{payload}")
}

fn split(word: &str) -> Option<(u32, &str)> {
    let (version, payload) = word.strip_prefix("gridtide.")?.split_once('.')?;
    Some((version.parse().ok()?, payload))
}

fn payload(text: &str) -> Result<Option<&str>> {
    let Some((version, payload)) = text.split_whitespace().find_map(split) else { return Ok(None) };
    ensure!(version <= VERSION, "its mark has format {version}, from a newer gridtide; upgrade this one");
    Ok(Some(payload))
}

/// The site's own words of `text`, followed by `mark`.
pub fn remarked(text: &str, mark: Option<&str>) -> String {
    text.split(' ').filter(|word| !text.is_empty() && split(word).is_none()).chain(mark).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::junk::mangled;

    const COMMENT: &str = "ours gridtide.1.eyJpbnN0YWxsYXRpb24iOnsiaWQiOiIwMTIzNDU2Nzg5YWJjZGVmIiwiY2x1c3RlciI6ImxhYiIsImFjY291\
        bnQiOiIxMjM0NTY3ODkwMTIiLCJyZWdpb24iOiJ1cy1lYXN0LTEiLCJzdGF0ZV9kaXIiOiIvdmFyL2xpYi9ncmlkdGlkZSJ9LCJj\
        aGFuZ2VzIjpbeyJxdWV1ZSI6ImJhdGNoIiwiYXR0cmlidXRlIjoicmVzb3VyY2VzX2F2YWlsYWJsZS5ub2RlY3QiLCJlYXJsaWVy\
        IjpudWxsLCJ2YWx1ZSI6IjY0In1dfQ";

    #[test]
    fn marks_of_format_1_stay_readable() {
        let server = ServerMark::find(COMMENT).unwrap().unwrap();
        assert_eq!((&*server.installation.id, &*server.changes[0].value), ("0123456789abcdef", "64"));
        let node = NodeMark { pool: "general".into(), instance: InstanceId("i-0a".into()) };
        assert_eq!(NodeMark::find("gridtide.1.general.i-0a").unwrap(), Some(node));
        assert_eq!(Closure::find("fan gridtide.1.closed-was-offline").unwrap(), Some(Closure::Shared));
    }

    #[test]
    fn no_mark_panics() {
        for text in mangled(COMMENT, 500).chain(mangled("fan gridtide.1.general.i-0a", 2000)) {
            let _ = (ServerMark::find(&text), NodeMark::find(&text), Closure::find(&text));
            assert!(remarked(&text, Some("mark")).ends_with("mark"));
        }
    }
}
