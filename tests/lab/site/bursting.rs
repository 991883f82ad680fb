use crate::harness::slurm_conf::DEFAULT_MEMORY;
use crate::harness::{Lab, block, wait_until};

const PAGE: &str = "bursting.md";

/// `static1` has one slot. `may_burst` are the options of a job that may leave, and `submit_as_bob` prints a job's id.
fn only_allowed_work_leaves(lab: &Lab, may_burst: &str, submit_as_bob: &str) {
    let _daemon = lab.daemon("run");
    let first = lab.submit(may_burst);
    assert_eq!(first.wait_for_start(), "static1");

    let bobs = lab.run_as("bob", submit_as_bob);
    let second = lab.submit(may_burst);
    assert_eq!(lab.causes_of(&second.id), ["waits_for_static"]);
    assert_eq!(lab.causes_of(&bobs), ["waits_for_host"]);
    assert!(lab.instances().is_empty());

    // The node has three more slots, and bob's job is older than the one that gets the second.
    let node = second.wait_for_start();
    assert_eq!(lab.submit(may_burst).wait_for_start(), node);
    lab.wait_for_ticks(3);
    assert_eq!(lab.causes_of(&bobs), ["waits_for_host"]);
    assert_eq!(lab.instances().len(), 1);

    lab.finish(&first);
    wait_until("bob's job has run", || lab.job_state(&bobs).is_empty());
    assert_eq!(lab.run_as("bob", "cat ran-on"), "static1");
    assert_eq!(lab.submit(may_burst).wait_for_start(), "static1", "a static host fills before a node with room");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn grid_engine_bursts_only_for_its_users_and_projects() {
    let lab = Lab::gridengine();
    lab.control("add-node static1 -s 1");
    let pools = block(PAGE, "Grid Engine", "yaml", 0);
    lab.configure_quick(&pools);
    assert!(lab.unenforced().contains("qconf -au USER burst"));
    lab.follow(&block(PAGE, "Grid Engine", "sh", 0));
    lab.install(&pools);
    only_allowed_work_leaves(&lab, "", "echo 'hostname >ran-on' | qsub -terse -cwd");

    lab.run("printf 'name genomes\\noticket 0\\nfshare 0\\nacl NONE\\nxacl NONE\\n' >project; qconf -Aprj project");
    lab.configure_quick(&pools.replace("max_nodes:", "projects: [genomes]\n    max_nodes:"));
    lab.follow("systemctl reload gridtide");
    wait_until("the quota names the project", || lab.run("qconf -srqs gridtide_access").contains("projects genomes"));
    let without = lab.submit("");
    assert!(lab.submit("-P genomes").wait_for_start().starts_with("ip-"));
    assert_eq!(lab.causes_of(&without.id), ["waits_for_host"]);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn slurm_bursts_only_through_a_partition_that_is_as_strict_as_the_pool() {
    let lab = Lab::slurm_with(DEFAULT_MEMORY);
    let (settings, pools) = (block(PAGE, "Slurm", "ini", 0), block(PAGE, "Slurm", "yaml", 0));
    lab.follow_slurm_conf("PartitionName=batch Nodes=ALL Default=YES\nPartitionName=cloud Nodes=ALL\n");
    lab.install(&pools);
    assert!(lab.unenforced().contains("would also be in the partition batch"));
    let held_back = lab.submit("-p cloud");
    assert_eq!(lab.causes_of(&held_back.id), ["not_enforced"]);
    lab.gridtide("run --once");
    assert!(lab.instances().is_empty());
    lab.run(&format!("scancel {}", held_back.id));

    lab.follow_slurm_conf(&settings.replace("AllowGroups=alice", "AllowGroups=alice,bob"));
    assert!(lab.unenforced().contains("give it AllowGroups=alice"));
    lab.run("sed -i /^NodeSet=/d /etc/slurm/slurm.conf");
    lab.follow_slurm_conf(&settings);
    assert_eq!(lab.unenforced(), "");
    lab.control("add-node static1 -s 1 -r Features=local");
    only_allowed_work_leaves(&lab, "-p batch,cloud", "sbatch --parsable -p batch,cloud --wrap 'hostname >ran-on'");
}
