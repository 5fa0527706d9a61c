#include "hookgate/config/options.h"

#include <array>
#include <tuple>

#include "hookgate/config/kinds.h"

namespace hookgate::config {
namespace {

/// Finds a member in the part of the draft to which it belongs.
template <class T, class Part>
T& member_of(Draft& draft, T Part::* member) {
    Settings& settings = draft.settings;
    const auto parts = std::tie(draft, draft.path, settings, settings.limits, settings.timeouts,
                                settings.cluster, draft.site, draft.site.certificate, draft.backend);
    return std::get<Part&>(parts).*member;
}

template <class T, class Part>
constexpr bool is_list(T Part::* /*member*/) {
    return false;
}
template <class T, class Part>
constexpr bool is_list(std::vector<T> Part::* /*member*/) {
    return true;
}

template <class Kind>
auto parse(std::string_view text, std::string_view folder) {
    if constexpr (requires { Kind::parse(text, folder); }) {
        return Kind::parse(text, folder);
    } else {
        return Kind::parse(text);
    }
}

template <auto member, class Kind>
std::optional<Problem> apply(const std::vector<std::string>& values, std::string_view folder, Draft& draft) {
    auto& target = member_of(draft, member);
    if constexpr (is_list(member)) target.clear();
    for (const std::string& text : values) {
        auto value = parse<Kind>(text, folder);
        if (!value) return value.problem();
        if constexpr (is_list(member)) {
            target.emplace_back(std::move(*value));
        } else {
            target = std::move(*value);
        }
    }
    return std::nullopt;
}

template <auto member, class Kind>
std::string default_text() {
    std::vector<std::string> texts;
    if constexpr (requires { Kind::text; }) {
        Draft defaults;
        if constexpr (is_list(member)) {
            for (const auto& each : member_of(defaults, member)) texts.push_back(Kind::text(each));
        } else {
            texts.push_back(Kind::text(member_of(defaults, member)));
        }
    }
    return join(texts);
}

/// An option that reads values of a `Kind` into a `member`. It is repeatable if that is a vector.
template <auto member, class Kind>
constexpr Option sets(Scope scope, std::string_view name, std::string_view help) {
    Literal literal = Literal::none;
    if constexpr (requires { Kind::literal; }) literal = Kind::literal;
    return {scope,
            name,
            help,
            Kind::placeholder,
            literal,
            is_list(member),
            apply<member, Kind>,
            default_text<member, Kind>};
}

constexpr Option for_paths_too(Option option) {
    option.for_paths_too = true;
    return option;
}

using namespace kinds;
using enum Scope;

constexpr uint64_t GiB = 1024 * MiB;

// clang-format off
constexpr std::array option_table = {
    sets<&Certificate::folder, Folder>
        (site, "cert-dir", "Folder holding tls.crt and tls.key"),
    sets<&Certificate::cert, File>
        (site, "cert", "Certificate chain, in place of cert-dir: PEM, DER or PKCS#12"),
    sets<&Certificate::key, File>
        (site, "key", "Private key, where it is not in the cert file"),
    sets<&Certificate::passphrase_file, File>
        (site, "key-passphrase-file", "File holding the passphrase of an encrypted key"),
    sets<&Certificate::secret, SecretName>
        (site, "cert-secret", "Watch this Secret for tls.crt and tls.key, in place of cert-dir"),
    sets<&Certificate::export_folder, Folder>
        (site, "cert-export", "Copy that Secret's keys here, for a backend that serves TLS"),
    sets<&Certificate::issue, Switch>
        (site, "issue", "Make and renew the certificate, in cert-dir or cert-secret"),
    sets<&Certificate::issue_lifetime, Lifetime>
        (site, "issue-lifetime", "How long each such certificate lasts"),
    sets<&Certificate::passthrough, Switch>
        (site, "passthrough", "Relay bytes to an https backend that keeps its own key, while its certificate is good"),
    sets<&Certificate::names, SiteName>
        (site, "name", "Name or address that the certificate must cover"),
    sets<&Certificate::ca, File>
        (site, "ca", "Bundle against which the chain must verify"),
    sets<&Certificate::legacy_callers, Switch>
        (site, "legacy-callers", "For old senders: also TLS 1.2 CBC ciphers, and a certificate with only a common name"),
    sets<&Site::client_ca, File>
        (site, "client-ca", "Require client certificates that verify against this bundle"),
    sets<&Site::allowed_clients, ClientName>
        (site, "allow-client", "Allow only clients with this SAN or common name"),
    for_paths_too(sets<&Path::allowed_networks, Cidr>
        (site, "allow-from", "Allow only callers from this network")),
    for_paths_too(sets<&Path::only_routes, Switch>
        (site, "only-routes", "Answer 404 to every path that is not a route")),
    for_paths_too(sets<&Path::rate_limit, OrWord<Rate, none>>
        (site, "rate-limit", "Calls that each caller may make, such as 20/s or 600/m")),
    for_paths_too(sets<&Path::spool, SpoolFolder>
        (site, "spool", "Keep deliveries in this folder while their receiver is away")),
    for_paths_too(sets<&Path::spool_max_size, Size<64 * KiB, 16'384 * GiB>>
        (site, "spool-max-size", "Answer 503 to calls that would make the spool larger")),
    for_paths_too(sets<&Path::spool_max_age, Age>
        (site, "spool-max-age", "Park deliveries that have waited this long")),
    sets<&Site::webhook_configs, WebhookConfig>
        (site, "webhook-config", "Learn names, routes and CA from validating/NAME, mutating/NAME or crd/NAME"),

    sets<&Draft::urls, BackendUrl>
        (backend, "backend", "http://HOST:PORT, https://HOST:PORT or unix:/PATH; several share the calls"),
    sets<&Backend::strip_prefix, Switch>
        (backend, "strip-prefix", "Remove a path's prefix from the target that its backend gets"),
    sets<&Backend::routes, Route>
        (backend, "route", "Path that the backend serves; * stands for a segment"),
    sets<&Backend::admission, Switch>
        (backend, "admission", "The routes are Kubernetes webhooks: check them with a dry-run review"),
    sets<&Backend::route_method, Method>
        (backend, "route-method", "Check the routes with this method, which must be harmless there"),
    sets<&Backend::health_path, Target>
        (backend, "health-path", "Path to which a GET must give 2xx"),
    sets<&Backend::no_route_check, Switch>
        (backend, "no-route-check", "Count a backend that accepts connections as ready"),
    sets<&Backend::route_missing_statuses, Status>
        (backend, "route-missing-status", "Answer that means a route is not there"),
    sets<&Backend::hold, Delay>
        (backend, "hold", "How long calls and the port wait for a lost backend"),
    sets<&Backend::ca, File>
        (backend, "backend-ca", "Trust for an https backend, in place of the system's roots"),
    sets<&Backend::name, Host>
        (backend, "backend-name", "Name to verify for an https backend, in place of the URL's host"),
    sets<&Backend::insecure, Switch>
        (backend, "backend-insecure", "Do not verify an https backend on loopback"),

    sets<&Backend::prefix, Prefix>
        (path, "prefix", "Calls at or below this path go to this backend"),

    sets<&Settings::listen, Address>
        (process, "listen", "TLS port, open only while ready"),
    sets<&Settings::probe_listen, Address>
        (process, "probe-listen", "Plain HTTP port for probes, status and metrics"),
    sets<&Settings::drain_delay, Delay>
        (process, "drain-delay", "How long to keep accepting after SIGTERM"),
    sets<&Settings::drain_timeout, Delay>
        (process, "drain-timeout", "How long calls in flight then get"),
    sets<&Settings::give_up_after, OrWord<Timeout, never>>
        (process, "give-up-after", "Exit 1 if not once ready by then"),
    sets<&Settings::workers, OrWord<Count<1, 256>, automatic>>
        (process, "workers", "Event loops; auto follows the CPU quota"),
    sets<&Settings::log_format, LogFormat>
        (process, "log-format", "Format of the log on stderr"),
    sets<&Settings::access_log, Switch>
        (process, "access-log", "Log one line for each call"),
    sets<&Settings::proxy_protocol_from, Cidr>
        (process, "proxy-protocol-from", "Expect a PROXY v1 or v2 header from this network"),
    sets<&Settings::forwarded_from, Cidr>
        (process, "forwarded-from", "Believe forwarding headers from this network"),
    sets<&Cluster::api, HttpsUrl>
        (process, "kube-api", "API server to use, in place of the pod's own"),
    sets<&Cluster::credentials, Folder>
        (process, "kube-credentials", "Folder holding token and ca.crt for the API server"),

    sets<&Limits::head_size, Size<1 * KiB, 1 * MiB>>
        (limits, "max-head-size", "Size of a request's head"),
    sets<&Limits::fields, Count<1, 10'000>>
        (limits, "max-fields", "Fields in a head"),
    for_paths_too(sets<&Limits::body_size, Size<1, 1024 * GiB>>
        (limits, "max-body-size", "Size of a request's body")),
    sets<&Limits::streams, Count<1, 10'000>>
        (limits, "max-streams", "HTTP/2 streams on one connection"),
    sets<&Limits::connections, OrWord<Count<1, 1'000'000>, automatic>>
        (limits, "max-connections", "Connections from callers"),
    sets<&Limits::backend_connections, Count<1, 65'535>>
        (limits, "max-backend-connections", "Connections for each backend and worker"),
    sets<&Limits::backend_queue, OrWord<Count<0, 1'000'000>, automatic>>
        (limits, "max-backend-queue", "Calls that may wait for one of those"),
    sets<&Limits::buffer_memory, OrWord<Size<64 * KiB, 64 * GiB>, automatic>>
        (limits, "max-buffer-memory", "Memory for buffered calls, in all"),
    sets<&Timeouts::head, Timeout>
        (limits, "head-timeout", "Time for a handshake, and for a head"),
    sets<&Timeouts::body, Timeout>
        (limits, "body-timeout", "Time for each 16 KiB that a caller sends or reads"),
    sets<&Timeouts::idle, Timeout>
        (limits, "idle-timeout", "Time that an idle caller is kept"),
    for_paths_too(sets<&Timeouts::backend, Timeout>
        (limits, "backend-timeout", "Time that a backend may make no progress")),
};
// clang-format on

}  // namespace

std::span<const Option> options() {
    return option_table;
}

const Option* find_option(std::string_view name) {
    for (const Option& option : option_table) {
        if (option.name == name) return &option;
    }
    return nullptr;
}

}  // namespace hookgate::config
