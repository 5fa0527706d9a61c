#pragma once

#include <memory>

#include "hookgate/downstream/connection.h"
#include "hookgate/http/parser.h"

namespace hookgate::downstream {

/// HTTP/1.0 and 1.1. Pipelined requests are served one at a time.
class Http1 final : public Session,
                    private http::Parser::Handler,
                    private proxy::Caller,
                    private net::Deferred {
public:
    explicit Http1(Connection& connection);

private:
    void close() override;
    void on_timeout(bool in_head) override;

    size_t room() override;
    size_t due() override { return parser_.body_left().value_or(0); }
    void on_data(std::string_view bytes) override;
    void on_end(net::Stream::End end) override;
    void on_room() override;
    void on_hangup(bool broken) override;
    void run_deferred() override;

    void on_head(const http::Head& head) override;
    void on_body(std::string_view bytes) override;

    void on_interim(const http::Head& reply) override;
    void on_reply(const http::Head& reply, Afterwards afterwards) override;
    void on_reply_body(std::string_view bytes) override;
    void on_reply_end() override;
    void on_done() override;
    void on_abort() override;
    size_t reply_room() override;
    void on_request_room() override;
    bool is_reading(Instant since) override;

    void note_progress();
    bool can_parse();
    void parse(std::string_view& bytes);
    void refuse(const proxy::Refusal& refusal);

    Connection& connection_;
    net::Stream& stream_;
    http::Parser parser_;
    Buffer backlog_;  ///< Requests that came ahead of their turn.
    net::Owned<proxy::Exchange> exchange_;
    std::unique_ptr<net::Timer> half_closed_;
    bool closed_ = false;
    bool request_ended_ = false;
    bool caller_is_1_0_ = false;
    bool caller_wants_close_ = false;
    bool closes_after_reply_ = false;
    bool reply_is_chunked_ = false;
};

}  // namespace hookgate::downstream
