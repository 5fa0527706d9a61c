#pragma once

#include <memory>
#include <optional>

#include "hookgate/proxy/policy.h"
#include "hookgate/proxy/record.h"
#include "hookgate/proxy/request_body.h"
#include "hookgate/proxy/spool_writer.h"
#include "hookgate/upstream/attempt.h"

namespace hookgate::proxy {

/// The caller's side of a Request, in whichever protocol. Views last until the callback returns.
/// No callback comes from inside a call to the request.
class Caller {
public:
    enum class Afterwards {
        carry_on,
        drop_request,      ///< The rest of the request is not wanted.
        close_connection,  ///< The caller should dial again, perhaps to another replica.
    };

    virtual void on_interim(const http::Head& reply) = 0;
    virtual void on_reply(const http::Head& reply, Afterwards afterwards) = 0;
    virtual void on_reply_body(std::string_view bytes) = 0;
    virtual void on_reply_end() = 0;
    /// Both directions are over. Drop the request.
    virtual void on_done() = 0;
    /// The call is cut short, and must not look whole. Drop the request.
    virtual void on_abort() = 0;

    /// How much reply the caller can take now. After 0, call Request::resume_reply().
    virtual size_t reply_room() = 0;
    /// Request::body_room() may have grown.
    virtual void on_body_room() = 0;
    /// Whether a caller with no room is nonetheless reading.
    virtual bool is_reading(Instant since) = 0;
    /// Whether other calls are on its connection, so that TCP cannot hold this one back.
    virtual bool shares_connection() const { return false; }

    /// Whether its connection can become a WebSocket.
    virtual bool can_upgrade() const { return false; }
    /// Follows a 101, in place of on_reply_end() and on_done().
    virtual void on_upgrade(net::Owned<upstream::Connection> /*backend*/) {}

protected:
    ~Caller() = default;
};

/// One call, from a caller to a backend and back: routing, holding, and the rule for sending it again.
/// A call that no handler has seen may go to the spool instead. Dropping it early cancels the call.
class Request final : public net::Closable, private upstream::Attempt::Owner, private SpoolWriter::Owner {
public:
    /// How far the request has come from the caller.
    enum class State : uint8_t {
        headers,     ///< The head is here, and waits a moment to share a write with the start of its body.
        buffering,   ///< A body of unknown length is being collected.
        streaming,   ///< The body goes to the backend as that takes it.
        spooling,    ///< The body goes to the spool as that takes it.
        complete,    ///< All of it is here, or has been dropped.
        discarding,  ///< The backend wants no more of it.
    };

    /// How far the reply has gone to the caller.
    enum class Reply : uint8_t {
        pending,
        streaming,
        complete,
        refusing,  ///< hookgate ends the call itself, at the end of the turn.
        closed,
    };

    /// What the request's own deadline is running for. While it waits for the backend, the attempt's runs.
    enum class Waiting : uint8_t {
        nothing,
        first_bytes,  ///< 3 ms
        body,         ///< `body-timeout`
        reader,       ///< `body-timeout`
        memory,       ///< `backend-timeout`, in which some other body must finish
        backend,      ///< 1 s, after which a call that can be spooled stops waiting for its backend
        disk,         ///< `backend-timeout`
    };

    /// `site`, `origin` and `caller` must last until the request is dropped.
    Request(Context& context, const VirtualHost& site, const Origin& origin, Caller& caller);

    void begin(const http::Head& head);
    void add_body(std::string_view bytes);
    void end_body();
    /// Ends the call with a reply of hookgate's own or, once a reply has begun, with an abort.
    void refuse(const Refusal& refusal);

    /// How much add_body() can take now. After 0, Caller::on_body_room() follows.
    size_t body_room();
    /// Whether add_body() passes bytes straight to the backend's socket.
    bool is_forwarding() const { return state_ == State::streaming && attempt_.can_send(); }
    void resume_reply();
    /// Whether the caller's part is over, but a backend that answered early has yet to read all of the body.
    /// The caller believes it delivered, so the request should be kept even if the caller leaves.
    bool is_finishing() const { return state_ == State::complete && reply_ == Reply::complete; }
    bool is_waiting() const { return attempt_.is_waiting() || spool_writer_; }
    /// Whether the call is waiting for a backend that is not ready.
    bool is_held() const { return attempt_.state() == upstream::Attempt::State::held; }
    /// The X-Request-Id to add to this reply, or nothing if it needs none.
    std::string_view id_for(const http::Head& reply) const;

private:
    void close() override;

    void on_connected() override;
    void on_health_change() override;
    void on_request_room() override;
    void on_interim(const http::Head& head) override;
    void on_reply(const http::Head& head) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_upgrade(net::Owned<upstream::Connection> connection) override;
    void on_fault(upstream::Attempt::Fault fault) override;
    size_t reply_room() override;
    bool waits_for_caller() const override {
        return waiting_ == Waiting::body || waiting_ == Waiting::reader;
    }
    bool holds_memory() const override { return body_.is_large(); }

    void on_spool_progress() override { update_caller(); }
    void on_spool_end(const Refusal& reply) override;

    std::string_view id() const;
    Forwarding forwarding(std::optional<uint64_t> length, bool is_upgrade) const;

    // To the backend
    std::optional<Refusal> route();
    void note_review(upstream::Route::Id route);
    void dispatch();
    bool move_to_best_backend();
    void keep_holding();
    void send_head();
    void forward_body(std::string_view bytes);
    void push_body();
    void send_body();
    void charge_for_waiting();

    // To the spool
    bool belongs_in_spool() const;
    void spool_or_refuse(const Refusal& refusal);
    void begin_spooling();
    void add_spooled(std::string_view bytes);
    void end_spooling();

    // To the caller
    void update_caller();
    void send_refusal();

    // Time
    Waiting awaited() const;
    void update_deadline(bool progressed = false);
    void on_deadline();
    size_t evict(const overload::Shortage& shortage);

    Context& context_;
    const Origin& origin_;
    Caller& caller_;
    const VirtualHost* site_;
    std::shared_ptr<const VirtualHost> site_of_host_;  ///< Owns `site_`, if that is not the connection's.

    State state_ = State::headers;
    Reply reply_ = Reply::pending;
    Waiting waiting_ = Waiting::nothing;
    bool body_paused_ = false;
    bool reply_paused_ = false;
    bool owes_continue_ = false;
    bool was_sent_ = false;
    uint8_t times_resent_ = 0;
    RequestId own_id_;
    size_t largest_body_;

    http::Head head_;
    RequestBody body_;
    upstream::Attempt attempt_;
    SpoolTarget spool_;  ///< Its queue is null unless the call can be spooled.
    net::Owned<SpoolWriter> spool_writer_;
    Record record_;
    std::optional<Refusal> refusal_;  ///< None, while refusing, means an abort.
    Instant began_;
    std::optional<Instant> first_held_;
    uint64_t received_at_renewal_ = 0;

    net::Deadline deadline_;
    net::Deadline push_deadline_;
    net::EndOfTurn caller_update_;
    overload::Evictable evictable_;
};

}  // namespace hookgate::proxy
