#!/usr/bin/env bash
# Checks the models of this folder exhaustively with spin, and shows that the check catches each planted bug.
set -euo pipefail

models=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export models work

# check EXPECTED MODEL DEFINE...: EXPECTED is `holds` or `caught`, or `HOLDS` for a search so long that an
# optimised verifier pays for its compilation.
check() {
    local expected=${1,,} level=0 model=$2.pml
    [[ $1 != HOLDS ]] || level=1
    shift 2
    cd "$(mktemp -d -p "$work")"
    cp "$models/$model" .
    # -E: a process at rest is no error. The models assert what must hold then.
    if spin -a "${@/#/-D}" "$model" >report && cc "-O$level" -w -DSAFETY -DMEMLIM=2000 -o pan pan.c &&
        ./pan -E -n -m10000 -w21 >report && "report_says_$expected"; then
        printf '%-7s %s %s (%s states)\n' "$expected:" "$model" "$*" "$(awk '/states, stored/ { print $1 }' report)"
    else
        cat report
        echo "model check FAILED: expected \"$expected\" of $model $*" >&2
        return 1
    fi
}

report_says_holds() {
    grep -q 'errors: 0$' report && ! grep -qE 'not completed|too small|out of memory' report
}

report_says_caught() {
    grep -q 'assertion violated' report
}

export -f check report_says_holds report_says_caught
xargs --max-lines=1 --max-procs="$(nproc)" bash -euc 'check "$@"' check <<'CHECKS'
HOLDS gates SECOND DEATH
HOLDS gates SETTER DEATH
holds gates SECOND
holds gates SETTER
holds gates REUSE DEATH
caught gates SECOND BUG_PLAIN_STORE
caught gates SECOND BUG_NO_WRITE_COUNT
caught gates BUG_NO_SETTLE_ON_JOIN
caught gates BUG_NO_WAKE
caught gates DEATH BUG_NO_HEARTBEAT

HOLDS demand DEATH
holds demand
caught demand BUG_CLOCK_BEFORE_GATE
caught demand BUG_NEW_START
caught demand BUG_SKIP_BY_OLD_CLOCK
caught demand BUG_SKIP_AFTER_STALL
caught demand DEATH BUG_NO_HEARTBEAT

holds slices WATCHDOGS=2 ROUNDS=2
holds slices WATCHDOGS=2 ROUNDS=2 DEATH
holds slices WATCHDOGS=1 ROUNDS=1 IDLING
holds slices WATCHDOGS=1 ROUNDS=1 IDLING DEATH
holds slices WATCHDOGS=1 ROUNDS=1 FORMING
holds slices WATCHDOGS=0 ROUNDS=0 FORMING IDLING
caught slices WATCHDOGS=2 ROUNDS=2 BUG_NO_HAND_OVER
caught slices WATCHDOGS=2 ROUNDS=2 BUG_NO_DOORBELL
caught slices WATCHDOGS=2 ROUNDS=2 DEATH BUG_DEAD_KEEPS_SLICE
caught slices WATCHDOGS=1 ROUNDS=1 IDLING BUG_SKIP_WHEN_OUTRANKED
caught slices WATCHDOGS=1 ROUNDS=1 FORMING BUG_NO_FOLLOW_UP_ON_LOST_SLICE
caught slices WATCHDOGS=0 ROUNDS=0 FORMING IDLING BUG_NO_FOLLOW_UP_ON_OUTRANKING
CHECKS
