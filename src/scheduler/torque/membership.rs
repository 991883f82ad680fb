//! Routing queues, what a job gets that asks for nothing, and the slots that are promised to waiting jobs.

use anyhow::Result;

use super::Torque;
use super::request::{MEMORY, VIRTUAL_MEMORY};
use super::server::{Attributes, Server};
use super::values::{bytes, seconds};
use crate::model::{Ask, Charge, Cluster, Owner, ResourceId, Time};

impl Torque {
    pub(super) fn fill_membership(&self, cluster: &mut Cluster, members: Vec<Owner>) -> Result<()> {
        let server = self.client.server()?;
        cluster.add_members(members);
        for (name, queue) in &server.queues {
            if queue.routes() {
                let destinations = server.destinations(name).into_iter().map(|(to, _)| to.clone());
                cluster.membership.routes.insert(name.clone(), destinations.collect());
            } else {
                cluster.membership.default_asks.insert(name.clone(), default_asks(&server, queue));
            }
        }
        if self.engine().keeps_jobs_apart()? {
            cluster.membership.exclusive_queues = cluster.queues.iter().cloned().collect();
        }
        cluster.membership.promises = self.engine().promises(cluster, Time::from(chrono::Utc::now()))?;
        Ok(())
    }
}

fn default_asks(server: &Server, queue: &Attributes) -> Vec<Ask> {
    let default = |resource: &str| {
        [queue, &server.settings].into_iter().find_map(|of| of.get(&format!("resources_default.{resource}")))
    };
    let size = |names: [&str; 2]| names.into_iter().filter_map(|name| bytes(default(name)?)).reduce(f64::max);
    let asks = [
        (ResourceId::TIME, default("walltime").and_then(seconds).or(queue.longest_walltime()), Charge::Compared),
        (MEMORY, size(["pmem", "mem"]), Charge::PerSlot),
        (VIRTUAL_MEMORY, size(["pvmem", "vmem"]), Charge::PerSlot),
    ];
    asks.into_iter().filter_map(|(resource, amount, charge)| Some(Ask::new(resource, amount?, charge))).collect()
}
