#include "hookgate/proxy/rate_limiter.h"

#include "support/catch.h"

using namespace hookgate;
using namespace std::chrono_literals;
using proxy::RateLimiter;

namespace {

constexpr Instant start = Instant() + 1h;

Ip numbered(size_t number) {
    return *Ip::parse("10." + std::to_string(number >> 16U) + "." + std::to_string(number >> 8U & 255U) +
                      "." + std::to_string(number & 255U));
}

}  // namespace

TEST_CASE("a caller gets one period's calls at once, and then the steady rate") {
    const size_t calls = GENERATE(1, 3, 20, 700);
    const config::RateLimit limit{calls, 1s};
    RateLimiter limiter;
    size_t admitted = 0;
    for (Instant now = start; now <= start + 10s; now += 1ms) {
        while (limiter.admit(0, numbered(1), limit, now) == 0ms) ++admitted;
        if (now == start) CHECK(admitted == calls);
    }
    CHECK(admitted >= 11 * calls);
    CHECK(admitted <= 11 * calls + calls / 100);
}

TEST_CASE("the wait that is named is exactly enough") {
    const config::RateLimit limit{7, 1min};
    RateLimiter limiter;
    Duration wait{};
    while (wait == 0ms) wait = limiter.admit(0, numbered(1), limit, start);
    CHECK(limiter.admit(0, numbered(1), limit, start + wait - 1ms) == 1ms);
    CHECK(limiter.admit(0, numbered(1), limit, start + wait) == 0ms);
}

TEST_CASE("a crowd larger than the table neither is refused nor clears a heavy caller's debt") {
    const config::RateLimit limit{5, 1h};
    RateLimiter limiter;
    while (limiter.admit(0, numbered(0), limit, start) == 0ms) continue;
    size_t refused = 0;
    for (size_t number = 1; number < 3 * RateLimiter::most_callers; ++number)
        refused += limiter.admit(0, numbered(number), limit, start) != 0ms ? 1 : 0;
    CHECK(refused == 0);
    CHECK(limiter.admit(0, numbered(0), limit, start) > 0ms);
}
