#include "hookgate/proxy/replay.h"

#include <format>

#include "hookgate/base/text.h"
#include "hookgate/proxy/policy.h"

namespace hookgate::proxy {
namespace {

using Kind = Replay::Outcome::Kind;

/// The status decides. A reply that goes on for ever must not hold up the queue.
constexpr Duration longest_reply{10'000};
constexpr size_t most_reply_quoted = 200;

Replay::Outcome damaged_bytes() {
    return {Kind::parked, spool::Cause::damaged, "its stored bytes are damaged"};
}

}  // namespace

Replay::Replay(Context& context, const config::Path& path, std::shared_ptr<upstream::Backend> backend,
               upstream::Route::Id route, const spool::Summary& summary, Source& source)
    : Closable(context.loop),
      source_(source),
      unread_(summary.size),
      attempt_(context.upstream, *this),
      update_(context.loop, [this] { update(); }),
      reply_timer_(context.loop, [this] { end_with_reply(); }) {
    request_.method = summary.method;
    request_.length = summary.size;
    attempt_.set_target(std::move(backend), route);
    if (path.backend_timeout) attempt_.set_timeout(*path.backend_timeout);
    attempt_.start(true);
    if (attempt_.state() == upstream::Attempt::State::sending) Replay::on_connected();
}

void Replay::close() {
    state_ = State::ended;
    attempt_.cancel();
    update_.cancel();
    reply_timer_.stop();
}

// The request

void Replay::on_connected() {
    state_ = State::connected;
    attempt_.begin_request(request_);
    update_.schedule();
}

void Replay::on_health_change() {
    const upstream::Backend& chosen = attempt_.backend();
    if (attempt_.readiness() != upstream::Readiness::ready || chosen.retired ||
        (chosen.has_siblings && chosen.pool->is_slow_to_connect()))
        end({Kind::not_delivered});
}

void Replay::begin(std::string_view head, std::string bytes) {
    if (state_ != State::connected) return;
    if (head.empty()) return end(damaged_bytes());
    write_spooled_head(attempt_.connection().stream().output(), head, attempt_.backend().settings());
    state_ = State::reading;
    add_body(std::move(bytes));
}

void Replay::add_body(std::string bytes) {
    if (state_ != State::reading) return;
    if (bytes.size() > unread_ || (bytes.empty() && unread_ > 0)) return end(damaged_bytes());
    state_ = State::sending;
    unread_ -= bytes.size();
    body_ = std::move(bytes);
    sent_ = 0;
    send_body();
    update_.schedule();
}

void Replay::fail_reading(std::string_view why) {
    end({Kind::parked, spool::Cause::damaged, std::format("its stored bytes could not be read: {}", why)});
}

void Replay::send_body() {
    if (state_ != State::sending || !attempt_.can_send()) return;
    net::Stream& stream = attempt_.connection().stream();
    while (sent_ < body_.size()) {
        const std::string_view piece = std::string_view(body_).substr(sent_, stream.room());
        if (piece.empty()) return;
        stream.write(piece);
        sent_ += piece.size();
        attempt_.note_progress();
    }
    if (unread_ > 0) return;
    state_ = State::sent;
    attempt_.end_request();
}

/// Tells the source whatever it has yet to hear.
void Replay::update() {
    send_body();
    if (has_whole_reply_ && state_ != State::ended && attempt_.finish()) end_with_reply();
    if (state_ == State::ended) return source_.on_outcome(outcome_);
    if (state_ == State::connected && !std::exchange(has_asked_for_head_, true))
        return source_.on_connected();
    if (state_ == State::sending && sent_ == body_.size() && unread_ > 0) {
        state_ = State::reading;
        source_.on_body_wanted();
    }
}

// The reply

void Replay::on_reply(const http::Head& head) {
    status_ = head.status;
    // After a success the backend may still be reading, however long that takes.
    if (status_ >= 300 || attempt_.has_sent_request()) reply_timer_.start(longest_reply);
}

void Replay::on_reply_body(std::string_view bytes) {
    reply_start_ += bytes.substr(0, most_reply_quoted - reply_start_.size());
    if (!reply_timer_.running() && attempt_.has_sent_request()) reply_timer_.start(longest_reply);
}

void Replay::on_reply_end() {
    has_whole_reply_ = true;
    status_ >= 300 ? end_with_reply() : update_.schedule();
}

void Replay::on_fault(upstream::Attempt::Fault fault) {
    using Fault = upstream::Attempt::Fault;
    if (status_ != 0) return end_with_reply();
    if (state_ <= State::connected || fault == Fault::not_delivered) return end({Kind::not_delivered});
    end({Kind::parked, spool::Cause::unanswered,
         fault == Fault::timed_out ? "the receiver did not answer in time, and may have acted on it"
                                   : "the receiver failed, and may have acted on it"});
}

void Replay::end_with_reply() {
    if (status_ < 300) return end({Kind::delivered});
    std::string_view lines = trim(reply_start_);
    const std::string_view quote = trim(take_until(lines, '\n'));
    end({Kind::parked, spool::Cause::refused,
         std::format("the receiver answered {}{}{}", status_, quote.empty() ? "" : ": ", quote)});
}

void Replay::end(Outcome outcome) {
    if (std::exchange(state_, State::ended) == State::ended) return;
    outcome_ = std::move(outcome);
    attempt_.cancel();
    reply_timer_.stop();
    update_.schedule();
}

}  // namespace hookgate::proxy
