#pragma once

#include <memory>
#include <optional>

#include "hookgate/proxy/policy.h"
#include "hookgate/proxy/pool.h"
#include "hookgate/proxy/record.h"
#include "hookgate/proxy/upload.h"

namespace hookgate::proxy {

/// The caller's side of an Exchange, in whichever protocol. Views last until the callback returns.
/// Any callback may come from inside a call to the exchange.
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
    /// Both directions are over. Drop the exchange.
    virtual void on_done() = 0;
    /// The call is cut short, and must not look whole. Drop the exchange.
    virtual void on_abort() = 0;

    /// How much reply the caller can take now. After 0, call Exchange::resume_reply().
    virtual size_t reply_room() = 0;
    /// Exchange::request_room() may have grown.
    virtual void on_request_room() = 0;
    /// Whether a caller with no room is nonetheless reading.
    virtual bool is_reading(Instant since) = 0;

protected:
    ~Caller() = default;
};

/// One call, from a caller to a backend and back. Dropping it early cancels the call.
class Exchange final : public net::Closable,
                       private net::Deadline,
                       private net::Deferred,
                       private Pool::Call,
                       private upstream::Connection::User {
public:
    /// `site`, `origin` and `caller` must last until the exchange is dropped.
    Exchange(Context& context, const VirtualHost& site, const Origin& origin, Caller& caller);

    void begin(const http::Head& request);
    void add_body(std::string_view bytes);
    void end_request();
    /// Ends the call with a reply of hookgate's own or, once a reply has begun, with an abort.
    void refuse(const Refusal& refusal);

    /// How much add_body() can take now.
    size_t request_room();
    void resume_reply();

    /// Whether the call is waiting for a lost backend.
    bool held() const { return record_.held(); }

private:
    /// A 404 that may only mean that the backend has not registered its routes yet.
    struct Withheld {
        http::Head head;
        Buffer body;
        uint64_t sequence = 0;       ///< Of the check that will decide.
        uint64_t times_missing = 0;  ///< Any later finding bears on this reply.
        uint64_t times_undecided = 0;
        bool ended = false;
    };

    void close() override;
    void run_deferred() override;
    void on_deadline(const net::Deadlines& expired) override;

    void on_connection(net::Owned<upstream::Connection> connection) override;
    void on_turned_away(std::string_view why) override;
    void reconsider() override;
    void on_checked() override;
    bool give_way() override;
    bool holds_memory() const override { return upload_.costs_memory(); }

    void on_reply_head(const http::Head& head) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_failure(upstream::Connection& connection, const upstream::Failure& failure) override;
    size_t reply_room() override;
    void on_request_room() override;

    void invite_body();
    void dispatch();
    bool move_to_successor();
    upstream::Readiness readiness() const;
    void keep_holding();
    void send_again();
    void pay_for_memory();
    void begin_reply(const http::Head& head, Caller::Afterwards afterwards);
    void pass_reply_head(const http::Head& head);
    void withhold(const http::Head& head, const upstream::RouteView& route);
    const upstream::RouteView* route() const { return backend_->view->find_route(route_); }
    uint64_t request_check() { return backend_->view->feedback->request_check(route_); }
    Pool& pool() const { return *backend_->pool; }
    void release_connection();
    void finish_if_done();
    void watch(bool progressed);

    Context& context_;
    const VirtualHost* site_;
    std::shared_ptr<const VirtualHost>
        site_of_host_;  ///< Keeps `site_` alive, if that is not the connection's.
    const Origin& origin_;
    Caller* caller_;  ///< Null once the call is over.
    std::shared_ptr<Backend> backend_;
    net::Owned<upstream::Connection> connection_;
    Upload upload_;
    Record record_;
    std::unique_ptr<Withheld> withheld_;

    upstream::Route::Id route_ = upstream::Route::none;
    std::optional<Instant> first_held_;
    Instant latest_hold_ =
        Instant::max();  ///< Any later, and its caller would have no time to try elsewhere.
    uint64_t generation_when_sent_ = 0;
    uint64_t times_missing_when_sent_ = 0;
    uint64_t received_at_renewal_ = 0;
    unsigned times_resent_ = 0;
    bool is_head_ = false;
    bool expects_continue_ = false;
    bool body_is_unusual_ = false;  ///< For its method.
    bool body_may_be_unread_ = false;
    bool head_waits_ = false;
    bool queued_ = false;
    bool request_blocked_ = false;
    bool reply_blocked_ = false;
    bool reply_begun_ = false;
    bool reply_ended_ = false;
    bool drops_request_ = false;
    bool keeps_connection_ = false;
};

}  // namespace hookgate::proxy
