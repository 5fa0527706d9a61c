
#include <algorithm>
#include <format>
#include <map>

#include "hookgate/base/text.h"
#include "hookgate/config/sites.h"
#include "hookgate/config/values.h"
#include "hookgate/http/target.h"

namespace hookgate::config {
namespace {

struct Declared {
    Path path;
    Backend backend;  ///< What its backends share.
    std::vector<Url> urls;
    const Section* section;
};

/// By prefix. The site's own backend has the empty one.
using DeclaredPaths = std::map<std::string, Declared, std::less<>>;

/// The one that gets calls to `path`: the longest prefix, on whole segments. May be null.
Declared* serving(DeclaredPaths& paths, std::string_view path) {
    for (;; path = path.substr(0, path.rfind('/'))) {
        if (const auto found = paths.find(path); found != paths.end()) return &found->second;
        if (path.empty()) return nullptr;
    }
}

Problem no_backend(const Section& section) {
    return section.blame("backend", "no backend is named",
                         std::format("add {} with the webhook's URL, such as http://127.0.0.1:8080",
                                     section.spell("backend")));
}

std::optional<Problem> check_routes_of_paths(DeclaredPaths& paths) {
    for (const auto& [prefix, path] : paths) {
        for (const std::string& route : path.backend.routes) {
            if (serving(paths, route) == &path) continue;
            return path.section->blame(
                "route",
                std::format("calls to {} do not go to the backend for {}", in_quotes(route),
                            in_quotes(prefix)),
                "write the whole path, prefix included, under the longest prefix that covers it");
        }
    }
    return std::nullopt;
}

std::optional<Problem> share_out_routes(DeclaredPaths& paths, const Section& site,
                                        const std::vector<std::string>& routes) {
    for (const std::string& route : routes) {
        Declared* const owner = serving(paths, route);
        if (owner == nullptr) {
            return site.blame(
                "route", "no backend serves " + in_quotes(route),
                "give the site a backend of its own, or add a path whose prefix covers the route");
        }
        owner->backend.routes.push_back(route);
    }
    return std::nullopt;
}

/// A request that is harmless to one backend may run the hook of another. So a path that has a check of its
/// own inherits none, and what was meant for the site's own backend stays with that.
Backend inherited_by(const Section& path, const Section& site, const Draft& parent) {
    const Backend& given = parent.backend;
    const bool is_for_paths = site.find("backend") == nullptr;
    const auto has = [&](std::string_view name) { return path.find(name) != nullptr; };
    Backend backend{.route_missing_statuses = given.route_missing_statuses,
                    .hold = given.hold,
                    .strip_prefix = given.strip_prefix};
    if (has("health-path")) return backend;

    backend.admission = given.admission && is_for_paths;
    backend.route_method = given.route_method;
    if (has("no-route-check") || has("route-method") || has("admission")) return backend;

    if (is_for_paths) backend.health_path = given.health_path;
    const bool has_no_other_check = given.route_method.empty() && parent.site.webhook_configs.empty();
    backend.no_route_check = given.no_route_check && (is_for_paths || has_no_other_check);
    return backend;
}

void inherit_trust(Backend& backend, const Section& path, const Backend& given) {
    if (path.find("backend-ca") != nullptr || path.find("backend-insecure") != nullptr) return;
    backend.ca = given.ca;
    backend.insecure = given.insecure;
}

Result<Declared> declare(const Section& section, const Draft& draft, const Settings& process) {
    if (draft.urls.empty()) return no_backend(section);
    if (auto problem = check_not_empty(section, "allow-from")) return *problem;
    Declared declared{draft.path, draft.backend, {}, &section};
    for (const Url& url : draft.urls) add_once(declared.urls, url);

    Path& path = declared.path;
    path.prefix = draft.backend.prefix;
    if (path.rate_limit && section.find("rate-limit") != nullptr) path.rate_limit->scope = path.prefix;
    if (draft.settings.limits.body_size != process.limits.body_size)
        path.body_size = draft.settings.limits.body_size;
    if (draft.settings.timeouts.backend != process.timeouts.backend)
        path.backend_timeout = draft.settings.timeouts.backend;
    return declared;
}

std::optional<Problem> add_path(DeclaredPaths& paths, const Section& section, const Section& site,
                                const Draft& parent, const Settings& process) {
    Result<Draft> draft = section.apply_to(
        {.settings = parent.settings, .path = parent.path, .backend = inherited_by(section, site, parent)});
    if (!draft) return draft.problem();
    const std::string& prefix = draft->backend.prefix;
    if (prefix.empty()) return section.blame("prefix", "this path has no prefix", R"(add prefix = "/PATH")");
    const auto is_https = [](const Url& url) { return url.scheme == Url::Scheme::https; };
    if (site.find("backend") == nullptr && std::all_of(draft->urls.begin(), draft->urls.end(), is_https))
        inherit_trust(draft->backend, section, parent.backend);

    Result<Declared> declared = declare(section, *draft, process);
    if (!declared) return declared.problem();
    const auto [first, added] = paths.emplace(prefix, std::move(*declared));
    if (added) return std::nullopt;
    return section.blame(
        "prefix",
        std::format("{} is already the prefix at {}", in_quotes(prefix), first->second.section->where),
        "give each prefix once, with a list of backends if it has several");
}

std::optional<Problem> check_only_routes(const DeclaredPaths& paths, const Section& site,
                                         const Draft& draft) {
    if (!draft.site.webhook_configs.empty()) return std::nullopt;
    const auto refuse = [](const Section& section) {
        return section.blame("only-routes", "there are no routes, so every call would get 404",
                             std::format("add {} for each path to serve", section.spell("route")));
    };
    bool serves_something = false;
    for (const auto& [prefix, declared] : paths) {
        const bool serves = !declared.path.only_routes || !declared.backend.routes.empty();
        if (!serves && !prefix.empty() && declared.section->find("only-routes") != nullptr)
            return refuse(*declared.section);
        serves_something = serves_something || serves;
    }
    return serves_something ? std::nullopt : std::optional(refuse(site));
}

std::optional<Problem> check_spools(const DeclaredPaths& paths, const Section& site, const Draft& draft) {
    bool has_spool = false;
    for (const auto& [prefix, declared] : paths) {
        if (declared.path.spool.empty()) continue;
        has_spool = true;
        if (!declared.backend.admission && draft.site.webhook_configs.empty()) continue;
        return (declared.section->find("spool") != nullptr ? *declared.section : site)
            .blame("spool", "the API server needs an admission webhook's own reply, and cannot use a 202",
                   "remove it, or give the other receivers a site of their own");
    }
    const auto check_limits = [](const Section& section) -> std::optional<Problem> {
        for (const std::string_view limit : {"spool-max-size", "spool-max-age"}) {
            if (section.find(limit) != nullptr)
                return section.blame(limit, "there is no spool to limit",
                                     std::format("add {} with a folder", section.spell("spool")));
        }
        return std::nullopt;
    };
    for (const auto& [prefix, declared] : paths) {
        if (declared.section == &site || !declared.path.spool.empty()) continue;
        if (auto problem = check_limits(*declared.section)) return problem;
    }
    return has_spool ? std::nullopt : check_limits(site);
}

/// If an inner path stripped its own prefix too, its callers could reach all of the backend, past the outer
/// path's rules.
std::string stripped_by(const Declared& inner, const DeclaredPaths& paths) {
    if (!inner.backend.strip_prefix) return "";
    for (const auto& [prefix, outer] : paths) {
        const bool shares_a_backend =
            std::find_first_of(inner.urls.begin(), inner.urls.end(), outer.urls.begin(), outer.urls.end()) !=
            inner.urls.end();
        if (shares_a_backend && outer.backend.strip_prefix && http::is_under(inner.path.prefix, prefix))
            return prefix;
    }
    return inner.path.prefix;
}

/// A handshake comes before the path is known, so it lets in whoever any path does.
std::vector<Network> allowed_by_any(const std::vector<Path>& paths) {
    std::vector<Network> networks;
    for (const Path& path : paths) {
        if (path.allowed_networks.empty()) return {};
        for (const Network& network : path.allowed_networks) add_once(networks, network);
    }
    return networks;
}

Result<DeclaredPaths> declare_all(const Section& site, const Draft& draft, const Settings& process) {
    DeclaredPaths paths;
    if (site.find("backend") != nullptr || site.paths.empty()) {
        Result<Declared> own = declare(site, draft, process);
        if (!own) return own.problem();
        if (own->backend.strip_prefix && site.paths.empty())
            return site.blame("strip-prefix", "there is no prefix to strip",
                              "add a path with a prefix, or remove the option");
        own->backend.strip_prefix = false;
        own->backend.routes.clear();
        // A path's own routes may belong to any receiver, whatever the cluster calls beside them.
        own->backend.admission = own->backend.admission || !draft.site.webhook_configs.empty();
        paths.emplace("", std::move(*own));
    } else if (site.find("backend-name") != nullptr) {
        return site.blame("backend-name",
                          "the site has no backend of its own, and paths do not inherit this option",
                          "move it under the path that needs it");
    }
    for (const Section& path : site.paths) {
        if (auto problem = add_path(paths, path, site, draft, process)) return *problem;
    }
    if (auto problem = check_routes_of_paths(paths)) return *problem;
    if (auto problem = share_out_routes(paths, site, draft.backend.routes)) return *problem;
    return paths;
}

}  // namespace

std::optional<Problem> build_paths(const Section& section, Draft& draft, const Settings& process,
                                   Command command) {
    if (auto problem = check_not_empty(section, "allow-from")) return problem;
    if (command == Command::check && section.find("backend") == nullptr && section.paths.empty())
        return std::nullopt;
    const Result<DeclaredPaths> paths = declare_all(section, draft, process);
    if (!paths) return paths.problem();
    if (auto problem = check_spools(*paths, section, draft)) return problem;

    Site& site = draft.site;
    const bool needs_a_check = command != Command::check && site.webhook_configs.empty();
    for (const auto& [prefix, declared] : *paths) {
        site.paths.push_back(declared.path);
        for (const Url& url : declared.urls) {
            Backend& backend = site.backends.emplace_back(declared.backend);
            backend.url = url;
            backend.stripped = stripped_by(declared, *paths);
            if (auto problem = complete_backend(*declared.section, backend, process, needs_a_check))
                return problem;
        }
    }
    const auto is_longer = [](const auto& a, const auto& b) { return a.prefix.size() > b.prefix.size(); };
    std::stable_sort(site.paths.begin(), site.paths.end(), is_longer);
    std::stable_sort(site.backends.begin(), site.backends.end(), is_longer);
    site.allowed_networks = allowed_by_any(site.paths);
    return check_only_routes(*paths, section, draft);
}

}  // namespace hookgate::config
