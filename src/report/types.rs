//! The instance types that each pool may buy.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::Serialize;

use super::text::{clause, count, section, table};
use crate::config::{Config, LeftOut, Pool};
use crate::model::{Catalogue, Currency, Money, Name, Quantity, Shape, Time, Unit, told};

#[derive(Serialize)]
pub struct TypesReport<'a> {
    currency: Option<Currency>,
    /// When AWS's prices were fetched.
    prices_from: Option<Time>,
    pools: Vec<PoolTypes<'a>>,
    #[serde(skip)]
    why_unpriced: String,
    #[serde(skip)]
    tells_every_reason: bool,
}

#[derive(Serialize)]
struct PoolTypes<'a> {
    name: &'a Name,
    /// The smallest first.
    types: Vec<Row>,
    left_out: Vec<Omission<'a>>,
    patterns_without_a_match: Vec<&'a str>,
}

/// Prices are for an hour.
#[derive(Serialize)]
struct Row {
    name: Name,
    vcpus: u32,
    slots: u32,
    memory_mib: u64,
    job_memory_mib: u64,
    gpus: u32,
    gpu_model: Option<Name>,
    neuron_devices: u32,
    price: Option<f64>,
    price_per_vcpu: Option<f64>,
    /// In the cheapest of the pool's zones.
    spot_price: Option<f64>,
    volume_price: Option<f64>,
}

#[derive(Serialize)]
struct Omission<'a> {
    name: &'a Name,
    named: bool,
    #[serde(serialize_with = "told")]
    why: LeftOut,
}

impl<'a> TypesReport<'a> {
    pub fn new(config: &Config, pools: &'a [Pool], catalogue: &'a Catalogue, tells_every_reason: bool) -> Self {
        let of_pool = |pool: &'a Pool| {
            let choices = config.choices(pool, catalogue).into_iter();
            let (mut types, left_out): (Vec<Row>, _) = choices
                .map(|it| match it.shape {
                    Ok(shape) => Ok(Row::new(pool, shape, catalogue)),
                    Err(why) => Err(Omission { name: it.instance_type, named: it.named, why }),
                })
                .partition_result();
            types.sort_by_key(|row| (row.gpus, row.vcpus, row.memory_mib, row.price.map(f64::to_bits)));
            let patterns_without_a_match = pool.patterns_without_a_match(catalogue);
            PoolTypes { name: &pool.name, types, left_out, patterns_without_a_match }
        };
        Self {
            currency: catalogue.prices.currency,
            prices_from: catalogue.prices.usable_list().map(|list| list.fetched),
            pools: pools.iter().map(of_pool).collect(),
            why_unpriced: clause(catalogue.prices.why_unpriced()),
            tells_every_reason,
        }
    }

    fn pool(&self, f: &mut Formatter<'_>, pool: &PoolTypes<'_>) -> fmt::Result {
        writeln!(f, "Pool {} may buy {}.", pool.name, count(pool.types.len(), "instance type"))?;
        let money = |amount: Option<f64>| amount.map_or("-".into(), |it| format!("{:.4}", Money(it, self.currency)));
        let size = |mib: u64| Quantity { amount: (mib << 20) as f64, unit: Unit::Bytes }.to_string();
        let rows = pool.types.iter().map(|row| {
            let gpus = match (row.gpus, row.neuron_devices) {
                (0, 0) => "-".into(),
                (0, devices) => format!("{devices} Neuron"),
                (gpus, _) => format!("{gpus} {}", row.gpu_model.as_deref().unwrap_or_default()),
            };
            let [memory, for_jobs] = [row.memory_mib, row.job_memory_mib].map(size);
            let [price, per_vcpu, spot] = [row.price, row.price_per_vcpu, row.spot_price].map(money);
            [row.name.to_string(), row.vcpus.to_string(), memory, for_jobs, gpus, price, per_vcpu, spot]
        });
        table(f, ["NAME", "VCPUS", "MEMORY", "FOR JOBS", "GPUS", "PRICE", "PER VCPU", "SPOT"], rows)?;
        let (told, others): (Vec<_>, Vec<_>) = pool.left_out.iter().partition(|it| it.named || self.tells_every_reason);
        let told = told.iter().map(|it| format!("{}: {}", it.name, it.why));
        let idle = pool.patterns_without_a_match.iter().map(|it| format!("{it}: it matches no type of the region"));
        let others = (!others.is_empty())
            .then(|| format!("{} that the pool does not name; --left-out says why", count(others.len(), "type")));
        section(f, "Left out:", told.chain(idle).chain(others))?;
        writeln!(f)
    }
}

impl Row {
    fn new(pool: &Pool, shape: Shape, catalogue: &Catalogue) -> Self {
        let Shape { instance_type: name, hardware, slots, job_memory_bytes, price, volume_price, .. } = shape;
        let is_ours = |zone: &Name| pool.subnets.iter().any(|subnet| catalogue.zones.get(subnet) == Some(zone));
        let quotes = catalogue.spot_prices.get(&name).into_iter().flatten();
        let quotes = quotes.filter(|(zone, _)| pool.subnets.is_empty() || is_ours(zone));
        Self {
            vcpus: hardware.vcpus,
            slots,
            memory_mib: hardware.memory_bytes >> 20,
            job_memory_mib: job_memory_bytes >> 20,
            gpus: hardware.gpus,
            gpu_model: catalogue.facts.get(&name).map(|it| it.gpu_model.clone()).filter(|it| !it.is_empty()),
            neuron_devices: hardware.neuron_devices,
            price,
            price_per_vcpu: price.map(|price| price / f64::from(hardware.vcpus.max(1))),
            spot_price: quotes.map(|(_, price)| *price).reduce(f64::min),
            volume_price,
            name,
        }
    }
}

impl Display for TypesReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.pools.iter().try_for_each(|pool| self.pool(f, pool))?;
        if let Some(fetched) = self.prices_from {
            writeln!(f, "Prices are for an hour. Those that are not typed are from AWS's list of {fetched}.")?;
        }
        match self.pools.iter().flat_map(|pool| &pool.types).filter(|row| row.price.is_none()).count() {
            0 => Ok(()),
            types => writeln!(f, "No price is known for {}: {}.", count(types, "type"), self.why_unpriced),
        }
    }
}
