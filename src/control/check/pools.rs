//! What is valid in a pool, and yet unlikely to work well.

use itertools::Itertools;

use crate::config::{Config, MarketChoice};
use crate::model::{Catalogue, Findings, Shape};

pub fn check_user_data(config: &Config, findings: &mut Findings) {
    for pool in config.pools.iter().filter(|pool| pool.launch_template.is_none()) {
        let problem = pool
            .user_data
            .is_none()
            .then_some("there is no user_data, so nodes join only if the image starts the scheduler's daemon itself");
        let fix = "save `gridtide print user-data KIND` as a file, and name that in user_data";
        findings.advise(&format!("pool {}: nodes are told how to join", pool.name), problem, fix);
    }
    for pool in config.pools.iter().filter(|pool| !pool.standby.is_off()) {
        let problem = pool.user_data_template.as_ref().is_none_or(|script| !script.contains("standby")).then_some(
            "its user data does not look at standby, so a node that is started again may not join, and may still have \
             earlier jobs' files in /tmp",
        );
        let fix = format!("save `gridtide print user-data {}` as the pool's user_data", config.scheduler.kind);
        findings.advise(&format!("pool {}: a standby starts clean", pool.name), problem, &fix);
    }
    for pool in &config.pools {
        // A script of the site's own making may start the daemon in any way.
        let Some(script) = pool.user_data_template.as_ref().filter(|it| it.contains("END_OF_TEMPLATE_VALUES")) else {
            continue;
        };
        let problem = (!script.contains("systemctl")).then_some(
            "its user data is an earlier release's, which starts the daemon outside systemd: jobs get too little \
             locked memory for MPI, and a restart of cloud-final starts a second daemon",
        );
        let kind = config.scheduler.kind;
        let fix = format!("save `gridtide print user-data {kind}` over the pool's user_data. That replaces the nodes");
        findings.advise(&format!("pool {}: the nodes' daemon is a service", pool.name), problem, &fix);
    }
}

pub fn check_spot_pools(config: &Config, shapes: &[Shape], catalogue: &Catalogue, findings: &mut Findings) {
    for pool in config.pools.iter().filter(|pool| pool.market != MarketChoice::OnDemand) {
        let types = shapes.iter().filter(|shape| shape.pool == pool.name).map(|shape| &shape.instance_type);
        let problem = types.exactly_one().ok().map(|only| {
            format!("it has only {only}, so a shortage of that type can take all its spot nodes and leave none to buy")
        });
        let fix = "add types of the same size from other families to instance_types";
        findings.advise(&format!("pool {}: spot nodes can have several instance types", pool.name), problem, fix);

        let own = pool.subnets.iter().filter_map(|subnet| catalogue.zones.get(subnet)).unique().collect_vec();
        let problem = match own[..] {
            [only] => Some(format!("its subnets are all in {only}, so a shortage there can take all its spot nodes")),
            [] => Some("it names no subnets, so gridtide cannot choose among zones".into()),
            _ => None,
        };
        let fix = "add a subnet from another zone to subnets";
        findings.advise(&format!("pool {}: spot nodes can be in several zones", pool.name), problem, fix);
    }
}
