# shellcheck shell=bash
# Sourced by the scripts that run tests: gets the peers and tools that the tests drive.

# shellcheck source=packaging/setup.sh
. "$(dirname "${BASH_SOURCE[0]}")/../packaging/setup.sh"

# Debian's Python packages belong to its own interpreter, which may not be first on PATH.
# shellcheck disable=SC2034 # for the callers
if on_debian; then python=/usr/bin/python3; else python=python3; fi
# Debian's Node.js libraries are here, where other builds of Node.js do not look.
export NODE_PATH=${NODE_PATH:+$NODE_PATH:}/usr/share/nodejs

# netbase writes /etc/hosts where there is none.
need_test_tools() {
    need_build_tools python3-pytest python3-pytest-xdist python3-cryptography python3-h2 python3-yaml \
        netbase python3-flask gunicorn node-express curl nghttp2-client testssl.sh iproute2 \
        openssl systemd strace
    need_program haproxy haproxy
    if [[ $system == "debian 12" ]]; then need_program promtool prometheus; else need_program promtool promtool; fi
    need_receivers
}

# The receivers of docs/receivers.md, and nginx to compare with.
need_receivers() {
    need php-cli python3-django node-cors ruby-sinatra ruby-webrick python3-stripe node-ws
    # Sinatra 4 starts its server through rackup.
    [[ $system == "debian 12" ]] || need ruby-rackup
    need_program webhook webhook
    need_program nginx nginx
    need_nodejs
    npm_install "$root/test/e2e/receivers/servers" "$fetched/npm"
}

# Debian 12 and 13 have older ones.
need_nodejs() {
    local version
    PATH=$fetched/nodejs/bin:$PATH
    version=$(node -p 'parseInt(process.versions.node)' 2>/dev/null) && ((version >= 26)) &&
        command -v npm >/dev/null && return
    conda_install "$fetched/nodejs" nodejs=26
    hash -r
}

# The clang tools read the C++ library of the GCC that builds hookgate.
clang_library_option() { echo "--gcc-install-dir=$(dirname "$($CXX -print-libgcc-file-name)")"; }

# npm_install PROJECT FOLDER: puts the packages of PROJECT's lock file in FOLDER/node_modules.
# Write that file with `npm install --package-lock-only --omit-lockfile-registry-resolved`.
npm_install() {
    cmp -s "$1/package-lock.json" "$2/installed.json" && return
    say "Installing the npm packages of $1 into $2"
    mkdir -p "$2"
    cp "$1"/package{,-lock}.json "$2"
    (cd "$2" && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier >&2)
    cp "$1/package-lock.json" "$2/installed.json"
}

# need_cluster_tools [FURTHER PROGRAM OF KUBERNETES...]
need_cluster_tools() {
    local folder=$fetched/cluster program packages=()
    local -A package_of=([kube-apiserver]=kubernetes-server=1.34 [kubectl]=kubernetes-client=1.34
        [etcd]=etcd [go]=go-nocgo)
    for program; do package_of[$program]=kubernetes-server=1.34; done
    PATH=$PATH${KUBEBUILDER_ASSETS:+:$KUBEBUILDER_ASSETS}:$folder/bin
    need_helm
    for program in "${!package_of[@]}"; do
        command -v "$program" >/dev/null || packages+=("${package_of[$program]}")
    done
    ((${#packages[@]})) || return 0
    command -v micromamba >/dev/null ||
        say "kube-apiserver, etcd, kubectl and go may also be on PATH or in KUBEBUILDER_ASSETS."
    conda_install "$folder" "${packages[@]}"
}

# The two versions cannot share a folder, so the tests call them helm3 and helm4.
need_helm() {
    local version
    for version in 3 4; do
        PATH=$PATH:$fetched/helm$version/bin
        ! command -v "helm$version" >/dev/null || continue
        conda_install "$fetched/helm$version" "kubernetes-helm=$version"
        ln -sf helm "$fetched/helm$version/bin/helm$version"
    done
}

need_node_tools() {
    need python3-pytest python3-cryptography python3-h2 python3-yaml iproute2 iptables runc catatonit
    need_program containerd containerd
    PATH=$PATH:/opt/cni/bin:/usr/lib/cni:$fetched/containernetworking-plugins/usr/lib/cni
    need_program host-local containernetworking-plugins
    need_cluster_tools kubelet kube-proxy kube-controller-manager kube-scheduler
}

# Prints nothing if this machine can run a node, and otherwise why it cannot.
why_no_node() {
    ((EUID != 0)) || need iproute2 iptables
    "$root/test/node/sandbox" --check 2>&1 | sed 's/^error: //' || true
}
