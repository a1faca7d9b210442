#!/usr/bin/env bash
# The processor time of optimised builds from cold: the README's first command, a user's program, and the library with no
# default features. CHECKOUT is another copy of the project to measure, such as that of a release.
set -euo pipefail
program=$(realpath "$(dirname "$0")/spring.rs")
cd "${1:-$(dirname "$0")/../..}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cargo fetch --quiet

timed() {
    local TIMEFORMAT="$1: %U s, and %S s in the system"
    shift
    time "$@"
}
timed 'the example neptune' cargo build --quiet --release --example neptune --target-dir "$work/all"
timed "a user's program" rustc --edition 2024 -C opt-level=3 -L "$work/all/release/deps" "$program" -o "$work/spring" \
    --extern "covector=$(echo "$work"/all/release/deps/libcovector-*.rlib)"
timed 'no default features' cargo build --quiet --release --lib --no-default-features --target-dir "$work/bare"
