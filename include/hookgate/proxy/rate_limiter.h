#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "hookgate/config/settings.h"

namespace hookgate::proxy {

/// Counts each caller's calls against a `rate-limit`, for all workers, in a table of fixed size. A caller may
/// make a whole period's calls at once, and earns them back evenly (the generic cell rate algorithm).
///
/// When the table is full, it forgets whoever is closest to owing nothing. So a crowd cannot get an honest
/// caller refused, nor easily clear a heavy one's debt.
class RateLimiter {
public:
    static constexpr size_t most_callers = 65'536;

    RateLimiter();

    /// Counts the call and returns 0, or else how long the caller must wait. `scope` tells limits apart.
    Duration admit(uint64_t scope, const Ip& caller, const config::RateLimit& limit, Instant now);

private:
    struct Entry {
        uint64_t key = 0;
        std::chrono::microseconds paid_off{};  ///< When it will owe nothing.
    };
    using Bucket = std::array<Entry, 8>;
    static constexpr size_t shard_count = 64;
    using Buckets = std::array<Bucket, most_callers / shard_count / std::tuple_size_v<Bucket>>;

    struct Shard {
        std::mutex mutex;
        std::unique_ptr<Buckets> buckets;  ///< From its first caller on.
    };

    uint64_t seed_;
    std::array<Shard, shard_count> shards_;
};

}  // namespace hookgate::proxy
