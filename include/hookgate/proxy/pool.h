#pragma once

#include <memory>
#include <vector>

#include "hookgate/proxy/context.h"

namespace hookgate::proxy {

/// One worker's connections to one server, and the calls that wait for it.
class Pool final : private upstream::Connection::User {
public:
    class Call : public Link {
    public:
        /// The call must give the connection back with release().
        virtual void on_connection(net::Owned<upstream::Connection> connection) = 0;
        /// No connection will come. `why` is safe to show to the caller.
        virtual void on_turned_away(std::string_view why) = 0;
        /// The call is waiting, and what is known of its backend may have changed. A held call also hears
        /// this every few milliseconds, to keep its own time.
        virtual void reconsider() = 0;
        /// The call has had a connection, and a check may have ended.
        virtual void on_checked() = 0;
        /// Ends the call if its caller has stalled with a connection that others need.
        virtual bool give_way() = 0;
        /// Whether it draws on the buffer budget.
        virtual bool holds_memory() const = 0;

    protected:
        ~Call() = default;

    private:
        friend class Pool;

        /// The call depends on a connection that the server may not have accepted yet.
        struct AcceptWait : Link {
            Instant since;
        };

        enum class Place : uint8_t { elsewhere, queued, held };

        Place place_ = Place::elsewhere;
        AcceptWait accept_wait_;
    };

    Pool(Context& context, std::shared_ptr<const upstream::EndpointView> view);
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;

    void update(std::shared_ptr<const upstream::EndpointView> view);
    /// Tells each call that the views have changed.
    void notify_calls();

    /// Finds the call a connection, perhaps before returning. `whole` says that its request has fully
    /// arrived, so that slow senders cannot crowd it out; say so again when that changes.
    void enqueue(Call& call, bool whole);
    /// Counts the call as waiting, but gives it no connection until it is enqueued.
    void hold(Call& call);
    void leave(Call& call);
    void turn_away(Call& call);
    /// Of the waiting calls whose end would ease `limit`, a held one for choice. Null if there is none.
    Call* newest_waiting(Limit limit);
    void release(net::Owned<upstream::Connection> connection, bool reusable);

    /// The call waits for a check, which a server with few workers accepts only once another connection ends.
    void await_accept(Call& call);
    void end_accept_wait(Call& call) { call.accept_wait_.unlink(); }

    /// The server may have restarted, so no call should be sent until it has been checked.
    void recheck();
    bool needs_recheck() const { return view_->checked < recheck_sequence_; }

    const upstream::EndpointView& view() const { return *view_; }
    size_t waiting() const { return queued_ + held_; }
    size_t queued() const { return queued_; }
    /// Whether queued calls wait for more than a dial.
    bool congested() const { return queued() > dialing_.size(); }

private:
    struct Idle {
        net::Owned<upstream::Connection> connection;
        Instant since;
    };

    void on_connected(upstream::Connection& connection) override;
    void on_failure(upstream::Connection& connection, const upstream::Failure& failure) override;

    void move(Call& call, Call::Place place, List<Call>& list);
    void limit_queue();
    void serve_waiting();
    Call& next_waiting();
    void on_poll();
    bool should_free_a_worker();
    void keep(net::Owned<upstream::Connection> connection);
    void forbid_reuse(Duration time);
    void drop_stale();
    void relieve_pressure();
    size_t most_connections() const;
    size_t connections() const { return lent_ + idle_.size() + dialing_.size(); }

    Context& context_;
    std::shared_ptr<const upstream::EndpointView> view_;
    std::vector<net::Owned<upstream::Connection>> dialing_;
    std::vector<Idle> idle_;  ///< Oldest first.
    size_t lent_ = 0;
    List<Call> whole_calls_;
    List<Call> partial_calls_;
    List<Call> held_calls_;
    List<Call> active_calls_;
    List<Call::AcceptWait> accept_waits_;
    size_t queued_ = 0;
    size_t held_ = 0;
    net::Timer idle_timer_;
    net::Timer pressure_timer_;
    net::Timer poll_timer_;
    uint64_t recheck_sequence_ = 0;
    Instant no_reuse_until_;
    bool partial_call_is_next_ = false;
};

}  // namespace hookgate::proxy
