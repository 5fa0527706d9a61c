#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "hookgate/base/counters.h"
#include "hookgate/spool/store.h"

namespace hookgate::spool {

class Spool;

/// The deliveries of one path, as any thread may see them. It lasts as long as its spool.
class Queue {
public:
    Queue(Spool& its_spool, const BacklogFlags& flags, std::string its_site, std::string its_prefix)
        : spool(its_spool), site(std::move(its_site)), prefix(std::move(its_prefix)), flags_(flags) {}

    /// 0 while the spool's file is not open.
    int64_t id() const { return id_; }
    /// Whether a new call must take its place behind others.
    bool has_backlog() const { return flags_.of(id_); }

    Store::Counts counts() const {
        const std::lock_guard lock(mutex_);
        return counts_;
    }

    /// `on_change` is called on the spool's thread, when another delivery may have its turn.
    void watch(std::function<void()> on_change) {
        const std::lock_guard lock(mutex_);
        on_change_ = std::move(on_change);
    }

    Spool& spool;
    const std::string site;
    const std::string prefix;
    Counter stored;
    Counter delivered;
    Counter refused;  ///< Calls that got 503 because they could not be stored.

private:
    friend class Spool;

    void update(const Store::Counts& counts) {
        const std::lock_guard lock(mutex_);
        counts_ = counts;
        if (on_change_ && counts.oldest) on_change_();
    }

    const BacklogFlags& flags_;
    std::atomic<int64_t> id_ = 0;
    mutable std::mutex mutex_;
    Store::Counts counts_;
    std::function<void()> on_change_;
};

}  // namespace hookgate::spool
