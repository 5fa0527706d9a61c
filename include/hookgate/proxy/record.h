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

    struct Call {
        const http::Head& request;  ///< Empty if none could be read.
        const Origin& origin;
        std::string_view id;
        std::string_view backend;  ///< Empty if it was sent to none.
        uint64_t received;
    };

    /// Counts the call. Logs it if there is an access log, or else if it has a `failure`.
    void close(const Call& call, const config::Settings& settings);

    int status = SiteStats::caller_left;
    bool is_answered = false;                                       ///< A backend's reply has come whole.
    std::string_view failure = "the caller left before the reply";  ///< Empty once a backend's reply passes.

private:
    using Clock = std::chrono::steady_clock;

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
    std::unique_ptr<Review> review_;
};

}  // namespace hookgate::proxy
