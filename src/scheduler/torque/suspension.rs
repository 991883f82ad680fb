//! What stops a suspended job from resuming.

use rustc_hash::FxHashMap;

use super::nodes::Node;
use super::offers::{SharesByHost, slots};
use super::values::TaskId;
use crate::model::{Name, Run, Share, Span, Time};

/// A job that starts this soon after a suspension is the one that caused it.
const PREEMPTION: Span = Span::seconds(5);

pub struct Occupancy<'a> {
    pub nodes: FxHashMap<&'a str, &'a Node>,
    pub shares: &'a SharesByHost<'a>,
    /// For each host, the waiting job that the policy engine has promised it to.
    pub promised: &'a FxHashMap<Name, TaskId>,
}

impl Occupancy<'_> {
    pub fn obstacle(&self, run: &Run, suspended: Time) -> Option<Name> {
        let in_the_way = run.shares.iter().find_map(|share| self.on_host(share, suspended));
        let promised = || {
            run.shares.iter().find_map(|Share { host, .. }| {
                let other = self.promised.get(host).filter(|other| other.job != run.job)?;
                Some(format!(
                    "{host} is reserved for the waiting job {other}; set RESERVATIONPOLICY to CURRENTHIGHEST or NEVER, \
                     and USAGEEXECUTIONTIMEWEIGHT so that suspended jobs age"
                ))
            })
        };
        in_the_way.or_else(promised).map(Name::from)
    }

    fn on_host(&self, Share { host, slots: needed, .. }: &Share, suspended: Time) -> Option<String> {
        let Some(node) = self.nodes.get(host.as_str()) else {
            return Some(format!("its node {host} has been deleted; only qdel -p removes the job"));
        };
        if !node.is_reachable() || node.is_offline() {
            return Some(format!("its node {host} is {}", if node.is_reachable() { "offline" } else { "down" }));
        }
        let running = || self.shares.get(host.as_str()).into_iter().flatten().filter(|share| share.is_running());
        if slots(running()) + f64::from(*needed) <= node.equipment.slots.into() {
            return None;
        }
        let newest = running().map(|share| share.run).max_by_key(|run| run.started)?;
        let other = TaskId { job: newest.job, task: newest.task };
        Some(if newest.started > suspended + PREEMPTION {
            format!(
                "the newer job {other} was started over it on {host}; set USAGEEXECUTIONTIMEWEIGHT so that \
                 suspended jobs age and resume first"
            )
        } else {
            format!("job {other} preempted it and still runs on {host}")
        })
    }
}
