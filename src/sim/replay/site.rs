//! The pools that a trace is replayed on, and how its jobs are fitted to them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Serialize, Serializer};

use crate::config::{Config, ConfigError, InstanceType, MarketChoice};
use crate::model::{Catalogue, Hardware, Name, Shape, Span, Spread};

use crate::sim::trace::{Trace, Unusable};
use crate::sim::{JobSpec, Setup};

/// Shapes of 1 to 16 cores, priced by the core, and no limit but `max_cores`.
pub fn reference(max_cores: u32) -> Result<Config, ConfigError> {
    let types = [1, 2, 4, 8, 16].into_iter().filter(|&cores| cores <= max_cores);
    let types = types.map(|cores| format!("{{name: cores-{cores}, slots: {cores}}}")).join(", ");
    let text = format!(
        "{{cluster: replay, scheduler: {{kind: gridengine}}, cloud: {{region: us-east-1}}, \
         budget: {{max_cores: {max_cores}}}, \
         pools: [{{name: main, queues: [all.q], max_nodes: {max_cores}, image: ami-0, subnets: [subnet-0], \
         instance_types: [{types}]}}]}}"
    );
    Config::parse(&text, Path::new("the reference set-up"))
}

/// What a replay leaves out unless it is asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Conditions {
    /// A boot takes up to so much more or less.
    #[serde(rename = "boot_spread_s", serialize_with = "in_seconds")]
    pub boot_spread: Span,
    /// EC2's token buckets hold launches back.
    pub launch_limits: bool,
    /// Each running instance's root volume is billed.
    pub volumes: bool,
    /// Jobs get the memory that they asked for.
    pub memory: bool,
    pub seed: u64,
}

fn in_seconds<S: Serializer>(span: &Span, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(span.as_seconds())
}

/// All that a replay needs beside its jobs.
pub struct Stage {
    pub config: Arc<Config>,
    pub(super) setup: Setup,
    pub conditions: Conditions,
    /// The smallest first, and of equal ones the cheapest.
    pub(in crate::sim) shapes: Vec<Shape>,
}

impl Stage {
    pub fn new(config: Config, boot_time: Span) -> Result<Self, ConfigError> {
        Self::with_hardware(config, &BTreeMap::new(), boot_time)
    }

    /// With the types that `gridtide types` lists, at their prices. Of the selected types of one size, only the
    /// cheapest is of use on demand, and the others would only mislead the simpler rules. `memory` makes that part of
    /// the size.
    pub fn from_catalogue(
        mut config: Config,
        catalogue: &Catalogue,
        boot_time: Span,
        memory: bool,
    ) -> Result<Self, ConfigError> {
        let shapes = config.shapes(catalogue);
        for pool in &mut config.pools {
            let own = shapes.iter().filter(|shape| shape.pool == pool.name);
            let by_price = own.sorted_by_key(|it| (it.price.map(f64::to_bits), it.hardware.memory_bytes));
            let stands_alone = |name: &&Name| pool.market != MarketChoice::OnDemand || pool.names().contains(name);
            let size = |it: &Shape| (it.slots, memory.then_some(it.hardware.memory_bytes));
            let useful = by_price.unique_by(|it| (size(it), Some(&it.instance_type).filter(stands_alone)));
            let entry = |shape: &Shape| InstanceType {
                name: shape.instance_type.clone(),
                price: shape.price,
                ..pool.instance_type(&shape.instance_type).cloned().unwrap_or_default()
            };
            (pool.instance_types, pool.select) = (useful.map(entry).collect(), None);
        }
        config.prices.currency = catalogue.prices.currency;
        Self::with_hardware(config, &shapes.into_iter().map(|it| (it.instance_type, it.hardware)).collect(), boot_time)
    }

    fn with_hardware(
        mut config: Config,
        known: &BTreeMap<Name, Hardware>,
        boot_time: Span,
    ) -> Result<Self, ConfigError> {
        if let Some(pool) = config.pools.iter().find(|pool| pool.selects()) {
            return Err(ConfigError(format!("only EC2 knows the types that pool {} selects; give -c", pool.name)));
        }
        let kinds = config.pools.iter().flat_map(|pool| &pool.instance_types);
        let hardware = |kind: &InstanceType| known.get(&kind.name).copied().map_or_else(|| hardware(kind), Ok);
        let types: Vec<_> = kinds.map(|kind| hardware(kind).map(|it| (kind.name.clone(), it))).try_collect()?;
        let setup = Setup { boot_time, listed_after_end: Span::ZERO, ..Setup::new(types) };
        let mut shapes = config.shapes(&Catalogue { types: setup.types.clone(), ..Catalogue::default() });
        shapes.sort_by(|a, b| a.slots.cmp(&b.slots).then(a.price.unwrap_or(0.0).total_cmp(&b.price.unwrap_or(0.0))));
        shapes.retain(|shape| most_nodes(&config, shape) > 0);
        if !config.budget.has_spenders() {
            config.ledger_days = 0;
        }
        Ok(Self { config: Arc::new(config), setup, conditions: Conditions::default(), shapes })
    }

