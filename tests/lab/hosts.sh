# shellcheck shell=bash
# Hosts made of network, UTS, mount and PID namespaces, on a bridge with no route out.
# The nodes' PID namespaces nest in the head's, so ending the head's init ends everything.

network=10.77
head_address=$network.0.1

await() { # WHAT CMD...
    local what=$1 deadline=$((SECONDS + 120))
    shift
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "timed out waiting for $what"
        sleep 0.1
    done
}

detach() { setsid -f "$@" </dev/null >>"$LAB_DIR/log/lab" 2>&1; }

on_head() { [[ /etc/hosts -ef $LAB_DIR/etc/hosts ]]; }

born() { # PID: its start time, which tells it from a later process with the same id
    local stat fields
    read -r stat 2>/dev/null <"/proc/$1/stat" || return
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

pid_of() { # HOST: its init, if it runs
    local pid birth
    read -r pid birth 2>/dev/null <"$LAB_DIR/run/$1" && [[ $(born "$pid") == "$birth" ]] && echo "$pid"
}

is_off() { ! pid_of "$1" >/dev/null; }

enter() { # HOST CMD...
    local pid
    pid=$(pid_of "$1") || die "$1 is not running"
    shift
    nsenter -t "$pid" -n -u -m -p --wdns="$PWD" "$@"
}

power_on() {
    detach unshare --net --uts --mount --pid --fork "${self:?}" _init "$1"
    await "$1 to boot" pid_of "$1"
}

halt() {
    local pid
    if pid=$(pid_of "$1"); then
        kill -KILL "$pid"
        await "$1 to end" is_off "$1"
    fi
    rm -f "$LAB_DIR/run/$1"
}

init() { # HOST: process 1, which holds the namespaces open and reaps orphans
    local stat
    read -ra stat </proc/self/stat # /proc is still the parent's, so this is our id as it sees it
    mount -t proc proc /proc
    hostname "$1"
    ip link set lo up
    if [[ $1 == head ]]; then init_head; else init_node "$1"; fi
    echo "${stat[0]} ${stat[21]}" >"$LAB_DIR/run/$1"
    sleep "${LAB_LIFETIME:-14400}" &
    wait
    exit
}

init_head() {
    local file
    for file in hosts passwd group nsswitch.conf resolv.conf; do
        mount --bind "$LAB_DIR/etc/$file" "/etc/$file"
    done
    ip -batch - <<EOF
link add vpc address $(mac_of $head_address) type bridge
addr add $head_address/16 dev vpc
link set vpc up
EOF
}

init_node() {
    local node=$LAB_DIR/nodes/$1
    mount --bind "$LAB_DIR/etc/node-hosts" /etc/hosts
    mount --bind "$LAB_DIR/etc/node-nsswitch.conf" /etc/nsswitch.conf
    # Daemons and user data alike see the node's size and load instead of this machine's.
    mount --bind "$node/meminfo" /proc/meminfo
    mount --bind "$node/loadavg" /proc/loadavg
    mount --bind "$node/cpus" /sys/devices/system/cpu/online
    # /tmp is local to a node, but the lab's directory, which may lie below it, is shared.
    cd "$LAB_DIR" || exit
    mount -t tmpfs tmpfs /tmp
    mkdir -p "$LAB_DIR"
    mount --no-canonicalize --bind . "$LAB_DIR"
}

boot_head() {
    local etc=$LAB_DIR/etc user id=42000
    printf '127.0.0.1 localhost\n%s head\n' $head_address | tee "$etc/hosts" >"$etc/node-hosts"
    printf '%s: files\n' passwd group services protocols | tee "$etc/nsswitch.conf" >"$etc/node-nsswitch.conf"
    echo 'hosts: files dns' >>"$etc/nsswitch.conf"
    echo 'hosts: files' >>"$etc/node-nsswitch.conf"
    printf 'nameserver 127.0.0.1\nsearch ec2.internal\n' >"$etc/resolv.conf"
    cp /etc/passwd /etc/group "$etc"
    for user in alice bob; do
        id=$((id + 1))
        sed -i "/^$user:/d" "$etc/passwd" "$etc/group"
        echo "$user:x:$id:$id::$LAB_DIR/home/$user:/bin/sh" >>"$etc/passwd"
        echo "$user:x:$id:" >>"$etc/group"
        install -d -o $id -g $id "$LAB_DIR/home/$user"
    done
    power_on head
}

boot_node() { # NAME-OR-FQDN ADDRESS CPUS MIB
    local name=${1%%.*} pid
    local node=$LAB_DIR/nodes/$name
    is_off "$name" || die "$name is already running"
    rm -rf "$node"
    mkdir "$node"
    echo "0-$(($3 - 1))" >"$node/cpus"
    printf '%s: %d kB\n' MemTotal $(($4 * 1024)) MemFree $(($4 * 1024)) MemAvailable $(($4 * 1024)) \
        Buffers 0 Cached 0 SwapTotal 0 SwapFree 0 >"$node/meminfo"
    set_load "$name" 0.00
    echo "$2 $1 $name" >>"$LAB_DIR/etc/node-hosts"
    power_on "$name"
    pid=$(pid_of "$name")
    ip -batch - <<EOF
link add node$pid type veth peer name eth0 address $(mac_of "$2") netns $pid
link set node$pid master vpc up
EOF
    nsenter -t "$pid" -n ip -batch - <<EOF
addr add $2/16 dev eth0
link set eth0 up
EOF
}

# Derived from the address, so that a reused address meets no stale ARP entry.
mac_of() {
    local bytes
    IFS=. read -ra bytes <<<"$1"
    printf '02:00:%02x:%02x:%02x:%02x' "${bytes[@]}"
}

static_address() { # NAME: its address, entered in the head's hosts file when it is new
    local list=$LAB_DIR/etc/static-hosts address
    {
        flock 9
        touch "$list"
        address=$(awk -v name="$1" '$2 == name { print $1 }' "$list")
        if [[ -z $address ]]; then
            address=$network.0.$(($(wc -l <"$list") + 10))
            echo "$address $1" | tee -a /etc/hosts >>"$list"
        fi
    } 9>"$list.lock"
    echo "$address"
}

set_load() { echo "$2 $2 $2 1/1 1" >"$LAB_DIR/nodes/$1/loadavg"; }
