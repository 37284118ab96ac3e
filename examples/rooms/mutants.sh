#!/usr/bin/env bash
# Measures what a suite is worth: records traffic, builds the suite, and runs cargo-mutants with it as the only test.
#
#   examples/rooms/mutants.sh [FLAGS FOR `tower-replay suite`] [-- FLAGS FOR `cargo mutants`]
#
# It needs cargo-mutants, which changes the files in `src` in place and restores them. Results go to target/mutants.out.
set -euo pipefail
cd "$(dirname "$0")/../.."

suite_flags=()
while (($#)) && [[ $1 != -- ]]; do suite_flags+=("$1") && shift; done
shift $(($# > 0))

rooms=examples/rooms
[[ ! -e $rooms/tests/suite && ! -e $rooms/tests/suite.rs ]] || { echo "remove $rooms/tests/suite* first" >&2 && exit 2; }
traffic=$(mktemp -d)
trap 'rm -rf "$traffic" "$rooms/tests/suite" "$rooms/tests/suite.rs"' EXIT
unset "${!OTEL_@}" TOWER_REPLAY

# Every cargo command covers the whole workspace, so that all share one build of the dependencies.
cargo build --workspace --bin tower-replay --example traffic
programs=${CARGO_TARGET_DIR:-target}/debug
TOWER_REPLAY_FILE=$traffic/runs.jsonl "$programs/examples/traffic" 5000 "${SEED:-1}"
"$programs/tower-replay" suite "$traffic/runs.jsonl" --project "$rooms" --service 'rooms::app("sqlite://unused.db")' "${suite_flags[@]}"

# `main` is the only code that no replay runs.
CI=true cargo mutants --in-place --package rooms --exclude "$rooms/src/main.rs" --test-workspace=true --baseline=skip \
    --timeout 120 --cargo-arg=--test=suite --output "${CARGO_TARGET_DIR:-target}" "$@"
