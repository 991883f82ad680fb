//! The site's complexes (`qconf -sc`), which are the cluster's resources.

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::values;
use crate::model::{Ask, Charge, Name, Relation, Resource, ResourceId, Unit};

/// Not a complex of Grid Engine's, but a queue offers one and a job asks for one in the same way.
pub const CHECKPOINT: &str = "checkpointing environment";
/// The memory that a job asks for, for each of its slots.
pub const MEMORY: [&str; 11] = [
    "h_vmem",
    "s_vmem",
    "h_rss",
    "s_rss",
    "h_data",
    "s_data",
    "mem_free",
    "virtual_free",
    "m_mem_free",
    "ram_free",
    "mem",
];

#[derive(Debug, Clone)]
pub struct Complex {
    pub id: ResourceId,
    pub resource: Resource,
    pub charge: Charge,
    /// Whoever asks for it has the host alone.
    pub exclusive: bool,
    ignores_case: bool,
    default: f64,
}

#[derive(Debug, Default)]
pub struct Complexes {
    /// In the order of their ids.
    pub all: Vec<Complex>,
    /// What a job is charged for the consumables that it does not ask for.
    pub defaults: Vec<Ask>,
    /// By name and by shortcut.
    ids: FxHashMap<Name, ResourceId>,
}

impl Complexes {
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty());
        let mut rows: Vec<Vec<&str>> = lines.map(|line| line.split_whitespace().collect()).collect();
        rows.sort_by_key(|row| (row[0] != "slots", row[0] != "h_rt"));
        ensure!(rows.iter().map(|row| row[0]).take(2).eq(["slots", "h_rt"]), "the complexes lack slots or h_rt");
        let mut complexes = Self::default();
        rows.iter().try_for_each(|row| complexes.add(row))?;
        Ok(complexes)
    }

    pub fn add_checkpointing(&mut self) -> Result<()> {
        self.add(&[CHECKPOINT, CHECKPOINT, "STRING", "==", "YES", "NO", "NONE"])
    }

    fn add(&mut self, row: &[&str]) -> Result<()> {
        let id = ResourceId(self.all.len().try_into().context("there are more than 65536 complexes")?);
        let complex = Complex::parse(id, row).with_context(|| format!("cannot read the complex {}", row[0]))?;
        if complex.is_consumable() && !complex.exclusive && complex.default > 0.0 && id != ResourceId::SLOTS {
            self.defaults.push(Ask { implied: true, ..Ask::new(id, complex.default, complex.charge) });
        }
        self.ids.insert(row[0].into(), id);
        self.ids.entry(row[1].into()).or_insert(id);
        self.all.push(complex);
        Ok(())
    }

    pub fn find(&self, name: &str) -> Option<&Complex> {
        self.ids.get(name).map(|id| self.get(*id))
    }

    pub fn get(&self, id: ResourceId) -> &Complex {
        &self.all[usize::from(id.0)]
    }
}

impl Complex {
    fn parse(id: ResourceId, row: &[&str]) -> Option<Self> {
        let [name, _, kind, relop, requestable, consumable, default, ..] = *row else { return None };
        let unit = match kind {
            "INT" | "DOUBLE" | "RSMAP" => Unit::Count,
            "MEMORY" => Unit::Bytes,
            "TIME" => Unit::Seconds,
            "BOOL" => Unit::Flag,
            _ => Unit::Text,
        };
        let relation = match relop {
            "<=" | "EXCL" => Relation::AtMost,
            "<" => Relation::Below,
            ">=" => Relation::AtLeast,
            ">" => Relation::Above,
            "!=" => Relation::Unequal,
            _ => Relation::Equal,
        };
        let charge = match consumable {
            _ if relop == "EXCL" => Charge::Compared,
            "NO" => Charge::Compared,
            "JOB" => Charge::PerJob,
            "HOST" => Charge::PerHost,
            _ => Charge::PerSlot,
        };
        let used_per_slot =
            MEMORY.contains(&name) && (unit, relation, charge) == (Unit::Bytes, Relation::AtMost, Charge::Compared);
        Some(Self {
            id,
            resource: Resource { name: name.into(), unit, relation, required: requestable == "FORCED", used_per_slot },
            charge,
            exclusive: relop == "EXCL",
            ignores_case: matches!(kind, "CSTRING" | "HOST"),
            default: values::amount(default, unit).unwrap_or(0.0),
        })
    }

    pub fn name(&self) -> &str {
        &self.resource.name
    }

    pub fn is_consumable(&self) -> bool {
        self.charge != Charge::Compared || self.exclusive
    }

    pub fn is_text(&self) -> bool {
        self.resource.unit == Unit::Text
    }

    pub fn amount(&self, text: &str) -> Option<f64> {
        values::amount(text, self.resource.unit)
    }

    /// A text value or a request for one, as the two are compared.
    pub fn folded(&self, text: &str) -> Name {
        if self.ignores_case { text.to_lowercase().into() } else { text.into() }
    }
}
