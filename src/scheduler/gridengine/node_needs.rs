//! What a Grid Engine node's image needs from the head.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::client::Client;
use super::{accounting, survey};
use crate::config::Config;
use crate::head::Head;
use crate::scheduler::NodeNeeds;

pub fn node_needs(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<NodeNeeds> {
    let (common, mut vars) = (accounting::usual_directory(&Client::new(config, head))?, survey(config, head)?.vars);
    let master = common.join("act_qmaster");
    let name =
        head.read(&master)?.with_context(|| format!("there is no {}; set SGE_ROOT and SGE_CELL", master.display()))?;
    let spares = head.read(&common.join("shadow_masters"))?.unwrap_or_default();
    let names = [name, spares].join(&b'\n');
    Ok(NodeNeeds {
        heads: String::from_utf8_lossy(&names).split_whitespace().unique().map(|name| (name.into(), None)).collect(),
        port: vars.remove("qmaster_port").unwrap_or("6444".into()),
        daemon: vars.remove("execd").unwrap_or("/usr/lib/gridengine/sge_execd".into()),
        service: "gridtide-execd",
        files: ["act_qmaster", "bootstrap", "host_aliases", "sge_aliases"].map(|name| common.join(name)).into(),
        ..NodeNeeds::default()
    })
}
