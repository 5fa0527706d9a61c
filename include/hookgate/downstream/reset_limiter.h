#pragma once

#include <algorithm>

#include "hookgate/base/units.h"

namespace hookgate::downstream {

/// Tells a flood of streams that end before they are answered from a caller that cancels some of its calls.
/// Each such stream is a debt. Time pays one off every 5 ms, and so does each stream that is answered.
class ResetLimiter {
public:
    void on_unanswered(Instant now) {
        const auto repaid = static_cast<size_t>((now - repaid_until_) / time_to_repay_one);
        repaid_until_ =
            repaid >= debt_ ? now : repaid_until_ + time_to_repay_one * static_cast<int64_t>(repaid);
        debt_ = debt_ - std::min(debt_, repaid) + 1;
    }

    void on_answered() { debt_ -= std::min<size_t>(debt_, 1); }

    /// A caller may cancel all that it has in flight, twice over.
    bool is_flood(size_t max_streams) const { return debt_ > spare + 2 * max_streams; }

private:
    static constexpr Duration time_to_repay_one{5};
    static constexpr size_t spare = 100;

    size_t debt_ = 0;
    Instant repaid_until_;
};

}  // namespace hookgate::downstream
