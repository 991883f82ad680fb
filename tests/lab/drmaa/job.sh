#!/bin/sh
# job.sh SECONDS: sleeps, then lingers for as long as the user has a file hold-SECONDS.
sleep "$1"
while [ -e "$HOME/hold-$1" ]; do sleep 0.5; done
