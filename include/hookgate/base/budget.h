#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

namespace hookgate {

/// An amount of memory that all threads draw on.
class Budget {
public:
    /// One holder's part, given back when it is destroyed.
    class Share {
    public:
        explicit Share(Budget& budget) : budget_(budget) {}
        Share(const Share&) = delete;
        Share& operator=(const Share&) = delete;
        ~Share() { force(0); }

        size_t size() const { return size_; }

        /// Fails, changing nothing, if the budget cannot cover the growth.
        bool resize(size_t size) {
            if (size > size_ && budget_.used_ - size_ + size > budget_.limit_) return false;
            force(size);
            return true;
        }

        /// For memory that is in use already.
        void force(size_t size) {
            if (size != size_) budget_.used_ += size - size_;
            size_ = size;
        }

        /// Half of what the others have left, so that there is always some for the next.
        size_t fair_size() const {
            const size_t available = budget_.limit_ + size_;
            return (available - std::min<size_t>(available, budget_.used_)) / 2;
        }

        /// Grows as far towards `size` as is fair. It never shrinks.
        void reserve_up_to(size_t size) { force(std::max(size_, std::min(size, fair_size()))); }

    private:
        Budget& budget_;
        size_t size_ = 0;
    };

    void set_limit(size_t limit) { limit_ = limit; }
    size_t limit() const { return limit_; }
    size_t used() const { return used_; }

private:
    std::atomic<size_t> limit_ = 0;
    std::atomic<size_t> used_ = 0;
};

}  // namespace hookgate
