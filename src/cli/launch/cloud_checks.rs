//! What gridtide relies on EC2 for and a job cannot show, tried on the node of a test.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;

use crate::cli::Wiring;
use crate::cloud::{self, Cloud, Launch, LaunchError};
use crate::model::{Findings, Instance, InstanceId, InstanceState, OperatorAction, Order, Tag};

const TOKEN: &str = "a launch that is sent again with its client token launches nothing more";
const TAG: &str = "the instance can be tagged";
const CONSOLE: &str = "the instance's console can be read";
const TERMINATION: &str = "EC2 shows the instance as terminated";
const FIX: &str = "if the call was denied, use the policy that `gridtide print iam-policy` prints; otherwise \
                   report a bug, with the file that --report writes";

fn look_up(wiring: &Wiring, id: &InstanceId) -> Result<(Box<dyn Cloud>, Option<Instance>)> {
    let mut cloud = cloud::connect(&wiring.config, &wiring.lists)?;
    let instance = cloud.look_up(std::slice::from_ref(id))?.pop();
    Ok((cloud, instance))
}

pub fn while_it_runs(wiring: &Wiring, id: &InstanceId, findings: &mut Findings) {
    let (mut cloud, instance) = match look_up(wiring, id) {
        Ok((cloud, Some(instance))) if instance.state == InstanceState::Alive => (cloud, instance),
        other => {
            let why = other.err().map_or("the instance has ended".into(), |error| format!("{error:#}"));
            return [TOKEN, TAG, CONSOLE].iter().for_each(|tested| findings.untested(tested, &why));
        }
    };
    match launch_again(wiring, &mut *cloud, &instance) {
        Ok(extra) => {
            let problem = (!extra.is_empty()).then(|| format!("EC2 launched {} too", extra.iter().join(", ")));
            let fix = "unless the daemon runs, run `gridtide run --once` to terminate that; then report a bug";
            findings.require(TOKEN, problem, fix);
            // It has this installation's tags, so without the request it would still go once it is idle.
            for instance in extra {
                _ = wiring
                    .store()
                    .request(&wiring.sign(OperatorAction::Drain { instance }, Some("a test made it".into())));
            }
        }
        Err(error) => findings.untested(TOKEN, &format!("{error:#}")),
    }
    // With the value that it has, so that a test that is killed leaves nothing behind.
    findings.test(TAG, cloud.tag(std::slice::from_ref(id), &Tag::Quarantined(instance.tags.quarantined)), FIX);
    findings.test(CONSOLE, cloud.console_output(id), FIX);
}

/// Returns the instances that came of it, other than the first.
fn launch_again(wiring: &Wiring, cloud: &mut dyn Cloud, instance: &Instance) -> Result<Vec<InstanceId>> {
    let history = wiring.store().latest_history()?;
    let entry = history.iter().rfind(|entry| entry["instances"] == serde_json::json!([instance.id]));
    let order = entry.and_then(|entry| Order::deserialize(entry).ok()).filter(|order| order.count == 1);
    let order = order.context("the journal shows no launch of this node alone")?;
    let shapes = wiring.config.shapes(&*cloud.catalogue()?);
    let shape = shapes.iter().find(|shape| (&shape.pool, &shape.instance_type) == (&order.pool, &order.instance_type));
    let (token, installation) = (&instance.tags.launch, &instance.tags.installation);
    match cloud.launch(Launch { token, installation, order: &order, shape: shape.context("its type is unknown")? }) {
        Ok(ids) => Ok(ids.into_iter().filter(|id| *id != instance.id).collect()),
        Err(LaunchError::Spent(_)) => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}

/// The removal has read its tag back already, or it would not have terminated it.
pub fn after_its_removal(wiring: &Wiring, id: &InstanceId, stays: bool, findings: &mut Findings) {
    match look_up(wiring, id) {
        _ if stays => findings.untested(TERMINATION, "the node stays for now"),
        Err(error) => findings.untested(TERMINATION, &format!("{error:#}")),
        Ok((_, instance)) => {
            let lives = instance.is_some_and(|instance| instance.state != InstanceState::Gone);
            let fix = "EC2's listings can lag by minutes; look again with `gridtide status`";
            findings.advise(TERMINATION, lives.then(|| format!("EC2 still lists {id} as running")), fix);
        }
    }
}
