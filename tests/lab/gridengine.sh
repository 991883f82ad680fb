# shellcheck shell=bash
# Debian's Grid Engine at its packaged paths and ports: all.q on @allhosts, PEs smp and mpi.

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
    create_cell
    start_master
    qconf -as head
    qconf -ssconf | amend schedule_interval=0:0:1 flush_submit_sec=1 flush_finish_sec=1 \
        job_load_adjustments=NONE schedd_job_info=true | with_file qconf -Msconf
    printf 'group_name @allhosts\nhostlist NONE\n' | with_file qconf -Ahgrp
    add_parallel_environment smp "\$pe_slots" FALSE
    add_parallel_environment mpi "\$fill_up" TRUE
    qconf -sq | amend qname=all.q hostlist=@allhosts 'pe_list=smp mpi' slots=9999 shell=/bin/sh |
        with_file qconf -Aq
}

create_cell() {
    local common=$SGE_ROOT/$SGE_CELL/common
    echo head >$common/act_qmaster
    amend admin_user=none ignore_fqdn=true binary_path=$binaries spooling_params="$spool/db" \
        qmaster_spool_dir="$spool/qmaster" <$templates/default-bootstrap >$common/bootstrap
    write_shepherd
    write_load_sensor
    spoolinit berkeleydb libspoolb "$spool/db" init
    amend execd_spool_dir="$spool/execd" mailer=/bin/true load_report_time=00:00:02 \
        max_unheard=00:00:20 loglevel=log_info login_shells=none min_uid=0 min_gid=0 \
        shepherd_cmd="$LAB_DIR/etc/shepherd" load_sensor="$LAB_DIR/etc/load-sensor" \
        reporting_params='accounting=true reporting=false flush_time=00:00:15 accounting_flush_time=00:00:00' \
        <$templates/default-configuration | with_file spooldefaults configuration
    spooldefaults complexes $templates/util/resources/centry
    spooldefaults usersets $templates/util/resources/usersets
    spooldefaults managers root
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
while read -r request && [[ $request != quit ]]; do
    read -r load _ </proc/loadavg
    printf '%s\n' begin "$HOSTNAME":load_{avg,short,medium,long}:"$load" end
done
EOF
}

add_parallel_environment() { # NAME ALLOCATION_RULE CONTROL_SLAVES
    printf '%s\n' "pe_name $1" 'slots 9999' {,x}'user_lists NONE' {start,stop}'_proc_args NONE' \
        "allocation_rule $2" "control_slaves $3" 'job_is_first_task TRUE' 'urgency_slots min' \
        'accounting_summary FALSE' 'qsort_args NONE' | with_file qconf -Ap
}

start_master() {
    sge_qmaster </dev/null >>"$LAB_DIR/log/lab" 2>&1
    await qmaster qconf -sh
}

master_pid() { cat "$spool/qmaster/qmaster.pid"; }

# A fresh disk: a reused name must not find the jobs of its predecessor.
prepare_node() { rm -rf "${spool:?}/execd/$1"; }

join_node() { # NAME SLOTS MIB GPUS COMPLEX_VALUES
    {
        qconf -se "$1" 2>/dev/null ||
            printf '%s\n' "hostname $1" "complex_values slots=$2${5:+,$5}" \
                {load_scaling,user_lists,xuser_lists,projects,xprojects,usage_scaling,report_variables}' NONE' |
            with_file qconf -Ae
        qconf -aattr hostgroup hostlist "$1" @allhosts
    } >/dev/null
    cd / || exit
    enter "$1" sge_execd </dev/null >>"$LAB_DIR/log/lab" 2>&1
    await "$1 to report" reports "$1"
}

reports() { qstat -f -q "*@$1" | awk '/@/ { seen = 1; if ($6 ~ /u/) lost = 1 } END { exit lost || !seen }'; }

scheduler_state() {
    timeout 10 qhost -q || :
    timeout 10 qstat -u '*' || :
    tail -n 30 "$spool/qmaster/messages"
}
