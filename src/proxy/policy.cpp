#include "hookgate/proxy/policy.h"

#include <charconv>

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"
#include "hookgate/http/writer.h"
#include "hookgate/upstream/forwarding.h"

namespace hookgate::proxy {
namespace {

using http::Role;

/// Whether a lenient server could take `path` for one under another prefix than that of `own`.
bool may_leave(std::string_view path, const VirtualHost::Path* own, const VirtualHost& site) {
    const std::optional<std::string> lenient = http::lenient_path(path);
    if (!lenient || site.path_for(*lenient) != own) return true;
    if (own == nullptr) return false;

    // Express and others ignore case. That matters only if it would get round a rule of a longer prefix.
    const config::Path& rules = own->settings;
    return std::any_of(site.paths.data(), own, [&](const VirtualHost::Path& other) {
        const config::Path& theirs = other.settings;
        const std::string_view start = std::string_view(*lenient).substr(0, theirs.prefix.size());
        return theirs.prefix.size() > rules.prefix.size() && equals_ignoring_case(start, theirs.prefix) &&
               http::is_under(*lenient, start) &&
               std::tie(theirs.allowed_networks, theirs.only_routes, theirs.rate_limit, theirs.body_size) !=
                   std::tie(rules.allowed_networks, rules.only_routes, rules.rate_limit, rules.body_size);
    });
}

bool is_ambiguous(std::string_view path, const VirtualHost::Path* own, const VirtualHost& site) {
    if (may_leave(path, own, site)) return true;
    if (own == nullptr) return false;

    // To a URL parser, the x in //x/admin is a host.
    constexpr std::string_view slashes = "/\\";
    const std::string& stripped = own->backends.front()->settings().stripped;
    path.remove_prefix(stripped.size());
    const size_t host = path.find_first_not_of(slashes);
    if (host < 2 || host == std::string_view::npos) return false;
    path.remove_prefix(std::min(path.find_first_of(slashes, host), path.size()));
    return may_leave(stripped + std::string(path), own, site);
}

/// A page's relative links stay under the prefix only if its own address ends in a slash.
bool is_page_without_slash(const http::Head& request, std::string_view path, const config::Backend& backend) {
    return backend.strip_prefix && path == backend.stripped && request.method == "GET" &&
           request.value("Accept").starts_with("text/html");
}

std::optional<Refusal> check_source(const std::vector<Network>& allowed, const http::Head& request,
                                    const Origin& origin, const config::Settings& settings) {
    if (allowed.empty()) return std::nullopt;
    const std::optional<Ip> client = client_address(request, origin, settings);
    if (client && contains(allowed, *client)) return std::nullopt;
    return Refusal{403, "calls from this address are not allowed"};
}

std::optional<Refusal> check_rate(const VirtualHost::Path& path, const http::Head& request,
                                  const Origin& origin, Context& context) {
    if (!path.settings.rate_limit) return std::nullopt;
    const Ip client = client_address(request, origin, context.settings()).value_or(origin.address);
    const Duration wait = context.totals.rate_limiter.admit(path.rate_scope, client,
                                                            *path.settings.rate_limit, context.loop.now());
    if (wait == Duration(0)) return std::nullopt;
    context.hit(overload::Limit::rate);
    return Refusal{.status = 429,
                   .why = "too many calls from this address",
                   .retry_after = std::chrono::ceil<std::chrono::seconds>(wait)};
}

bool belongs_to_another_site(std::string_view host, const Origin& origin, const VirtualHost& site,
                             const Context& context) {
    if (context.sites().size() == 1) return false;
    const std::string_view name = http::host_of(host);
    if (name == origin.server_name) return false;
    const std::optional<size_t> owner = context.snapshot().names->find(name);
    return owner && context.sites()[*owner].get() != &site;
}

/// Some forwarders add the port.
std::optional<Ip> parse_hop(std::string_view hop) {
    const std::optional<Ip> bare = Ip::parse(hop);
    return bare ? bare : Ip::parse(http::host_of(hop));
}

std::string forwarded_for(const http::Head& request) {
    std::string hops;
    request.for_each([&](const http::Head::Field& field) {
        if (field.role == Role::forwarded_for && !field.value.empty()) hops.append(field.value).append(", ");
    });
    return hops;
}

/// Behind a trusted forwarder, what it said stands, and this hop is added.
void extend_forwarding(Buffer& out, const http::Head& request, const Origin& origin,
                       const config::Settings& settings, std::string_view host) {
    http::write_field(out, "X-Forwarded-For", forwarded_for(request) + origin.address_text);
    if (request.value("X-Forwarded-Proto").empty()) http::write_field(out, "X-Forwarded-Proto", "https");
    if (request.value("X-Forwarded-Host").empty()) http::write_field(out, "X-Forwarded-Host", host);
    if (const std::optional<Ip> client = client_address(request, origin, settings))
        http::write_field(out, "X-Real-IP", client->text());
}

void write_line_for(const config::Backend& backend, Buffer& out, std::string_view method,
                    std::string_view target) {
    if (!backend.strip_prefix) return http::write_request_line(out, method, target);
    http::write_request_line(out, method, http::without_prefix(target, backend.stripped));
}

}  // namespace

std::optional<Ip> client_address(const http::Head& request, const Origin& origin,
                                 const config::Settings& settings) {
    Ip address = origin.address;
    if (!contains(settings.forwarded_from, address)) return address;

    // From the right, since only what trusted hops appended can be believed.
    const std::string listed =
        request.has(Role::forwarded_for) ? forwarded_for(request) : std::string(request.value("X-Real-IP"));
    for (std::string_view hops = listed; !hops.empty() && contains(settings.forwarded_from, address);) {
        const size_t comma = hops.rfind(',');
        const std::string_view hop = trim(comma == std::string_view::npos ? hops : hops.substr(comma + 1));
        hops = hops.substr(0, comma == std::string_view::npos ? 0 : comma);
        if (hop.empty()) continue;
        // What cannot be read is nobody's address, and above all not the forwarder's.
        const std::optional<Ip> parsed = parse_hop(hop);
        if (!parsed) return std::nullopt;
        address = *parsed;
    }
    return address;
}

std::shared_ptr<VirtualHost> site_for_host(const http::Head& request, const Origin& origin,
                                           const VirtualHost& site, const Context& context) {
    if (!origin.server_name.empty() || context.sites().size() == 1 || !site.view->identity) return nullptr;
    const std::string_view name = http::host_of(request.value(Role::host));
    const std::shared_ptr<VirtualHost> named = context.site_for(name);
    const bool fits =
        named && named.get() != &site && named->settings().client_ca.empty() &&
        (named->settings().certificate.legacy_callers || !site.settings().certificate.legacy_callers) &&
        is_covered(name, site.view->identity->summary.names);
    return fits ? named : nullptr;
}

std::variant<Target, Refusal> admit(const http::Head& request, const Origin& origin, const VirtualHost& site,
                                    Context& context) {
    if (request.method == "CONNECT") return Refusal{405, "CONNECT is not served"};
    if (const std::optional<std::string_view> why = http::find_ambiguity(request)) return Refusal{400, *why};
    if (belongs_to_another_site(request.value(Role::host), origin, site, context)) {
        return Refusal{421, "that Host is not served on this connection"};
    }
    if (auto refusal = check_source(site.settings().allowed_networks, request, origin, context.settings()))
        return *refusal;
    if (site.paths.empty()) return Refusal{503, "the site is not ready"};

    const std::string_view path = http::path_of(request.target);
    for (const upstream::Route& unserved : site.view->unserved_routes) {
        if (unserved.path == path) return route_not_ready(unserved);
    }
    const VirtualHost::Path* const own = site.path_for(path);
    const bool has_prefixes = !site.paths.front().settings.prefix.empty();
    if (has_prefixes && is_ambiguous(path, own, site))
        return Refusal{400, "the path can be read in several ways"};
    constexpr Refusal not_found{404, "no such path"};
    if (own == nullptr) return not_found;
    if (has_prefixes) {
        if (auto refusal = check_source(own->settings.allowed_networks, request, origin, context.settings()))
            return *refusal;
    }
    if (auto refusal = check_rate(*own, request, origin, context)) return *refusal;

    const upstream::RouteView* const route = own->backends.front()->view->route_for(path);
    if (route == nullptr && own->settings.only_routes) return not_found;
    if (route == nullptr && is_page_without_slash(request, path, own->backends.front()->settings()))
        return Refusal{308, "this page's address ends in a slash"};
    return Target{*own, route != nullptr ? route->id : upstream::Route::none};
}

void write_forwarded_head(Buffer& out, const http::Head& request, const Forwarding& forwarding,
                          const Origin& origin, const config::Settings& settings,
                          const config::Backend& backend) {
    const std::optional<uint64_t>& length = forwarding.length;
    const bool believed = contains(settings.forwarded_from, origin.address);
    // One allocation, for a small body too.
    out.reserve(request.byte_size() + 512 + (length <= 4 * KiB ? length.value_or(0) : 0));
    write_line_for(backend, out, request.method, request.target);
    request.for_each([&](const http::Head::Field& field) {
        const bool passes =
            field.role == Role::payload || field.role == Role::host || field.role == Role::request_id ||
            (field.role == Role::forwarding && believed && !equals_ignoring_case(field.name, "X-Real-IP"));
        if (passes) {
            out.append(field.line());
        } else if (field.role == Role::content_length && request.body == http::Body::sized) {
            http::write_length(out, request.length.value_or(0), field.name);
        }
    });

    std::string_view host = request.value(Role::host);
    std::string made_up_host;
    if (host.empty()) http::write_field(out, "Host", host = made_up_host = backend.url.authority());

    if (believed) {
        extend_forwarding(out, request, origin, settings, host);
    } else {
        upstream::write_x_forwarded(out, origin.address_text, host);
    }
    upstream::write_forwarded(out, origin.address_text, host);
    if (backend.strip_prefix && (!believed || request.value("X-Forwarded-Prefix").empty()))
        http::write_field(out, "X-Forwarded-Prefix", backend.stripped);
    if (!forwarding.identity.empty()) http::write_field(out, "X-Client-Identity", forwarding.identity);
    if (!request.has(Role::request_id)) http::write_field(out, http::request_id_field, forwarding.id);
    if (forwarding.is_upgrade) out.append(http::websocket_fields);
    if (request.body == http::Body::unsized)
        length ? http::write_length(out, *length) : out.append(http::chunked_field);
    out.append(http::end_of_head);
}

std::string head_for_spool(const http::Head& request, const Forwarding& forwarding, const Origin& origin,
                           const config::Settings& settings, const config::Backend& backend) {
    Buffer head;
    write_forwarded_head(head, request, forwarding, origin, settings, {.url = backend.url});
    return std::string(head.view());
}

void write_spooled_head(Buffer& out, std::string_view head, const config::Backend& backend) {
    const std::string_view method = take_until(head, ' ');
    write_line_for(backend, out, method, take_until(head, ' '));
    take_until(head, '\n');
    if (backend.strip_prefix && !('\n' + to_lower(head)).contains("\nx-forwarded-prefix:"))
        http::write_field(out, "X-Forwarded-Prefix", backend.stripped);
    out.append(head);
}

std::optional<Duration> caller_timeout(std::string_view target) {
    constexpr std::string_view key = "timeout=";
    take_until(target, '?');
    while (!target.empty()) {
        const std::string_view parameter = take_until(target, '&');
        if (!parameter.starts_with(key) || !parameter.ends_with('s')) continue;
        const char* const unit = &parameter.back();
        uint16_t seconds = 0;
        if (std::from_chars(parameter.begin() + key.size(), unit, seconds).ptr != unit || seconds == 0)
            continue;
        return std::chrono::seconds(seconds);
    }
    return std::nullopt;
}

std::optional<Duration> longest_hold(std::string_view target) {
    // The API server waits out Retry-After, and then needs a moment for the call itself.
    constexpr Duration time_for_retry{1500};
    const std::optional<Duration> timeout = caller_timeout(target);
    if (!timeout) return std::nullopt;
    return *timeout > time_for_retry ? *timeout - time_for_retry : *timeout / 2;
}

Duration longest_wait(upstream::Readiness readiness, const config::Backend& backend,
                      const Snapshot& snapshot) {
    // Even a call that is not to be held waits for the check that it has asked for.
    constexpr Duration time_for_check{100};
    constexpr Duration time_for_check_while_stopping{1000};
    const bool stopping = !snapshot.holds_calls;
    if (readiness == upstream::Readiness::checking)
        return stopping ? time_for_check_while_stopping
                        : std::max(backend.hold, snapshot.settings->timeouts.backend);
    if (stopping) return {};
    return std::max(readiness == upstream::Readiness::lost ? backend.hold : Duration{}, time_for_check);
}

}  // namespace hookgate::proxy
