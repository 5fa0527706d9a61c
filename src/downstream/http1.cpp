#include "hookgate/downstream/http1.h"

#include "hookgate/http/writer.h"

namespace hookgate::downstream {
namespace {

using Outcome = http::Parser::Outcome;
using Activity = Connection::Activity;
using overload::Limit;

/// A caller that closes its side after a whole request has either left or is waiting, and nothing tells
/// which.
constexpr Duration grace_after_half_close{1000};

}  // namespace

Http1::Http1(Connection& connection)
    : Session(connection.context()),
      connection_(connection),
      stream_(connection.stream()),
      catch_up_(loop(), [this] { catch_up(); }) {}

void Http1::close() {
    state_ = State::closed;
    catch_up_.cancel();
    keep_head(0);
    request_.reset();
    if (half_close_timer_) half_close_timer_->stop();
}

// From the caller

bool Http1::can_parse() {
    if (parser_is_spent_) return false;
    return state_ == State::receiving || (state_ == State::between_requests && stream_.room() > 0);
}

size_t Http1::room() {
    if (!backlog_.empty() || parser_is_spent_) return 0;
    if (state_ != State::receiving) return tls::record_size;
    // What follows the body would have to wait here, so a read goes little further than the body can.
    const uint64_t reach = parser_->body_left().value_or(3 * tls::record_size) + tls::record_size;
    return std::min<uint64_t>(request_->body_room(), reach);
}

void Http1::on_data(std::string_view bytes) {
    if (backlog_.empty()) parse(bytes);
    backlog_.append(bytes);
}

/// Serves what came ahead of its turn, and then acts on the caller's close.
void Http1::catch_up() {
    std::string_view bytes = backlog_.view();
    parse(bytes);
    backlog_.consume(backlog_.size() - bytes.size());
    input_ == Input::ended ? on_input_ended() : stream_.resume();
}

void Http1::parse(std::string_view& bytes) {
    while (!bytes.empty() && can_parse()) {
        if (!parser_)
            parser_ =
                std::make_unique<http::Parser>(http::Parser::Kind::request, static_cast<Handler&>(*this));
        const Outcome outcome = parser_->parse(bytes, connection_.head_limits());
        switch (outcome) {
            case Outcome::incomplete:
                if (parser_->in_head()) connection_.set_activity(Activity::reading_head);
                if (!keep_head(parser_->unfinished_head_size())) return refuse(proxy::too_much_buffered);
                break;
            case Outcome::complete:
                parser_.reset();
                state_ = State::replying;
                request_->end_body();
                break;
            case Outcome::malformed: return refuse({400, parser_->fault()});
            case Outcome::head_too_large:
            case Outcome::too_many_fields:
                connection_.context().hit(outcome == Outcome::head_too_large ? Limit::head_size
                                                                             : Limit::fields);
                return refuse({431, parser_->fault()});
        }
    }
}

void Http1::on_head(const http::Head& head) {
    begin_request();
    note_progress();
    caller_is_1_0_ = head.http_1_0;
    caller_wants_close_ = !head.keep_alive;
    request_->begin(head);
}

void Http1::begin_request() {
    state_ = State::receiving;
    keep_head(0);
    connection_.set_activity(Activity::serving);
    request_ = connection_.begin_request(*this);
}

void Http1::on_body(std::string_view bytes) {
    note_progress();
    request_->add_body(bytes);
}

void Http1::refuse(const proxy::Refusal& refusal) {
    closes_after_reply_ = parser_is_spent_ = true;
    if (state_ == State::between_requests) begin_request();
    request_->refuse(refusal);
}

void Http1::on_timeout(bool in_head) {
    if (!in_head) return connection_.finish(stream_.flushed());
    connection_.context().hit(Limit::head_timeout);
    refuse({408, "the head came too slowly"});
}

/// A refusal that is due at the end of the turn goes out first.
void Http1::on_end(net::Stream::End end) {
    if (end != net::Stream::End::closed && !is_finishing()) return connection_.drop();
    closes_after_reply_ = true;
    input_ = Input::ended;
    catch_up_.schedule();
}

void Http1::on_hangup(bool broken) {
    if (is_finishing()) return;
    if (broken) return connection_.abort();
    input_ = Input::paused_and_closed;
    on_input_ended();
}

bool Http1::is_finishing() const {
    return state_ == State::replying && request_->is_finishing();
}

void Http1::on_input_ended() {
    if (is_finishing()) return;
    if (input_ == Input::ended && state_ == State::between_requests) return connection_.finish(true);
    // A held call must not be sent late, when its caller has given up and may have tried elsewhere.
    const bool is_cut_short = input_ == Input::ended && state_ == State::receiving;
    if (is_cut_short || (state_ != State::between_requests && request_->is_held()))
        return connection_.abort();
    if (!half_close_timer_)
        half_close_timer_ = std::make_unique<net::Timer>(loop(), [this] { connection_.abort(); });
    note_progress();
}

void Http1::note_progress() {
    if (half_close_timer_) half_close_timer_->start(grace_after_half_close);
}

void Http1::on_body_room() {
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
                          (unsized && caller_is_1_0_) || connection_.should_drain();

    Buffer& out = stream_.output();
    http::write_reply_head(out, reply);
    if (const std::string_view id = request_->id_for(reply); !id.empty())
        http::write_field(out, http::request_id_field, id);
    if (reply_is_chunked_) out.append(http::chunked_field);
    if (reply.status == 101) {
        out.append(http::websocket_fields);
    } else if (closes_after_reply_) {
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
    request_.reset();
    const bool has_read_all =
        std::exchange(state_, State::between_requests) == State::replying && backlog_.empty();
    if (closes_after_reply_)
        return connection_.finish((caller_wants_close_ && has_read_all) || input_ == Input::ended);
    connection_.set_activity(Activity::idle);
    backlog_.empty() ? stream_.resume() : catch_up_.schedule();
}

void Http1::on_upgrade(net::Owned<upstream::Connection> backend) {
    input_ == Input::open ? connection_.begin_tunnel(std::move(backend), backlog_.view())
                          : connection_.drop();
}

void Http1::on_abort() {
    connection_.abort();
}

size_t Http1::reply_room() {
    return stream_.room();
}

void Http1::on_room() {
    if (state_ != State::between_requests) request_->resume_reply();
    if (!backlog_.empty()) catch_up_.schedule();
}

bool Http1::is_reading(Instant since) {
    return stream_.peer_is_reading(since);
}

}  // namespace hookgate::downstream