    pub fn under(self, conditions: Conditions) -> Self {
        let setup = Setup { boot_spread: conditions.boot_spread, seed: conditions.seed, ..self.setup };
        Self { setup, conditions, ..self }
    }

    pub fn with_start_time(mut self, start_time: Span) -> Self {
        self.setup.start_time = start_time;
        self
    }

    pub fn boot_time(&self) -> Span {
        self.setup.boot_time
    }

    /// Whether cost is money, and not cores.
    pub fn is_priced(&self) -> bool {
        self.shapes.iter().all(|shape| shape.price.is_some())
    }

    /// Leaves out the jobs that could never start.
    pub fn admit(&self, trace: &mut Trace) {
        let before = trace.jobs.len();
        trace.jobs.retain(|job| {
            let spec = self.adapt(&job.spec);
            let room = |shape: &Shape| u64::from(spec.room_on(shape)) * u64::from(most_nodes(&self.config, shape));
            self.shapes_for(spec.queue.as_ref()).any(|(_, shape)| room(shape) >= spec.slots.into())
        });
        trace.leave_out(Unusable::TooWide, (before - trace.jobs.len()) as u64);
    }

    /// A job keeps its queue only if a pool serves it, and spans nodes only if none is large enough.
    pub(super) fn adapt(&self, spec: &JobSpec) -> JobSpec {
        let queue = self.served(spec.queue.as_ref());
        let memory_per_slot = if self.conditions.memory { spec.memory_per_slot } else { 0 };
        let spec = JobSpec { queue: queue.cloned(), memory_per_slot, ..spec.clone() };
        let fits = self.shapes_for(queue).any(|(_, shape)| spec.room_on(shape) >= spec.slots);
        JobSpec { spread: if fits { Spread::OneHost } else { Spread::Anywhere(1) }, ..spec }
    }

    /// A key to sort by. Memory counts only if jobs ask for it.
    pub(in crate::sim) fn largest_first(&self, shape: &Shape) -> impl Ord + use<> {
        Reverse((shape.slots, self.conditions.memory.then_some(shape.job_memory_bytes)))
    }

    fn served<'q>(&self, queue: Option<&'q Name>) -> Option<&'q Name> {
        queue.filter(|queue| self.config.pools.iter().any(|pool| pool.queues.contains(queue)))
    }

    /// With their indices, the smallest first.
    pub(in crate::sim) fn shapes_for<'s>(
        &'s self,
        queue: Option<&'s Name>,
    ) -> impl Iterator<Item = (usize, &'s Shape)> {
        let serves = move |shape: &Shape| {
            queue.is_none_or(|queue| self.config.pool(&shape.pool).is_some_and(|pool| pool.queues.contains(queue)))
        };
        self.shapes.iter().enumerate().filter(move |(_, shape)| serves(shape))
    }
}

/// How many nodes of this shape alone the limits allow.
fn most_nodes(config: &Config, shape: &Shape) -> u32 {
    let by_cores = config.budget.max_cores.map(|most| most / shape.hardware.vcpus);
    let by_price = config.budget.per_hour.zip(shape.price).map(|(most, price)| (most / price + 1e-9) as u32);
    let by_pool = config.pool(&shape.pool).map(|pool| pool.max_nodes);
    [by_cores, by_price, by_pool].into_iter().flatten().min().unwrap_or(0)
}

/// Where EC2 is not asked, the vCPUs come from the size in the type's name, or else from its `slots`.
fn hardware(kind: &InstanceType) -> Result<Hardware, ConfigError> {
    let (family, size) = kind.name.split_once('.').unwrap_or_default();
    let by_name = match size.trim_start_matches("metal-") {
        "nano" | "micro" | "small" | "medium" if family.starts_with('t') && family != "t2" => Some(2),
        "medium" if family == "t2" => Some(2),
        "nano" | "micro" | "small" | "medium" => Some(1),
        "large" => Some(2),
        "xlarge" => Some(4),
        size => size.split_once("xl").and_then(|(times, _)| times.parse::<u32>().ok()?.checked_mul(4)),
    };
    let vcpus = by_name.filter(|&vcpus| vcpus > 0).or(kind.slots).ok_or_else(|| {
        ConfigError(format!("without EC2, a replay cannot tell the size of `{}`; give it `slots`", kind.name))
    })?;
    Ok(Hardware { vcpus, memory_bytes: u64::from(vcpus) << 32, ..Hardware::default() })
}
