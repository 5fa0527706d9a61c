#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

namespace hookgate {

/// A number that any thread may change or read.
class Counter {
public:
    void add(int64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
    int64_t value() const { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<int64_t> value_ = 0;
};

/// `count` counters, of which few are ever used. They take memory in groups, from a group's first use.
template <size_t count>
class SparseCounters {
public:
    SparseCounters() = default;
    SparseCounters(const SparseCounters&) = delete;
    SparseCounters& operator=(const SparseCounters&) = delete;
    ~SparseCounters() {
        for (const std::atomic<Group*>& group : groups_) delete group.load();
    }

    void add(size_t index) {
        std::atomic<Group*>& place = groups_[index / group_size];
        Group* group = place.load();
        if (group == nullptr) {
            // If another thread was quicker, `group` becomes that thread's.
            auto made = std::make_unique<Group>();
            if (place.compare_exchange_strong(group, made.get())) group = made.release();
        }
        (*group)[index % group_size].add();
    }

    int64_t value(size_t index) const {
        const Group* const group = groups_[index / group_size].load();
        return group == nullptr ? 0 : (*group)[index % group_size].value();
    }

private:
    static constexpr size_t group_size = 20;
    using Group = std::array<Counter, group_size>;

    std::array<std::atomic<Group*>, (count + group_size - 1) / group_size> groups_{};
};

struct Histogram {
    static constexpr std::array<int64_t, 13> bounds_in_microseconds = {
        500,     1'000,     2'500,     5'000,     10'000,     25'000,    100'000,
        250'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000, 30'000'000};

    void record(std::chrono::microseconds time) {
        const auto& bounds = bounds_in_microseconds;
        buckets[std::lower_bound(bounds.begin(), bounds.end(), time.count()) - bounds.begin()].add();
        sum_in_microseconds.add(time.count());
    }

    std::array<Counter, bounds_in_microseconds.size() + 1> buckets;  ///< Not cumulative.
    Counter sum_in_microseconds;
};

}  // namespace hookgate
