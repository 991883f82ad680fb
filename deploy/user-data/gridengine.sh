#!/bin/bash
# User data for a Grid Engine node: waits until the node is fit for jobs, then starts its execution
# daemon. gridtide renders this template and registers the host. The image must have Grid Engine
# installed, and must not start sge_execd by itself.
#
#   vars.ready_check    an executable that exits 0 once mounts and users are there (default: none)
#   vars.ready_timeout  seconds after which a node that is still not ready gives up
#   vars.sge_root, vars.sge_cell, vars.qmaster_port, vars.execd_port, vars.execd
#                       where Grid Engine is; the defaults are Debian's
set -u

# The here-document keeps the template valid shell before it is rendered.
# shellcheck source=/dev/null
source /dev/stdin <<'END_OF_TEMPLATE_VALUES'
NODE={{ (cluster ~ "/" ~ pool ~ ", " ~ instance_type ~ ", " ~ slots ~ " slots") | quote }}
READY_CHECK={{ vars.ready_check | default("true") | quote }}
READY_TIMEOUT={{ vars.ready_timeout | default("600") | quote }}
EXECD={{ vars.execd | default("/usr/lib/gridengine/sge_execd") | quote }}
export SGE_ROOT={{ vars.sge_root | default("/var/lib/gridengine") | quote }}
export SGE_CELL={{ vars.sge_cell | default("default") | quote }}
export SGE_QMASTER_PORT={{ vars.qmaster_port | default("6444") | quote }}
export SGE_EXECD_PORT={{ vars.execd_port | default("6445") | quote }}
END_OF_TEMPLATE_VALUES

say() { echo "gridtide: $*"; }

# cloud-init runs user data once, and a node that reboots must come back.
[[ $0 != /var/lib/cloud/instance*/* ]] || install -D "$0" /var/lib/cloud/scripts/per-boot/gridtide

# The cell is often on a share that is still being mounted, and a check of a dead mount can hang.
is_ready() {
    timeout -k 5 60 "$READY_CHECK" &&
        timeout -k 5 60 head -c 0 "$SGE_ROOT/$SGE_CELL/common/act_qmaster"
}

wait_until_ready() {
    until is_ready; do
        ((SECONDS < READY_TIMEOUT)) || return 1
        say "not ready after $SECONDS s"
        sleep 2
    done
}

# An execd whose host is not registered yet gives up after a few seconds. Only in the foreground
# (SGE_ND) does it report that; a clean stop, such as by qconf -ke, ends the loop.
run_execd() {
    until SGE_ND=1 "$EXECD" >/dev/null; do
        say "sge_execd ended with status $?; starting it again"
        sleep 1
    done
}

say "$HOSTNAME ($NODE) is booting"
if ! wait_until_ready; then
    say "not ready within $READY_TIMEOUT s; this node will not join"
    exit 1
fi

say "ready; starting sge_execd"
# In a process group of its own, so that the boot finishes and the daemon outlives it.
set -m
run_execd </dev/null &
disown
