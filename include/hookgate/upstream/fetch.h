#pragma once

#include <functional>
#include <optional>
#include <string>

#include "hookgate/upstream/connection.h"

namespace hookgate::upstream {

/// One request of hookgate's own, on a connection of its own.
class Fetch final : public net::Closable, private Connection::User {
public:
    struct Request {
        std::string method;  ///< Empty: only connect, close, and wait for the server to close too.
        std::string target;
        std::string host;
        Buffer fields;  ///< Further ones, as HTTP/1 writes them.
        std::string body;
        Duration timeout{};
        size_t body_kept = 0;  ///< The rest is read and dropped.
        /// If set, takes the body of a 200 as it comes.
        std::function<void(std::string_view)> on_body;
        /// With no method: called once a plain connection is made. A TLS handshake needs a server that runs,
        /// so there the fetch ends instead.
        std::function<void()> on_connected;
        bool keeps_chain = false;
    };

    struct Reply {
        int status = 0;  ///< 0 if no head arrived.
        std::string retry_after;
        std::string body;
        std::string chain;               ///< With `keeps_chain`: see tls::Session::server_chain().
        std::optional<Failure> failure;  ///< May follow a head.
        bool was_dialing = false;        ///< Time ran out before the server's host had answered.
    };

    /// `on_done` is called once, and never from the constructor.
    Fetch(net::Loop& loop, const Destination& destination, Request request,
          std::function<void(Reply)> on_done);

private:
    enum class State {
        asking,
        awaiting_close,  ///< The server's close is the answer.
        leaving,         ///< The answer is known, and the server has a moment to close.
    };

    void close() override;

    void on_connected(Connection& connection) override;
    void on_reply_head(const http::Head& head) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_failure(Connection& connection, const Failure& failure) override;

    bool streams() const { return request_.on_body && reply_.status == 200; }
    void leave_politely();
    void conclude();

    Request request_;
    Reply reply_;
    std::function<void(Reply)> on_done_;
    net::Timer timer_;
    net::Owned<Connection> connection_;
    State state_ = State::asking;
};

/// For a command that has nothing else to do: makes the request, and waits for its end.
Fetch::Reply fetch_now(const Destination& destination, Fetch::Request request);

}  // namespace hookgate::upstream
