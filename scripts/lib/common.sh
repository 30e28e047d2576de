# shellcheck shell=bash
# What the scripts share. Sourcing it sets ROOT and VENV, and leaves the working directory alone.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
VENV=$ROOT/build/venv

say() {
    echo "==> $*" >&2
}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "sudo is missing; run this as root, then try again: $*"
    fi
}

# Installs the Debian packages that are missing. COMMAND:PACKAGE is satisfied by COMMAND from
# anywhere on the PATH.
need_packages() {
    local wanted missing=()
    for wanted in "$@"; do
        if [[ $wanted == *:* ]]; then
            command -v "${wanted%%:*}" >/dev/null || missing+=("${wanted#*:}")
        elif ! dpkg-query -W -f '${db:Status-Status}\n' "$wanted" 2>/dev/null | grep -x installed >/dev/null; then
            missing+=("$wanted")
        fi
    done
    ((${#missing[@]} > 0)) || return 0
    if ! command -v apt-get >/dev/null; then
        say "No apt-get here. If a step fails, install the equivalents of: ${missing[*]}"
        return 0
    fi
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    as_root apt-get -qq update >&2 || say "Some package lists could not be updated"
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" >&2
}

# Debian 13 has the libraft that holdfast needs. Debian 12 has it only among its backports, so
# there it is unpacked under build/, and the system's packages and sources stay as they are.
need_libraft() {
    local unpacked=$ROOT/build/libraft
    [[ ! -d $unpacked ]] || return 0
    if ! grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
        need_packages libraft-dev
        return
    fi
    say "Fetching libraft from bookworm-backports"
    local mirror
    mirror=$(debian_mirror)
    if [[ -z $mirror ]]; then
        as_root apt-get -qq update >&2 || say "Some package lists could not be updated"
        mirror=$(debian_mirror)
    fi
    [[ -n $mirror ]] || die "apt knows no mirror of Debian 12 to fetch libraft from"
    mkdir -p "$ROOT/build"
    (
        work=$(mktemp -d "$unpacked.XXXXXX")
        trap 'rm -rf "$work"' EXIT
        cd "$work" || exit
        mkdir -p lists/partial cache
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror" \
            "bookworm-backports main" >sources.list
        apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
            -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
            -o "APT::Sandbox::User=$(id -un)")
        "${apt[@]}" update >&2 && "${apt[@]}" download libraft-dev/bookworm-backports >&2 &&
            dpkg -x libraft-dev_*.deb files &&
            { mv -T files "$unpacked" 2>/dev/null || [[ -d $unpacked ]]; }
    ) || die "cannot fetch libraft-dev from bookworm-backports"
}

debian_mirror() {
    # shellcheck disable=SC2016 # The variable is apt's.
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p
}

need_build_packages() {
    need_packages gcc:gcc make:make cmake:cmake ninja:ninja-build pkg-config:pkgconf libc6-dev \
        libinih-dev libisal-dev libjansson-dev libmicrohttpd-dev libpcre2-dev libssl-dev \
        libuv1-dev libxxhash-dev uthash-dev
    need_libraft
}

need_venv() {
    need_packages python3-venv
    local lists=("$ROOT"/{scripts/lib,tests/clients}/requirements.txt) wanted
    wanted=$(echo "$ROOT" && python3 --version && cat "${lists[@]}")
    [[ -f $VENV/installed && $wanted == "$(<"$VENV/installed")" ]] && return
    say "Installing the Python packages into $VENV"
    python3 -m venv --clear "$VENV"
    "$VENV/bin/pip" install --quiet --disable-pip-version-check "${lists[@]/#/--requirement=}"
    echo "$wanted" >"$VENV/installed"
}

# Root in a container often may not make namespaces, or has no loop devices.
can_make_machines() {
    unshare --net --mount --pid --mount-proc --fork /sbin/losetup --find &>/dev/null
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
    local folder=$1
    shift
    # CMake refuses a cache that was copied or moved here along with the sources.
    local fresh=--fresh
    grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$ROOT" "$folder/CMakeCache.txt" && fresh=
    cmake ${fresh:+"$fresh"} -S "$ROOT" -B "$folder" -G Ninja --log-level=WARNING "$@" >/dev/null
}

# configure_sanitized FOLDER [CMAKE_OPTION...]: with clang, ASan and UBSan.
configure_sanitized() {
    need_build_packages
    need_packages clang:clang libclang-rt-dev llvm libcmocka-dev
    configure "$@" -DCMAKE_C_COMPILER=clang -DHOLDFAST_SANITIZE=ON
    export UBSAN_OPTIONS=print_stacktrace=1
}
