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

void Record::close(bool access_log, const Origin& origin, uint64_t received) {
    set_held(false);
    const auto took = duration_cast<microseconds>(Clock::now() - began_);
    site_->stats().calls[status - SiteStats::first_status].add();
    site_->stats().call_duration.record(took);
    if (!access_log) return;

    if (!description_) description_ = std::make_unique<Description>(Description{origin.address_text});
    log::info("call", {{"site", site_->settings().label},
                       {"caller", description_->caller},
                       {"client", origin.identity},
                       {"method", description_->method},
                       {"path", description_->path},
                       {"status", std::to_string(status)},
                       {"received", std::to_string(received)},
                       {"sent", std::to_string(sent)},
                       {"ms", fmt::format("{}.{:03}", took.count() / 1000, took.count() % 1000)}});
}

}  // namespace hookgate::proxy
