//! What a node of some shape declares when it joins. Users keep their own copies of the user data, so
//! whatever earlier copies did not declare is read from the pool's rendered script.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::marks::pool_feature;
use super::node::Size;
use super::text::MIB;
use crate::config::{Config, NodeFacts, Pool};
use crate::model::{Findings, Name, Shape, Topology};

pub fn size_of(config: &Config, shape: &Shape) -> Result<Size> {
    let script = script_of(config, shape);
    let mut size = Size {
        cpus: shape.slots.into(),
        memory: shape.job_memory_bytes as f64,
        features: vec![pool_feature(&shape.pool), shape.instance_type.clone()],
        gres: gres(&script, shape),
        disk: setting(&script, "TmpDisk").map_or(0.0, |mib| f64::from(mib) * MIB),
        topology: topology(&script, shape)?,
    };
    for (key, value) in &shape.resources {
        let whose = || format!("the resource {key} of {}", shape.title());
        let mebibytes = || {
            let mib = value.parse::<u32>().with_context(|| format!("write {} as a whole number of MiB", whose()));
            mib.map(|mib| f64::from(mib) * MIB)
        };
        match key.as_str() {
            "RealMemory" => size.memory = mebibytes()?,
            "TmpDisk" => size.disk = mebibytes()?,
            "Gres" => size.gres = value.split_whitespace().join(",").into(),
            "Features" => size.features.extend(value.split_whitespace().map(Name::from)),
            "Sockets" | "ThreadsPerCore" => {
                ensure!(
                    value.parse::<u16>().is_ok_and(|count| count > 0),
                    "write {} as a whole number above 0",
                    whose()
                )
            }
            _ => bail!(
                "Slurm cannot use {}; write RealMemory, TmpDisk, Gres, Features, Sockets or ThreadsPerCore",
                whose()
            ),
        }
    }
    let markets = config.pool(&shape.pool).map_or(&[][..], |pool| config.named_markets(pool.market.markets()));
    let words = markets.iter().map(|market| Name::from(market.word()));
    size.features = size.features.into_iter().chain(words).unique().collect();
    Ok(size)
}

fn gres(script: &str, shape: &Shape) -> Name {
    let neurons = format!("neuron:{}", shape.hardware.neuron_devices);
    match shape.hardware.gpus {
        0 if shape.hardware.neuron_devices > 0 && script.contains(&neurons) => neurons.into(),
        0 => Name::default(),
        gpus => format!("gpu:{gpus}").into(),
    }
}

/// Empty if the launch template holds the user data.
fn script_of(config: &Config, shape: &Shape) -> String {
    let render = |pool: &Pool| pool.render_user_data(&NodeFacts::new(&config.cluster, "", shape)).ok()?;
    config.pool(&shape.pool).and_then(render).unwrap_or_default()
}

/// The first number that the script gives to a node's setting, outside its comments.
fn setting(script: &str, key: &str) -> Option<u32> {
    let code = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words = code.flat_map(|line| line.split([' ', '\t', '\'', '"']));
    words.find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
}

/// As Slurm fills in what is left out: with `CPUs` alone, each is a socket.
fn topology(script: &str, shape: &Shape) -> Result<Topology> {
    let [cores, threads] = ["CoresPerSocket", "ThreadsPerCore"].map(|key| setting(script, key).unwrap_or(1));
    let (cpus, per_socket) = (shape.slots, cores.saturating_mul(threads));
    let derived = cpus.checked_div(per_socket).filter(|sockets| sockets * per_socket == cpus).unwrap_or(1);
    let sockets = setting(script, "SocketsPerBoard").or(setting(script, "Sockets")).unwrap_or(derived);
    ensure!(
        [cores, per_socket].iter().any(|each| each.saturating_mul(sockets) == cpus),
        "the user data of pool {} declares CPUs={cpus} for {}, which is neither the cores nor the threads of \
         Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={threads}; correct its slots or its Sockets",
        shape.pool,
        shape.instance_type
    );
    Ok(Size::topology_of(cpus, sockets, cores, threads))
}

pub fn check_user_data(config: &Config, pool: &Pool, shapes: &[Shape], findings: &mut Findings) {
    let Some(shape) = shapes.iter().find(|shape| shape.pool == pool.name && pool.user_data.is_some()) else { return };
    let problem = setting(&script_of(config, shape), "ThreadsPerCore").is_none().then_some(
        "its user data declares no cores or threads, so Slurm may bind two jobs to one core, and refuses \
         --threads-per-core, --cores-per-socket and the like",
    );
    let fix = "save `gridtide print user-data slurm` over the pool's user_data. That replaces the nodes, \
                and then a job takes whole cores";
    findings.advise(&format!("pool {}: nodes declare their cores, threads and disk", pool.name), problem, fix);
}
