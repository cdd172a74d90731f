#!/usr/bin/env bash
# Builds, then runs `deft compare` on stand-ins for a camera and a trainer: on the GPU, or else simulated.
# Usage: scripts/demo.sh [--build-dir DIR] [--simulated] [OPTION_OF_DEFT_COMPARE...]
#        With --build-dir it builds nothing.
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

builds=true simulated=false options=()
while (($# > 0)); do
    case $1 in
    --build-dir) builds=false build_dir=$(realpath -m "${2:?--build-dir needs a folder}") && shift ;;
    --build-dir=*) builds=false build_dir=$(realpath -m "${1#*=}") ;;
    --simulated) simulated=true ;;
    -h | --help) sed -n '2,4s/^# //p' "$0" && exit ;;
    *) options+=("$1") ;;
    esac
    shift
done
if $builds; then
    "$repo_root/scripts/build.sh" -DDEFT_BUILD_TESTS=ON
fi
[[ -x $build_dir/deft && -x $build_dir/tests/bin/cuda_client ]] || die "$build_dir has no build with tests; leave out --build-dir"

# The tests' client runs kernels of a set length, as its input says. tests/apps/README.md explains it.
PATH=$build_dir:$build_dir/tests/bin:$PATH
inputs=$(printf %q "$(realpath --relative-base=. "$repo_root/scripts/demo")")
if $simulated || [[ $(cuda_client <<<'{"command": "init"}' 2>/dev/null) != *uuids* ]]; then
    say "Running on the SIMULATED driver: these are not a GPU's figures"
    scratch=$(mktemp -d /dev/shm/deft-demo-XXXXXX)
    trap 'rm -rf "$scratch"' EXIT
    export LD_LIBRARY_PATH=$build_dir/sim SIMCUDA_DIR=$scratch/sim DEFT_DIR=$scratch/table DEFT_PROFILE_DIR=$scratch/profiles
    unset CUDA_VISIBLE_DEVICES
    label=simulated-
fi

deft compare --duration 30s \
    --urgent "cuda_client < $inputs/camera.jsonl" --name "${label:-}camera" --slo 5ms \
    --background "cuda_client < $inputs/trainer.jsonl" --name "${label:-}trainer" \
    "${options[@]}"
