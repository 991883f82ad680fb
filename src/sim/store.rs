//! The state directory, in memory.

use std::path::Path;

use anyhow::Result;

use super::Sim;
use crate::control::{Outcome, Store};
use crate::model::{InstanceId, Memory, Name, OperatorRequest, Time};

#[derive(Debug, Clone, Default)]
pub struct Disk {
    pub state: Option<Memory>,
    pub operator_requests: Vec<OperatorRequest>,
    pub journal: Vec<(Time, Outcome)>,
    /// The state and the journal are thrown away, which saves a long run their time and memory.
    pub discards: bool,
}

impl Store for Sim {
    fn load(&mut self, _: bool) -> Result<Option<Memory>> {
        Ok(self.world().disk.state.clone())
    }

    fn save(&mut self, memory: &Memory) -> Result<()> {
        let disk = &mut self.world().disk;
        disk.state = (!disk.discards).then(|| memory.clone());
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        let disk = &mut self.world().disk;
        (disk.state, disk.operator_requests) = (None, Vec::new());
        Ok(())
    }

    fn also_kept_in(&mut self, _: &Path, _: &Name) -> Result<bool> {
        Ok(false)
    }

    fn operator_requests(&mut self) -> Result<Vec<OperatorRequest>> {
        Ok(self.world().disk.operator_requests.clone())
    }

    fn forget(&mut self, request: &OperatorRequest) -> Result<()> {
        self.world().disk.operator_requests.retain(|known| known.kind != request.kind);
        Ok(())
    }

    fn journal(&mut self, at: Time, outcomes: &[Outcome]) -> Result<()> {
        let disk = &mut self.world().disk;
        if !disk.discards {
            disk.journal.extend(outcomes.iter().map(|outcome| (at, outcome.clone())));
        }
        Ok(())
    }

    fn save_console(&mut self, _: &InstanceId, _: &str) -> Result<()> {
        Ok(())
    }
}
