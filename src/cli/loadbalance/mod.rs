//! `gridtide loadbalance`

mod statistics;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Result;
use clap::builder::RangedI64ValueParser;

use super::output::say;
use super::service::Service;
use super::{Global, Wiring};
use crate::config::{Config, ConfigError, Pace};
use crate::control::{Controller, Daemon, Mode, Tick};
use crate::model::{Cause, Goal, Span};

/// Scale the cluster with the flags of `starcluster loadbalance`
///
/// This is `gridtide run` with StarCluster's timing, for a configuration with one pool. The flags override the file.
/// As in StarCluster, the numbers of nodes count the head node, which is never terminated.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide loadbalance -m 20 -w 300 -a 4
  gridtide loadbalance -p -K mycluster   plot, and exit at zero nodes once the work is done")]
pub struct Args {
    /// The cluster's name; if given, it must match `cluster` in the configuration
    cluster: Option<String>,
    /// The time between two ticks
    #[arg(short, long, value_name = "SECONDS", default_value_t = 60, value_parser = positive())]
    interval: u32,
    /// The most nodes, counting the head node [default: the pool's max_nodes + 1]
    #[arg(short, long = "max_nodes", value_name = "N", value_parser = positive())]
    max_nodes: Option<u32>,
    /// The fewest nodes, counting the head node [default: the pool's min_nodes + 1]
    #[arg(short = 'n', long = "min_nodes", value_name = "N")]
    min_nodes: Option<u32>,
    /// Add nodes once a job has waited this long; an empty cluster gets its first node at once
    #[arg(short = 'w', long = "job_wait_time", value_name = "SECONDS", default_value_t = 900)]
    job_wait_time: u32,
    /// The most nodes to add in one tick
    #[arg(short, long = "add_nodes_per_iter", value_name = "N", default_value_t = 1, value_parser = positive())]
    add_nodes_per_iter: u32,
    /// Remove an idle node only this many minutes into each hour of its uptime; 60 or more means never
    #[arg(short, long = "kill_after", value_name = "MINUTES", default_value_t = 45)]
    kill_after: u32,
    /// Change nothing for this long after starting, and after nodes have joined or left
    #[arg(short, long = "stabilization_time", value_name = "SECONDS", default_value_t = 180)]
    stabilization_time: u32,
    /// Once no work is left, drain to zero nodes and exit
    #[arg(short = 'K', long)]
    kill_cluster: bool,
    #[command(flatten)]
    statistics: statistics::Args,
}

fn positive() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let adapt = |wiring: Wiring| Ok(Wiring { config: Arc::new(self.lay_over(&wiring.config)?), ..wiring });
        let daemon = Daemon::start()?;
        let wiring = adapt(global.wiring()?)?;
        let _lock = wiring.lock("loadbalance")?;
        let statistics = self.statistics.open(&wiring.config)?;
        let listen = wiring.config.listen;
        let mut service = Service::start(daemon, wiring, &global.config_path(), Mode::Act, listen)?;
        let (mut kill_cluster, mut unrecorded) = (KillCluster::default(), false);
        while let Some(tick) = service.next_tick(|wiring| adapt(wiring.reload(&global.config_path())?))? {
            match statistics.as_ref().map(|statistics| statistics.record(&service.wiring, &tick.plan)) {
                Some(Err(error)) if !unrecorded => {
                    tracing::error!("no statistics are written until this is fixed: {error:#}");
                    unrecorded = true;
                }
                Some(Ok(())) => unrecorded = false,
                _ => {}
            }
            if self.kill_cluster && kill_cluster.is_done(&mut service.controller, &tick) {
                return say(format_args!("Cluster {} has no work and no node left.", service.wiring.config.cluster));
            }
        }
        Ok(())
    }

    fn lay_over(&self, file: &Config) -> Result<Config, ConfigError> {
        let mut config = file.clone();
        if let Some(named) = self.cluster.as_ref().filter(|named| **named != file.cluster) {
            return Err(ConfigError(format!(
                "this file is for cluster {}, not {named}; -c names another file",
                file.cluster
            )));
        }
        let [pool] = &mut config.pools[..] else {
            return Err(ConfigError("loadbalance takes a file with one pool; for several, use `gridtide run`".into()));
        };
        pool.max_nodes = self.max_nodes.map_or(pool.max_nodes, |with_head| with_head - 1);
        if let Some(with_head) = self.kill_cluster.then_some(0).or(self.min_nodes) {
            (pool.min_nodes, pool.schedule) = (with_head.saturating_sub(1), None);
        }
        if pool.min_nodes > pool.max_nodes {
            let [least, most] = [pool.min_nodes, pool.max_nodes].map(|nodes| u64::from(nodes) + 1);
            return Err(ConfigError(format!("--min_nodes is {least} and --max_nodes only {most}; change one")));
        }
        pool.min_wait = Some(Span::seconds(self.job_wait_time));
        config.interval = Span::seconds(self.interval);
        config.scale_up.max_launches_per_tick = Some(self.add_nodes_per_iter);
        // StarCluster has no idle timer.
        config.scale_down.idle_after.get_or_insert(Span::ZERO);
        let (stabilization, kill_after) = (Span::seconds(self.stabilization_time), Span::minutes(self.kill_after));
        config.pace = Some(Pace { stabilization, kill_after });
        Ok(config)
    }
}

/// `--kill-cluster`: drains while there is no work, and serves again if some comes.
#[derive(Default)]
struct KillCluster {
    draining: bool,
}

impl KillCluster {
    /// It takes two ticks without work, because a job is released a moment after its predecessor has ended.
    fn is_done(&mut self, controller: &mut Controller, tick: &Tick) -> bool {
        use Cause::{Dependency, Held, JobError, NoPool, NoShapeFits, TooWide};
        let never_starts = |cause: &Cause| {
            matches!(cause, Held | Dependency(_) | JobError | NoPool | NoShapeFits { .. } | TooWide { .. })
        };
        let plan = &tick.plan;
        let idle = plan.totals.running_tasks == 0 && plan.waiting.iter().all(|group| never_starts(&group.cause));
        controller.aim_for(if idle { Goal::Empty } else { Goal::Serve });
        std::mem::replace(&mut self.draining, idle) && idle && controller.is_empty(plan) && !tick.failed()
    }
}
