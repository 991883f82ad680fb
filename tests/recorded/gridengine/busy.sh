#!/bin/bash
# Fills a fresh lab with the cell that busy.txt was recorded from. To record it again, as root:
#   GRIDTIDE_RECORD=1 cargo test --lib -- --ignored record_a_busy_cell
set -euo pipefail

load() { printf '%s\n' "${@:2}" >file; qconf "$1" file; }
derive() { qconf "$1" "$2" | sed "$4" >file; qconf "$3" file; }
submit() { "$LAB" exec -u "${user:-alice}" qsub -terse -o /dev/null -j y -b y -N "$@" sleep 900; }
await() { until qstat -u '*' -s "$2" | grep -q " $1 "; do sleep 0.2; done; }
start() { submit "$@"; await "$1" r; }
rent() {
    "$LAB" add-node "$1" -r "h_vmem=15564M,excl=true,gridtide_host=1:node:i-$1:general"
    qconf -aattr hostgroup hostlist "$1" @cloud
}

qconf -dattr queue pe_list make all.q
qconf -dp make
load -Mc "$(qconf -sc | grep -v '^h_vmem ')" 'h_vmem h_vmem MEMORY <= YES YES 1G 0' 'lic lic INT <= YES JOB 0 0' \
    'excl excl BOOL EXCL YES YES 0 0' 'site site CSTRING == YES NO NONE 0' 'scratch scratch MEMORY <= YES YES 0 0' \
    'gridtide_host gridtide_host RESTRING == NO NO NONE 0'
qconf -mattr exechost complex_values lic=2,site=North global
qconf -au @alice staff
qconf -au bob guests
qconf -au alice arusers
load -Aprj 'name genome' 'oticket 0' 'fshare 0' 'acl NONE' 'xacl NONE'
load -Ahgrp 'group_name @cloud' 'hostlist NONE'
load -Acal 'calendar_name gridtide_closed' 'year NONE' 'week mon-sun=0-24=off'
load -Acal 'calendar_name never' 'year NONE' 'week 0-12 12-24'
derive -sp mpi -Ap 's/^pe_name.*/pe_name mpi4/; s/.fill_up/4/; s/^slots.*/slots 64/'
derive -sp mpi -Mp 's/^job_is_first_task.*/job_is_first_task FALSE/'
derive -sq all.q -Aq 's/^qname.*/qname night.q/; s/^hostlist.*/hostlist @cloud/; s/^calendar.*/calendar never/
    s/^slots.*/slots 1,[@cloud=2]/; s/^h_rt.*/h_rt 1:00:00/; s/^user_lists.*/user_lists staff/
    s/^complex_values.*/complex_values scratch=10G/'
derive -sq all.q -Aq 's/^qname.*/qname low.q/; s/^hostlist.*/hostlist NONE/; s/^slots.*/slots 4/'
qconf -ssconf | sed 's/^maxujobs.*/maxujobs 50/' >file
qconf -Msconf file
# shellcheck disable=SC2016
load -Arqs '{' 'name share' 'enabled TRUE' 'limit name few users {@guests,!carol} hosts @cloud to slots=3,h_vmem=10g' \
    'limit projects !* hosts {*} to slots=$num_proc*2' '}'

for node in one two sole closed; do rent $node; done
"$LAB" add-node static
qconf -rattr exechost complex_values NONE static
qconf -rattr exechost xuser_lists guests static
qconf -mattr queue slots 4 all.q@static
qconf -aattr queue hostlist static low.q
qconf -mattr queue calendar gridtide_closed all.q@closed night.q@closed
qmod -d all.q@closed

start plain -l h=one,h_vmem=2.5G,lic=1 -hold_jid 999                   # 1
start wide -pe mpi 5 -q all.q@one,all.q@two -masterq all.q@two         # 2
start alone -l h=sole,excl                                             # 3
start paused -q low.q -pe smp 3                                        # 4
qmod -sj 4
await paused s
"$LAB" exec -u alice qrsub -d 3600 -q all.q@static
"$LAB" exec -u alice qrsub -a 203001010000 -d 3600 -q all.q@static

submit ranged -pe 'm*' 5-20 -l h_vmem=12G,h_rt=1:0:0,a='lx-*',site=NORTH -P genome   # 5
submit array -t 1-100:3 -tc 2 -l lic=3                                # 6
qhold 6.1-10:3
submit dependent -hold_jid plain                                       # 7
submit later -a 203001010000                                           # 8
submit booked -ar 1 -pe smp 2 -w n                                     # 9
user=bob submit bound -h -l h=ONE,q='all*' -q '*@@cloud,all.q@two'     # 10
qconf -as two
"$LAB" exec -n two -u alice qsub -sync y -h -b y -N synced true >/dev/null 2>&1 &   # 11
await synced p
while qstat -u '*' | grep -qE ' s?t '; do sleep 0.2; done
