#!/usr/bin/env bash
# Builds Deft for glibc 2.28 and later, and writes a tarball, a .deb, a wheel and a Helm chart to dist/.
# Usage: scripts/package.sh [x86_64 | aarch64]      the default is this machine's architecture; needs micromamba
#        scripts/package.sh chart                   only the chart
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "$0")/lib/setup.sh"
# shellcheck source=scripts/lib/toolchain.sh
source "$(dirname "$0")/lib/toolchain.sh"

install_tree() {
    cmake --install "$portable_build_dir" --prefix "$tree" --strip >/dev/null
    gzip -9n "$tree/share/man/man1/deft.1"
    # The licences of what is linked in ask for their notices to go along.
    local notice
    for notice in "$toolchain"/debian/usr/share/doc/*/copyright; do
        install -D -m 644 "$notice" "$tree/share/doc/deft/third-party/$(basename "$(dirname "$notice")")"
    done
    chmod -R u=rwX,go=rX "$tree"
}

make_tarball() {
    tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner \
        --file "$output/$(basename "$tree").tar.gz" --directory "$work" "$(basename "$tree")"
}

make_deb() {
    local root=$work/deb
    mkdir -p "$root/DEBIAN"
    cp -a "$tree" "$root/usr"
    mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
    mv "$root"/usr/share/doc/deft/{LICENSE,copyright}
    ln -s copyright "$root/usr/share/doc/deft/LICENSE"
    install -D -m 644 -t "$root/usr/lib/systemd/system" "$repo_root/packaging/deb/deft-metrics.service"
    install -m 755 -t "$root/DEBIAN" "$repo_root"/packaging/deb/{postinst,prerm}
    sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$debian_arch/; s/@GLIBC@/$oldest_glibc/" \
        -e "s/@SIZE@/$(du -sk "$root/usr" | cut -f1)/" "$repo_root/packaging/deb/control.in" >"$root/DEBIAN/control"
    # Not zstd, which the dpkg of older systems cannot read.
    dpkg-deb --build --root-owner-group -Zxz "$root" "$output" >/dev/null
}

make_wheel() {
    pip_install --requirement "$repo_root/scripts/requirements/package.txt"
    local python=$deps_dir/venv/bin/python
    "$python" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$work" "$repo_root" \
        --config-settings cmake.source-dir=packaging/wheel --config-settings "cmake.define.INSTALLED_TREE=$tree"
    "$python" -m wheel tags --remove --platform-tag "manylinux_${oldest_glibc/./_}_$arch" "$work"/*.whl >/dev/null
    mv "$work"/*.whl "$output"
}

# Its alert rules and dashboard are links into examples/.
make_chart() {
    local charts=$repo_root/packaging/helm
    tar --create --gzip --dereference --sort=name --owner=0 --group=0 --numeric-owner --directory "$charts" \
        --file "$output/deft-$(sed -n 's/^version: //p' "$charts/deft/Chart.yaml").tgz" deft
}

make_binary_packages() {
    use_toolchain "$1"
    build_portable deft_preload deft_report_preload deft_manual
    version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$portable_build_dir/CMakeCache.txt")
    tree=$work/deft-$version-linux-$arch
    say "Packing"
    install_tree
    make_tarball
    make_deb
    make_wheel
}

if (($# > 1)) || [[ ${1:-} == -* ]]; then
    sed -n '2,4s/^# //p' "$0"
    [[ $1 == -h || $1 == --help ]] && exit || exit 2
fi

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
output=$work/dist
mkdir -p "$output" "$repo_root/dist"

[[ ${1:-} == chart ]] || make_binary_packages "${1:-$(uname -m)}"
make_chart
for package in "$output"/*; do
    mv "$package" "$repo_root/dist/"
    say "Wrote $repo_root/dist/$(basename "$package")"
done
