# shellcheck shell=bash
# The servers that tests and benchmarks use, on loopback. They stop when the script ends. Follows setup.sh.

# In the kernel's list, a port is hexadecimal and the state 0A is LISTEN.
is_listening() { grep -qs ":$(printf %04X "$1") 0*:0000 0A " /proc/net/tcp /proc/net/tcp6; }

# The first of some blocks of ports in which no other run has a server.
free_ports() {
  local first port
  for first in $(seq 26100 100 27000); do
    for port in "$first" $((first + 10)) $((first + 20)) $((first + 30)); do
      is_listening "$port" && continue 2
    done
    echo "$first"
    return
  done
  fail "the ports from 26100 to 27000 are taken"
}

# Gives this run its own ports, and a folder that is not in /tmp, which is often memory.
reserve_servers() {
  mkdir -p target/tmp
  servers=$(mktemp -d "$PWD/target/tmp/servers.XXXXXX")
  PEER_PORT=$(free_ports)
  export PEER_PORT PEER_CLUSTER=$servers/cluster PEER_S3=$servers/s3
  trap stop_servers EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
}

stop_servers() {
  tests/peer/peer stop || true
  tests/peer/s3 stop || true
  rm -rf "$servers"
}
