#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hookgate/base/ip.h"
#include "hookgate/base/log.h"
#include "hookgate/base/units.h"

/// What the user asked for, checked and complete: paths are absolute, and defaults are filled in.
/// An empty string means "not set". docs/settings.md explains each member.
namespace hookgate::config {

using namespace std::chrono_literals;

struct ListenAddress {
    std::optional<Ip> ip;  ///< None means every address.
    uint16_t port = 0;

    std::string text() const;
    /// Whether the two cannot both be bound.
    bool overlaps(const ListenAddress& other) const;
    bool operator==(const ListenAddress&) const = default;
};

struct Url {
    enum class Scheme { http, https, unix_socket };

    Scheme scheme = Scheme::http;
    std::string host;  ///< A name, an address without brackets, or the socket's path.
    uint16_t port = 0;

    std::string text() const;
    /// For the Host field: "host:port", or "localhost" for a socket.
    std::string authority() const;
    bool operator==(const Url&) const = default;
};

/// One server of a path. Those of the same path differ only in where they are.
struct Backend {
    std::string prefix;  ///< Such as "/github", with no trailing slash. Empty for the site's own backend.
    Url url;
    std::vector<std::string> routes;
    std::string health_path;
    bool no_route_check = false;
    bool admission = false;
    std::string route_method;
    std::vector<int> route_missing_statuses = {404, 502, 503, 504};
    Duration hold = 3s;
    std::string ca;
    std::string name;  ///< What an https backend's certificate must cover.
    bool insecure = false;
    bool passthrough = false;  ///< As in its site's Certificate.
    bool strip_prefix = false;
    std::string
        stripped;  ///< What that removes: its own prefix, or that of an outer path with the same backend.
    std::optional<Ip> address;  ///< Set by hookgate, for each address of a host that has several.

    /// Its URL, and which address of that.
    std::string text() const { return address ? url.text() + " at " + address->text() : url.text(); }
    bool means_route_missing(int status) const {
        return std::ranges::contains(route_missing_statuses, status);
    }
    bool operator==(const Backend&) const = default;
};

struct RateLimit {
    size_t calls = 0;
    Duration period{};
    /// The prefix of the path that set it, or empty for the site's, which its paths share.
    std::string scope;

    bool operator==(const RateLimit&) const = default;
};

/// Which calls under a prefix are let through. It stands apart from Backend, so that a change needs no new
/// check.
struct Path {
    std::string prefix;
    bool only_routes = false;
    std::vector<Network> allowed_networks;
    std::optional<RateLimit> rate_limit;
    /// None where the process's own applies.
    std::optional<size_t> body_size;
    std::optional<Duration> backend_timeout;
    std::string spool;
    size_t spool_max_size = 1024 * MiB;
    Duration spool_max_age = std::chrono::days(3);

    bool operator==(const Path&) const = default;
};

/// An object in the cluster.
struct KubeObject {
    enum class Kind { validating, mutating, crd, secret };

    Kind kind = Kind::validating;
    std::string name;
    std::string kube_namespace;  ///< Of a Secret.

    std::string text() const;  ///< "validating/NAME" or "secret/NAMESPACE/NAME"
    bool operator==(const KubeObject&) const = default;
};

struct Certificate {
    /// With `secret` or `passthrough`, these two are not files, and only stand in messages.
    /// They are empty where `hookgate check` is asked about a backend alone.
    std::string cert;
    std::string key;
    std::string folder;
    std::optional<KubeObject> secret;
    std::string export_folder;
    bool issue = false;
    Duration issue_lifetime = std::chrono::days(90);
    std::string passphrase_file;
    std::string ca;
    std::vector<std::string> names;  ///< In lower case, with no trailing dot.
    bool legacy_callers = false;
    bool passthrough = false;
    bool key_is_optional = false;  ///< `hookgate check` is asked about a certificate alone.

    bool is_in_files() const { return !secret && !passthrough && !cert.empty(); }

    bool operator==(const Certificate&) const = default;
};

struct Site {
    std::string label;  ///< The first name, or "default". Unique among sites.
    Certificate certificate;
    std::vector<Backend> backends;  ///< Longest prefix first. Empty only under `hookgate check`.
    std::vector<Path> paths;        ///< One for each prefix of those, in their order.
    std::string client_ca;
    std::vector<std::string> allowed_clients;
    std::vector<Network> allowed_networks;  ///< Those that any path allows. Empty means all.
    std::vector<KubeObject> webhook_configs;

    bool operator==(const Site&) const = default;
};

struct Limits {
    size_t head_size = 64 * KiB;
    size_t fields = 200;
    size_t body_size = 256 * MiB;
    size_t streams = 100;
    std::optional<size_t> connections;    ///< None: follow the memory and descriptor limits.
    std::optional<size_t> buffer_memory;  ///< None: follow the memory limit.
    size_t backend_connections = 256;
    std::optional<size_t> backend_queue;  ///< None: as many as connections.

    bool operator==(const Limits&) const = default;
};

struct Timeouts {
    Duration head = 10s;
    Duration body = 30s;
    Duration idle = 120s;
    Duration backend = 60s;

    bool operator==(const Timeouts&) const = default;
};

struct Cluster {
    std::optional<Url> api;  ///< From `kube-api`, or else from the pod's environment.
    std::string credentials = "/var/run/secrets/kubernetes.io/serviceaccount";

    bool operator==(const Cluster&) const = default;
};

struct Settings {
    ListenAddress listen{.port = 7443};
    ListenAddress probe_listen{.port = 7080};
    Duration drain_delay = 5s;
    Duration drain_timeout = 20s;
    std::optional<Duration> give_up_after;
    std::optional<size_t> workers = 1;  ///< None means `auto`.
    log::Format log_format = log::Format::text;
    bool access_log = false;
    std::vector<Network> proxy_protocol_from;
    std::vector<Network> forwarded_from;
    Limits limits;
    Timeouts timeouts;
    Cluster cluster;
    std::vector<Site> sites;

    bool operator==(const Settings&) const = default;
};

}  // namespace hookgate::config
