#include "hookgate/proxy/rate_limiter.h"

#include <algorithm>
#include <cstring>

#include "hookgate/base/random.h"

namespace hookgate::proxy {

using std::chrono::microseconds;

RateLimiter::RateLimiter() : seed_(random_seed()) {}

Duration RateLimiter::admit(uint64_t scope, const Ip& caller, const config::RateLimit& limit, Instant now) {
    // One IPv6 host has a whole /64.
    std::array<uint64_t, 2> halves{};
    std::memcpy(halves.data(), caller.bytes.data(), caller.is_v4() ? 16 : 8);
    const uint64_t key = scrambled(scrambled(scrambled(seed_ ^ scope) ^ halves[0]) ^ halves[1]);

    Shard& shard = shards_[key % shard_count];
    const std::lock_guard lock(shard.mutex);
    if (!shard.buckets) shard.buckets = std::make_unique<Buckets>();
    Bucket& bucket = (*shard.buckets)[key / shard_count % shard.buckets->size()];
    auto* entry =
        std::find_if(bucket.begin(), bucket.end(), [&](const Entry& each) { return each.key == key; });
    if (entry == bucket.end()) {
        entry = std::min_element(bucket.begin(), bucket.end(),
                                 [](const Entry& a, const Entry& b) { return a.paid_off < b.paid_off; });
        *entry = {key};
    }

    const microseconds present = now.time_since_epoch();
    const microseconds paid_off =
        std::max(entry->paid_off, present) + microseconds(limit.period) / static_cast<int64_t>(limit.calls);
    if (paid_off - present > limit.period)
        return std::chrono::ceil<Duration>(paid_off - present - limit.period);
    entry->paid_off = paid_off;
    return {};
}

}  // namespace hookgate::proxy
