# shellcheck shell=bash
# Debian's Slurm at its packaged configuration path: one partition, batch, for dynamic nodes.

unset SLURM_CONF
slurm=$LAB_DIR/slurm

mount_scheduler() {
    mkdir -p "$slurm"/{etc,spool,dev,munge}
    install -d -o slurm "$slurm/state"
    mount --bind "$slurm/etc" /etc/slurm
    [[ ${LAB_NEW_SLURM:-} != 1 ]] || mount_new_slurm
}

mount_new_slurm() {
    local root=${cache:?}/new-slurm plugins
    [[ -d $root ]] || die "the newer Slurm is not installed: run tests/lab/install"
    mount -t overlay overlay -o "lowerdir=$root/usr:/usr" /usr
    # Slurm would try to load the older release's plugins too.
    plugins=$(echo /usr/lib/*/slurm-wlm)
    mount --bind "$root$plugins" "$plugins"
    # The nodes have no cgroups of their own.
    echo CgroupPlugin=disabled >/etc/slurm/cgroup.conf
}

configure_scheduler() {
    local gpu
    for gpu in {0..7}; do mknod -m 666 "$slurm/dev/gpu$gpu" c 1 3; done
    write_slurm_conf
    # For TaskProlog: on a black hole every task fails, and the node's state stays normal.
    install -m 755 /dev/stdin /etc/slurm/task-prolog <<EOF
#!/bin/sh
[ ! -e "$LAB_DIR/nodes/\$(hostname)/black-hole" ]
EOF
    # For RebootProgram.
    install -m 755 /dev/stdin /etc/slurm/reboot <<EOF
#!/bin/sh
hostname >"$LAB_DIR/run/reboots"
EOF
    head -c 128 /dev/urandom | install -m 600 /dev/stdin "$slurm/munge/key"
    munged --key-file="$slurm/munge/key" --socket="$slurm/munge/socket" --pid-file="$slurm/munge/pid" \
        --seed-file="$slurm/munge/seed" --log-file="$slurm/munge/log"
    start_master
}

# docs/testing.md lists every difference from the package's sample.
write_slurm_conf() {
    zcat /usr/share/doc/slurmctld/examples/slurm.conf.simple.gz |
        sed '/^#/d; /^NodeName=/d; s/^PartitionName=debug/PartitionName=batch/' >/etc/slurm/slurm.conf
    # The lab's names, and paths of its own, because its hosts share one file system.
    amend_slurm_conf "ClusterName=lab
SlurmctldHost=head(${head_address:?})
AuthInfo=socket=$slurm/munge/socket
StateSaveLocation=$slurm/state
SlurmctldPidFile=$slurm/state/slurmctld.pid
SlurmctldLogFile=$slurm/state/slurmctld.log
SlurmdSpoolDir=$slurm/spool/%n
SlurmdPidFile=$slurm/spool/%n.pid
SlurmdLogFile=$LAB_DIR/log/slurmd.%n
JobCompLoc=$slurm/state/jobcomp.txt"
    # What docs/slurm.md asks for.
    amend_slurm_conf $'MaxNodeCount=1000\nSlurmdParameters=config_overrides\nGresTypes=gpu'
    [[ ${LAB_NEW_SLURM:-} == 1 ]] || amend_slurm_conf TreeWidth=65533
    [[ ${LAB_STOCK_TIMERS:-} == 1 ]] ||
        amend_slurm_conf $'SchedulerParameters=sched_interval=1,bf_interval=2,batch_sched_delay=0\nSlurmdTimeout=30'
    amend_slurm_conf "${LAB_SLURM_CONF:-}"
}

# Each line goes to the end in place of the one with its key, or of the partition, node or set of its name.
amend_slurm_conf() { # LINES
    local text
    text=$(awk '
        function key() { return tolower($1 ~ /^(PartitionName|NodeName|NodeSet)=/ ? $1 : substr($1, 1, index($1, "="))) }
        NF { last[key()] = NR; keys[NR] = key(); if ($0 !~ /^ *[A-Za-z]+=$/) lines[NR] = $0 }
        END { for (n = 1; n <= NR; n++) if (n in lines && last[keys[n]] == n) print lines[n] }
    ' /etc/slurm/slurm.conf - <<<"$1")
    # Whole or not at all, because every command of Slurm reads it.
    install -m 644 /dev/stdin /etc/slurm/slurm.conf.new <<<"$text"
    mv /etc/slurm/slurm.conf{.new,}
}

start_master() {
    slurmctld </dev/null >>"$LAB_DIR/log/lab" 2>&1
    await slurmctld scontrol ping
}

reconfigure_master() { scontrol reconfigure; }

master_pid() { cat "$slurm/state/slurmctld.pid"; }

prepare_node() { # NAME GPUS [USER_DATA]
    rm -rf "${slurm:?}/spool/$1"
    if (($2)) && ! grep -qs "^NodeName=$1 " /etc/slurm/gres.conf; then
        # An image names the model of its GPUs, and here only the user data tells it.
        local model
        model=$(sed -n "s/^GRES=.\\?gpu:\\([a-z][a-z0-9]*\\):.*/Type=\\1 /p" "${3:-/dev/null}")
        echo "NodeName=$1 Name=gpu ${model}File=$slurm/dev/gpu[0-$(($2 - 1))]" >>/etc/slurm/gres.conf
    fi
}

join_node() { # NAME SLOTS MIB GPUS NODE_SETTINGS
    local settings="CPUs=$2 RealMemory=$3 $5"
    (($4 == 0)) || settings+=" Gres=gpu:$4"
    cd / || exit
    enter "$1" slurmd -Z --conf "$settings" </dev/null >>"$LAB_DIR/log/lab" 2>&1
    await "$1 to report" reports "$1"
}

reports() { [[ $(sinfo -h -N -n "$1" -o %T) =~ ^(idle|mixed|allocated) ]]; }

scheduler_state() {
    timeout 10 sinfo -a -N -l || :
    timeout 10 squeue -a -l || :
    tail -n 30 "$slurm/state/slurmctld.log"
}

# slurmdbd on MariaDB. Its limits are enforced once slurmctld has been restarted.
add_database() {
    local data=$slurm/database
    local options=(--no-defaults --datadir="$data" --user=root
        --innodb-log-file-size=4M --innodb-flush-method=nosync --innodb-use-native-aio=0)
    mariadb-install-db "${options[@]}" --skip-test-db --skip-name-resolve >>"$LAB_DIR/log/lab"
    detach mariadbd "${options[@]}" --socket="$data/socket" --bind-address=127.0.0.1 --skip-grant-tables
    await MariaDB test -S "$data/socket"
    install -m 600 -o slurm /dev/stdin /etc/slurm/slurmdbd.conf <<EOF
DbdHost=localhost
SlurmUser=slurm
AuthInfo=socket=$slurm/munge/socket
PidFile=$slurm/state/slurmdbd.pid
LogFile=$slurm/state/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageLoc=slurm
EOF
    amend_slurm_conf "AccountingStorageType=accounting_storage/slurmdbd
AccountingStoragePass=$slurm/munge/socket
AccountingStorageEnforce=limits"
    rm "$slurm/state/clustername" # from 24.11 it holds an id, which must be the database's
    slurmdbd
    await slurmdbd sacctmgr show qos
    sacctmgr -i add cluster lab >>"$LAB_DIR/log/lab"
}
