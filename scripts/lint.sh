#!/usr/bin/env bash
# Checks the format and lint of all C, C++, shell and Python files, tracked or new.
# Usage: scripts/lint.sh [CMAKE_OPTION...]
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"
cd "$repo_root"

files() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

# From release 22 on, clang-tidy skips system headers, which more than halves its time.
ensure_packages git clang-format-16 clang-tidy-22 shellcheck
ensure_python test bench lint

say "clang-format"
files '*.c' '*.h' '*.cpp' '*.hpp' '*.cu' | xargs -0 clang-format-16 --dry-run --Werror
say "shellcheck"
files '*.sh' .ci/run | xargs -0 shellcheck --external-sources
say "ruff"
"$python" -m ruff check
"$python" -m ruff format --check
say "mypy"
files '*.py' ':!tests/' | xargs -0 "$python" -m mypy

say "clang-tidy"
configure_deft "$@"
files '*.c' '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p "$build_dir" --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
