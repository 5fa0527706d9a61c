#include "hookgate/proxy/record.h"

#include <format>
#include <utility>

#include "hookgate/base/log.h"
#include "hookgate/http/target.h"
#include "hookgate/proxy/request_id.h"

namespace hookgate::proxy {

using std::chrono::duration_cast;
using std::chrono::microseconds;

namespace {

/// For each site and status, in a minute. Enough to find each delivery of a short outage.
constexpr uint64_t most_failures_logged = 50;

}  // namespace

void Record::set_held(bool held) {
    if (held == held_since_.has_value()) return;
    site_->stats().held_calls.add(held ? 1 : -1);
    if (held_since_)
        site_->stats().hold_duration.record(duration_cast<microseconds>(Clock::now() - *held_since_));
    held_since_ = held ? std::optional(Clock::now()) : std::nullopt;
}

void Record::begin_review(std::shared_ptr<ReviewStats> stats, std::optional<Duration> timeout,
                          bool access_log) {
    review_ = std::make_unique<Review>();
    review_->stats = std::move(stats);
    review_->timeout = timeout;
    if (access_log) review_->request.emplace();
}

Verdict Record::count_review(microseconds took) const {
    const Verdict verdict = is_answered && status / 100 == 2 ? review_->reply.finish() : Verdict::failed;
    ReviewStats& stats = *review_->stats;
    stats.verdicts[std::to_underlying(verdict)].add();
    stats.duration.record(took);
    if (const std::optional<Duration> timeout = review_->timeout) {
        // The API server's clock started before it dialled, and it rounds the timeout up, so it leaves early.
        const bool has_left = status == SiteStats::caller_left || (failure.empty() && !is_answered);
        const Duration early = has_left ? std::min(*timeout / 4, Duration{1000}) : Duration{};
        if (took >= *timeout - early) stats.timeouts.add();
    }
    return verdict;
}

void Record::close(const Call& call, const config::Settings& settings) {
    set_held(false);
    const auto took = duration_cast<microseconds>(Clock::now() - began_);
    site_->stats().calls.add(status);
    site_->stats().call_duration.record(took);
    const std::string_view verdict = review_ ? verdict_names[std::to_underlying(count_review(took))] : "";
    if (!settings.access_log && failure.empty()) return;

    const std::optional<Ip> caller = client_address(call.request, call.origin, settings);
    const std::string caller_text = caller == call.origin.address ? call.origin.address_text
                                    : caller                      ? caller->text()
                                                                  : "unknown";
    const std::string status_text = std::to_string(status);
    const std::string received = std::to_string(call.received);
    const std::string sent = std::to_string(sent_);
    const std::string milliseconds = std::format("{}.{:03}", took.count() / 1000, took.count() % 1000);
    using Reader = ReviewRequestReader;
    const auto asked = [&](Reader::Field field) {
        return review_ && review_->request ? std::string_view((*review_->request)[field]) : "";
    };
    const std::string& site = site_->settings().label;
    const log::Fields fields = {
        {"site", site},
        {"caller", caller_text},
        {"client", call.origin.identity},
        {"method", call.request.method},
        {"path", call.request.method.empty() ? "" : http::path_of(call.request.target)},
        {"status", status_text},
        {"uid", asked(Reader::uid)},
        {"kind", asked(Reader::kind)},
        {"operation", asked(Reader::operation)},
        {"namespace", asked(Reader::kube_namespace)},
        {"name", asked(Reader::name)},
        {"user", asked(Reader::user)},
        {"verdict", verdict},
        {"received", received},
        {"sent", sent},
        {"ms", milliseconds},
        {"id", call.id},
        {"delivery", delivery_id(call.request)},
        {"backend", call.backend},
        {"cause", failure}};
    if (settings.access_log) return log::info("call", fields);
    log::repeating(site + " " + status_text, "a call failed", fields, most_failures_logged);
}

}  // namespace hookgate::proxy
