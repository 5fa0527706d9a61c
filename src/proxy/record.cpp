#include "hookgate/proxy/record.h"

#include <fmt/core.h>

#include "hookgate/base/log.h"
#include "hookgate/http/target.h"

namespace hookgate::proxy {

using std::chrono::duration_cast;
using std::chrono::microseconds;

void Record::describe(const http::Head& request, const std::optional<Ip>& caller) {
    description_ = std::make_unique<Description>(Description{caller ? caller->text() : "unknown",
                                                             std::string(request.method),
                                                             std::string(http::path_of(request.target))});
}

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
    const Verdict verdict = status / 100 == 2 ? review_->reply.finish() : Verdict::failed;
    ReviewStats& stats = *review_->stats;
    stats.verdicts[static_cast<size_t>(verdict)].add();
    stats.duration.record(took);
    if (const std::optional<Duration> timeout = review_->timeout) {
        // The API server's clock started before it dialled, and it rounds the timeout up, so it leaves early.
        const Duration early =
            status == SiteStats::caller_left ? std::min(*timeout / 4, Duration{1000}) : Duration{};
        if (took >= *timeout - early) stats.timeouts.add();
    }
    return verdict;
}

void Record::close(bool access_log, const Origin& origin, uint64_t received) {
    set_held(false);
    const auto took = duration_cast<microseconds>(Clock::now() - began_);
    site_->stats().calls[status - SiteStats::first_status].add();
    site_->stats().call_duration.record(took);
    const std::string_view verdict = review_ ? verdict_names[static_cast<size_t>(count_review(took))] : "";
    if (!access_log) return;

    if (!description_) description_ = std::make_unique<Description>(Description{origin.address_text});
    using Reader = ReviewRequestReader;
    const auto asked = [&](Reader::Field field) {
        return review_ && review_->request ? std::string_view((*review_->request)[field]) : "";
    };
    log::info("call", {{"site", site_->settings().label},
                       {"caller", description_->caller},
                       {"client", origin.identity},
                       {"method", description_->method},
                       {"path", description_->path},
                       {"status", std::to_string(status)},
                       {"uid", asked(Reader::uid)},
                       {"kind", asked(Reader::kind)},
                       {"operation", asked(Reader::operation)},
                       {"namespace", asked(Reader::kube_namespace)},
                       {"name", asked(Reader::name)},
                       {"user", asked(Reader::user)},
                       {"verdict", verdict},
                       {"received", std::to_string(received)},
                       {"sent", std::to_string(sent_)},
                       {"ms", fmt::format("{}.{:03}", took.count() / 1000, took.count() % 1000)}});
}

}  // namespace hookgate::proxy
