//! What `capacity` refuses before it reads the cluster.

use crate::sandbox::Sandbox;

#[test]
fn a_mistake_in_a_file_or_an_option_is_status_2_and_is_named() {
    let sandbox = Sandbox::default();
    sandbox.write("info.conf", "[Main]\nstatic_ldif_file: static.ldif\n");
    sandbox.write("static.ldif", "dn: o=grid\no: grid\n");
    let mistakes = [
        ("--info-config absent.conf", "cannot use absent.conf"),
        ("--format ldif", "set capacity.static_ldif"),
        ("--format ldif --info-config info.conf", "no GlueCE, GlueVOView or share to report on in static.ldif"),
        ("--slots 0", "--slots"),
        ("--one-host", "--slots"),
    ];
    for (options, expected) in mistakes {
        let error = sandbox.fails(2, &format!("capacity {options}"));
        assert!(error.contains(expected), "{options}: {error}");
    }
}
