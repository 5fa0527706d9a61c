#include "hookgate/proxy/policy.h"

#include <charconv>

#include "hookgate/base/text.h"
#include "hookgate/http/target.h"
#include "hookgate/http/writer.h"
#include "hookgate/upstream/forwarding.h"

namespace hookgate::proxy {
namespace {

using http::Role;

std::optional<size_t> backend_for(std::string_view path, const VirtualHost& site) {
    for (size_t index = 0; index < site.backends.size(); ++index) {
        if (http::is_under(path, site.backends[index]->settings().prefix)) return index;
    }
    return std::nullopt;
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
                                    const Context& context) {
    if (request.method == "CONNECT") return Refusal{405, "CONNECT is not served"};
    if (const std::optional<std::string_view> why = http::find_ambiguity(request)) return Refusal{400, *why};
    if (belongs_to_another_site(request.value(Role::host), origin, site, context)) {
        return Refusal{421, "that Host is not served on this connection"};
    }
    if (const std::vector<Network>& allowed = site.settings().allowed_networks; !allowed.empty()) {
        const std::optional<Ip> client = client_address(request, origin, context.settings());
        if (!client || !contains(allowed, *client))
            return Refusal{403, "calls from this address are not allowed"};
    }
    if (site.backends.empty()) return Refusal{503, "the site is not ready"};

    const std::string_view path = http::path_of(request.target);
    for (const upstream::Route& unserved : site.view->unserved_routes) {
        if (unserved.path == path) return route_not_ready(unserved);
    }
    const std::optional<size_t> backend = backend_for(path, site);
    if (const bool has_prefixes = !site.backends.front()->settings().prefix.empty(); has_prefixes) {
        const std::optional<std::string> lenient = http::lenient_path(path);
        if (!lenient || backend_for(*lenient, site) != backend)
            return Refusal{400, "the path can be read in several ways"};
    }
    constexpr Refusal not_found{404, "no such path"};
    if (!backend) return not_found;

    const upstream::RouteView* const route = site.backends[*backend]->view->route_for(path);
    if (route == nullptr && site.settings().only_routes) return not_found;
    return Target{*backend, route != nullptr ? route->id : upstream::Route::none};
}

void write_forwarded_head(Buffer& out, const http::Head& request, std::optional<uint64_t> length,
                          const Origin& origin, std::string_view identity, const config::Settings& settings,
                          const config::Url& backend) {
    const bool believed = contains(settings.forwarded_from, origin.address);
    // One allocation, for a small body too.
    out.reserve(request.byte_size() + 512 + (length <= 4 * KiB ? length.value_or(0) : 0));
    http::write_request_line(out, request.method, request.target);
    request.for_each([&](const http::Head::Field& field) {
        const bool passes =
            field.role == Role::payload || field.role == Role::host ||
            (field.role == Role::forwarding && believed && !equals_ignoring_case(field.name, "X-Real-IP"));
        if (passes) {
            out.append(field.line());
        } else if (field.role == Role::content_length && request.body == http::Body::sized) {
            http::write_length(out, request.length.value_or(0), field.name);
        }
    });

    std::string_view host = request.value(Role::host);
    std::string made_up_host;
    if (host.empty()) http::write_field(out, "Host", host = made_up_host = backend.authority());

    if (believed) {
        extend_forwarding(out, request, origin, settings, host);
    } else {
        upstream::write_x_forwarded(out, origin.address_text, host);
    }
    upstream::write_forwarded(out, origin.address_text, host);
    if (!identity.empty()) http::write_field(out, "X-Client-Identity", identity);
    if (request.body == http::Body::unsized)
        length ? http::write_length(out, *length) : out.append(http::chunked_field);
    out.append(http::end_of_head);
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
    const bool stopping = snapshot.phase != gate::Gate::Phase::running;
    if (readiness == upstream::Readiness::checking)
        return stopping ? time_for_check_while_stopping
                        : std::max(backend.hold, snapshot.settings->timeouts.backend);
    if (stopping) return {};
    return std::max(readiness == upstream::Readiness::lost ? backend.hold : Duration{}, time_for_check);
}

}  // namespace hookgate::proxy
