#include "hookgate/overload/manager.h"

#include <algorithm>
#include <utility>

#include "hookgate/overload/buffer_account.h"

namespace hookgate::overload {
namespace {

/// Callers count as waiting for this long after the last report of them.
constexpr Duration report_lasts{100};
/// Memory may come back on any worker, so those who wait for it ask again.
constexpr Duration memory_poll_interval{10};

/// Callers that finish handshakes this slowly are overloaded, and their other connections have not stalled.
constexpr Duration slow_handshake{1000};
constexpr Duration patience_with_slow_callers{8000};

bool is_below(const Counter& counter, size_t limit) {
    return counter.value() < static_cast<int64_t>(limit);
}

Duration least_patience(Evictable::Kind kind) {
    return kind == Evictable::Kind::closing ? Manager::patience_when_closing : Manager::patience;
}

}  // namespace

Manager::Manager(net::Loop& loop, Usage& usage)
    : loop_(loop),
      usage_(usage),
      memory_poll_(loop, [this] { poll_memory(); }),
      wakeup_(loop, [this] { relieve(); }) {
    const std::lock_guard lock(usage_.mutex_);
    usage_.managers_.push_back(&wakeup_);
}

Manager::~Manager() {
    loop_.sockets() = {};
    const std::lock_guard lock(usage_.mutex_);
    std::erase(usage_.managers_, &wakeup_);
}

void Manager::set_capacity(const Capacity& capacity) {
    capacity_ = capacity;
    usage_.buffer_memory.set_limit(capacity.buffer_memory);
    usage_.unread_replies.set_limit(capacity.buffer_memory / 8);
    usage_.window_memory.set_limit(capacity.window_memory);
    loop_.sockets().budget = &usage_.window_memory;
    loop_.sockets().receive_buffer = capacity.receive_buffer;
}

// Connections

bool Manager::connections_are_full() const {
    return !is_below(usage_.connections, capacity_.connections);
}

bool Manager::has_room_for_connection() const {
    return !connections_are_full() && is_below(usage_.handshakes, capacity_.handshakes);
}

bool Manager::has_room_for_backend_connection() const {
    return is_below(usage_.backend_connections, capacity_.backend_connections);
}

void Manager::report_waiting_callers(size_t count) {
    usage_.connections_wanted_ = static_cast<int64_t>(count);
    const bool is_same_wait = std::exchange(has_waiting_callers_, count > 0);
    if (count == 0) return;
    if (!is_same_wait && !callers_are_waiting()) usage_.hit(Limit::connections);
    usage_.last_full_ = loop_.now();
    usage_.wake_managers();
}

bool Manager::callers_are_waiting() const {
    return usage_.last_full_.load(std::memory_order_relaxed) > loop_.now() - report_lasts;
}

bool Manager::claim_waiting_caller() {
    return callers_are_waiting() && connections_are_full() && usage_.connections_wanted_-- > 0;
}

// Memory

/// Most of the budget is a reserve for one body at a time. Without it, bodies that are being collected could
/// each get part of what they need, and wait for each other for ever. Large bodies leave half of the rest
/// to small ones.
size_t Manager::shared_memory_left(bool for_large_holder) const {
    const size_t limit = usage_.buffer_memory.limit();
    const size_t shared = limit - std::min(BufferAccount::largest_reserve, limit - limit / 8);
    const size_t allowed = (for_large_holder ? shared / 2 : shared) + usage_.reserve_used_;
    return allowed - std::min(allowed, usage_.buffer_memory.used());
}

bool Manager::is_short_of_memory() const {
    return shared_memory_left(false) == 0 || is_out_of_memory();
}

bool Manager::is_out_of_memory() const {
    return usage_.buffer_memory.used() > usage_.buffer_memory.limit() / 4 * 3 ||
           usage_.window_memory.used() > usage_.window_memory.limit();
}

void Manager::report_memory_shortage() {
    usage_.memory_shortages_.add();
    usage_.wake_managers();
}

void Manager::wait_for_memory(BufferAccount& account) {
    if (!account.linked()) waiting_for_memory_.push_back(account);
    if (!memory_poll_.running()) memory_poll_.start(memory_poll_interval);
}

void Manager::poll_memory() {
    List<BufferAccount> waiting;
    while (!waiting_for_memory_.empty()) waiting.push_back(waiting_for_memory_.front());
    while (!waiting.empty()) waiting.pop_front().on_memory_();
    if (!waiting_for_memory_.empty()) report_memory_shortage();
}

// Eviction

void Manager::track(Evictable& candidate, Evictable::Kind kind, Duration ago) {
    const auto index = std::to_underlying(kind);
    // The list is kept in order only as far as that matters: who has stalled comes before who has not.
    const bool has_stalled = ago >= least_patience(kind);
    candidate.since_ = has_stalled ? loop_.now() - ago : loop_.now();
    has_stalled ? candidates_[index].push_front(candidate) : candidates_[index].push_back(candidate);
}

size_t Manager::evict(Shortage shortage) {
    const size_t wanted = shortage.count;
    for (size_t index = 0; index < candidates_.size() && shortage.count > 0; ++index) {
        List<Evictable>& candidates = candidates_[index];
        List<Evictable> stalled;
        const auto kind = static_cast<Evictable::Kind>(index);
        const Duration allowed = patience_for(kind, shortage);
        size_t count = 0;
        for (; !candidates.empty() && loop_.now() - candidates.front().since_ >= allowed; ++count)
            stalled.push_back(candidates.front());

        const bool is_worth_it = count > most_spared(kind, shortage);
        List<Evictable> passed_over;
        while (!stalled.empty()) {
            Evictable& candidate = stalled.front();
            passed_over.push_front(candidate);
            if (is_worth_it && shortage.count > 0)
                shortage.count -= std::min(shortage.count, candidate.evict_(shortage));
        }
        while (!passed_over.empty()) candidates.push_front(passed_over.front());
    }
    return wanted - shortage.count;
}

void Manager::note_handshake(Duration took) {
    if (took >= slow_handshake) last_slow_handshake_ = loop_.now();
}

Duration Manager::patience_for(Evictable::Kind kind, const Shortage& shortage) const {
    const bool callers_are_slow = last_slow_handshake_ > loop_.now() - patience_with_slow_callers;
    const bool is_for_newcomers =
        shortage.resource == Shortage::Of::connections || shortage.resource == Shortage::Of::handshakes;
    return callers_are_slow && is_for_newcomers && kind != Evictable::Kind::closing
               ? patience_with_slow_callers
               : least_patience(kind);
}

/// In a burst a few honest callers are always late. So few cannot be what keeps the others waiting.
size_t Manager::most_spared(Evictable::Kind kind, const Shortage& shortage) const {
    if (kind != Evictable::Kind::opening || shortage.resource == Shortage::Of::memory) return 0;
    const std::lock_guard lock(usage_.mutex_);
    return capacity_.handshakes / 8 / usage_.managers_.size();
}

void Manager::relieve() {
    if (const int64_t wanted = usage_.connections_wanted_; wanted > 0 && !has_room_for_connection()) {
        const auto resource = connections_are_full() ? Shortage::Of::connections : Shortage::Of::handshakes;
        usage_.connections_wanted_ -= static_cast<int64_t>(evict({resource, static_cast<size_t>(wanted)}));
    }
    const int64_t shortages = usage_.memory_shortages_.value();
    if (std::exchange(memory_shortages_seen_, shortages) != shortages) evict({Shortage::Of::memory});
}

}  // namespace hookgate::overload
