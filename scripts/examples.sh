#!/usr/bin/env bash
# Installs what is missing, and runs or validates everything in examples/. Needs root, but no GPU, Docker or cluster.
# Usage: scripts/examples.sh [PYTEST_OPTION...]      for example -k slurm
#        A build that BUILD_DIR names is used as it is.
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"
# shellcheck source=scripts/lib/fetch.sh
source "$(dirname "$0")/lib/fetch.sh"

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    sed -n '2,4s/^# //p' "$0"
    exit
fi
((EUID == 0)) || die "the tests make namespaces and run as several users; run this with sudo"

cd "$repo_root"
ensure_packages bubblewrap iproute2 zsh mariadb-server-core libmariadb3 libmunge2 libhwloc15 libnuma1
# Unpacked and not installed, which would enable their services.
fetch_once "$deps_dir/slurm" from_debian \
    munge slurmctld slurmd slurmdbd slurm-client slurm-wlm-basic-plugins slurm-wlm-mysql-plugin
fetch_once "$deps_dir/examples" from_conda \
    python=3.12 'pytorch=2.13=cpu_generic*' 'torchvision=*=cpu*' docker-compose=5
ensure_python test examples
if [[ -z ${BUILD_DIR:-} || ! -x $build_dir/tests/bin/cuda_client ]]; then
    build_deft -DDEFT_BUILD_TESTS=ON
fi

TEST_BUILD_DIR=$build_dir "$python" -m pytest --numprocesses 2 --dist loadfile tests/examples "$@"
say "All examples passed"
