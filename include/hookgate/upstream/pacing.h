#pragma once

#include <algorithm>

#include "hookgate/base/units.h"

/// How often checks run, and how long each may take.
namespace hookgate::upstream {

inline constexpr Duration shortest_check_interval{50};
inline constexpr Duration steady_check_interval{1000};

/// For something that is awaited. The longer it has taken, the less a little more matters.
inline Duration backoff_interval(Duration waited, Duration longest) {
    return std::clamp(waited / 40, shortest_check_interval, longest);
}

/// It doubles twice, so that a slow server is heard in the end, and a frozen one is sent little.
inline Duration check_timeout(unsigned timeouts_in_a_row) {
    return Duration{3000} * (1U << std::min(timeouts_in_a_row, 2U));
}

}  // namespace hookgate::upstream
