//! What `gridtide init` and `gridtide check` ask of Slurm.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::Slurm;
use super::marks::pool_feature;
use super::placeholders::Wanted;
use super::settings::{Settings, setting};
use super::text::Record;
use crate::config::{Config, Pool};
use crate::head::{Head, Probe};
use crate::model::{Findings, Name, Shape, Span};
use crate::scheduler::check::{ACCOUNTING, NO_SHAPES, PACKING, RIGHTS, accepts_jobs};
use crate::scheduler::{Scheduler, Survey};

pub fn survey(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Survey> {
    let client = Slurm::new(config, head).client;
    let probe = Probe { head: &**head, timeout: client.timeout };
    let (settings, partitions) = (client.text("scontrol", &["show", "config"])?, client.show("partition")?);
    let default = Record::all(&partitions, "PartitionName").find(|partition| partition.get("Default") == Some("YES"));
    let prefix = probe.prefix_of("scontrol")?.filter(|prefix| !["/", "/usr"].contains(&prefix.as_str()));
    let vars = [("slurm_prefix", prefix), ("slurm_conf", probe.variable("SLURM_CONF")?)];
    Ok(Survey {
        product: format!("Slurm {}", setting(&settings, "SLURM_VERSION")),
        name: Some(setting(&settings, "ClusterName").into()),
        default_queue: default.and_then(|partition| partition.get("PartitionName")).map(Name::from),
        resources: ["RealMemory", "TmpDisk", "Gres", "Features"].map(Name::from).into(),
        vars: vars.into_iter().filter_map(|(var, value)| Some((var, value?))).collect(),
        ..Survey::default()
    })
}

pub fn check(config: &Arc<Config>, head: &Arc<dyn Head>, shapes: &[Shape], findings: &mut Findings) -> Result<()> {
    let mut slurm = Slurm::new(config, head);
    let (settings, partitions) = (slurm.client.text("scontrol", &["show", "config"])?, slurm.client.show("partition")?);
    let partitions = Record::all(&partitions, "PartitionName").collect_vec();
    slurm.check_rights(&settings, findings)?;
    slurm.check_dynamic_nodes(&Settings::parse(&settings)?, shapes, findings)?;
    check_settings(config, &settings, &partitions, findings);
    let problem = slurm.exits(None).err().map(|error| format!("{error:#}"));
    findings.advise(ACCOUNTING, problem, "name a completion log that gridtide may read in scheduler.accounting");
    for pool in config.pools.iter().filter(|pool| pool.max_nodes > 0) {
        slurm.check_partitions(pool, &partitions, shapes, findings)?;
    }
    Ok(())
}

fn check_settings(config: &Config, settings: &str, partitions: &[Record<'_>], findings: &mut Findings) {
    let has = |key, word| setting(settings, key).to_lowercase().contains(word);
    let served = |name: &&str| config.pools.iter().any(|pool| pool.queues.iter().any(|queue| queue == name));
    let spreading = partitions.iter().filter(|partition| partition.get("LLN") == Some("YES"));
    let spreading = spreading.filter_map(|partition| partition.get("PartitionName")).find(served);
    let problem = match spreading {
        Some(name) => Some(format!("the partition {name} has LLN=YES")),
        None => has("SelectTypeParameters", "lln").then(|| "SelectTypeParameters has CR_LLN".into()),
    };
    let problem = problem.map(|cause| format!("{cause}, which sends each job to the emptiest node"));
    findings.advise(PACKING, problem, "take that out of slurm.conf");

    let problem = (setting(settings, "EnforcePartLimits") == "NO").then_some("it would wait for ever instead");
    findings.advise("a job that is too wide is refused", problem, "set EnforcePartLimits=ALL in slurm.conf");

    let problem = (!has("SlurmdParameters", "config_overrides"))
        .then_some("Slurm drains a node whose kernel leaves less memory than it declares");
    let mend = "set SlurmdParameters=config_overrides in slurm.conf, or raise memory_reserve if that happens";
    findings.advise("a node's declared size is believed", problem, mend);

    let saves_power = !setting(settings, "SuspendProgram").is_empty()
        && setting(settings, "SuspendTime").starts_with(|first: char| first.is_ascii_digit());
    let problem = saves_power.then_some("SuspendTime is set, so Slurm would suspend gridtide's nodes too");
    let mend = "in slurm.conf, set SuspendTime only on partitions that no pool serves";
    findings.advise("Slurm's own power saving leaves the nodes alone", problem, mend);

    let kept = setting(settings, "MinJobAge").split(' ').next().and_then(|age| age.parse().ok()).map(Span::seconds);
    let logged = config.scheduler.accounting.is_some();
    let too_short = kept.filter(|kept| !logged && *kept > Span::ZERO && *kept < config.interval * 2);
    let problem = too_short.map(|kept| format!("Slurm forgets them after {kept}"));
    let mend = "in slurm.conf, raise MinJobAge";
    findings.advise("finished jobs are kept from one tick to the next", problem, mend);
}

impl Slurm {
    fn check_rights(&self, settings: &str, findings: &mut Findings) -> Result<()> {
        let user = Probe { head: &*self.client.head, timeout: self.client.timeout }.user()?;
        let owner = setting(settings, "SlurmUser").split('(').next().unwrap_or_default();
        let level = || self.client.text("sacctmgr", &["-nP", "show", "user", &user, "format=AdminLevel"]);
        let may = user == "root" || user == owner || level().is_ok_and(|level| level.trim() == "Administrator");
        let problem = (!may).then(|| format!("{user} is neither root, nor SlurmUser, nor an Administrator"));
        findings.require(RIGHTS, problem, &format!("run gridtide as root or as {owner}"));
        Ok(())
    }

    fn check_dynamic_nodes(&self, settings: &Settings, shapes: &[Shape], findings: &mut Findings) -> Result<()> {
        let mend = "change slurm.conf, and restart slurmctld";
        findings.require("dynamic nodes can join", settings.obstacle.as_ref(), mend);
        let needed = self.nodes_needed(&self.nodes()?, &Wanted::for_shapes(&self.config, shapes)?);
        let problem = (needed > settings.max_nodes)
            .then(|| format!("it is {}, but nodes and placeholders can come to {needed}", settings.max_nodes));
        findings.require("MaxNodeCount leaves room for the pools", problem, mend);
        Ok(())
    }

    /// `sbatch --test-only` refuses jobs that `sbatch` accepts, so this goes by the placeholders.
    fn check_partitions(
        &self,
        pool: &Pool,
        partitions: &[Record<'_>],
        shapes: &[Shape],
        findings: &mut Findings,
    ) -> Result<()> {
        let shapes = shapes.iter().filter(|shape| shape.pool == pool.name).cloned().collect_vec();
        let (nodes, wanted) = (self.nodes()?, Wanted::for_shapes(&self.config, &shapes)?);
        let placeholders: Option<Vec<_>> = wanted.iter().map(|wanted| wanted.example(&nodes)).collect();
        let feature = pool_feature(&pool.name);
        let join = format!(
            "in slurm.conf, add `NodeSet={feature} Feature={feature}` and list {feature} in the partition's Nodes"
        );
        for queue in &pool.queues {
            let tested = accepts_jobs(&pool.name, queue);
            let Some(partition) = partitions.iter().find(|it| it.get("PartitionName") == Some(queue)) else {
                let known = partitions.iter().filter_map(|it| it.get("PartitionName")).join(", ");
                findings.require(&tested, Some("there is no such partition"), &format!("name one of: {known}"));
                continue;
            };
            let state = partition.require("State")?;
            match &placeholders {
                _ if state != "UP" => {
                    let mend = format!("run `scontrol update PartitionName={queue} State=UP`");
                    findings.require(&tested, Some(format!("the partition is {state}")), &mend);
                }
                _ if shapes.is_empty() => findings.untested(&tested, NO_SHAPES),
                None => findings.untested(&tested, "the next tick sets up placeholders for that; check again then"),
                Some(placeholders) => {
                    let outside = placeholders.iter().any(|node| !node.partitions.contains(queue));
                    findings.require(&tested, outside.then_some("the pool's nodes would not be in it"), &join);
                }
            }
        }
        Ok(())
    }
}
