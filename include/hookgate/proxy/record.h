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

    /// Says that the call is a review. `timeout` is the caller's. Who asked is read only for the
    /// `access_log`.
    void begin_review(std::shared_ptr<ReviewStats> stats, std::optional<Duration> timeout, bool access_log);
    void on_request_body(std::string_view bytes) {
        if (review_ && review_->request) review_->request->read(bytes);
    }
    void on_reply_body(std::string_view bytes) {
        sent_ += bytes.size();
        if (review_) review_->reply.read(bytes);
    }

    /// Counts the call, and logs it if `access_log`.
    void close(bool access_log, const Origin& origin, uint64_t received);

    int status = SiteStats::caller_left;

private:
    using Clock = std::chrono::steady_clock;

    struct Description {
        std::string caller;
        std::string method;
        std::string path;
    };

    struct Review {
        std::shared_ptr<ReviewStats> stats;
        std::optional<Duration> timeout;
        std::optional<ReviewRequestReader> request;
        ReviewReplyReader reply;
    };

    Verdict count_review(std::chrono::microseconds took) const;

    const VirtualHost* site_;
    uint64_t sent_ = 0;
    Clock::time_point began_ = Clock::now();
    std::optional<Clock::time_point> held_since_;
    std::unique_ptr<Description> description_;
    std::unique_ptr<Review> review_;
};

}  // namespace hookgate::proxy
