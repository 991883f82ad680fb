//! An upgrade from commit 8c4e418 on a busy cluster replaces no node, and loses no pin, halt or spend.
//!
//! That release wrote the state, the pin and the snapshot in `tests/formats/1/busy`, on Slurm, with the
//! configuration beside them and its own user data. Pool `general` is full, and pool `broken` is halted.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::{FileStore, Preview, Store};
use crate::config::Config;
use crate::head::Local;
use crate::model::{Action, NodeReport, Plan, Reason, Snapshot, Span, Time};
use crate::plan;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1/busy").join(name)
}

fn configuration() -> Config {
    Config::load(&sample("config.yaml")).unwrap()
}

/// The plans of three processes, a minute apart. Each reads the state that the one before has saved.
fn plans_after_the_upgrade(config: &Config) -> [Plan; 3] {
    let directory = TempDir::new().unwrap();
    fs::copy(sample("state.json"), directory.path().join("state.json")).unwrap();
    let recorded = Preview::load(&sample("snapshot.json")).unwrap().snapshot;
    [0, 1, 2].map(|minutes| {
        // Only what the scheduler and the cloud said is taken from the snapshot.
        let snapshot = Snapshot {
            now: recorded.now + Span::minutes(minutes),
            shapes: config.shapes(&recorded.catalogue).into(),
            operator_requests: FileStore::new(Arc::new(Local), sample("")).operator_requests().unwrap(),
            ..recorded.clone()
        };
        let mut store = FileStore::new(Arc::new(Local), directory.path().into());
        let mut memory = store.load(true).unwrap().unwrap();
        plan::forget_changed_pools(config, &mut memory, snapshot.now);
        let plan = plan::plan(config, &snapshot, &mut memory);
        store.save(&memory).unwrap();
        plan
    })
}

fn is_outdated(node: &NodeReport) -> bool {
    let says_so = |it: &Reason| {
        matches!(it, Reason::Outdated { .. } | Reason::AwaitsSuccessor { .. } | Reason::AwaitsTurn { .. })
    };
    node.reasons.iter().any(says_so)
}

#[test]
fn no_node_is_replaced() {
    for plan in plans_after_the_upgrade(&configuration()) {
        assert_eq!(plan.nodes.len(), 3);
        assert!(plan.totals.running_tasks >= 2);
        assert!(!plan.nodes.iter().any(is_outdated), "{:#?}", plan.nodes);
        let changes_a_node = |it: &Action| matches!(it, Action::Launch(_) | Action::Close { .. } | Action::Remove(_));
        assert!(!plan.actions.iter().any(|step| changes_a_node(&step.action)), "{:#?}", plan.actions);
    }
}

#[test]
fn an_edit_of_the_user_data_still_outdates_the_nodes_of_the_release() {
    let mut config = configuration();
    config.pools[0].vars.insert("ready_timeout".into(), "301".into());
    let [plan, ..] = plans_after_the_upgrade(&config);
    assert_eq!(plan.nodes.iter().filter(|node| is_outdated(node)).count(), 3, "{:#?}", plan.nodes);
}

#[test]
fn the_pin_and_the_halt_stay() {
    for plan in plans_after_the_upgrade(&configuration()) {
        let mut reasons = plan.nodes.iter().flat_map(|node| &node.reasons);
        assert!(
            reasons.any(|it| matches!(it, Reason::Pinned { by } if by.contains("scratch data"))),
            "{:#?}",
            plan.nodes
        );
        let is_halted = |alert: &Reason| matches!(alert, Reason::PoolHalted { pool, .. } if pool == "broken");
        assert!(plan.alerts.iter().any(is_halted), "{:?}", plan.alerts);
    }
    // The instance's tag would keep the node even if the file could not be read.
    assert_eq!(FileStore::new(Arc::new(Local), sample("")).operator_requests().unwrap().len(), 1);
}

#[test]
fn the_spend_goes_on_from_where_it_was_and_nothing_is_counted_twice() {
    let state: Value = serde_json::from_slice(&fs::read(sample("state.json")).unwrap()).unwrap();
    let (spent, last_tick) = (state["spend"]["money"].as_f64().unwrap(), state["last_tick"].clone());
    let last_tick: Time = serde_json::from_value(last_tick).unwrap();
    assert!(spent > 0.01);
    for plan in plans_after_the_upgrade(&configuration()) {
        let since = (2.0 * 0.2 + 0.53) * (plan.at - last_tick).as_hours();
        assert!((plan.spend.this_month - spent - since).abs() < 1e-6, "{spent} + {since}: {:?}", plan.spend);
        assert!(!plan.spend.incomplete);
    }
}
