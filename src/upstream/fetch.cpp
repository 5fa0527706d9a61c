#include "hookgate/upstream/fetch.h"

#include "hookgate/base/text.h"
#include "hookgate/http/writer.h"

namespace hookgate::upstream {
namespace {

constexpr Duration time_for_goodbye{100};

}  // namespace

Fetch::Fetch(net::Loop& loop, const Destination& destination, Request request,
             std::function<void(Reply)> on_done)
    : Closable(loop),
      request_(std::move(request)),
      on_done_(std::move(on_done)),
      timer_(loop,
             [this] {
                 if (state_ != State::leaving)
                     reply_.failure = {Failure::Kind::timeout,
                                       "no answer within " + duration_text(request_.timeout)};
                 reply_.was_dialing = connection_->state() == Connection::State::connecting;
                 conclude();
             }),
      connection_(net::make_owned<Connection>(loop, destination, static_cast<User&>(*this))) {
    timer_.start(request_.timeout);
}

void Fetch::close() {
    timer_.stop();
    connection_.reset();
}

void Fetch::on_connected(Connection& connection) {
    if (request_.keeps_chain) reply_.chain = connection.stream().tls()->server_chain();
    if (request_.method.empty() && connection.trust() != nullptr) return leave_politely();
    if (request_.method.empty()) {
        state_ = State::awaiting_close;
        connection.say_goodbye();
        return request_.on_connected();
    }

    connection.begin_call(request_.method == "HEAD");
    Buffer& out = connection.stream().output();
    http::write_request_line(out, request_.method, request_.target);
    http::write_field(out, "Host", request_.host);
    http::write_field(out, "User-Agent", "hookgate");
    http::write_field(out, "Accept", "*/*");
    out.append(request_.fields.view());
    if (request_.method.starts_with('P')) http::write_length(out, request_.body.size());  // POST, PUT, PATCH
    out.append("Connection: close\r\n", http::end_of_head, request_.body);
}

void Fetch::on_reply_head(const http::Head& head) {
    if (head.status < 200) return;
    reply_.status = head.status;
    reply_.retry_after = head.value("Retry-After");
}

void Fetch::on_reply_body(std::string_view bytes) {
    if (streams()) return request_.on_body(bytes);
    reply_.body += bytes.substr(0, request_.body_kept - reply_.body.size());
}

void Fetch::on_reply_end() {
    conclude();
}

void Fetch::on_failure(Connection& /*connection*/, const Failure& failure) {
    if (state_ != State::asking) return conclude();
    reply_.failure = failure;
    failure.kind == Failure::Kind::untrusted ? leave_politely() : conclude();
}

/// A TLS server that is cut off right after its handshake logs an error.
void Fetch::leave_politely() {
    state_ = State::leaving;
    connection_->say_goodbye();
    timer_.start(time_for_goodbye);
}

void Fetch::conclude() {
    close();
    on_done_(std::move(reply_));
}

Fetch::Reply fetch_now(const Destination& destination, Fetch::Request request) {
    net::Loop loop;
    Fetch::Reply answer;
    const auto fetch = net::make_owned<Fetch>(loop, destination, std::move(request), [&](Fetch::Reply reply) {
        answer = std::move(reply);
        loop.stop();
    });
    loop.run();
    return answer;
}

}  // namespace hookgate::upstream
