#pragma once

#include <memory>

#include "hookgate/upstream/pool.h"

namespace hookgate::upstream {

/// Gets one request to a backend and its reply back. After a failure it can be started again.
///
/// Every state from `queued` to `finishing` ends when the backend has made no progress for `backend-timeout`.
/// The owner ends `held`.
class Attempt final : private Pool::Waiter, private Connection::User {
public:
    enum class State : uint8_t {
        unstarted,
        held,              ///< The backend or the route is not ready.
        queued,            ///< It waits for a connection.
        sending,           ///< The owner writes the request to connection().
        awaiting_headers,  ///< The whole request is written.
        verifying_404,     ///< The reply is kept back until a check shows whether the route is there.
        receiving,         ///< The reply passes to the owner. After an early one, the request may still flow.
        finishing,         ///< The reply is whole, and the backend may yet read the rest of the request.
        done,
        failed,
    };

    enum class Fault {
        not_delivered,  ///< No handler has seen the request, so it may be sent again.
        queue_full,     ///< It was never sent.
        never_connected,
        backend_failed,  ///< The backend may have acted.
        timed_out,       ///< Likewise.
    };

    /// Views last until the callback returns. Only on_fault() can come from inside a call to the attempt.
    class Owner {
    public:
        /// The attempt has come to `sending` after a wait.
        virtual void on_connected() = 0;
        /// The attempt is held or queued, and readiness() may have changed. A held one hears it each 50 ms.
        virtual void on_health_change() = 0;
        /// The connection can take more of the request, or wants no more.
        virtual void on_request_room() {}
        virtual void on_interim(const http::Head& /*head*/) {}
        virtual void on_reply(const http::Head& /*head*/) {}
        virtual void on_reply_body(std::string_view /*bytes*/) {}
        virtual void on_reply_end() {}
        /// Comes in place of on_reply_end() after a 101.
        virtual void on_upgrade(net::Owned<Connection> /*connection*/) {}
        virtual void on_fault(Fault fault) = 0;

        /// After 0, call resume_reply().
        virtual size_t reply_room() { return 0; }
        /// Whether it is the caller who is keeping the call waiting.
        virtual bool waits_for_caller() const { return false; }
        virtual bool holds_memory() const { return false; }

    protected:
        ~Owner() = default;
    };

    Attempt(Environment& environment, Owner& owner);

    /// Call before it is started, or while it is held or queued.
    void set_target(std::shared_ptr<Backend> backend, Route::Id route);
    /// In place of the process's `backend-timeout`.
    void set_timeout(Duration timeout) { timeouts_ = &environment_.timeouts_of(timeout); }
    void hold();
    /// Leads to `sending` if a connection is free, and otherwise to `queued`. See Pool::acquire() for
    /// `whole`.
    void start(bool whole);

    /// Call in `sending`, before writing.
    void begin_request(const http::Head& request, bool is_upgrade = false);
    void end_request();
    /// Call in `sending`, in place of a request. The attempt is then done.
    net::Owned<Connection> take_connection();
    void resume_reply();
    /// The request has moved, so the backend's time starts afresh.
    void note_progress() { timeouts_->start(deadline_); }
    /// Whether the reply is whole, and the kernel has all of the request that the backend will read.
    bool finish();
    /// Gives up wherever it is. A request that is cut short does not look whole to the backend.
    void cancel();

    State state() const { return state_; }
    bool is_waiting() const { return state_ == State::held || state_ == State::queued; }
    /// Whether the backend is ready for more of the request.
    bool can_send() const;
    bool has_sent_request() const { return request_sent_; }
    /// Only while can_send().
    Connection& connection() { return *connection_; }

    /// The next five need a target.
    const Backend& backend() const { return *backend_; }
    Readiness readiness() const { return backend_->readiness(route_); }
    Route::Id route_id() const { return route_; }
    /// Null if the request is for no route.
    const RouteView* route() const { return backend_->view->find_route(route_); }
    uint64_t request_check() { return backend_->view->feedback->request_check(route_); }

private:
    /// A 404 that may only mean that the backend has lost the route.
    struct Withheld {
        http::Head head;
        Buffer body;
        uint64_t sequence = 0;       ///< Of the check that will decide.
        uint64_t times_missing = 0;  ///< Any later finding bears on this reply.
        uint64_t times_undecided = 0;
        bool ended = false;
    };

    void on_connection(net::Owned<Connection> connection) override;
    void on_turned_away() override { fail(Fault::queue_full); }
    void on_health_change() override;
    bool holds_memory() const override { return owner_.holds_memory(); }

    void on_reply_head(const http::Head& head) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_failure(Connection& connection, const Failure& failure) override;
    size_t reply_room() override;
    void on_request_room() override;

    void attach(net::Owned<Connection> connection);
    void begin_event_stream();
    void withhold(const http::Head& head, const RouteView& route);
    void verify_404();
    void on_deadline();
    void fail(Fault fault);
    void end(State state, bool keeps_connection = false);
    void release_connection(bool reusable);
    Pool& pool() const { return *backend_->pool; }

    Environment& environment_;
    Owner& owner_;
    net::Deadlines* timeouts_;
    State state_ = State::unstarted;
    std::shared_ptr<Backend> backend_;
    std::shared_ptr<Backend> former_backend_;  ///< Its pool may be in the middle of a call to this attempt.
    Route::Id route_ = Route::none;
    net::Owned<Connection> connection_;
    net::Deadline deadline_;
    std::unique_ptr<Withheld> withheld_;

    uint64_t generation_when_sent_ = 0;
    uint64_t times_missing_when_sent_ = 0;
    bool request_sent_ = false;
    bool has_body_ = false;
    bool is_upgrade_ = false;
    bool is_set_aside_ = false;
    /// A server that answers without reading the body may go on to read it as a request of its own.
    bool body_may_be_unread_ = false;
};

}  // namespace hookgate::upstream
