#!/usr/bin/env bash
# Runs an unchanged image under Deft. What follows the priority goes to `docker run`.
# Usage: examples/docker/run.sh PRIORITY [DOCKER_OPTION...] IMAGE [COMMAND...]
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 PRIORITY [DOCKER_OPTION...] IMAGE [COMMAND...]" >&2
    exit 2
fi

here=$(dirname "$(realpath "$0")")

# The library is named in /etc/ld.so.preload, since LD_PRELOAD would replace the image's own.
# Unlike -v, --mount refuses a missing source, in place of making a folder that only root can write.
exec docker run --rm --gpus all \
    --mount "type=bind,source=${LIBDEFT:-/usr/local/lib/libdeft.so},target=/opt/deft/libdeft.so,readonly" \
    --mount "type=bind,source=$here/ld.so.preload,target=/etc/ld.so.preload,readonly" \
    --mount type=bind,source=/run/deft,target=/run/deft \
    --env "DEFT_PRIORITY=$1" \
    "${@:2}"
