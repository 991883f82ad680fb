//! The stories that every scheduler shares.

use super::{CONFIGURATION, accounted};
use crate::harness::Lab;
use crate::stories::{dry_run, outage, race, second_installation};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn no_job_is_lost_in_a_race_with_a_hundred_removals() {
    let lab = Lab::gridengine();
    let jobs = race::loses_no_job(&lab);
    assert_eq!(accounted(&lab), vec!["0:0"; jobs]);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn nothing_is_terminated_while_qmaster_is_stopped() {
    outage::terminates_nothing(&Lab::gridengine(), "master stop", "master start");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn nothing_is_terminated_while_qmaster_is_frozen() {
    outage::terminates_nothing(&Lab::gridengine(), "master freeze", "master thaw");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_second_installation_terminates_nothing_of_the_first() {
    const SECOND_CELL: &str = "export SGE_ROOT=$LAB_DIR/second SGE_QMASTER_PORT=6446";
    let lab = Lab::gridengine();
    lab.run(&format!(
        "source ${{LAB%/*}}/hosts.sh; source ${{LAB%/*}}/gridengine.sh
        {SECOND_CELL}
        spool=$SGE_ROOT/spool
        mkdir -p $SGE_ROOT/default/common $spool/{{db,qmaster/job_scripts}}
        configure_scheduler"
    ));
    second_installation::terminates_nothing(&lab, SECOND_CELL);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn plan_and_dry_run_change_nothing() {
    let jobs_and_states = "qstat -u '*' | awk '{ print $1, $5 }'; qhost -q | awk '$1 == \"all.q\" { print $4 }'";
    dry_run::changes_nothing(&Lab::gridengine(), &format!("{CONFIGURATION}; {jobs_and_states}"));
}
