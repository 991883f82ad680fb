//! Which edits end a pool's halt.

use super::*;
use crate::config::Pool;
use crate::sim::faults::cloud::Defect;

/// Three jobs wait, and nine nodes have failed.
fn halted() -> Rig {
    let mut rig = rig("boot_timeout: 3m, instance_types: [{name: c2, price: 1}, {name: c8, price: 9}]", "");
    rig.stage().weather.images.insert("p".into(), Defect::NeverJoins);
    rig.submit(3, 2, LONG);
    rig.until("the pool is halted", |rig| rig.alerts() == ["pool_halted"]);
    rig
}

#[test]
fn an_edit_that_cannot_fix_the_nodes_leaves_the_pool_halted() {
    let edits: [fn(&mut Pool); _] = [
        |pool| pool.max_nodes = 9,
        |pool| (pool.min_nodes, pool.priority) = (2, 1),
        |pool| pool.idle_after = Some(Span::hours(1)),
        |pool| pool.instance_types[0].price = Some(2.0),
        |pool| pool.instance_types.reverse(),
        |pool| pool.key_name = Some("admin".into()),
    ];
    let mut rig = halted();
    for edit in edits {
        rig.stage().edit(|config| edit(&mut config.pools[0]));
        rig.run_for(Span::minutes(2));
        assert_eq!((rig.launched(), rig.alerts()), (9, vec!["pool_halted"]));
    }
}

#[test]
fn an_edit_that_could_fix_the_nodes_is_tried_on_one_first() {
    let edits: [fn(&mut Pool); _] = [
        |pool| pool.image = Some("ami-2".into()),
        |pool| pool.user_data_template = Some("#!/bin/sh".into()),
        |pool| pool.security_groups.push("sg-1".into()),
        |pool| pool.boot_timeout = Span::minutes(4),
    ];
    for edit in edits {
        let mut rig = halted();
        rig.stage().edit(|config| edit(&mut config.pools[0]));
        rig.run_for(Span::minutes(2));
        assert_eq!((rig.launched(), rig.alerts()), (10, vec![]));
        rig.stage().weather.images.clear();
        rig.occupy(0);
        assert_eq!(rig.living().len(), 3);
    }
}

#[test]
fn a_halt_that_was_stored_without_its_settings_is_adopted() {
    let mut rig = halted();
    rig.once = true;
    for pool in rig.stage().world().disk.state.as_mut().unwrap().health.pools.values_mut() {
        (pool.fingerprint, pool.settings) = (42, Default::default());
    }
    rig.run_for(Span::minutes(2));
    assert_eq!((rig.launched(), rig.alerts()), (9, vec!["pool_halted"]));
    rig.stage().set_image("p", Some("ami-2".into()));
    rig.tick();
    assert_eq!(rig.launched(), 10);
}

/// Were they to change, an upgrade would look like an edit.
#[test]
fn the_digests_of_the_settings_are_the_same_in_every_release() {
    let mut rig = rig("subnets: [subnet-b,subnet-a], vars: {a: b}, root_volume: {size: 1G}", "");
    rig.tick();
    let settings = rig.stage().world().disk.state.clone().unwrap().health.pools["p"].settings.clone();
    let crc32 = |text: &str| {
        let mut crc = flate2::Crc::new();
        crc.update(text.replace(' ', "\0").as_bytes());
        crc.sum()
    };
    for (key, text) in [
        ("instance_types", "[[c2 [ami-1] [] [] [[1073741824] [] [] [] [] []]]]"),
        ("subnets", "[subnet-a subnet-b]"),
        ("vars", "[a b]"),
        ("boot_timeout", "900000"),
        ("launch_template", "[]"),
    ] {
        assert_eq!(settings[key], crc32(text), "{key}");
    }
}
