//! gridtide on a real Grid Engine, as its administrator and its users meet it.

mod daemon;
mod dependents;
mod growing;
mod names;
mod pipeline;
mod placeholders;
mod promises;
mod removing;

use crate::harness::Lab;

/// Prints every object that gridtide could change, without the hosts' load.
const CONFIGURATION: &str = "export SGE_SINGLE_LINE=1
    qconf -sc -sq '*' -se global -ss -sh -sconfl -sel -scall -srqs $(qconf -shgrpl | sed 's/^/-shgrp /') 2>&1 || :
    for host in $(qconf -sel 2>/dev/null | grep -v ' '); do qconf -se $host | grep complex_values; done";

/// A second queue like `all.q`, with no hosts.
fn add_queue(lab: &Lab, name: &str) {
    lab.run(&format!(
        "qconf -sq all.q | sed 's/^qname.*/qname {name}/; s/^hostlist.*/hostlist NONE/' >file; qconf -Aq file"
    ));
}

/// The state letters of a host's instance of `all.q`, such as `d`.
fn queue_state(lab: &Lab, host: &str) -> String {
    lab.run(&format!("qhost -q -h {host} | awk '$1 == \"all.q\" {{ print $4 }}'"))
}

/// `failed` and `exit_status` of each record in the accounting.
fn accounted(lab: &Lab) -> Vec<String> {
    let records = lab.run("grep -v '^#' cell/common/accounting | cut -d : -f 12,13");
    records.lines().map(str::to_owned).collect()
}
