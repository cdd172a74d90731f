#!/usr/bin/env bash
# Runs the GPU compatibility suite; see --help. With --build-dir it builds nothing. It tests the frameworks
# that python3 (or $PYTHON) has, and installs none.
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

needs_build=true
for argument in "$@"; do
    case $argument in
    --build-dir | --build-dir=* | --list | -h | --help) needs_build=false ;;
    esac
done
if $needs_build; then
    build_deft -DDEFT_BUILD_TESTS=ON
fi

PYTHONPATH=$repo_root:$repo_root/tests/gpu${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-python3}" -m compat "$@"
