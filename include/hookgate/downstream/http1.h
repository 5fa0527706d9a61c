#pragma once

#include <memory>

#include "hookgate/downstream/connection.h"
#include "hookgate/http/parser.h"

namespace hookgate::downstream {

/// HTTP/1.0 and 1.1. Pipelined requests are served one at a time.
class Http1 final : public Session, private http::Parser::Handler, private proxy::Caller {
public:
    explicit Http1(Connection& connection);

private:
    enum class State : uint8_t {
        between_requests,
        receiving,  ///< A request's body is arriving. Its reply may have begun.
        replying,   ///< The request has ended, and whatever follows it must wait.
        closed,
    };

    /// The caller's side of the connection.
    enum class Input : uint8_t {
        open,
        paused_and_closed,  ///< The caller has closed, behind bytes that are still unread.
        ended,
    };

    void close() override;
    void on_timeout(bool in_head) override;

    size_t room() override;
    size_t due() override { return parser_ ? parser_->body_left().value_or(0) : 0; }
    void on_data(std::string_view bytes) override;
    void on_end(net::Stream::End end) override;
    void on_room() override;
    void on_hangup(bool broken) override;

    void on_head(const http::Head& head) override;
    void on_body(std::string_view bytes) override;

    void on_interim(const http::Head& reply) override;
    void on_reply(const http::Head& reply, Afterwards afterwards) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_done() override;
    void on_abort() override;
    size_t reply_room() override;
    void on_body_room() override;
    bool is_reading(Instant since) override;
    bool can_upgrade() const override { return true; }
    void on_upgrade(net::Owned<upstream::Connection> backend) override;

    void begin_request();
    void catch_up();
    bool is_finishing() const;
    void on_input_ended();
    void note_progress();
    bool can_parse();
    void parse(std::string_view& bytes);
    void refuse(const proxy::Refusal& refusal);

    Connection& connection_;
    net::Stream& stream_;
    std::unique_ptr<http::Parser> parser_;  ///< Only while a request arrives, so an idle connection has none.
    Buffer backlog_;                        ///< Requests that came ahead of their turn.
    net::Owned<proxy::Request> request_;
    std::unique_ptr<net::Timer> half_close_timer_;
    net::EndOfTurn catch_up_;
    State state_ = State::between_requests;
    Input input_ = Input::open;
    bool parser_is_spent_ = false;
    bool caller_is_1_0_ = false;
    bool caller_wants_close_ = false;
    bool closes_after_reply_ = false;
    bool reply_is_chunked_ = false;
};

}  // namespace hookgate::downstream
