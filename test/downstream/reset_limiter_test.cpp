#include "hookgate/downstream/reset_limiter.h"

#include "support/catch.h"

using namespace hookgate;
using namespace std::chrono_literals;

namespace {

/// Whether a minute of resets, so far apart, ever counts as a flood.
bool floods(std::chrono::microseconds gap, bool answers_one_between) {
    downstream::ResetLimiter limiter;
    for (std::chrono::microseconds time{}; time < 1min; time += gap) {
        limiter.on_unanswered(Instant(1h) + std::chrono::duration_cast<Duration>(time));
        if (limiter.is_flood(100)) return true;
        if (answers_one_between) limiter.on_answered();
    }
    return false;
}

}  // namespace

TEST_CASE("up to 200 resets a second are forgiven, however they are spaced") {
    for (const auto gap : {5ms, 7ms, 19ms, 21ms, 1000ms}) CHECK_FALSE(floods(gap, false));
    CHECK(floods(4ms, false));
}

TEST_CASE("a busy caller may cancel half of its calls at any rate") {
    CHECK_FALSE(floods(100us, true));
}

TEST_CASE("a caller may cancel all that it has in flight, twice over") {
    downstream::ResetLimiter limiter;
    for (int count = 0; count < 2000; ++count) limiter.on_unanswered(Instant(1h));
    CHECK_FALSE(limiter.is_flood(1000));
    CHECK(limiter.is_flood(100));
}
