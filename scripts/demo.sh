#!/usr/bin/env bash
# Builds, then shows urgent latency alone, shared, and shared under Deft: on the GPU, or else simulated.
# Usage: scripts/demo.sh [--build-dir DIR] [--simulated]      with --build-dir it builds nothing
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

python=${PYTHON:-python3}
command -v "$python" >/dev/null || ensure_packages python3
if [[ ! " $* " =~ \ (--build-dir[\ =]|-h\ |--help\ ) ]]; then
    "$repo_root/scripts/build.sh" -DDEFT_BUILD_TESTS=ON
fi

PYTHONPATH=$repo_root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -m bench.demo "$@"
