#!/usr/bin/env bash
# Installs what is missing, and tests the Helm chart on a control plane of its own. Needs root, but no GPU or cluster.
# Usage: scripts/kubernetes.sh [--if-present | --fetch] [PYTEST_OPTION...]
#        --if-present skips the tests unless their programs have been fetched before, and --fetch only fetches those.
#        A build that BUILD_DIR names is used as it is.
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"
# shellcheck source=scripts/lib/fetch.sh
source "$(dirname "$0")/lib/fetch.sh"

programs=(kubernetes-server=1.34 kubernetes-client=1.34 etcd kubernetes-helm=4 prometheus)

case ${1:-} in
-h | --help) sed -n '2,5s/^# //p' "$0" && exit ;;
--fetch)
    fetch_once "$deps_dir/kubernetes" from_conda "${programs[@]}"
    exit
    ;;
--if-present)
    shift
    if ((EUID != 0)) || ! is_fetched "$deps_dir/kubernetes" "${programs[@]}"; then
        say "Skipping the tests of the Helm chart, which need root, kube-apiserver, etcd, Helm and Prometheus." \
            "sudo scripts/kubernetes.sh fetches those and runs them."
        exit
    fi
    ;;
esac
((EUID == 0)) || die "the tests make namespaces and run as several users; run this with sudo"

cd "$repo_root"
ensure_packages bubblewrap iproute2 openssl
fetch_once "$deps_dir/kubernetes" from_conda "${programs[@]}"
ensure_python test kubernetes
if [[ -z ${BUILD_DIR:-} || ! -x $build_dir/tests/bin/cuda_client ]]; then
    build_deft -DDEFT_BUILD_TESTS=ON
fi

say "The Helm chart, on a real control plane"
TEST_BUILD_DIR=$build_dir "$python" -m pytest tests/kubernetes "$@"
