#pragma once

#include <algorithm>
#include <optional>

#include "hookgate/base/budget.h"
#include "hookgate/base/units.h"

namespace hookgate::net {

/// How much kernel memory the sockets of one loop may hold. cgroup v2 charges it to the container.
struct SocketPolicy {
    /// Linux's default.
    static constexpr size_t usual_receive_buffer = 128 * KiB;
    static constexpr size_t least_send_limit = 16 * KiB;
    static constexpr size_t usual_send_limit = 256 * KiB;
    static constexpr size_t most_send_limit = 4 * MiB;

    /// How many bytes may wait unsent in one socket.
    size_t send_limit(Instant now) const {
        if (now < backoff_until) return least_send_limit;
        if (budget == nullptr) return usual_send_limit;
        const size_t used = budget->used();
        if (used >= budget->limit()) return least_send_limit;
        return std::clamp((budget->limit() - used) / 8, usual_send_limit, most_send_limit);
    }

    /// Pays for whatever a socket holds beyond its first receive buffer. Null if nothing is counted.
    Budget* budget = nullptr;
    /// What new sockets start with. None leaves that to the kernel.
    std::optional<size_t> receive_buffer;
    /// Until then, the kernel counts as short of socket memory.
    Instant backoff_until;
};

}  // namespace hookgate::net
