#!/usr/bin/env bash
# Model-checks gates.pml exhaustively with spin, then shows that the check catches each planted bug.
set -euo pipefail

model=$(dirname "$(readlink -f "$0")")/gates.pml
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# search DEFINE...: leaves the verifier's report in ./report.
search() {
    cp "$model" gates.pml
    spin -a "${@/#/-D}" gates.pml >report || fail "$*"
    cc -O1 -w -DSAFETY -DCOLLAPSE -DMEMLIM=4000 -o pan pan.c
    # -E: a process at rest is no error. The model asserts what must hold then.
    ./pan -E -n -m100000 -w24 >report
}

fail() {
    cat report
    echo "model check FAILED: $1" >&2
    exit 1
}

holds() {
    search "$@"
    if ! grep -q 'errors: 0$' report || grep -qE 'not completed|too small|out of memory' report; then
        fail "$*"
    fi
    echo "holds:  $* ($(awk '/states, stored/ { print $1 }' report) states)"
}

is_caught() {
    search "$@"
    grep -q 'assertion violated' report || fail "the check missed the planted bug: $*"
    echo "caught: $*"
}

holds SECOND
holds SETTER
holds SECOND DEATH
holds SETTER DEATH
holds REUSE DEATH

is_caught SECOND BUG_PLAIN_STORE
is_caught SECOND BUG_NO_WRITE_COUNT
is_caught BUG_NO_SETTLE_ON_JOIN
is_caught BUG_NO_WAKE
is_caught DEATH BUG_NO_HEARTBEAT
