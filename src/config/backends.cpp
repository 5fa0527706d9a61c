#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "hookgate/config/addresses.h"
#include "hookgate/config/sites.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

struct Declared {
    Backend backend;
    const Section* section;
};

/// By prefix. The site's own backend has the empty one.
using Backends = std::map<std::string, Declared, std::less<>>;

/// The backend that gets calls to `path`: the longest prefix, on whole segments. May be null.
Declared* serving(Backends& backends, std::string_view path) {
    for (;; path = path.substr(0, path.rfind('/'))) {
        if (const auto found = backends.find(path); found != backends.end()) return &found->second;
        if (path.empty()) return nullptr;
    }
}

Problem no_backend(const Section& section) {
    return section.blame("backend", "no backend is named",
                         fmt::format("add {} with the webhook's URL, such as http://127.0.0.1:8080",
                                     section.spell("backend")));
}

/// A request that is harmless to one backend may run the hook of another. So a path that has a check of its
/// own inherits none, and reviews are never inherited from a site whose own backend they were meant for.
Backend inherited_by(const Section& path, const Section& site, const Backend& parent) {
    const bool needs_a_check = path.find("health-path") == nullptr;
    return {.admission = needs_a_check && parent.admission && site.find("backend") == nullptr,
            .route_method = needs_a_check ? parent.route_method : "",
            .route_missing_statuses = parent.route_missing_statuses,
            .hold = parent.hold};
}

std::optional<Problem> add_path(Backends& backends, const Section& section, const Backend& inherited) {
    const Result<Draft> draft = section.apply_to({.backend = inherited});
    if (!draft) return draft.problem();
    const std::string& prefix = draft->backend.prefix;
    if (prefix.empty()) return section.blame("prefix", "this path has no prefix", R"(add prefix = "/PATH")");
    if (section.find("backend") == nullptr) return no_backend(section);
    const auto [first, added] = backends.emplace(prefix, Declared{draft->backend, &section});
    if (added) return std::nullopt;
    return section.blame(
        "prefix",
        fmt::format("{} is already the prefix at {}", in_quotes(prefix), first->second.section->where),
        "give each prefix to one backend");
}

std::optional<Problem> check_routes_of_paths(Backends& backends) {
    for (const auto& [prefix, path] : backends) {
        for (const std::string& route : path.backend.routes) {
            if (serving(backends, route) == &path) continue;
            return path.section->blame(
                "route",
                fmt::format("calls to {} do not go to the backend for {}", in_quotes(route),
                            in_quotes(prefix)),
                "write the whole path, prefix included, under the longest prefix that covers it");
        }
    }
    return std::nullopt;
}

std::optional<Problem> share_out_routes(Backends& backends, const Section& site,
                                        const std::vector<std::string>& routes) {
    for (const std::string& route : routes) {
        Declared* const owner = serving(backends, route);
        if (owner == nullptr) {
            return site.blame(
                "route", "no backend serves " + in_quotes(route),
                "give the site a backend of its own, or add a path whose prefix covers the route");
        }
        owner->backend.routes.push_back(route);
    }
    return std::nullopt;
}

/// A site that has only paths may hold routes for them, and the options that they inherit.
std::optional<Problem> check_nothing_is_ignored(const Section& site) {
    for (const std::string_view name :
         {"health-path", "no-route-check", "backend-ca", "backend-name", "backend-insecure"}) {
        if (site.find(name) == nullptr) continue;
        return site.blame(name, "the site has no backend of its own, and paths do not inherit this option",
                          "move it under the path that needs it");
    }
    return std::nullopt;
}

