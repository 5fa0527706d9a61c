#pragma once

#include "hookgate/base/list.h"
#include "hookgate/net/events.h"
#include "hookgate/net/stream.h"

namespace hookgate::downstream {

/// Lets a burst of handshakes in a few at a time, since one under way takes three times the memory of a
/// finished one. The rest leave their hellos in the kernel. Callers who stall cannot block it: a trickle goes
/// in regardless, faster once callers have waited too long, and in a crowd a stalled handshake gives way.
class Turnstile {
public:
    /// One connection's place in the queue, and then among those under way.
    class Turn final : public Link {
    public:
        /// `give_way` must lead to end().
        Turn(Turnstile& turnstile, net::Stream& stream, net::Callback give_way)
            : turnstile_(turnstile), stream_(stream), give_way_(std::move(give_way)) {}
        ~Turn() { end(); }

        /// Whether the handshake may go on. If not, the stream is resumed when it may.
        bool take();
        void end();

    private:
        friend class Turnstile;

        Turnstile& turnstile_;
        net::Stream& stream_;
        net::Callback give_way_;
        Instant arrived_;
        uint64_t admitted_at_tick_ = 0;
        bool under_way_ = false;
    };

    explicit Turnstile(net::Loop& loop);

    void set_longest_wait(Duration wait) { longest_wait_ = wait; }

private:
    void on_tick();
    bool next_is_overdue() const;
    void admit_next();

    net::Loop& loop_;
    List<Turn> waiting_;
    List<Turn> admitted_;  ///< Oldest first.
    size_t under_way_ = 0;
    Duration longest_wait_{};
    uint64_t ticks_ = 0;
    net::Timer ticker_;
};

}  // namespace hookgate::downstream
