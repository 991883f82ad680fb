//! Heads that cannot resolve EC2's names.

use crate::harness::{Lab, wait_until};

/// qmaster would remember for a minute a daemon that called before its name resolved.
fn add_check_of_the_name(lab: &Lab) {
    lab.write_script("named", &format!("grep -q $HOSTNAME {}", lab.path("etc/hosts").display()));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_hosts_file_serves_full_names_and_a_driver_submits_from_its_node() {
    let lab = Lab::gridengine();
    lab.control("cloud dns off");
    let sites_own = lab.read("etc/hosts");
    add_check_of_the_name(&lab);
    lab.install("scheduler: {hosts_file: /etc/hosts, host_names: full}\npools: [{max_nodes: 1, submit_hosts: true, vars: {ready_check: '${lab}/named'}}]");
    let at_zero = lab.read("etc/hosts");
    assert!(at_zero.starts_with(&sites_own), "{at_zero}");
    lab.write_script("driver", "qsub -sync y -b y -j y -o step.out hostname && until [ -e end ]; do sleep 0.5; done");
    let mut pipeline = lab.spawn("pipeline", "alice", "qsub -sync y -V -b y $LAB_DIR/driver");
    lab.tick_until("a node is launched", || !lab.instances().is_empty());
    let host = lab.instances().remove(0).host;
    let full = format!("{host}.ec2.internal");
    assert!(lab.read("etc/hosts").contains(&format!(" {full} {host}\n")), "the tick that launches it names it");

    let _daemon = lab.daemon("run");
    wait_until("the driver's step has run", || lab.read("home/alice/step.out").trim() == host);
    assert_eq!(lab.run(&format!("qconf -sel -ss | grep -cx {full}")), "2", "an execute and a submit host");
    lab.run_as("alice", "touch end");
    assert!(pipeline.wait().success(), "{}", pipeline.log());

    lab.wait_for_zero();
    wait_until("its line has gone", || lab.read("etc/hosts") == at_zero);
    assert_eq!(lab.run("qconf -ss"), "head");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn site_commands_name_a_node_before_qmaster_hears_of_it() {
    let lab = Lab::gridengine();
    lab.control("cloud dns off");
    add_check_of_the_name(&lab);
    lab.write_script(
        "names",
        r#"cd $LAB_DIR
        echo "$* $GRIDTIDE_HOST $GRIDTIDE_DNS_NAME $GRIDTIDE_INSTANCE $GRIDTIDE_POOL" >>site-calls
        [[ -e up ]] || { echo the directory is down >&2; exit 3; }
        [[ ! -e synced || $1 != add ]] || echo "$GRIDTIDE_ADDRESS $GRIDTIDE_DNS_NAME $3" >>/etc/hosts"#,
    );
    lab.install(
        "
        scheduler:
          before_register: ${lab}/names add '$HOME; *'
          after_remove: ['${lab}/names', delete]
        pools: [{vars: {ready_check: '${lab}/named'}}]",
    );
    let job = lab.submit("");
    lab.gridtide("run --once");
    let instance = lab.instances().remove(0);

    let log = lab.gridtide_fails(1, "run --once --verbose");
    assert!(log.contains("status 3: the directory is down") && log.contains("`qhost -xml"), "{log}");
    assert!(!log.contains("$HOME"), "a site command's arguments may hold a secret: {log}");
    lab.run("touch up");
    // A failed lookup would be remembered by qmaster, and fail the next tick too.
    assert!(lab.gridtide_fails(1, "run --once").contains("does not resolve on the head yet"));
    lab.run("touch synced");
    lab.gridtide("run --once");
    assert_eq!(job.wait_for_start(), instance.host);
    lab.finish(&job);
    lab.run("rm up");
    lab.tick_until("it goes although after_remove fails", || lab.is_at_zero());

    let facts = format!("{0} {0} {0}.ec2.internal {1} general", instance.host, instance.id);
    assert_eq!(lab.read("site-calls"), format!("add $HOME; * {facts}\n").repeat(3) + &format!("delete {facts}\n"));
}
