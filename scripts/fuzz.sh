#!/usr/bin/env bash
# Installs what is missing, then fuzzes the option, config, profile, table and usage readers, one after another.
# Usage: scripts/fuzz.sh [SECONDS [FUZZER...]]    SECONDS for each, default 10; options, config, profile, table, usage
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"
cd "$repo_root"

usage() {
    sed -n '2,3s/^# //p' scripts/fuzz.sh
}

seconds=${1:-10}
case $seconds in
-h | --help) usage && exit ;;
0* | *[!0-9]*) usage >&2 && exit 2 ;;
esac
fuzzers=("${@:2}")
((${#fuzzers[@]})) || fuzzers=(options config profile table usage)
for fuzzer in "${fuzzers[@]}"; do
    [[ -f tests/fuzz/fuzz_$fuzzer.cpp ]] || { usage >&2 && exit 2; }
done

build_dir+=-fuzz
ensure_packages clang-22 libclang-rt-22-dev llvm-22
configure_deft -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=None -DDEFT_FUZZ=ON
build_targets "${fuzzers[@]/#/fuzz_}"

# seed FUZZER FOLDER: adds the first inputs to a corpus, which grows from run to run.
seed() {
    case $1 in
    options) cp tests/fuzz/seeds/variables "$2" ;;
    config)
        cp tests/fuzz/seeds/* "$2"
        iconv -f UTF-8 -t UTF-16 tests/fuzz/seeds/ceilings >"$2/utf16"
        ;;
    profile) cp tests/data/profile_v1.json "$2" ;;
    usage) cp tests/data/usage_fields.tsv "$2" ;;
    esac
}

for fuzzer in "${fuzzers[@]}"; do
    corpus=$build_dir/corpus/$fuzzer
    log=$build_dir/$fuzzer.log
    mkdir -p "$corpus"
    seed "$fuzzer" "$corpus"
    say "Fuzzing the $fuzzer reader for $seconds s"
    if ! "$build_dir/tests/bin/fuzz_$fuzzer" "$corpus" -max_total_time="$seconds" -max_len=4096 -timeout=60 \
        -entropic_scale_per_exec_time=1 -artifact_prefix="$build_dir/$fuzzer-" 2>"$log"; then
        tail -n 80 "$log" >&2
        die "fuzz_$fuzzer found a fault; to repeat it, give the input named above to $build_dir/tests/bin/fuzz_$fuzzer"
    fi
    awk -v name="$fuzzer" '$2 == "DONE" { print name ": clean after " substr($1, 2) " inputs; " $4 " edges" }' "$log"
done
