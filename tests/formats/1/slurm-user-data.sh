#!/bin/bash
# User data for a Slurm node: waits until the node is fit for jobs, then joins as a drained dynamic
# node, which gridtide undrains. The image must have Slurm, its configuration and a running munged,
# and must not start slurmd by itself.
#
#   vars.ready_check    an executable that exits 0 once mounts and users are there (default: none)
#   vars.ready_timeout  seconds after which a node that is still not ready gives up
#   vars.slurm_prefix   the directory that holds Slurm's bin and sbin (default: /usr)
#   vars.slurm_conf     slurm.conf, where it is not in its usual place
#   vars.rejoin_every   seconds between two checks that Slurm still knows the node
#   vars.weight         added to the node's weight; Slurm fills lighter nodes first, and static ones weigh 1 (default: 1000)
set -u

# The here-document keeps the template valid shell before it is rendered.
# shellcheck source=/dev/null
source /dev/stdin <<'END_OF_TEMPLATE_VALUES'
INSTALLATION={{ installation | quote }}
SIZE={{ ("CPUs=" ~ slots ~ " RealMemory=" ~ resources.RealMemory | default(memory_mib) ~ " TmpDisk=" ~ resources.TmpDisk | default(0)) | quote }}
WEIGHT={{ vars.weight | default(1000) | int + gpus * 1000000 + slots * 8 + memory_mib // 1024 }}
GRES={{ resources.Gres | default("gpu:" ~ gpus if gpus else "") | split | join(",") | quote }}
FEATURES={{ ("gridtide-" ~ pool ~ " " ~ instance_type ~ " " ~ resources.Features | default("")) | split | join(",") | quote }}
READY_CHECK={{ vars.ready_check | default("true") | quote }}
READY_TIMEOUT={{ vars.ready_timeout | default("600") | quote }}
REJOIN_EVERY={{ vars.rejoin_every | default("30") | quote }}
PREFIX={{ vars.slurm_prefix | default("/usr") | quote }}
{% if vars.slurm_conf is defined %}export SLURM_CONF={{ vars.slurm_conf | quote }}{% endif %}
END_OF_TEMPLATE_VALUES

say() { echo "gridtide: $*"; }

# cloud-init runs user data once, and a node that reboots must come back.
[[ $0 != /var/lib/cloud/instance*/* ]] || install -D "$0" /var/lib/cloud/scripts/per-boot/gridtide

# gridtide knows the node by this feature, so it is never taken for a static one or for an earlier
# instance with the same name.
read -r instance </run/cloud-init/.instance-id || exit
mark=gridtide.1.$INSTALLATION.$instance
name=${HOSTNAME%%.*}
slurmd=

is_ready() { timeout -k 5 60 "$READY_CHECK" && timeout -k 5 60 "$PREFIX/bin/scontrol" ping >/dev/null; }

wait_until_ready() {
    until is_ready; do
        ((SECONDS < READY_TIMEOUT)) || return 1
        say "not ready after $SECONDS s"
        sleep 2
    done
}

slurmd_runs() { [[ $slurmd ]] && kill -0 "$slurmd" 2>/dev/null; }

# Jobs outlive a restart of slurmd.
stop_slurmd() { ! slurmd_runs || { kill "$slurmd" && wait "$slurmd"; }; }

restart_slurmd() {
    stop_slurmd
    say "starting slurmd"
    # Slurm fills the lightest nodes first, which leaves big nodes and GPUs to the jobs that need them.
    local settings="$SIZE ${GRES:+Gres=$GRES} Weight=$WEIGHT Features=$FEATURES,$mark State=DRAIN"
    "$PREFIX/sbin/slurmd" -D -Z --conf "$settings" >/dev/null &
    slurmd=$!
}

# slurmd registers only as it starts, and a slurmctld that is killed forgets its last few seconds.
stay_joined() {
    while :; do
        case $("$PREFIX/bin/scontrol" --all --oneliner show node "$name" 2>&1) in
            NodeName=*"$mark"*) slurmd_runs || restart_slurmd ;;
            NodeName=*)
                stop_slurmd # or it would take jobs as that node
                say "Slurm still has an earlier node called $name; waiting for it to be removed"
                sleep 2
                continue ;;
            *"not found"* | "No nodes"*) restart_slurmd ;;
        esac
        sleep "$REJOIN_EVERY"
    done
}

say "$name ($instance, $FEATURES) is booting"
if ! wait_until_ready; then
    say "not ready within $READY_TIMEOUT s; this node will not join"
    exit 1
fi

# In a process group of its own, so that the boot finishes and the daemon outlives it.
set -m
stay_joined </dev/null &
disown
