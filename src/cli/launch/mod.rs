//! `gridtide launch`

mod cloud_checks;
mod nodes;
mod test_node;

use anyhow::{Result, ensure};

use super::Global;
use super::output::Output;
use crate::config::{ConfigError, Pool};
use crate::model::Name;

/// Bring up nodes for a stated time, or test a pool with one node
///
/// With --nodes, the pool has so many nodes for that time whether or not jobs come, as for a class. With --test, it
/// launches one node, runs a job on it, removes it, and reports how long each step took.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("purpose").args(["nodes", "test"]).required(true))]
#[command(after_help = "Examples:
  gridtide launch general --nodes 20 --for 3h --why 'genomics class'
  gridtide launch general --nodes 0      end that early
  gridtide launch general --test
  gridtide launch general --test --report report.txt
  gridtide launch gpu --test --type g5.xlarge --user alice -- nvidia-smi")]
pub struct Args {
    /// The pool to launch in
    pool: Name,
    /// Bring up so many nodes, in place of any that were asked for earlier in this pool
    #[arg(short = 'n', long, value_name = "N")]
    nodes: Option<u32>,
    /// Launch one node only to test the pool
    #[arg(long)]
    test: bool,
    /// The instance type to launch [default: the pool's cheapest, or for --test the first that it names]
    #[arg(long = "type", value_name = "TYPE")]
    instance_type: Option<Name>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    of_nodes: nodes::Args,
    #[command(flatten)]
    of_test: test_node::Args,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let wiring = &global.wiring()?;
        let (pool, instance_type) = (wiring.pool(&self.pool)?, self.instance_type.as_ref());
        ensure!(pool.selects() || instance_type.is_none_or(|it| pool.instance_type(it).is_some()), no_such_type(pool));
        match self.nodes {
            Some(nodes) => self.of_nodes.execute(wiring, pool, nodes, instance_type, &self.output),
            None => self.of_test.execute(wiring, pool, instance_type, &self.output),
        }
    }
}

fn no_such_type(pool: &Pool) -> ConfigError {
    ConfigError(format!("pool {} cannot launch that instance type; `gridtide types` lists those it can", pool.name))
}
