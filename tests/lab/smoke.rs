//! The lab itself works, whatever gridtide does.

use crate::harness::{Lab, wait_until};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn gridengine_runs_drmaa_jobs_on_a_static_host() {
    let lab = Lab::gridengine();
    lab.control("add-node static1");
    for language in ["python", "java"] {
        let report = lab.run_as("alice", &format!("$LAB_DIR/drmaa/submit {language} 0 1"));
        assert_eq!(report.matches("exit status 0").count(), 2, "{report}");
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn slurm_runs_a_job_on_an_instance_until_it_ends() {
    let lab = Lab::slurm();
    lab.run(
        r#"$LAB cloud call RunInstances MinCount=1 MaxCount=1 InstanceType=m7i.xlarge \
            ImageId=ami-0123456789abcdef0 SubnetId=$(grep -om1 'subnet-[0-9a-f]*' $LAB_DIR/cloud.json) \
            UserData=$(printf '#!/bin/sh\nslurmd -Z --conf "CPUs=4 RealMemory=1000"' | base64 -w0)"#,
    );
    let instance = &lab.running_instances()[0];
    wait_until("the node joins", || lab.run("sinfo -h -o %T") == "idle");
    assert_eq!(lab.run_as("bob", "srun hostname"), instance.host);

    lab.control(&format!("cloud end {}", instance.id));
    let probe = format!("$LAB exec -n {} true", instance.host);
    wait_until("the host is off", || !lab.try_run(&probe).status.success());
}
