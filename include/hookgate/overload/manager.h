#pragma once

#include <array>
#include <functional>
#include <utility>

#include "hookgate/base/list.h"
#include "hookgate/overload/capacity.h"
#include "hookgate/overload/usage.h"

/// What happens when connections, handshakes or memory run out.
///
/// Whoever needs more waits: a new caller in the kernel's backlog, and a body in its TCP or HTTP/2 window.
/// Meanwhile those who hold the scarce thing and have stopped moving are evicted, oldest first.
namespace hookgate::overload {

class BufferAccount;

struct Shortage {
    enum class Of { connections, handshakes, backend_connections, memory };

    Of resource;
    size_t count = SIZE_MAX;     ///< How many more are wanted.
    const void* pool = nullptr;  ///< Whose backend connections are short.
};

/// Something that may be evicted, from when the manager tracks it until it is unlinked.
class Evictable final : public Link {
public:
    /// What it is waiting in. Those of an earlier kind lose less, and are evicted first.
    enum class Kind : uint8_t {
        closing,   ///< The time from its last reply until the caller closes too.
        idle,      ///< The time between two calls. A call that is sent just as it closes is lost.
        opening,   ///< A handshake, a head, or the time before the first call.
        transfer,  ///< A body, in either direction.
        queue,     ///< The calls that wait for one backend, or a body that waits for memory.
    };

    /// `evict` ends whatever holds the scarce thing, if anything does, and says how many it has ended. It is
    /// called only from the top of the loop.
    explicit Evictable(std::function<size_t(const Shortage&)> evict) : evict_(std::move(evict)) {}

    /// When it last made progress.
    Instant since() const { return since_; }

private:
    friend class Manager;

    std::function<size_t(const Shortage&)> evict_;
    Instant since_;
};

/// One worker's part in sharing out what is scarce.
class Manager {
public:
    /// How long a caller must have been without progress. A slow sender may take 2 s over one TLS record,
    /// and so may a caller that is making hundreds of handshakes at once.
    static constexpr Duration patience{3000};
    /// Enough for a caller to read the reply that it has been sent.
    static constexpr Duration patience_when_closing{1000};

    Manager(net::Loop& loop, Usage& usage);
    ~Manager();
    Manager(const Manager&) = delete;
    Manager& operator=(const Manager&) = delete;

    void set_capacity(const Capacity& capacity);
    const Capacity& capacity() const { return capacity_; }
    Usage& usage() const { return usage_; }

    // Connections

    bool has_room_for_connection() const;
    bool has_room_for_backend_connection() const;
    /// Has all workers make room for `count` callers. Say it again every few milliseconds while they wait.
    void report_waiting_callers(size_t count);
    bool callers_are_waiting() const;
    /// Whether a connection should close after its reply, to let a waiting caller in. It is true once for
    /// each.
    bool should_yield_connection() { return usage_.connections_wanted_ > 0 && claim_waiting_caller(); }

    // Memory

    /// Whether either budget is used up, so that no more bytes should be invited.
    bool is_short_of_memory() const;
    /// Whether even bytes that were invited should be left unread.
    bool is_out_of_memory() const;
    /// When a body was last collected whole in the reserve, which shows that those who wait will have a turn.
    Instant reserve_last_served() const { return usage_.reserve_last_served_; }

    // Eviction

    /// Notes that `candidate` has made progress, `ago` before now.
    void track(Evictable& candidate, Evictable::Kind kind, Duration ago = {});
    /// A caller has finished its handshake, this long after it was answered.
    void note_handshake(Duration took);
    /// Says how many were evicted. Call it only from the top of the loop.
    size_t evict(Shortage shortage);

private:
    friend class BufferAccount;

    bool connections_are_full() const;
    bool claim_waiting_caller();
    size_t shared_memory_left(bool for_large_holder) const;
    void report_memory_shortage();
    void wait_for_memory(BufferAccount& account);
    size_t most_spared(Evictable::Kind kind, const Shortage& shortage) const;
    Duration patience_for(Evictable::Kind kind, const Shortage& shortage) const;
    void relieve();
    void poll_memory();

    net::Loop& loop_;
    Usage& usage_;
    Capacity capacity_;
    /// For each kind, the longest without progress first.
    std::array<List<Evictable>, std::to_underlying(Evictable::Kind::queue) + 1> candidates_;
    List<BufferAccount> waiting_for_memory_;
    Instant last_slow_handshake_ = Instant::min();
    int64_t memory_shortages_seen_ = 0;
    bool has_waiting_callers_ = false;
    net::Timer memory_poll_;
    net::Wakeup wakeup_;
};

}  // namespace hookgate::overload
