#pragma once

#include <optional>
#include <string>
#include <variant>

#include "hookgate/base/buffer.h"
#include "hookgate/http/head.h"
#include "hookgate/proxy/context.h"

/// Which requests go where, and what the backend is told about them.
namespace hookgate::proxy {

/// What is known of a connection's other end.
struct Origin {
    Ip address;
    std::string address_text;
    std::string server_name;  ///< From SNI.
    std::string identity;     ///< From its certificate, fit for a field.
};

/// A reply of hookgate's own.
struct Refusal {
    int status;
    std::string_view why;                ///< A literal, and so never text from outside.
    bool invites_retry = status == 503;  ///< Only a call that no handler saw gets 503.
    std::chrono::seconds retry_after{invites_retry ? 1 : 0};
};

inline constexpr Refusal backend_not_ready{503, "the backend is not ready"};
inline constexpr Refusal too_much_buffered{503, "too much is buffered"};

/// The API server ignores a failure of an optional webhook, but first makes each retry that it is invited to.
inline Refusal route_not_ready(const upstream::Route& route) {
    return {503, "the route is not ready", !route.optional};
}

struct Target {
    const VirtualHost::Path& path;
    upstream::Route::Id route;
};

/// Where a call goes if its receiver cannot take it.
struct SpoolTarget {
    std::shared_ptr<spool::Queue> queue;
    uint64_t max_size = 0;
    std::shared_ptr<const config::Site>
        chosen_under;  ///< A reload may give the call's target to another path.
};

/// Other methods ask for something, and a 202 would not give it.
inline bool can_be_spooled(std::string_view method) {
    return method == "POST" || method == "PUT" || method == "PATCH";
}

/// The caller's address: the connection's, or what trusted forwarders say that it was before them.
/// None if what they say is no address.
std::optional<Ip> client_address(const http::Head& request, const Origin& origin,
                                 const config::Settings& settings);

/// The site that a request is for, if that is not the connection's. Only a caller that sent no SNI can reach
/// one, and only where the handshake that it has made would have done for that site too.
std::shared_ptr<VirtualHost> site_for_host(const http::Head& request, const Origin& origin,
                                           const VirtualHost& site, const Context& context);

std::variant<Target, Refusal> admit(const http::Head& request, const Origin& origin, const VirtualHost& site,
                                    Context& context);

/// What hookgate says of a request, beside its own fields.
struct Forwarding {
    std::optional<uint64_t> length;  ///< A body with none is sent in chunks.
    std::string_view identity;
    std::string_view id;  ///< Unless the caller has given one.
    bool is_upgrade = false;
};

/// Writes the whole head for the backend.
void write_forwarded_head(Buffer& out, const http::Head& request, const Forwarding& forwarding,
                          const Origin& origin, const config::Settings& settings,
                          const config::Backend& backend);

/// The same for the spool, but with no prefix stripped: the settings may be others by the time it is sent.
std::string head_for_spool(const http::Head& request, const Forwarding& forwarding, const Origin& origin,
                           const config::Settings& settings, const config::Backend& backend);
/// Writes such a head for this backend.
void write_spooled_head(Buffer& out, std::string_view head, const config::Backend& backend);

/// How long a call may be held, if its target has the API server's `timeout`. What is left is for a retry.
std::optional<Duration> longest_hold(std::string_view target);

/// The `?timeout=` that kube-apiserver adds to each call.
std::optional<Duration> caller_timeout(std::string_view target);

/// How long anything may wait for a backend that is not ready.
Duration longest_wait(upstream::Readiness readiness, const config::Backend& backend,
                      const Snapshot& snapshot);

}  // namespace hookgate::proxy
