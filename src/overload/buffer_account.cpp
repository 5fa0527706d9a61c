#include "hookgate/overload/buffer_account.h"

#include <utility>

namespace hookgate::overload {

BufferAccount::BufferAccount(Manager& manager, net::Callback on_memory)
    : manager_(manager), on_memory_(std::move(on_memory)), share_(manager.usage().buffer_memory) {}

bool BufferAccount::try_resize(size_t size) {
    if (size > share_.size()) {
        const size_t most = has_reserve_
                                ? manager_.usage().buffer_memory.limit()
                                : share_.size() + manager_.shared_memory_left(size > largest_small_holder);
        if (size > most) return false;
    }
    charge(size);
    return true;
}

bool BufferAccount::resize(size_t size) {
    const bool grows = size > share_.size();
    charge(size);
    const Budget& budget = manager_.usage().buffer_memory;
    if (!grows || budget.used() <= budget.limit()) return true;
    manager_.report_memory_shortage();
    return budget.used() <= budget.limit() + budget.limit() / 8;
}

bool BufferAccount::claim_reserve() {
    if (!has_reserve_ && !manager_.usage().reserve_is_taken_.exchange(true)) {
        has_reserve_ = true;
        charge(share_.size());
    }
    return has_reserve_;
}

void BufferAccount::note_completion() {
    if (has_reserve_) manager_.usage().reserve_last_served_ = manager_.loop_.now();
}

void BufferAccount::close() {
    unlink();
    charge(0);
    if (std::exchange(has_reserve_, false)) manager_.usage().reserve_is_taken_ = false;
}

void BufferAccount::charge(size_t size) {
    share_.force(size);
    if (has_reserve_) manager_.usage().reserve_used_ = size;
}

}  // namespace hookgate::overload
