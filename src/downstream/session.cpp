#include "hookgate/downstream/session.h"

namespace hookgate::downstream {

bool Session::charge_for_head(size_t size) {
    if (!large_head_) {
        const auto evict = [this](const overload::Shortage& shortage) -> size_t {
            if (shortage.resource != overload::Shortage::Of::memory) return 0;
            keep_head(0);
            on_timeout(true);
            return 1;
        };
        large_head_.reset(new LargeHead{overload::BufferAccount(overload_), overload::Evictable(evict)});
    }
    if (size > small_head) {
        if (!large_head_->evictable.linked())
            overload_.track(large_head_->evictable, overload::Evictable::Kind::opening);
        // Its buffers grow by doubling.
        if (large_head_->account.resize(2 * size)) return true;
        overload_.usage().hit(overload::Limit::buffer_memory);
    }
    large_head_->evictable.unlink();
    large_head_->account.close();
    return size <= small_head;
}

}  // namespace hookgate::downstream
