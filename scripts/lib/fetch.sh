# Fetches programs into a folder, without installing them. Source it after setup.sh.
# shellcheck shell=bash

# is_fetched FOLDER PACKAGE...
is_fetched() {
    [[ $(cat "$1/fetched" 2>/dev/null) == "${*:2}" ]]
}

# fetch_once FOLDER FUNCTION PACKAGE...: has FUNCTION fill the folder, unless it holds these packages.
fetch_once() {
    local folder=$1 fetch=$2
    shift 2
    if ! is_fetched "$folder" "$@"; then
        say "Fetching into $folder: $*"
        rm -rf "$folder"
        "$fetch" "$folder" "$@" >&2
        echo "$*" >"$folder/fetched"
    fi
}

# from_conda FOLDER PACKAGE...
from_conda() {
    command -v micromamba >/dev/null || die "put micromamba on the PATH; these come from conda-forge: ${*:2}"
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# from_debian FOLDER PACKAGE...: for $debian_arch, or else this machine's architecture.
# With package lists of its own, so that it needs no root and adds no architecture to the system.
from_debian() {
    local folder=$1 package
    shift
    command -v apt-get >/dev/null || die "this system has no apt; these come from Debian: $*"
    local wanted=${debian_arch:-$(dpkg --print-architecture)}
    mkdir -p "$folder/apt/lists/partial"
    local apt=(apt-get -qq -o "Dir::State=$folder/apt" -o Dir::State::status=/dev/null -o "Dir::Cache=$folder/apt"
        -o "APT::Architecture=$wanted" -o "APT::Architectures=$wanted" -o Acquire::Languages=none
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update || say "apt-get update failed; trying with the lists at hand"
    (cd "$folder/apt" && "${apt[@]}" download "$@") || die "this system's apt sources lack $* for $wanted"
    for package in "$folder"/apt/*.deb; do
        dpkg-deb --extract "$package" "$folder"
    done
    rm -r "$folder/apt"
}
