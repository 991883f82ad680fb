//! Jobs as `qstat -f -x` lists them, one at a time.

use std::io::BufRead;
use std::ops::{Index, Range};

use anyhow::{Result, ensure};
use strum::EnumCount;

use crate::scheduler::xml;

/// The attributes that gridtide reads.
#[derive(Debug, Clone, Copy, strum::EnumString, strum::EnumCount)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    #[strum(serialize = "Job_Id")]
    Id,
    #[strum(serialize = "Job_Name")]
    JobName,
    #[strum(serialize = "Job_Owner")]
    Submitter,
    #[strum(serialize = "Account_Name")]
    Account,
    #[strum(serialize = "Hold_Types")]
    Holds,
    #[strum(serialize = "Execution_Time")]
    NotBefore,
    #[strum(serialize = "Rerunable")]
    Rerunnable,
    /// Moab's and Maui's extensions, from `qsub -W x=`.
    #[strum(serialize = "x")]
    Extensions,
    JobState,
    Queue,
    Euser,
    Egroup,
    Depend,
    SubmitArgs,
    Comment,
    Ctime,
    Etime,
    Mtime,
    StartTime,
    ExecHost,
    NodeExclusive,
    RequestVersion,
    JobArrayRequest,
}

/// One job. A field that it lacks is empty.
#[derive(Debug, Default)]
pub struct Record {
    text: String,
    fields: [Range<usize>; Field::COUNT],
    /// Its `Resource_List`: names and values, each ended by a NUL.
    pub resources: String,
}

impl Index<Field> for Record {
    type Output = str;
    fn index(&self, field: Field) -> &str {
        &self.text[self.fields[field as usize].clone()]
    }
}

impl Record {
    pub fn resource(&self, name: &str) -> Option<&str> {
        let mut words = self.resources.split('\0');
        std::iter::from_fn(|| words.next().zip(words.next())).find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// It has processes on its hosts. A state that is not known here counts as such if it has hosts.
    pub fn holds_hosts(&self) -> bool {
        !self[Field::ExecHost].is_empty() && !matches!(&self[Field::JobState], "Q" | "H" | "W" | "C")
    }
}

/// Returns whether there was a listing at all.
pub fn parse(input: &mut dyn BufRead, visit: &mut dyn FnMut(&Record)) -> Result<bool> {
    let mut record = Record::default();
    let root = xml::read(input, |element| {
        match element.depth() {
            3 if element.parent().is_some_and(|parent| parent.name() == "Resource_List") => {
                record.resources.extend([element.name(), "\0", element.text(), "\0"]);
            }
            2 => {
                if let Ok(field) = element.name().parse::<Field>() {
                    let start = record.text.len();
                    record.text.push_str(element.text());
                    record.fields[field as usize] = start..record.text.len();
                }
            }
            1 => {
                visit(&record);
                record.text.clear();
                record.resources.clear();
                record.fields.fill(0..0);
            }
            _ => {}
        }
        Ok(())
    })?;
    ensure!(root.as_deref().is_none_or(|root| root == "Data"), "it is not a list of jobs");
    Ok(root.is_some())
}
