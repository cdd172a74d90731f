#!/usr/bin/env bash
# Runs two TensorRT engines on one GPU, the first as urgent. Untested: it has never met a real TensorRT.
# Usage: examples/tensorrt.sh URGENT.plan BACKGROUND.plan
set -euo pipefail

if (($# != 2)); then
    echo "usage: $0 URGENT.plan BACKGROUND.plan" >&2
    exit 2
fi
deft=${BUILD_DIR:-$(dirname "$0")/../build}/deft

"$deft" run --priority low -- trtexec --loadEngine="$2" --useCudaGraph --duration=3600 >/dev/null &
trap 'kill %1' EXIT
# A pause of 10 ms between requests leaves the background something to use.
"$deft" run --priority high -- trtexec --loadEngine="$1" --useCudaGraph --idleTime=10 --duration=30
