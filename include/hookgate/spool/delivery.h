#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "hookgate/base/units.h"

namespace hookgate::spool {

using Timestamp = std::chrono::sys_time<Duration>;

inline Timestamp timestamp_now() {
    return std::chrono::floor<Duration>(std::chrono::system_clock::now());
}

/// Why a delivery is parked. The names are stored.
enum class Cause : uint8_t {
    refused,      ///< The receiver answered with a status other than 2xx.
    unanswered,   ///< The receiver failed or timed out, and may have acted.
    interrupted,  ///< hookgate ended while sending it, and the receiver may have acted.
    expired,      ///< It waited longer than `spool-max-age`.
    unrouted,     ///< The settings have no path for it, or the receiver has no such route.
    damaged,      ///< Its stored bytes have changed.
};
inline constexpr std::array<std::string_view, 6> cause_names = {"refused", "unanswered", "interrupted",
                                                                "expired", "unrouted",   "damaged"};

inline std::string_view name(Cause cause) {
    return cause_names[std::to_underlying(cause)];
}

/// What is known of a delivery without reading its head or body.
struct Summary {
    std::string method;
    std::string target;  ///< As the caller sent it.
    std::string caller;
    std::string request_id;
    std::string delivery_id;  ///< The sender's own.
    uint64_t size = 0;        ///< Of the body.
    Timestamp received;
};

}  // namespace hookgate::spool
