use std::sync::Arc;

use anyhow::{Result, bail};

use super::Cloud;
use crate::config::Config;

pub fn connect(_: &Arc<Config>) -> Result<Box<dyn Cloud>> {
    bail!("this build has no EC2 adapter")
}
