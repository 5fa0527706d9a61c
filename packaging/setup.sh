# shellcheck shell=bash
# Sourced by the scripts that build, test and package: gets what they need onto the machine.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=/dev/null
system=$(. /etc/os-release && echo "$ID ${VERSION_ID:-}")
# Whatever is fetched without being installed lives here.
fetched=$root/build/fetched

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

on_debian() { [[ $system == "debian 12" || $system == "debian 13" ]]; }

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "sudo is missing. Run this as root, then try again: $*"
    fi
}

apt_get() { as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@"; }

# One unreachable source must not stop the rest: a package that is then missing fails by name.
refresh_package_lists() {
    [[ ${lists_refreshed:-} ]] || apt_get -q update || true
    lists_refreshed=yes
}

# need PACKAGE...: installs the Debian packages that are missing. Elsewhere it only names them.
need() {
    if ! on_debian; then
        say "This is not Debian 12 or 13, so nothing is installed. Needed, by their Debian names: $*"
        return
    fi
    local package missing=()
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    refresh_package_lists
    apt_get -q install -y --no-install-recommends -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
}

# unpack FOLDER PACKAGE... [APT OPTION...]: puts the packages' files in FOLDER, and installs nothing.
unpack() {
    local folder=$1 archive
    rm -rf "$folder"
    mkdir -p "$folder"
    (cd "$folder" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}")
    for archive in "$folder"/*.deb; do dpkg-deb -x "$archive" "$folder"; done
}

# need_program PROGRAM PACKAGE: for a program whose package would also enable and start a daemon.
need_program() {
    local folder=$fetched/$2 libraries
    PATH=$PATH:$folder/usr/bin:$folder/usr/sbin
    command -v "$1" >/dev/null && return
    on_debian || die "$1 is missing. Debian has it in the package $2."
    say "Unpacking $2 into $folder, for $1"
    refresh_package_lists
    unpack "$folder" "$2"
    mapfile -t libraries < <(dpkg-deb -f "$folder"/*.deb Depends | grep -oP '(^|, )\Klib(?!js)[^ ,]+')
    need "${libraries[@]}"
}

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# borrow RELEASE FOLDER PACKAGE...: unpacks packages of any Debian release. A private source list fetches
# them, signature checked, without touching the system's sources.
borrow() {
    local state=$fetched/apt
    [[ $(debian_mirror) ]] || refresh_package_lists
    [[ $(debian_mirror) ]] || die "apt names no Debian mirror to fetch $3 from. Add one."
    mkdir -p "$state/lists/partial" "$state/none"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $1 main" \
        >"$state/sources.list"
    local private=(-o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
        -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o "Dir::State::status=/dev/null"
        -o APT::Default-Release= -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")
    apt-get -qq "${private[@]}" --error-on=any update
    unpack "${@:2}" "${private[@]}"
    rm -r "$state"
}

# Debian 12's llhttp has known request-smuggling faults. Debian 13's static library works there.
borrow_llhttp() {
    local folder=$fetched/llhttp
    export PKG_CONFIG_PATH=$folder${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    pkg-config --atleast-version 9.2.1 libllhttp && return
    say "Unpacking Debian 13's llhttp into $folder"
    borrow trixie "$folder" libllhttp-dev
    rm "$folder"/usr/lib/*/libllhttp.so
    # shellcheck disable=SC2016 # pkg-config expands it
    sed 's|=/usr|=${pcfiledir}/usr|' "$folder"/usr/lib/*/pkgconfig/libllhttp.pc >"$folder/libllhttp.pc"
}

# conda_install FOLDER PACKAGE...
conda_install() {
    command -v micromamba >/dev/null ||
        die "micromamba is missing, which fetches ${*:2} from conda-forge. To get it, see" \
            "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    say "Installing ${*:2} from conda-forge into $1"
    local action=create
    [[ ! -d $1/conda-meta ]] || action=install
    micromamba "$action" --quiet --yes --prefix "$1" --override-channels -c conda-forge "${@:2}" >&2 ||
        die "micromamba could not fetch ${*:2}. To see why, run: micromamba search -c conda-forge $2"
}

# fetch_gcc FOLDER: puts GCC 16 in FOLDER, as bin/g++ and bin/gcc-ar. Debian 12 and 13 do not package it.
fetch_gcc() {
    local platform=linux-64 tool
    [[ $(uname -m) == x86_64 ]] || platform=linux-$(uname -m)
    conda_install "$1/conda" "gxx_impl_$platform=16"
    # It would write this folder into each program as a run path, even where the runtime is linked in.
    sed -i 's/%{!static:-rpath /%{static-libgcc|static-pie:;:-rpath /' "$1"/conda/lib/gcc/*/*/specs
    mkdir -p "$1/bin"
    tool=../conda/bin/$(uname -m)-conda-linux-gnu
    ln -sf "$tool-gcc-ar" "$1/bin/gcc-ar"
    # With this sysroot it takes the system's C library and headers, and not conda's.
    # shellcheck disable=SC2016 # the script expands it
    printf '#!/bin/sh\nexec "${0%%/*}/%s-g++" --sysroot=/ "$@"\n' "$tool" >"$1/bin/g++"
    chmod +x "$1/bin/g++"
}

# Sets CXX, unless the user has: to the machine's GCC 16 or later, or else to a fetched one.
need_compiler() {
    local compiler version
    [[ -z ${CXX:-} ]] || return 0
    for compiler in g++ g++-16; do
        if version=$("$compiler" -dumpversion 2>/dev/null) && ((${version%%.*} >= 16)); then
            export CXX=$compiler AR=${AR:-${compiler/g++/gcc-ar}}
            return
        fi
    done
    if [[ ! -x $fetched/gcc/bin/g++ ]]; then
        say "hookgate needs GCC 16, and neither g++ nor g++-16 is that. If you have it, set CXX."
        fetch_gcc "$fetched/gcc"
    fi
    export CXX=$fetched/gcc/bin/g++ AR=$fetched/gcc/bin/gcc-ar
}

# need_build_tools [FURTHER PACKAGE...]
need_build_tools() {
    local packages=(libc6-dev binutils make ca-certificates meson ninja-build pkgconf libuv1-dev libssl-dev
        libnghttp2-dev libtomlplusplus-dev libcli11-dev nlohmann-json3-dev libyaml-dev libsqlite3-dev)
    if [[ $system == "debian 12" ]]; then
        need "${packages[@]}" catch2 "$@"
        borrow_llhttp
    else
        need "${packages[@]}" libcatch2-dev libllhttp-dev "$@"
    fi
    need_compiler
}

build_folder() { if [[ $1 == release ]]; then echo "$root/build"; else echo "$root/build-$1"; fi; }

# usage ARGUMENT: answers --help, or an argument that is not understood, with the script's first comment.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
    [[ $1 == -h || $1 == --help ]] && exit 0
    printf '\nerror: unknown argument: %s\n' "$1" >&2
    exit 2
}
