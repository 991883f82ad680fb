//! A node as `scontrol show node` gives it, and what its state means.

use anyhow::{Context, Result};

use super::marks::{CLOSED, Role};
use super::text::{Gres, MIB, Record};
use crate::model::{Gate, Name, SeatState, Span, Time};

/// The reasons that Slurm gives when it loses touch with a node.
const SILENCES: [&str; 2] = ["Not responding", "Node unexpectedly rebooted"];
/// The reasons that Slurm gives when it drains a node for a fault.
const FAULTS: [&str; 8] = [
    "Prolog error",
    "Epilog error",
    "Prolog/Epilog failure",
    "Kill task failed",
    "batch job complete failure",
    "Duplicate jobid",
    "Low ",
    "gres/",
];
/// An undrain flags a node as not responding until the next ping, and sets its `LastBusyTime`.
const PING_AFTER_UNDRAIN: Span = Span::seconds(15);

#[derive(Debug, Clone)]
pub struct Node {
    pub name: Name,
    pub role: Role,
    pub size: Size,
    pub partitions: Vec<Name>,
    pub used_cpus: f64,
    pub used_memory: f64,
    pub used_gres: Name,
    /// A base state and flags, joined by `+`.
    state: Name,
    last_busy: Time,
    pub reason: String,
    pub comment: String,
    pub extra: String,
}

/// What a node, or a shape, is declared to have.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Size {
    pub cpus: f64,
    pub memory: f64,
    pub disk: f64,
    pub gres: Name,
    /// Without gridtide's marks.
    pub features: Vec<Name>,
}

impl Node {
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        Record::all(text, "NodeName").map(Self::parse).collect()
    }

    fn parse(record: Record<'_>) -> Result<Self> {
        let (record, extra) = free_text(record, " Extra=");
        let (record, comment) = free_text(record, " Comment=");
        let (record, reason) = free_text(record, " Reason=");
        let name = record.require("NodeName")?;
        let number = |key| record.number(key).with_context(|| format!("node {name} has no readable {key}"));
        let (mut role, mut features) = (Role::Static, Vec::new());
        for feature in record.list("AvailableFeatures") {
            match Role::of_feature(feature)? {
                Some(marked) => role = marked,
                None => features.push(feature.into()),
            }
        }
        Ok(Self {
            name: name.into(),
            role,
            size: Size {
                cpus: number("CPUEfctv").or_else(|_| number("CPUTot"))?,
                memory: (number("RealMemory")? - record.number("MemSpecLimit").unwrap_or(0.0)) * MIB,
                disk: record.number("TmpDisk").unwrap_or(0.0) * MIB,
                gres: record.get("Gres").unwrap_or_default().into(),
                features,
            },
            partitions: record.list("Partitions").map(Name::from).collect(),
            used_cpus: number("CPUAlloc")?,
            used_memory: number("AllocMem")? * MIB,
            used_gres: record.get("GresUsed").unwrap_or_default().into(),
            state: record.require("State")?.into(),
            last_busy: Time::from_unix(record.number("LastBusyTime").unwrap_or(0.0) as i64),
            // It ends with who set it, and when.
            reason: reason.rsplit_once(" [").map_or(reason, |(words, _)| words).into(),
            comment: comment.into(),
            extra: extra.into(),
        })
    }

    pub fn is(&self, state: &str) -> bool {
        self.state.split('+').any(|part| part == state)
    }

    /// It has joined drained, and waits to be registered. Nobody else can drain without a reason.
    pub fn is_joining(&self) -> bool {
        self.is("DRAIN") && matches!(self.role, Role::Rented { .. }) && self.reason.is_empty()
    }

    pub fn drained_by_us(&self) -> bool {
        self.is("DRAIN") && self.reason.starts_with(CLOSED)
    }

    /// An administrator, a health check or Slurm itself has taken it out of service and said why.
    pub fn stopped_by_others(&self) -> bool {
        let ours = self.reason.is_empty() || self.reason.starts_with(CLOSED);
        (self.is("DRAIN") || self.is("FAIL") || self.is("DOWN")) && !ours && !self.reason.starts_with(SILENCES[0])
    }

    pub fn has_fault(&self) -> bool {
        self.is("INVALID_REG") || (self.is("DRAIN") && FAULTS.iter().any(|fault| self.reason.starts_with(fault)))
    }

    pub fn noted_as_closed(&self) -> bool {
        self.extra.starts_with(CLOSED)
    }

    pub fn gate(&self) -> Gate {
        match self.noted_as_closed() {
            _ if self.drained_by_us() => Gate::Closed,
            true if self.stopped_by_others() => Gate::Closed,
            true => Gate::Ajar,
            false => Gate::Open,
        }
    }

    pub fn seat_state(&self) -> SeatState {
        if self.has_fault() {
            SeatState::Error
        } else if self.stopped_by_others() && !self.is_lost() {
            SeatState::Disabled
        } else {
            SeatState::Open
        }
    }

    fn is_lost(&self) -> bool {
        let silent = SILENCES.iter().any(|silence| self.reason.starts_with(silence));
        self.is("DOWN") && (silent || !self.stopped_by_others())
    }

    pub fn reachable(&self, now: Time) -> bool {
        let unanswered = self.is("NOT_RESPONDING") && now - self.last_busy > PING_AFTER_UNDRAIN;
        !(unanswered || self.is_lost() || self.is("UNKNOWN"))
    }

    /// A suspended job shows only in the memory and the generic resources that it keeps.
    pub fn occupied(&self) -> bool {
        let holds_gres = Gres::list(&self.used_gres).any(|gres| gres.count > 0.0);
        self.used_cpus > 0.0 || self.used_memory > 0.0 || holds_gres || self.is("COMPLETING")
    }
}

/// Splits off the text that follows `key`.
fn free_text<'a>(record: Record<'a>, key: &str) -> (Record<'a>, &'a str) {
    let (before, text) = record.0.split_once(key).unwrap_or((record.0, ""));
    // Later versions add fields after the free text.
    let end = [" InstanceId=", " InstanceType=", " ReservationName="].iter().filter_map(|key| text.find(key)).min();
    (Record(before), text[..end.unwrap_or(text.len())].trim())
}
