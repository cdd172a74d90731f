#!/usr/bin/env bash
# Runs the benchmark, with `memory` that of lean and parked processes, or with `swapping` that of DEFT_SWAP;
# see --help. With --build-dir it builds nothing, and it installs nothing if python3 (or $PYTHON) has scipy and
# matplotlib. On a GPU that interpreter also needs torch, torchvision and transformers.
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

needs_build=true
for argument in "$@"; do
    case $argument in
    --build-dir | --build-dir=* | plan | report | -h | --help) needs_build=false ;;
    esac
done
if $needs_build; then
    build_deft -DDEFT_BUILD_TESTS=ON
fi

python=${PYTHON:-python3}
has_packages='import sys, importlib.util as u; sys.exit(not all(map(u.find_spec, ["scipy", "matplotlib"])))'
if ! "$python" -c "$has_packages" 2>/dev/null; then
    [[ -z ${PYTHON:-} ]] || die "$PYTHON needs scipy and matplotlib"
    ensure_python bench
fi

module=bench
if [[ ${1:-} == memory || ${1:-} == swapping ]]; then
    module=bench.$1
    shift
fi
PYTHONPATH=$repo_root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -m "$module" "$@"
