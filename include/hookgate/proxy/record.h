#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "hookgate/proxy/policy.h"

namespace hookgate::proxy {

/// One call's entry in the metrics and the access log.
class Record {
public:
    /// `site` must outlive the record.
    explicit Record(const VirtualHost& site) : site_(&site) {}

    /// Call before anything is counted.
    void set_site(const VirtualHost& site) { site_ = &site; }

    /// Notes what the access log shows of a request.
    void describe(const http::Head& request, const std::optional<Ip>& caller);
    void set_held(bool held);

    /// Counts the call, and logs it if `access_log`.
    void close(bool access_log, const Origin& origin, uint64_t received);

    int status = SiteStats::caller_left;
    uint64_t sent = 0;

private:
    using Clock = std::chrono::steady_clock;

    struct Description {
        std::string caller;
        std::string method;
        std::string path;
    };

    const VirtualHost* site_;
    Clock::time_point began_ = Clock::now();
    std::optional<Clock::time_point> held_since_;
    std::unique_ptr<Description> description_;
};

}  // namespace hookgate::proxy
