//! All that slurm.conf lacks for the pools, as lines to paste. `init` and `check` both give them.

use anyhow::Result;
use itertools::Itertools;

use super::Slurm;
use super::conf_file::ConfFile;
use super::declared;
use super::marks::pool_feature;
use super::node::Node;
use super::placeholders::Wanted;
use super::settings::{Settings, setting};
use super::text::{Gres, Record, number};
use super::topology::Topology;
use crate::config::{Config, Pool};
use crate::model::{Name, Shape};
use crate::scheduler::MOST_EXACT_PLACEHOLDERS;

/// It makes slurmctld talk to each node itself.
const WIDEST_TREE: usize = 65533;

/// Slurm's configuration beside gridtide's.
pub struct Review<'a> {
    pub config: &'a Config,
    /// Empty if the cloud has not been asked.
    shapes: &'a [Shape],
    /// The answers to `scontrol show config` and `scontrol show partition`.
    pub shown: String,
    pub partitions: String,
    pub settings: Settings,
    pub nodes: Vec<Node>,
    /// How many nodes Slurm must have room for.
    pub needed: usize,
    file: ConfFile,
}

impl<'a> Review<'a> {
    pub fn of(slurm: &'a Slurm, shapes: &'a [Shape]) -> Result<Self> {
        let (config, client) = (&*slurm.config, &slurm.client);
        let (shown, nodes) = (client.text("scontrol", &["show", "config"])?, client.nodes()?);
        let kinds = |pool: &Pool| if pool.selects() { MOST_EXACT_PLACEHOLDERS } else { pool.instance_types.len() };
        let of_pool = |pool: &Pool| kinds(pool).min(MOST_EXACT_PLACEHOLDERS) * pool.widest_job() as usize;
        let unknown = if shapes.is_empty() { config.pools.iter().map(of_pool).sum() } else { 0 };
        let settings = Settings::parse(&shown)?;
        Ok(Self {
            config,
            shapes,
            partitions: client.show("partition")?,
            needed: slurm.nodes_needed(&nodes, &Wanted::for_shapes(config, shapes)?) + unknown,
            file: ConfFile::read(&*client.head, &settings.path),
            settings,
            shown,
            nodes,
        })
    }

    pub fn partition_names(&self) -> impl Iterator<Item = &str> {
        Record::all(&self.partitions, "PartitionName").filter_map(|partition| partition.get("PartitionName"))
    }

    pub fn shapes_of(&self, pool: &Pool) -> Vec<Shape> {
        self.shapes.iter().filter(|shape| shape.pool == pool.name).cloned().collect()
    }

    /// For each of the pool's instance types, whether its nodes would be in the partition. Placeholders show
    /// that, and before they exist slurm.conf does.
    pub fn joins(&self, pool: &Pool, partition: &str) -> Option<Vec<bool>> {
        let wanted = Wanted::for_shapes(self.config, &self.shapes_of(pool)).ok().filter(|wanted| !wanted.is_empty());
        let is_in =
            |wanted: &Wanted| Some(wanted.example(&self.nodes)?.partitions.iter().any(|name| name == partition));
        wanted.and_then(|wanted| wanted.iter().map(is_in).collect()).or_else(|| {
            let parts = self.file.nodes_of(partition)?;
            Some(features_by_type(pool).map(|own| parts.iter().any(|part| self.covers(part, pool, &own))).collect())
        })
    }

    fn covers(&self, part: &str, pool: &Pool, features: &[&str]) -> bool {
        self.file.covers(part, &[features, &[&pool_feature(&pool.name)]].concat())
    }

    /// Room for the padding that some releases need, too.
    pub fn needed_with_padding(&self) -> usize {
        let rented: usize = self.config.pools.iter().map(|pool| pool.max_nodes as usize).sum();
        self.needed + if self.settings.crashes_on_planned_nodes() { 2 * rented } else { 0 }
    }

    /// With room to grow, because a change takes a restart.
    pub fn max_node_count(&self) -> usize {
        match self.settings.max_nodes {
            enough if enough >= self.needed_with_padding() => enough,
            _ => (3 * self.needed).next_multiple_of(100).min(WIDEST_TREE).max(self.needed),
        }
    }

    pub fn tree_is_too_narrow(&self) -> bool {
        let width = number(setting(&self.shown, "TreeWidth")).unwrap_or_default() as usize;
        self.settings.version < (23, 11) && width < self.max_node_count().min(WIDEST_TREE)
    }

    pub fn missing_gres_types(&self) -> Vec<Name> {
        let declared = self.shapes.iter().filter_map(|shape| Some(declared::size_of(self.config, shape).ok()?.gres));
        // EC2's families with GPUs begin with g or p.
        let types = self.config.pools.iter().flat_map(|pool| &pool.instance_types).filter(|_| self.shapes.is_empty());
        let expected = types.filter_map(|kind| match kind.resources.get("Gres") {
            Some(gres) => Some(gres.split_whitespace().join(",").into()),
            None => kind.name.starts_with(['g', 'p']).then(|| "gpu".into()),
        });
        let kinds = |list: Name| Gres::list(&list).filter_map(|gres| gres.names().next()).map(Name::from).collect_vec();
        declared
            .chain(expected)
            .flat_map(kinds)
            .unique()
            .filter(|kind| !self.settings.gres_types.contains(kind))
            .collect()
    }

