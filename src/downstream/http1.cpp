#include "hookgate/downstream/http1.h"

#include "hookgate/http/writer.h"

namespace hookgate::downstream {
namespace {

using Outcome = http::Parser::Outcome;
using Waiting = Connection::Waiting;

/// A caller that closes its side after a whole request has either left or is waiting, and nothing tells
/// which.
constexpr Duration grace_after_half_close{1000};

}  // namespace

Http1::Http1(Connection& connection)
    : Session(connection.context()),
      connection_(connection),
      stream_(connection.stream()),
      parser_(http::Parser::Kind::request, *this) {}

void Http1::close() {
    closed_ = true;
    unlink();
    keep_head(0);
    exchange_.reset();
    if (half_closed_) half_closed_->stop();
}

// From the caller

bool Http1::can_parse() {
    return !closed_ && (exchange_ ? !request_ended_ : stream_.room() > 0);
}

size_t Http1::room() {
    if (!backlog_.empty()) return 0;
    if (!exchange_ || request_ended_) return tls::record_size;
    // What follows the body would have to wait here, so a read goes little further than the body can.
    const uint64_t reach = parser_.body_left().value_or(3 * tls::record_size) + tls::record_size;
    return std::min<uint64_t>(exchange_->request_room(), reach);
}

void Http1::on_data(std::string_view bytes) {
    if (backlog_.empty()) parse(bytes);
    if (!closed_) backlog_.append(bytes);
}

void Http1::run_deferred() {
    std::string_view bytes = backlog_.view();
    parse(bytes);
    backlog_.consume(backlog_.size() - bytes.size());
    if (!closed_) stream_.resume();
}

void Http1::parse(std::string_view& bytes) {
    while (!bytes.empty() && can_parse()) {
        const Outcome outcome = parser_.parse(bytes, connection_.head_limits());
        if (closed_) return;
        switch (outcome) {
            case Outcome::incomplete:
                if (parser_.in_head()) connection_.wait(Waiting::for_head);
                if (!keep_head(parser_.unfinished_head_size())) return refuse(proxy::too_much_buffered);
                break;
            case Outcome::complete:
                request_ended_ = true;
                if (exchange_) exchange_->end_request();
                break;
            case Outcome::malformed: return refuse({400, parser_.fault()});
            case Outcome::head_too_large:
            case Outcome::too_many_fields:
                connection_.context().totals.hit(outcome == Outcome::head_too_large ? proxy::Limit::head_size
                                                                                    : proxy::Limit::fields);
                return refuse({431, parser_.fault()});
        }
    }
}

void Http1::on_head(const http::Head& head) {
    request_ended_ = false;
    note_progress();
    keep_head(0);
    caller_is_1_0_ = head.http_1_0;
    caller_wants_close_ = !head.keep_alive;
    connection_.wait(Waiting::on_exchanges);
    exchange_ = connection_.begin_exchange(*this);
    exchange_->begin(head);
}

void Http1::on_body(std::string_view bytes) {
    note_progress();
    if (exchange_) exchange_->add_body(bytes);
}

void Http1::refuse(const proxy::Refusal& refusal) {
    closes_after_reply_ = true;
    if (!exchange_) {
        request_ended_ = false;
        exchange_ = connection_.begin_exchange(*this);
    }
    exchange_->refuse(refusal);
}

void Http1::on_timeout(bool in_head) {
    if (!in_head) return connection_.finish(stream_.flushed());
    connection_.context().totals.hit(proxy::Limit::head_timeout);
    refuse({408, "the head came too slowly"});
}

void Http1::on_end(net::Stream::End end) {
    if (end != net::Stream::End::closed) return connection_.drop();
    if (!exchange_) return connection_.finish(true);
    closes_after_reply_ = true;
    on_hangup(!request_ended_);
}

void Http1::on_hangup(bool broken) {
    // A held call must not be sent late, when its caller has given up and may have tried elsewhere.
    if (broken || (exchange_ && exchange_->held())) return connection_.abort();
    if (!half_closed_) half_closed_ = std::make_unique<net::Timer>(loop(), [this] { connection_.abort(); });
    note_progress();
}

void Http1::note_progress() {
    if (half_closed_) half_closed_->start(grace_after_half_close);
}

void Http1::on_request_room() {
    stream_.resume();
}

// To the caller

void Http1::on_interim(const http::Head& reply) {
    if (caller_is_1_0_) return;
    http::write_reply_head(stream_.output(), reply);
    stream_.output().append(http::end_of_head);
}

void Http1::on_reply(const http::Head& reply, Afterwards afterwards) {
    const bool unsized = reply.body == http::Body::unsized;
    reply_is_chunked_ = unsized && !caller_is_1_0_;
    closes_after_reply_ = closes_after_reply_ || caller_wants_close_ || afterwards != Afterwards::carry_on ||
                          connection_.draining() || (unsized && caller_is_1_0_);

    Buffer& out = stream_.output();
    http::write_reply_head(out, reply);
    if (reply_is_chunked_) out.append(http::chunked_field);
    if (closes_after_reply_) {
        out.append("Connection: close\r\n");
    } else if (caller_is_1_0_) {
        out.append("Connection: keep-alive\r\n");
    }
    out.append(http::end_of_head);
}

void Http1::on_reply_body(std::string_view bytes) {
    note_progress();
    reply_is_chunked_ ? http::write_chunk(stream_.output(), bytes) : stream_.write(bytes);
}

void Http1::on_reply_end() {
    if (reply_is_chunked_) stream_.write(http::last_chunk);
}

void Http1::on_done() {
    exchange_.reset();
    if (closes_after_reply_)
        return connection_.finish(caller_wants_close_ && request_ended_ && backlog_.empty());
    connection_.wait(Waiting::for_call);
    backlog_.empty() ? stream_.resume() : loop().defer(*this);
}

void Http1::on_abort() {
    connection_.abort();
}

size_t Http1::reply_room() {
    return stream_.room();
}

void Http1::on_room() {
    if (exchange_) exchange_->resume_reply();
    if (!backlog_.empty()) loop().defer(*this);
}

bool Http1::is_reading(Instant since) {
    return stream_.peer_is_reading(since);
}

}  // namespace hookgate::downstream
