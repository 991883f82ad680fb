//! Dry-run ticks on a real scheduler's adapter and a simulated cloud, for `benches/scale`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Setup, Sim};
use crate::config::Config;
use crate::control::{Clock, Controller, Mode, Ports, SystemClock};
use crate::model::{Hardware, Installation, Market, Memory, Name, Tags};
use crate::{head, scheduler};

/// Returns a function that does one tick and gives its plan as JSON.
///
/// The cloud knows `types`, each a name with its vCPUs and GiB. It already runs `nodes` instances of
/// the first; their ids count up from `i-00000000000000000`, and their names from `node-1`.
pub fn rehearse(
    config: &Path,
    types: &[(&str, u32, u64)],
    nodes: u64,
) -> Result<impl FnMut() -> Result<String> + use<>> {
    let config = Arc::new(Config::load(config)?);
    let hardware = |&(name, vcpus, gib): &(&str, u32, u64)| {
        (name.into(), Hardware { vcpus, memory_bytes: gib << 30, ..Hardware::default() })
    };
    let sim = Sim::new(config.clone(), Setup { start: SystemClock.now(), ..Setup::new(types.iter().map(hardware)) });
    install(&sim, types.first().context("the cloud has no instance type")?.0, nodes)?;
    let ports = Ports { scheduler: scheduler::connect(&config, &head::connect(&config)?)?, ..sim.ports() };
    let mut controller = Controller::new(config, ports, Mode::DryRun);
    Ok(move || Ok(serde_json::to_string(&controller.tick()?.plan)?))
}

fn install(sim: &Sim, instance_type: &str, nodes: u64) -> Result<()> {
    let world = &mut *sim.world();
    let installation = Installation {
        id: "0123456789abcdef".into(),
        cluster: world.config.cluster.clone(),
        account: world.catalogue.account.clone(),
        region: world.config.cloud.region.clone(),
        state_dir: world.config.state_dir.clone(),
    };
    let shapes = world.config.shapes(&world.catalogue);
    let shape = shapes.iter().find(|shape| shape.instance_type == instance_type).context("no pool has that type")?;
    let tags = Tags {
        installation: installation.id.clone(),
        pool: shape.pool.clone(),
        fingerprint: Some(shape.fingerprint),
        ..Tags::default()
    };
    for _ in 0..nodes {
        world.launch(shape, Market::OnDemand, Name::default(), tags.clone());
    }
    world.disk.state = Some(Memory { installation: Some(installation), ..Memory::default() });
    Ok(())
}