    /// `None` if nothing should change.
    pub fn advice(&self) -> Option<String> {
        let (settings, mut lines) = (&self.settings, Vec::new());
        let get = |key| setting(&self.shown, key);
        let with = |key, more: &str| format!("{key}={}", [get(key), more].iter().filter(|it| !it.is_empty()).join(","));
        let mut add = |needed: bool, line: String| lines.extend(needed.then_some(line));
        add(!get("SelectType").contains("cons_tres"), "SelectType=select/cons_tres".into());
        add(self.max_node_count() != settings.max_nodes, format!("MaxNodeCount={}", self.max_node_count()));
        add(self.tree_is_too_narrow(), format!("TreeWidth={WIDEST_TREE}"));
        let gres = self.missing_gres_types().join(",");
        add(!gres.is_empty(), with("GresTypes", &gres));
        add(settings.crashes_with_gang, "PreemptMode=REQUEUE  # or CANCEL: this release crashes with GANG".into());
        add(settings.topology == Topology::FixedBlocks, "TopologyPlugin=topology/default".into());
        if matches!(settings.topology, Topology::FixedTree | Topology::FixedRoutes) {
            let others = get("TopologyParam").split(',').filter(|word| !word.is_empty());
            let others = others.filter(|word| !["routetree", "topooptional"].contains(&&*word.to_lowercase()));
            let words = others.chain(["TopoOptional"]).join(",");
            add(true, format!("TopologyParam={words}  # then only jobs with --switches follow the tree"));
            add(get("RoutePlugin").contains("topology"), "RoutePlugin=route/default".into());
        }
        let restart = !lines.is_empty();

        let mut add = |needed: bool, line: String| lines.extend(needed.then_some(line));
        add(!settings.believes_sizes, with("SlurmdParameters", "config_overrides"));
        add(get("EnforcePartLimits") == "NO", "EnforcePartLimits=ALL".into());
        lines.extend(self.partition_lines());
        if lines.is_empty() {
            return None;
        }
        if settings.tracks_memory && settings.default_memory_per_cpu.or(settings.default_memory_per_node).is_none() {
            lines.push("#DefMemPerCPU=2000  # without a default, a job that gives no --mem takes a whole node".into());
        }
        Some(format!(
            "put these lines in {}, and in any copy that nodes have, replacing those that set the same thing, \
             and {}:\n{}",
            settings.path.display(),
            if restart { "restart slurmctld" } else { "run `scontrol reconfigure`, as no restart is needed" },
            lines.join("\n")
        ))
    }

    /// The node sets that are missing, and the lines of the partitions that must change.
    fn partition_lines(&self) -> Vec<String> {
        let (mut sets, mut lines) = (Vec::new(), Vec::new());
        let pools = || self.config.pools.iter().filter(|pool| pool.max_nodes > 0);
        for name in self.partition_names() {
            let serves = |pool: &&Pool| pool.queues.iter().any(|queue| queue == name);
            let shows = |pool: &Pool, joins: bool| self.joins(pool, name).is_some_and(|all| all.contains(&joins));
            let strays =
                pools().filter(|pool| !serves(pool) && pool.is_restricted() && shows(pool, true)).collect_vec();
            let (Some(old), Some(mut parts)) = (self.file.partition(name), self.file.nodes_of(name)) else {
                for set in
                    pools().filter(|pool| serves(pool) && shows(pool, false)).map(|pool| pool_feature(&pool.name))
                {
                    lines.push(format!("# Add {set} to the Nodes of the partition {name}."));
                    sets.push(set);
                }
                continue;
            };
            let before = parts.join(",");
            let had_all = parts.iter().any(|part| part.eq_ignore_ascii_case("ALL"));
            let lets_in = |part: &str, pool: &Pool| features_by_type(pool).any(|own| self.covers(part, pool, &own));
            parts.retain(|part| !strays.iter().any(|pool| lets_in(part, pool)));
            parts.extend(self.file.static_nodes().filter(|_| had_all && !strays.is_empty()));
            let is_in =
                |pool: &&Pool| features_by_type(pool).all(|own| parts.iter().any(|part| self.covers(part, pool, &own)));
            let added =
                pools().filter(|pool| serves(pool) && !is_in(pool)).map(|pool| pool_feature(&pool.name)).collect_vec();
            let after = parts
                .iter()
                .copied()
                .chain(added.iter().map(Name::as_str).filter(|set| !parts.contains(set)))
                .join(",");
            sets.extend(added);

            let mut line = old.clone();
            if after != before {
                line.set("Nodes", &after);
            }
            for pool in pools().filter(serves) {
                for (key, wanted) in [("AllowGroups", &pool.users), ("AllowAccounts", &pool.projects)] {
                    let wanted = wanted.iter().map(|name| name.trim_start_matches('@')).collect_vec();
                    let is_narrow = |list: &str| list.split(',').all(|name| wanted.contains(&name));
                    if !wanted.is_empty() && !line.get(key).is_some_and(is_narrow) {
                        line.set(key, &wanted.join(","));
                    }
                }
            }
            lines.extend((line != *old).then(|| line.text()));
        }
        let sets = sets.into_iter().unique().filter(|set| !self.file.has_node_set(set));
        sets.map(|set| format!("NodeSet={set} Feature={set}")).chain(lines).collect()
    }
}

/// The features of each of the pool's instance types, but for the pool's own.
fn features_by_type(pool: &Pool) -> impl Iterator<Item = Vec<&str>> {
    let of_entries = pool.instance_types.iter().map(|kind| {
        let more = kind.resources.get("Features").into_iter().flat_map(|list| list.split_whitespace());
        more.chain([kind.name.as_str()]).collect()
    });
    of_entries.chain(pool.select.as_ref().map(|_| Vec::new()))
}
