#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string_view>
#include <vector>

#include "hookgate/base/budget.h"
#include "hookgate/base/counters.h"
#include "hookgate/net/events.h"

namespace hookgate::overload {

enum class Limit : uint8_t {
    head_size,
    fields,
    body_size,
    streams,
    connections,
    backend_queue,
    buffer_memory,
    head_timeout,
    body_timeout,
    backend_timeout,
    rate,
};
inline constexpr std::array<std::string_view, 11> limit_names = {
    "max-head-size",   "max-fields",        "max-body-size",     "max-streams",
    "max-connections", "max-backend-queue", "max-buffer-memory", "head-timeout",
    "body-timeout",    "backend-timeout",   "rate-limit"};

/// What all workers have in use together. Any thread may read or change it.
class Usage {
public:
    /// Counts and logs that a limit made someone wait, or turned someone away.
    void hit(Limit limit);

    Counter connections;
    Counter queued_connections;  ///< Taken from a port that was closing, and waiting for room.
    Counter handshakes;
    Counter backend_connections;
    Budget buffer_memory;
    Budget unread_replies;  ///< The part of buffer_memory that uploads cannot take from them.
    Budget window_memory;
    std::array<Counter, limit_names.size()> limit_hits;

private:
    friend class Manager;
    friend class BufferAccount;

    void wake_managers();

    std::atomic<int64_t> connections_wanted_ = 0;
    std::atomic<Instant> last_full_ = Instant::min();
    Counter memory_shortages_;
    std::atomic<bool> reserve_is_taken_ = false;
    std::atomic<size_t> reserve_used_ = 0;
    std::atomic<Instant> reserve_last_served_ = Instant::min();

    std::mutex mutex_;
    std::vector<net::Wakeup*> managers_;
};

}  // namespace hookgate::overload
