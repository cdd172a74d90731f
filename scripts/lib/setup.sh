# Set-up shared by the scripts. Source it, then call what you need; each step does nothing once it is done.
#
#   BUILD_DIR   where to build (default: build/)
#   PYTHON      an interpreter that already has the packages, in place of .deps/venv
# shellcheck shell=bash

repo_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
deps_dir=$repo_root/.deps
build_dir=$(realpath -m "${BUILD_DIR:-$repo_root/build}")

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# ensure_packages PACKAGE...: installs the Debian packages that are missing.
ensure_packages() {
    if ! command -v apt-get >/dev/null; then
        say "This system has no apt; assuming it has the equivalents of: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    if ((${#missing[@]} == 0)); then
        return
    fi
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    # One unreachable third-party source fails the update, though the lists that matter are fresh.
    "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying with the lists at hand"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Debian 12 and Ubuntu 22.04 ship Catch2 as "catch2"; later releases keep the library in a -dev package.
catch2_package() {
    if apt-cache show libcatch2-dev >/dev/null 2>&1; then
        echo libcatch2-dev
    else
        echo catch2
    fi
}

ensure_venv() {
    if "$deps_dir/venv/bin/python" -m pip --version >/dev/null 2>&1; then
        return
    fi
    python3 -c 'import ensurepip' 2>/dev/null || ensure_packages python3 python3-venv ca-certificates
    say "Creating $deps_dir/venv"
    python3 -m venv --clear "$deps_dir/venv"
}

pip_install() {
    ensure_venv
    "$deps_dir/venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
}

# ensure_python GROUP...: sets $python to an interpreter that has scripts/requirements/GROUP.txt.
# shellcheck disable=SC2034  # The caller reads $python.
ensure_python() {
    python=${PYTHON:-$deps_dir/venv/bin/python}
    if [[ -n ${PYTHON:-} ]]; then
        return
    fi
    ensure_venv
    local group wanted installed
    for group in "$@"; do
        wanted=$repo_root/scripts/requirements/$group.txt
        installed=$deps_dir/venv/installed-$group.txt
        if ! cmp -s "$wanted" "$installed"; then
            say "Installing the Python packages for $group into $deps_dir/venv"
            pip_install --requirement "$wanted"
            cp "$wanted" "$installed"
        fi
    done
}

ensure_cuda_headers() {
    if cmake "$@" -P "$repo_root/cmake/CudaHeaders.cmake" >/dev/null 2>&1; then
        return
    fi
    say "CUDA 13.5's cuda.h or nvml.h is missing; downloading NVIDIA's wheels into $deps_dir/cuda"
    pip_install --no-deps --upgrade --target "$deps_dir/cuda" \
        --requirement "$repo_root/scripts/requirements/cuda-headers.txt"
}

# Unpacked and not installed: before Debian 13 it comes in the server's package, which would start a service.
ensure_promtool() {
    if command -v promtool >/dev/null || [[ -x $deps_dir/promtool/usr/bin/promtool ]]; then
        return
    fi
    command -v apt-get >/dev/null || die "the tests need promtool, from Prometheus, on the PATH"
    local package=promtool folder=$deps_dir/promtool
    apt-cache show promtool 2>/dev/null | grep -q '^Version' || package=prometheus
    say "Unpacking promtool into $folder"
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq "$package" 2>/dev/null) ||
        die "cannot download $package; run apt-get update, or put promtool on the PATH"
    dpkg-deb --fsys-tarfile "$folder"/*.deb | tar -x -C "$folder" ./usr/bin/promtool
    rm "$folder"/*.deb
}

# build_deft [CMAKE_OPTION...]: installs what the build needs, then builds everything into $build_dir.
build_deft() {
    configure_deft "$@"
    build_targets all
}

build_targets() {
    say "Building into $build_dir"
    cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" >&2
}

configure_deft() {
    ensure_packages g++ cmake ninja-build libfmt-dev libcli11-dev nlohmann-json3-dev libncurses-dev libboost-dev \
        opencl-c-headers "$(catch2_package)"
    local option header_options=() generator=(-G Ninja)
    for option in "$@"; do
        if [[ $option == -DDEFT_CUDA_INCLUDE_DIR* ]]; then
            header_options+=("$option")
        fi
    done
    ensure_cuda_headers "${header_options[@]}"
    if [[ -f $build_dir/CMakeCache.txt ]]; then
        generator=() # A folder keeps the generator that it was made with.
    fi
    cmake -S "$repo_root" -B "$build_dir" "${generator[@]}" --log-level=WARNING "$@" >&2
}
