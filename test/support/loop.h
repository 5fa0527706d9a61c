#pragma once

#include "hookgate/net/loop.h"

namespace hookgate::test {

/// A loop that the test turns by hand.
struct ManualLoop {
    /// Gives up after 10 s.
    template <class Condition>
    bool until(const Condition& holds) {
        const Instant limit = loop.now() + Duration{10'000};
        for (; loop.now() < limit; uv_run(loop.uv(), UV_RUN_NOWAIT)) {
            if (holds()) return true;
        }
        return false;
    }

    net::Loop loop;
};

}  // namespace hookgate::test
