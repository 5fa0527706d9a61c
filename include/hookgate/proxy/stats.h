#pragma once

#include <array>
#include <string_view>

#include "hookgate/base/counters.h"
#include "hookgate/overload/usage.h"
#include "hookgate/proxy/rate_limiter.h"
#include "hookgate/proxy/review_reader.h"

namespace hookgate::proxy {

enum class HandshakeFailure : uint8_t {
    certificate_rejected,
    client_certificate,
    unknown_name,
    site_unready,
    source_denied,
    proxy_protocol,
    not_tls,
    protocol,
    timeout,
    closed,
};
inline constexpr std::array<std::string_view, 10> handshake_failure_names = {"certificate_rejected",
                                                                             "client_certificate",
                                                                             "unknown_name",
                                                                             "site_unready",
                                                                             "source_denied",
                                                                             "proxy_protocol",
                                                                             "not_tls",
                                                                             "protocol",
                                                                             "timeout",
                                                                             "closed"};
using HandshakeFailures = std::array<Counter, handshake_failure_names.size()>;

/// The reviews of one route.
struct ReviewStats {
    explicit ReviewStats(std::string its_route) : route(std::move(its_route)) {}

    const std::string route;  ///< "other" for the paths that are no route.
    std::array<Counter, verdict_names.size()> verdicts;
    Counter timeouts;
    Histogram duration;
};

struct SiteStats {
    static constexpr size_t statuses = 600;
    static constexpr int caller_left = 499;

    SparseCounters<statuses> calls;  ///< By status.
    Counter handshakes;
    HandshakeFailures handshake_failures;
    Counter tunnels;
    Counter held_calls;
    Counter resent_calls;
    Histogram call_duration;
    Histogram hold_duration;
};

/// What all workers count together.
struct Totals {
    overload::Usage usage;
    RateLimiter rate_limiter;
    Counter empty_connections;
    Counter deliveries_in_flight;          ///< From a spool.
    HandshakeFailures handshake_failures;  ///< Before a site was chosen.
};

}  // namespace hookgate::proxy
