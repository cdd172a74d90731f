#!/usr/bin/env bash
# Installs what is missing (Debian 12+, Ubuntu 22.04+), then builds build/libdeft.so and build/deft.
# Usage: scripts/build.sh [CMAKE_OPTION...]      for example -DDEFT_BUILD_TESTS=OFF
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    sed -n '2,3s/^# //p' "$0"
    exit
fi

build_deft "$@"
say "Built $build_dir/libdeft.so and $build_dir/deft"
