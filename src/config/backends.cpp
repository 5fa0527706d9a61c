
#include <algorithm>
#include <format>

#include "hookgate/config/addresses.h"
#include "hookgate/config/sites.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

std::optional<Problem> check_trust(const Section& section, const Backend& backend) {
    const std::string_view given = backend.insecure        ? "backend-insecure"
                                   : !backend.ca.empty()   ? "backend-ca"
                                   : !backend.name.empty() ? "backend-name"
                                                           : "";
    if (!given.empty() && backend.url.scheme != Url::Scheme::https) {
        return section.blame(
            given, std::format("this option is for https, but the backend is {}", backend.url.text()),
            "remove it, or give the backend an https:// URL");
    }
    if (!backend.insecure) return std::nullopt;
    if (const std::optional<Ip> ip = known_address(backend.url.host); !ip || !ip->is_loopback()) {
        return section.blame(given,
                             std::format("{} is not on loopback, so it must be verified", backend.url.host),
                             std::format("use {} instead, and {} if its certificate is for another name",
                                         section.spell("backend-ca"), section.spell("backend-name")));
    }
    if (!backend.ca.empty()) {
        return section.blame(given, section.spell("backend-ca") + " would be ignored",
                             "remove one of the two");
    }
    return std::nullopt;
}

bool is_own_port(const Url& url, const Settings& process) {
    const ListenAddress address{known_address(url.host), url.port};
    return address.ip && address.ip->is_loopback() &&
           (process.listen.overlaps(address) || process.probe_listen.overlaps(address));
}

std::optional<Problem> check_backend(const Section& section, const Backend& backend,
                                     const Settings& process) {
    if (is_own_port(backend.url, process)) {
        return section.blame("backend", backend.url.text() + " is one of hookgate's own ports",
                             std::format("give the webhook's port, or change {} or {}",
                                         section.spell("listen"), section.spell("probe-listen")));
    }
    if (backend.route_missing_statuses.empty()) {
        return section.blame("route-missing-status", "with no status, a route could never be found missing",
                             "list at least one, such as 404");
    }
    return check_trust(section, backend);
}

Problem nothing_to_check(const Section& section) {
    return section.blame(
        "backend", "nothing tells when this backend is ready",
        std::format("add {} with a GET that gives 2xx, {} with a path that it serves, {} to learn its routes "
                    "from the cluster, or {} to only connect",
                    section.spell("health-path"), section.spell("route"), section.spell("webhook-config"),
                    section.spell("no-route-check")));
}

/// Many receivers run their hook for any request, so none is sent unless the user has chosen it.
Problem no_harmless_check(const Section& section) {
    return section.blame(
        "route", "nothing says how this backend may be checked, and a request to a route could run its hook",
        std::format("add {} with a GET that gives 2xx; {} if the routes are Kubernetes webhooks; {} with a "
                    "method that is harmless there, such as OPTIONS for Flask; or {} to only connect",
                    section.spell("health-path"), section.spell("admission"), section.spell("route-method"),
                    section.spell("no-route-check")));
}

Problem only_patterns(const Section& section) {
    return section.blame(
        "route", "a route with * cannot be asked for, and this backend has no other",
        std::format("add a {} without *, {} with a GET that gives 2xx, or {} to only connect",
                    section.spell("route"), section.spell("health-path"), section.spell("no-route-check")));
}

std::optional<Problem> check_readiness_test(const Section& section, const Backend& backend, bool needs_one) {
    if (!backend.health_path.empty() || backend.no_route_check) return std::nullopt;
    if (backend.routes.empty()) return needs_one ? std::optional(nothing_to_check(section)) : std::nullopt;
    if (!backend.admission && backend.route_method.empty()) return no_harmless_check(section);
    const auto is_pattern = [](const std::string& route) { return route.contains('*'); };
    if (needs_one && std::all_of(backend.routes.begin(), backend.routes.end(), is_pattern))
        return only_patterns(section);
    return std::nullopt;
}

}  // namespace

std::optional<Problem> complete_backend(const Section& section, Backend& backend, const Settings& process,
                                        bool needs_a_check) {
    if (auto problem = check_backend(section, backend, process)) return problem;
    if (auto problem = check_readiness_test(section, backend, needs_a_check)) return problem;
    if (backend.name.empty() && backend.url.scheme != Url::Scheme::unix_socket)
        backend.name = *parse_host(backend.url.host);
    remove_repeats(backend.routes);
    return std::nullopt;
}

}  // namespace hookgate::config
