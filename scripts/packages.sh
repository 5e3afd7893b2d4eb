# shellcheck shell=bash
# The Debian packages that shardq needs, and their installation. Sourced by the other scripts.
# Sourcing it ends the script, with advice, on a system that cannot build shardq. It must get that
# far under bash 3.2, which is what macOS has.

build_packages=(
    gcc libc6-dev cmake make ninja-build pkgconf protobuf-c-compiler
    libprotobuf-c-dev libxxhash-dev liblmdb-dev libevent-dev libcurl4-openssl-dev
    libjansson-dev libinih-dev libssl-dev zlib1g-dev uthash-dev
    libsnappy-dev liblz4-dev libzstd-dev libisal-dev
)
cluster_packages=(etcd-server)
test_packages=(
    check clang-format clang-tidy shellcheck git python3 python3-venv curl
    iproute2 nftables strace                    # to cut networks and fail system calls
    openssl                                     # for certificates
    python3-boto3 awscli                        # SQS clients old enough to speak Query and XML
    libnats-dev librabbitmq-dev libhiredis-dev  # for the load programs in bench/
    kcat librdkafka-dev                         # a Kafka client, and another load program
    jq                                          # for the tutorial
    postgresql                                  # for the outbox recipe
    groff-base                                  # to read the man page
    chromium-headless-shell                     # to open the dashboard
)

say() {
    echo "$*" >&2
}

# give_up REASON PACKAGE...
give_up() {
    say "$1 To run shardq in Docker instead: docker compose up"
    shift
    say "To build it on Linux with glibc, install what Debian calls: $*"
    say 'See "Other systems" in docs/operations.md.'
    exit 1
}

check_system() {
    local kernel needs="The shardq server needs Linux with glibc"
    kernel=$(uname -s)
    [[ $kernel == Linux ]] || give_up "$needs, and this is $kernel." "${build_packages[@]}"
    [[ $(ldd --version 2>&1 || true) != *musl* ]] ||
        give_up "$needs, and this one has musl." "${build_packages[@]}"
    command -v flock >/dev/null || give_up "flock is missing." util-linux "${build_packages[@]}"
}

# without_apt PACKAGE... goes on if the user seems to have installed the packages some other way.
without_apt() {
    local tool
    for tool in cc cmake ninja pkg-config protoc-c; do
        command -v "$tool" >/dev/null ||
            give_up "$tool is missing, and there is no apt to install it." "$@"
    done
    say "There is no apt here, so nothing is installed. Debian's names for what is needed: $*"
}

# install_missing PACKAGE... leaves standard input and output to the caller.
install_missing() {
    if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
        without_apt "$@"
        return
    fi
    local installed package missing=() as_root=()
    installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
    for package in "$@"; do
        grep --quiet --line-regexp --fixed-strings "installed $package" <<<"$installed" ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID == 0)); then
        say "Installing with apt-get: ${missing[*]}"
    elif command -v sudo >/dev/null; then
        say "Installing with sudo apt-get, which may ask for your password: ${missing[*]}"
        as_root=(sudo)
    else
        say "Packages are missing and there is no sudo. As root, run:"
        say "  apt-get update && apt-get install --no-install-recommends ${missing[*]}"
        exit 1
    fi
    local apt_get=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt_get[@]}" update </dev/null >&2 || true
    "${apt_get[@]}" install --no-install-recommends "${missing[@]}" </dev/null >&2
}

# unpack_prometheus FOLDER, with promtool. Installing its package would also start a server.
unpack_prometheus() (
    cd "$1" || exit
    [[ -x prometheus ]] || command -v prometheus >/dev/null && exit
    say "Unpacking Debian's prometheus package"
    apt-get --quiet --quiet -o APT::Sandbox::User="$(id -un)" download prometheus
    dpkg-deb --fsys-tarfile prometheus_*.deb |
        tar --extract --strip-components=3 ./usr/bin/prometheus ./usr/bin/promtool
    rm prometheus_*.deb
)

install_for_build() {
    install_missing "${build_packages[@]}"
}

install_for_cluster() {
    install_missing "${build_packages[@]}" "${cluster_packages[@]}"
}

install_for_tests() {
    install_missing "${build_packages[@]}" "${cluster_packages[@]}" "${test_packages[@]}"
}

check_system
