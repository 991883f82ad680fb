use std::sync::Arc;

use anyhow::{Result, bail};

use super::Scheduler;
use crate::config::Config;
use crate::head::Head;

pub fn connect(_: &Arc<Config>, _: &Arc<dyn Head>) -> Result<Box<dyn Scheduler>> {
    bail!("this build has no slurm adapter")
}
