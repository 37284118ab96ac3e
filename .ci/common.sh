# shellcheck shell=bash
# What the scripts in this folder share.

ci=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${TOWER_REPLAY_CI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tower-replay-ci}
# Where the oldest Rust that the crates support is installed.
# shellcheck disable=SC2034
oldest_rust=$cache/rust-$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ci/../Cargo.toml")

# Prints this many different loopback ports that are free now.
free_ports() {
    python3 -c '
import socket, sys
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(listener.getsockname()[1] for listener in held))' "$1"
}

# Builds a package of the Go module .ci/NAME into $cache/bin/NAME, unless that was built from the same files.
build_server() {
    local name=$1 package=$2 sum
    sum=$(cat "$ci/$name"/* | sha256sum)
    if [[ ! -x $cache/bin/$name || $(cat "$cache/bin/$name.sum" 2>/dev/null) != "$sum" ]]; then
        echo "building $name" >&2
        go -C "$ci/$name" build -buildvcs=false -o "$cache/bin/$name" "$package"
        echo "$sum" >"$cache/bin/$name.sum"
    fi
}
