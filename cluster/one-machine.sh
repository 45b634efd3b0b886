#!/usr/bin/env bash
# A real Ray cluster on one Linux machine: a head and WORKERS one-core nodes, each in a network
# namespace with no way out and with a temporary folder of its own. It needs root and iproute2.
#
#   cluster/one-machine.sh WORKERS [COMMAND...]
#
# COMMAND runs in a further namespace, where the head is at 10.77.0.1:6379, and the cluster ends
# with it. With no command, the cluster stays until Ctrl-C. A node that stops is started again.
set -euo pipefail

if [[ ! ${1:-} =~ ^[1-9][0-9]?$ ]]; then
    echo "Usage: $0 WORKERS [COMMAND...], with 1 to 99 workers" >&2
    exit 2
fi
workers=$1
shift
name=${CLUSTER_NAME:-trafficmbrl$$}
head=10.77.0.1:6379
RAY_AUTH_TOKEN=${RAY_AUTH_TOKEN:-$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')}
export RAY_AUTH_TOKEN
scratch=$(mktemp -d /tmp/cXXXX) # short, since Ray keeps sockets under it
namespaces=() keepers=()

take_down() {
    kill "${keepers[@]}" 2>/dev/null || true
    for namespace in "${namespaces[@]}"; do
        ip netns pids "$namespace" | xargs -r kill -KILL 2>/dev/null || true
        ip netns delete "$namespace"
    done
    rm -rf "$scratch"
}
trap take_down EXIT
trap 'exit 130' INT TERM

add_namespace() {
    ip netns add "$name-$1"
    namespaces+=("$name-$1")
    ip -n "$name-$1" link set lo up
}

add_host() { # its name, and the last part of its address
    add_namespace "$1"
    ip -n "$name-switch" link add "$1" type veth peer name eth0 netns "$name-$1"
    ip -n "$name-switch" link set "$1" master switch up
    ip -n "$name-$1" address add "10.77.0.$2/24" dev eth0
    ip -n "$name-$1" link set eth0 up
}

keep_node() { # its host, then its options
    mkdir "$scratch/$1"
    while :; do
        TMPDIR=$scratch/$1 ip netns exec "$name-$1" trafficmbrl node "${@:2}" || sleep 1
    done >>"$scratch/$1.log" 2>&1 &
    keepers+=($!)
}

await_node() {
    for _ in {1..600}; do
        grep -qs "is up" "$scratch/$1.log" && return
        sleep 0.2
    done
    echo "The node $1 didn't start: $(tail -n 1 "$scratch/$1.log")" >&2
    exit 1
}

add_namespace switch
ip -n "$name-switch" link add switch up type bridge
add_host head 1
add_host client 2
keep_node head --head --ip "${head%:*}" --cores 0
await_node head
for ((number = 1; number <= workers; number++)); do
    add_host "worker$number" $((10 + number))
    keep_node "worker$number" --address "$head" --cores 1
done
for ((number = 1; number <= workers; number++)); do
    await_node "worker$number"
done

if (($#)); then
    ip netns exec "$name-client" "$@"
else
    echo "The cluster is up. With its RAY_AUTH_TOKEN, run:"
    echo "  ip netns exec $name-client trafficmbrl train SCENARIO --out RUN --address $head"
    wait
fi
