# shellcheck shell=bash
# Debian's Grid Engine as the package configures it, with its queue template as all.q on @allhosts
# and its parallel environments make, smp and mpi. docs/testing.md lists what differs.

export SGE_ROOT=/var/lib/gridengine SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445
binaries=/usr/lib/gridengine
templates=/usr/share/gridengine
spool=$LAB_DIR/spool
[[ $PATH == "$binaries":* ]] || PATH=$binaries:$PATH

amend() { # KEY=VALUE...: rewrite "key value" lines from standard input
    local setting edits=()
    for setting; do edits+=(-e "s|^${setting%%=*}[[:space:]].*|${setting%%=*} ${setting#*=}|"); done
    sed "${edits[@]}"
}

shorten_timers() { # KEY=VALUE...
    if [[ ${LAB_STOCK_TIMERS:-} == 1 ]]; then cat; else amend "$@"; fi
}

with_file() { # CMD...: pass standard input as a file, the only way these commands take it
    local file
    file=$(mktemp -p "$LAB_DIR/run")
    cat >"$file"
    "$@" "$file"
    rm "$file"
}

mount_scheduler() {
    mkdir -p "$LAB_DIR/cell/common" "$spool"/{db,qmaster/job_scripts,execd}
    mount --bind "$LAB_DIR/cell" $SGE_ROOT/$SGE_CELL
}

configure_scheduler() {
    local name
    create_cell
    start_master
    qconf -as head
    qconf -ssconf | shorten_timers schedule_interval=0:0:1 flush_submit_sec=1 flush_finish_sec=1 |
        with_file qconf -Msconf
    printf 'group_name @allhosts\nhostlist NONE\n' | with_file qconf -Ahgrp
    for name in make smp mpi; do qconf -Ap $templates/util/resources/pe/$name; done
    qconf -sq | amend qname=all.q hostlist=@allhosts | with_file qconf -Aq
}

# What the package's init_cluster does, with the spool in the lab's directory and no mail.
create_cell() {
    local common=$SGE_ROOT/$SGE_CELL/common
    echo head >$common/act_qmaster
    amend spooling_params="$spool/db" qmaster_spool_dir="$spool/qmaster" \
        <$templates/default-bootstrap >$common/bootstrap
    write_shepherd
    write_load_sensor
    spoolinit berkeleydb libspoolb "$spool/db" init
    amend execd_spool_dir="$spool/execd" mailer=/bin/true shepherd_cmd="$LAB_DIR/etc/shepherd" \
        load_sensor="$LAB_DIR/etc/load-sensor" <$templates/default-configuration |
        shorten_timers load_report_time=00:00:02 max_unheard=00:00:20 \
            reporting_params='accounting=true reporting=false flush_time=00:00:15 accounting_flush_time=00:00:00 joblog=false sharelog=00:00:00' |
        with_file spooldefaults configuration
    spooldefaults complexes $templates/util/resources/centry
    spooldefaults usersets $templates/util/resources/usersets
    spooldefaults managers sgeadmin
    chown -R sgeadmin: "$spool" $common
}

# On a black hole, a job's command is swapped for one that fails; the queue's state stays normal.
write_shepherd() {
    install -m 755 /dev/stdin "$LAB_DIR/etc/shepherd" <<EOF
#!/bin/bash
if [[ -e "$LAB_DIR/nodes/\$(</proc/sys/kernel/hostname)/black-hole" ]]; then
    sed -i 's|^starter_method=.*|starter_method=/bin/false|' config
fi
# execd passes -bg only to its own shepherd. Without it the trace goes to the job, and qrsh fails.
exec $binaries/sge_shepherd -bg
EOF
}

# execd takes a node's size from the files that the lab mounts, but its load from the kernel.
write_load_sensor() {
    install -m 755 /dev/stdin "$LAB_DIR/etc/load-sensor" <<'EOF'
#!/bin/bash
read -r _ name _ < <(getent hosts "$HOSTNAME")
while read -r request && [[ $request != quit ]]; do
    read -r load _ </proc/loadavg
    printf '%s\n' begin "$name":load_{avg,short,medium,long}:"$load" end
done
EOF
}

start_master() {
    sge_qmaster </dev/null >>"$LAB_DIR/log/lab" 2>&1
    await qmaster qconf -sh
}

master_pid() { cat "$spool/qmaster/qmaster.pid"; }

reconfigure_master() {
    qconf -ssconf | with_file qconf -Msconf
    qconf -sq all.q | with_file qconf -Mq
}

# A fresh disk: a reused name must not find the jobs of its predecessor.
prepare_node() { rm -rf "${spool:?}/execd/$1"; }

join_node() { # NAME SLOTS MIB GPUS COMPLEX_VALUES
    local threads=$((2 - $2 % 2))
    {
        qconf -se "$1" 2>/dev/null ||
            printf '%s\n' "hostname $1" "complex_values slots=$2${5:+,$5}" \
                {load_scaling,user_lists,xuser_lists,projects,xprojects,usage_scaling,report_variables}' NONE' |
            with_file qconf -Ae
        qconf -mattr queue slots "$2" "all.q@$1"
        qconf -aattr hostgroup hostlist "$1" @allhosts
    } >/dev/null
    cd / || exit
    HWLOC_SYNTHETIC="package:1 core:$(($2 / threads)) pu:$threads" enter "$1" sge_execd </dev/null >>"$LAB_DIR/log/lab" 2>&1
    await "$1 to report" reports "$1"
}

reports() { qstat -f -q "*@$1" | awk '/@/ { seen = 1; if ($6 ~ /u/) lost = 1 } END { exit lost || !seen }'; }

scheduler_state() {
    timeout 10 qhost -q || :
    timeout 10 qstat -u '*' || :
    tail -n 30 "$spool/qmaster/messages"
}
