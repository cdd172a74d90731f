#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
# Usage: scripts/test.sh                Deft itself, on the simulated driver
#        scripts/test.sh --harnesses    the benchmark and the compatibility suite, on the simulated driver
#        scripts/test.sh --browser      the page of deft compare, in Chromium
#        scripts/test.sh --gpu          the end-to-end and PyTorch tests, and the compatibility suite, on the real GPU
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"

test_without_gpu() {
    ensure_packages spin binutils libunwind8 tmux pocl-opencl-icd ocl-icd-libopencl1 clpeak
    ensure_promtool
    ensure_python test opencl
    build_deft -DDEFT_BUILD_TESTS=ON
    say "Unit tests"
    ctest --test-dir "$build_dir" --output-on-failure --no-tests=error
    say "Model check"
    tests/model/check.sh
    say "End-to-end and loader tests, on the simulated driver"
    # A report tells the truth about a simulated GPU that has to wait for a core, which hides the planted cause.
    local timed=(tests/e2e/scheduling tests/e2e/monitoring/test_report.py)
    "$python" -m pytest --numprocesses 3 "${timed[@]/#/--ignore=}" tests/e2e tests/loader
    say "The tests that depend on timing, one at a time"
    "$python" -m pytest "${timed[@]}"
    scripts/kubernetes.sh --if-present
}

test_harnesses() {
    ensure_python test bench
    build_deft -DDEFT_BUILD_TESTS=ON
    say "The harnesses of the benchmark and the compatibility suite, side by side since they mostly wait"
    "$python" -m pytest --numprocesses 3 --maxschedchunk 1 tests/bench tests/compat_runner
}

test_in_browser() {
    ensure_packages chromium
    ensure_python test
    build_deft -DDEFT_BUILD_TESTS=ON
    say "The page of deft compare, in Chromium"
    "$python" -m pytest tests/browser
}

test_on_gpu() {
    # PyTorch is too large, and too tied to the driver, for this script to choose and install.
    local torch_python=${PYTHON:-python3}
    "$torch_python" -c 'import pytest, torch; assert torch.cuda.is_available(), "PyTorch sees no GPU"' ||
        die "--gpu needs a GPU, and PyTorch and pytest in $torch_python; set PYTHON to use another interpreter"
    build_deft -DDEFT_BUILD_TESTS=ON
    say "End-to-end tests, on the GPU"
    "$torch_python" -m pytest tests/e2e --gpu
    say "PyTorch tests, on the GPU"
    "$torch_python" -m pytest tests/gpu
    say "Compatibility suite, on the GPU"
    PYTHON=$torch_python scripts/compat.sh --build-dir "$build_dir"
}

usage() {
    sed -n '2,6s/^# //p' "$0"
}

case "$*" in
"") suite=test_without_gpu ;;
--harnesses) suite=test_harnesses ;;
--browser) suite=test_in_browser ;;
--gpu) suite=test_on_gpu ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac

cd "$repo_root"
export TEST_BUILD_DIR=$build_dir
"$suite"
say "All tests passed"
