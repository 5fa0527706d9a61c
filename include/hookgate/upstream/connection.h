#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hookgate/base/counters.h"
#include "hookgate/http/parser.h"
#include "hookgate/net/deadline.h"
#include "hookgate/net/dialer.h"
#include "hookgate/net/stream.h"

namespace hookgate::upstream {

struct Destination {
    std::vector<net::Address> addresses;
    std::shared_ptr<tls::ClientContext> tls;  ///< Null for plain HTTP.

    bool operator==(const Destination&) const = default;
};

struct Failure {
    enum class Kind {
        unreachable,
        shortage,  ///< Of this process's own descriptors or memory.
        handshake,
        untrusted,
        unseen,  ///< The connection ended, and the request provably never arrived.
        closed,  ///< The connection ended, and the server may have acted.
        garbage,
        timeout,
    };

    Kind kind;
    std::string why;
    std::string fix;  ///< Set for Kind::untrusted.

    /// Whether a connection was made, or may yet be.
    bool was_connected() const { return kind >= Kind::unseen; }
};

/// An HTTP/1.1 connection to a server, one call at a time. Forwarding, checks, `status` and the cluster watch
/// all use it. Its user writes requests to stream(), and sets the time limits.
class Connection final : public net::Closable, private net::Stream::Reader, private http::Parser::Handler {
public:
    /// Its user keeps the time in `busy`. In the states before, it can use expire_by().
    enum class State : uint8_t {
        connecting,
        handshaking,
        idle,
        busy,     ///< A call is under way.
        tunnel,   ///< Its stream has another reader.
        closing,  ///< This side has closed, and the server should follow.
        closed,
    };

    /// Views last until the callback returns.
    class User {
    public:
        virtual void on_connected(Connection& /*connection*/) {}
        /// Interim heads come here too.
        virtual void on_reply_head(const http::Head& /*head*/) {}
        virtual void on_reply_body(std::string_view /*bytes*/) {}
        virtual void on_reply_end() {}
        /// The connection is of no further use.
        virtual void on_failure(Connection& connection, const Failure& failure) = 0;
        virtual size_t reply_room() { return tls::record_size; }
        virtual void on_request_room() {}

    protected:
        ~User() = default;
    };

    /// `open` counts the connection for as long as it lasts, unless it is null.
    Connection(net::Loop& loop, const Destination& destination, User& user, Counter* open = nullptr);

    void set_user(User& user) { user_ = &user; }

    /// Fails with a timeout, unless a call has begun by the deadline.
    void expire_by(net::Deadlines& timeouts) { timeouts.start(deadline_); }
    Instant waiting_since() const { return deadline_.started(); }

    /// Call before writing each request.
    void begin_call(bool is_head, bool is_upgrade = false);
    /// Gives what the server sends from now on to `reader`, unparsed. Returns what came behind a 101.
    Buffer begin_tunnel(net::Stream::Reader& reader);
    /// Only once connected.
    net::Stream& stream() { return *stream_; }

    /// Closes so that the server has nothing to complain of. on_failure() follows once it has closed too.
    void say_goodbye();

    State state() const { return state_; }
    /// Whether any of this call has left the process.
    bool has_sent() const { return stream_->sent() > sent_before_call_; }
    /// Whether this call could still end as Failure::Kind::unseen.
    bool may_be_unseen() const;
    /// Whether the last reply leaves the connection fit for another call.
    bool reusable() const { return reusable_; }
    /// Whether the last reply was a 101.
    bool has_upgraded() const { return has_upgraded_; }
    /// Whether the server has sent bytes that belong to no reply.
    bool sent_strays() const { return sent_strays_; }
    const tls::ClientContext* trust() const { return tls_.get(); }
    /// How many calls have begun on it.
    unsigned calls() const { return calls_; }

    /// That of the server when the connection was made. Its pool sets it.
    uint64_t generation = 0;

private:
    void close() override;

    size_t room() override;
    size_t due() override { return parser_.body_left().value_or(0); }
    void on_data(std::string_view bytes) override;
    void on_end(net::Stream::End end) override;
    void on_secured() override;
    void on_room() override;

    void on_head(const http::Head& head) override;
    void on_body(std::string_view bytes) override;

    void on_dialed(Descriptor socket, int error);
    void end_reply(std::string_view strays);
    void fail(Failure::Kind kind, std::string why, std::string fix = {});

    User* user_;
    Counter* open_;
    State state_ = State::connecting;
    net::Deadline deadline_;
    std::shared_ptr<tls::ClientContext> tls_;
    net::Owned<net::Dialer> dialer_;
    net::Owned<net::Stream> stream_;
    http::Parser parser_;
    Buffer after_upgrade_;
    bool is_tcp_;  ///< A Unix socket counts a message as undelivered until its last byte is read.
    uint64_t sent_before_call_ = 0;
    unsigned calls_ = 0;
    unsigned interim_replies_ = 0;
    http::Body reply_body_ = http::Body::none;
    bool reply_begun_ = false;
    bool is_interim_ = false;
    bool has_upgraded_ = false;
    bool reusable_ = true;
    bool sent_strays_ = false;
};

}  // namespace hookgate::upstream
