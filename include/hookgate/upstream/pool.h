#pragma once

#include <map>
#include <memory>
#include <vector>

#include "hookgate/net/deadline.h"
#include "hookgate/overload/manager.h"
#include "hookgate/upstream/views.h"

namespace hookgate::upstream {

/// What the pools and attempts of one worker share.
struct Environment {
    Environment(net::Loop& its_loop, overload::Manager& its_overload);

    /// Those of a path that has a `backend-timeout` of its own.
    net::Deadlines& timeouts_of(Duration length) {
        return other_timeouts.try_emplace(length, loop, length).first->second;
    }

    net::Loop& loop;
    overload::Manager& overload;
    const net::ListenerLookup listeners;
    net::Deadlines dial_timeouts;
    net::Deadlines idle_timeouts;
    net::Deadlines progress_timeouts;  ///< `backend-timeout`
    std::map<Duration, net::Deadlines> other_timeouts;

    Duration longest_stream_silence{};  ///< `idle-timeout`
    size_t connections_for_each_pool = 1;
    size_t streams_for_each_pool = 1;  ///< How many connections each may set aside.
    uint64_t acquisitions = 0;
    bool has_several_pools = false;
    bool some_backend_is_ready = false;
};

/// One worker's connections to one server, and the calls that wait for it.
class Pool final : private Connection::User {
public:
    /// A call's place in the pool. Only on_turned_away() can come from inside a call to the pool.
    class Waiter : public Link {
    public:
        /// The waiter must give the connection back with release().
        virtual void on_connection(net::Owned<Connection> connection) = 0;
        /// Too many calls are waiting.
        virtual void on_turned_away() = 0;
        /// What is known of its backend may have changed. A held call also hears this every 50 ms.
        virtual void on_health_change() = 0;
        /// Whether it draws on the buffer budget for more than its own state.
        virtual bool holds_memory() const = 0;

    protected:
        ~Waiter() = default;

    private:
        friend class Pool;

        enum class Place : uint8_t { elsewhere, queued, held };

        /// The call depends on a connection that the server may not have accepted yet.
        struct AcceptWait : Link {
            Instant since;
        };

        Place place_ = Place::elsewhere;
        AcceptWait accept_wait_;
    };

    Pool(Environment& environment, std::shared_ptr<const EndpointView> view);
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;

    void update(std::shared_ptr<const EndpointView> view);
    /// Tells each waiter that the views have changed.
    void notify_waiters();

    /// Gives a connection if one is free and no call is ahead. Otherwise it gives null, and queues the call.
    /// `whole` says that its request has fully arrived, so that slow senders cannot crowd it out; ask again
    /// when that changes.
    net::Owned<Connection> acquire(Waiter& waiter, bool whole);
    /// Counts the call as waiting, but gives it no connection until it asks for one.
    void hold(Waiter& waiter);
    /// The call has a reply, and waits for a check.
    void await_check(Waiter& waiter);
    /// The server has answered on the call's connection, so it has accepted that.
    void on_accepted(Waiter& waiter) { waiter.accept_wait_.unlink(); }
    void leave(Waiter& waiter);
    void release(net::Owned<Connection> connection, bool reusable);
    /// A connection that was lent will not come back. It may last for hours, and must not keep calls waiting.
    void write_off();
    /// The same for one that will come back, until count_again(). False if too many are set aside already.
    bool set_aside();
    void count_again();

    /// The server may have restarted, so no call should be sent until it has been checked.
    void recheck();
    bool needs_recheck() const { return view_->checked < recheck_sequence_; }

    const EndpointView& view() const { return *view_; }
    /// Whether queued calls wait for more than a dial.
    bool congested() const { return queued_ > dialing_.size(); }
    size_t in_flight() const { return lent_ + queued_; }
    /// Greater for a pool that was asked for a connection more recently.
    uint64_t last_acquired() const { return last_acquired_; }
    /// Whether the server has taken no new connection for a while.
    bool is_slow_to_connect() const;

private:
    void on_connected(Connection& connection) override;
    void on_failure(Connection& connection, const Failure& failure) override;

    // Waiting calls
    void add(Waiter& waiter, Waiter::Place place, List<Waiter>& list);
    void turn_away(Waiter& waiter);
    size_t shed(const overload::Shortage& shortage);
    void serve_queue();
    Waiter& next_in_queue();
    void poll_soon();
    void on_poll();

    // Connections
    net::Owned<Connection> lend(Waiter& waiter);
    void dial();
    bool may_dial() const;
    void keep(net::Owned<Connection> connection);
    void forbid_reuse(Duration time);
    void await_accept(Waiter& waiter);
    bool should_free_a_worker();

    Environment& environment_;
    std::shared_ptr<const EndpointView> view_;
    std::vector<net::Owned<Connection>> dialing_;
    std::vector<net::Owned<Connection>> idle_;  ///< Oldest first.
    size_t lent_ = 0;
    size_t set_aside_ = 0;
    Instant no_reuse_until_;
    uint64_t recheck_sequence_ = 0;
    uint64_t last_acquired_ = 0;

    List<Waiter> whole_calls_;
    List<Waiter> partial_calls_;
    List<Waiter> held_calls_;
    List<Waiter> checking_calls_;
    List<Waiter::AcceptWait> accept_waits_;
    size_t queued_ = 0;
    size_t held_ = 0;
    bool partial_call_is_next_ = false;
    Instant last_served_;  ///< When the queue last moved.
    Instant next_shedding_;

    overload::Evictable evictable_;
    net::EndOfTurn queue_service_;
    net::EndOfTurn notification_;
    net::Timer poll_timer_;
};

/// A backend of a site or path, as one worker has it. Calls keep it, and so follow its changes.
struct Backend {
    std::shared_ptr<const BackendView> view;
    std::shared_ptr<Pool> pool;
    bool retired = false;       ///< It has left the settings, so nobody checks it any more.
    bool has_siblings = false;  ///< Its path has other backends.

    const config::Backend& settings() const { return *view->settings; }
    Readiness readiness(Route::Id route) const;
};

}  // namespace hookgate::upstream