std::optional<Problem> check_trust(const Section& section, const Backend& backend) {
    const std::string_view given = backend.insecure        ? "backend-insecure"
                                   : !backend.ca.empty()   ? "backend-ca"
                                   : !backend.name.empty() ? "backend-name"
                                                           : "";
    if (!given.empty() && backend.url.scheme != Url::Scheme::https) {
        return section.blame(
            given, fmt::format("this option is for https, but the backend is {}", backend.url.text()),
            "remove it, or give the backend an https:// URL");
    }
    if (!backend.insecure) return std::nullopt;
    if (const std::optional<Ip> ip = known_address(backend.url.host); !ip || !ip->is_loopback()) {
        return section.blame(given,
                             fmt::format("{} is not on loopback, so it must be verified", backend.url.host),
                             fmt::format("use {} instead, and {} if its certificate is for another name",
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
                             fmt::format("give the webhook's port, or change {} or {}",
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
        fmt::format("add {} with a GET that gives 2xx, {} with a path that it serves, {} to learn its routes "
                    "from the cluster, or {} to only connect",
                    section.spell("health-path"), section.spell("route"), section.spell("webhook-config"),
                    section.spell("no-route-check")));
}

/// Many receivers run their hook for any request, so none is sent unless the user has chosen it.
Problem no_harmless_check(const Section& section) {
    return section.blame(
        "route", "nothing says how this backend may be checked, and a request to a route could run its hook",
        fmt::format("add {} with a GET that gives 2xx; {} if the routes are Kubernetes webhooks; {} with a "
                    "method that is harmless there, such as OPTIONS for Flask; or {} to only connect",
                    section.spell("health-path"), section.spell("admission"), section.spell("route-method"),
                    section.spell("no-route-check")));
}

Problem only_patterns(const Section& section) {
    return section.blame(
        "route", "a route with * cannot be asked for, and this backend has no other",
        fmt::format("add a {} without *, {} with a GET that gives 2xx, or {} to only connect",
                    section.spell("route"), section.spell("health-path"), section.spell("no-route-check")));
}

std::optional<Problem> check_readiness_test(const Section& section, const Backend& backend, bool needs_one) {
    if (!backend.health_path.empty() || backend.no_route_check) return std::nullopt;
    if (backend.routes.empty()) return needs_one ? std::optional(nothing_to_check(section)) : std::nullopt;
    if (!backend.admission && backend.route_method.empty()) return no_harmless_check(section);
    const auto is_pattern = [](const std::string& route) { return route.find('*') != std::string::npos; };
    if (needs_one && std::all_of(backend.routes.begin(), backend.routes.end(), is_pattern))
        return only_patterns(section);
    return std::nullopt;
}

}  // namespace

Result<std::vector<Backend>> build_backends(const Section& section, const Draft& draft,
                                            const Settings& process, Command command) {
    std::vector<Backend> result;
    Backends backends;
    if (section.find("backend") != nullptr) {
        backends.emplace("", Declared{draft.backend, &section}).first->second.backend.routes.clear();
    } else if (section.paths.empty()) {
        if (command == Command::check) return result;
        return no_backend(section);
    } else if (auto problem = check_nothing_is_ignored(section)) {
        return *problem;
    }
    for (const Section& path : section.paths) {
        if (auto problem = add_path(backends, path, inherited_by(path, section, draft.backend)))
            return *problem;
    }
    if (auto problem = check_routes_of_paths(backends)) return *problem;
    if (auto problem = share_out_routes(backends, section, draft.backend.routes)) return *problem;

    const bool needs_a_check = command != Command::check && draft.site.webhook_configs.empty();
    for (auto& [prefix, declared] : backends) {
        Backend& backend = declared.backend;
        if (auto problem = check_backend(*declared.section, backend, process)) return *problem;
        // A path's own routes may belong to any receiver, whatever the cluster calls beside them.
        if (prefix.empty() && !draft.site.webhook_configs.empty()) backend.admission = true;
        if (auto problem = check_readiness_test(*declared.section, backend, needs_a_check)) return *problem;
        if (backend.name.empty() && backend.url.scheme != Url::Scheme::unix_socket) {
            backend.name = *parse_host(backend.url.host);
        }
        remove_repeats(backend.routes);
        result.push_back(std::move(backend));
    }
    std::stable_sort(result.begin(), result.end(),
                     [](const Backend& a, const Backend& b) { return a.prefix.size() > b.prefix.size(); });
    return result;
}

}  // namespace hookgate::config
