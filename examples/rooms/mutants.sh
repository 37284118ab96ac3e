#!/usr/bin/env bash
# Measures what a suite is worth: records traffic, builds the suite, and runs cargo-mutants with it as the only test.
#
#   examples/rooms/mutants.sh [FLAGS FOR `tower-replay suite`] [-- FLAGS FOR `cargo mutants`]
#
# It needs cargo-mutants. All happens in a copy of the checkout, target/mutants, so that no mutant can stay behind in
# your sources or in your builds. The results are in target/mutants/mutants.out. SEED chooses other traffic.
set -euo pipefail
cd "$(dirname "$0")/../.."

suite_flags=()
while (($#)) && [[ $1 != -- ]]; do suite_flags+=("$1") && shift; done
shift $(($# > 0))

rooms=examples/rooms
copy=target/mutants
mkdir -p $copy
find $copy -mindepth 1 -maxdepth 1 ! -name target -exec rm -r {} +
git ls-files -z -- . ":!$rooms/tests/suite*" | tar -c --null -T - | tar -xm -C $copy
cd $copy
unset "${!OTEL_@}" TOWER_REPLAY CARGO_TARGET_DIR

# Every cargo command covers the whole workspace, so that all share one build of the dependencies.
cargo build --workspace --bin tower-replay --example traffic
TOWER_REPLAY_FILE=traffic.jsonl target/debug/examples/traffic 5000 "${SEED:-1}"
target/debug/tower-replay suite traffic.jsonl --project $rooms --service 'rooms::app("sqlite://unused.db")' "${suite_flags[@]}"

# A suite that fails by itself would seem to catch every mutant.
export CI=true
cargo test --workspace --test suite

# `main` is the only code that no replay runs.
cargo mutants --in-place --package rooms --exclude $rooms/src/main.rs --test-workspace=true --baseline=skip \
    --timeout 120 --cargo-arg=--test=suite "$@"
