# The toolchain of the packages: conda-forge's GCC with a glibc 2.28 sysroot, and Debian's static libraries.
# Source it after setup.sh.
#
#   TOOLCHAIN_DIR   where to keep it (default: .deps/toolchain); checkouts may share one
# shellcheck shell=bash disable=SC2154  # setup.sh sets the folders.

# shellcheck source=scripts/lib/fetch.sh
source "$repo_root/scripts/lib/fetch.sh"

oldest_glibc=2.28

# use_toolchain ARCH: fetches what is missing, and sets the variables below.
# shellcheck disable=SC2034  # The caller reads them.
use_toolchain() {
    arch=$1
    case $arch in
    x86_64) debian_arch=amd64 conda_arch=64 ;;
    aarch64) debian_arch=arm64 conda_arch=aarch64 ;;
    *) die "Deft is for x86_64 and aarch64, not \"$arch\"" ;;
    esac
    toolchain=$(realpath -m "${TOOLCHAIN_DIR:-$deps_dir/toolchain}")/$arch
    sysroot=$toolchain/gcc/$arch-conda-linux-gnu/sysroot
    portable_build_dir=$repo_root/build-portable-$arch

    fetch_once "$toolchain/gcc" fetch_compiler \
        "gxx_impl_linux-$conda_arch=14" "sysroot_linux-$conda_arch=$oldest_glibc" fmt=9.1
    # conda-forge has no static ncurses, and Debian's knows where systems keep terminfo.
    fetch_once "$toolchain/debian" from_debian libcli11-dev nlohmann-json3-dev libboost1.74-dev libncurses-dev libtinfo6 \
        opencl-c-headers

    # What runs a program of this toolchain on the sysroot's own glibc.
    system_libraries=$sysroot/lib64:$(dirname "$("$toolchain/gcc/bin/$arch-conda-linux-gnu-gcc" -print-libgcc-file-name)")
    launcher=("$sysroot"/lib64/ld-linux-*.so.? --inhibit-cache)
    if [[ $arch != "$(uname -m)" ]]; then
        # The static one, since LD_PRELOAD and LD_LIBRARY_PATH are meant for the program only.
        ensure_packages qemu-user-static
        launcher=("qemu-$arch-static" "${launcher[@]}")
    fi
}

fetch_compiler() {
    local folder=$1 specs
    from_conda "$@"
    # Its own specs give every binary an RPATH into this folder.
    specs=$("$folder/bin/$arch-conda-linux-gnu-gcc" -dumpspecs)
    echo "$specs" >"$folder/plain.specs"
}

# build_portable TARGET...: builds with the toolchain in use, into $portable_build_dir.
build_portable() {
    ensure_packages cmake ninja-build
    ensure_cuda_headers
    # CMake reads a toolchain file only once.
    if ! grep -qsxF "DEFT_TOOLCHAIN:PATH=$toolchain" "$portable_build_dir/CMakeCache.txt"; then
        rm -rf "$portable_build_dir"
    fi
    local emulator=("${launcher[@]}" --library-path "$system_libraries")
    cmake -S "$repo_root" -B "$portable_build_dir" -G Ninja --log-level=WARNING \
        --toolchain "$repo_root/cmake/PortableToolchain.cmake" -DDEFT_TOOLCHAIN:PATH="$toolchain" \
        -DCMAKE_CROSSCOMPILING_EMULATOR="$(IFS=';' && echo "${emulator[*]}")" >/dev/null
    say "Building into $portable_build_dir"
    cmake --build "$portable_build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" >&2
}
