# shellcheck shell=bash
# The servers that tests and benchmarks use, on loopback. They stop when the script ends. Follows setup.sh.

# The first of some blocks of ports in which no other run has a server.
free_ports() {
  local first port
  for first in $(seq 26100 100 27000); do
    for port in "$first" $((first + 10)) $((first + 20)) $((first + 30)); do
      (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null && continue 2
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
