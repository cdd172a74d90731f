#!/usr/bin/env bash
# Installs what is missing, and checks what is shipped. Needs micromamba, an x86-64 machine, and no GPU.
# Usage: tests/packages/check.sh [PART...]      the default is: library packages aarch64
#   library            builds libdeft.so alone, checks it, and runs the loader tests on glibc 2.28
#   packages           makes the three packages, checks their binaries, and installs them
#   aarch64            cross-compiles the library, and runs the loader tests under qemu
#   aarch64-packages   makes the packages for aarch64, and checks their binaries
#   source             installs with pip from a git URL of the last commit, and with cmake --install
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/../../scripts/lib/setup.sh"
# shellcheck source=scripts/lib/toolchain.sh
source "$repo_root/scripts/lib/toolchain.sh"
cd "$repo_root"

# with_old_glibc COMMAND...: tells the tests how to start the programs of the toolchain in use.
with_old_glibc() {
    TEST_ARCH=$arch TEST_LAUNCHER=$(printf '%s\n' "${launcher[@]}") TEST_SYSTEM_LIBRARIES=$system_libraries "$@"
}

run_loader_tests() {
    build_portable deft_preload deft_unoptimised loader_programs
    # The developer's `deft` reads the table for them, which saves building one.
    local mixed=$portable_build_dir/loader-tests
    mkdir -p "$mixed"
    ln -sfn -t "$mixed" "$portable_build_dir"/{libdeft.so,sim,tests} "$build_dir/deft"
    say "Loader tests for $arch, on glibc $oldest_glibc"
    TEST_BUILD_DIR=$mixed with_old_glibc "$python" -m pytest --quiet --numprocesses 2 tests/loader
}

check_library() {
    use_toolchain x86_64
    run_loader_tests
}

check_packages() {
    use_toolchain x86_64
    scripts/package.sh x86_64
    say "The packages, installed outside the checkout"
    with_old_glibc "$python" -m pytest --quiet tests/packages -k 'not from_source'
}

check_aarch64() {
    use_toolchain aarch64
    run_loader_tests
}

check_aarch64_packages() {
    use_toolchain aarch64
    scripts/package.sh aarch64
    with_old_glibc "$python" -m pytest --quiet tests/packages/test_binaries.py
}

check_source() {
    "$python" -m pytest --quiet tests/packages -k from_source
}

(($# > 0)) || set -- library packages aarch64
for part in "$@"; do
    if ! declare -F "check_${part//-/_}" >/dev/null; then
        sed -n '2,8s/^# //p' "$0"
        [[ $part == -h || $part == --help ]] && exit || exit 2
    fi
done

ensure_packages binutils git mandoc zsh fish systemd
ensure_python test
configure_deft -DDEFT_BUILD_TESTS=ON
cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target deft_manual deft_preload deft_report_preload cuda_client simnvml simsmi >&2
export TEST_BUILD_DIR=$build_dir
for part in "$@"; do
    "check_${part//-/_}"
done
say "All checks of the packages passed"
