//! `gridtide pause` and `resume`. They need neither the scheduler nor the cloud.

use anyhow::Result;

use super::output::say;
use super::{Global, Wiring};
use crate::control::Store;
use crate::model::{Name, OperatorAction};
use crate::report::clause;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The pool [default: all pools]
    pool: Option<Name>,
    /// Apply only to launches
    #[arg(long)]
    launches: bool,
    /// Apply only to removals
    #[arg(long)]
    removals: bool,
    /// A note on why, which `status` and `history` show
    #[arg(long, value_name = "TEXT")]
    why: Option<Name>,
}

impl Args {
    pub fn pause(self, global: &Global) -> Result<()> {
        let wiring = self.wiring(global)?;
        for kind in self.pauses(self.pool.as_ref()) {
            wiring.store().request(&wiring.sign(kind, self.why.clone()))?;
        }
        say(format_args!("Paused {}. Run `gridtide resume` to continue.", self.scope()))
    }

    pub fn resume(self, global: &Global) -> Result<()> {
        let wiring = self.wiring(global)?;
        let mut store = wiring.store();
        let mut left = Vec::new();
        for request in store.operator_requests()? {
            let (OperatorAction::PauseLaunches { pool } | OperatorAction::PauseRemovals { pool }) = &request.kind
            else {
                continue;
            };
            if !self.pauses(pool.as_ref()).contains(&request.kind) {
                continue;
            }
            if self.pool.is_none() || self.pool == *pool {
                store.withdraw(&request.kind)?;
            } else if pool.is_none() {
                left.push(clause(request.signature()));
            }
        }
        if self.launches || !self.removals {
            store.request(&wiring.sign(OperatorAction::Resume { pool: self.pool.clone() }, self.why.clone()))?;
        }
        match left.first() {
            Some(by) => say(format_args!(
                "All pools are still paused, by {by}. Run `gridtide resume` without a pool to continue."
            )),
            None => say(format_args!("Resumed {}.", self.scope())),
        }
    }

    fn wiring(&self, global: &Global) -> Result<Wiring> {
        let wiring = global.wiring()?;
        self.pool.as_ref().map(|pool| wiring.pool(pool)).transpose()?;
        Ok(wiring)
    }

    fn pauses(&self, pool: Option<&Name>) -> Vec<OperatorAction> {
        let launches = (self.launches || !self.removals).then(|| OperatorAction::PauseLaunches { pool: pool.cloned() });
        let removals = (self.removals || !self.launches).then(|| OperatorAction::PauseRemovals { pool: pool.cloned() });
        launches.into_iter().chain(removals).collect()
    }

    fn scope(&self) -> String {
        let what = match (self.launches, self.removals) {
            (true, false) => "launches",
            (false, true) => "removals",
            _ => "launches and removals",
        };
        self.pool.as_ref().map_or(format!("{what} in all pools"), |pool| format!("{what} in pool {pool}"))
    }
}
