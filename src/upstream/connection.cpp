#include "hookgate/upstream/connection.h"

#include "hookgate/base/text.h"
#include "hookgate/certs/servers.h"
#include "hookgate/net/sockets.h"

namespace hookgate::upstream {
namespace {

using Kind = Failure::Kind;

constexpr http::HeadLimits reply_limits;
constexpr unsigned most_interim_replies = 16;

}  // namespace

Connection::Connection(net::Loop& loop, const Destination& destination, User& user, Counter* open)
    : Closable(loop),
      user_(&user),
      open_(open),
      deadline_([this] { fail(Kind::timeout, "it did not take the connection in time"); }),
      tls_(destination.tls),
      dialer_(net::make_owned<net::Dialer>(
          loop, destination.addresses,
          [this](Descriptor socket, int error) { on_dialed(std::move(socket), error); })),
      parser_(http::Parser::Kind::reply, *this),
      is_tcp_(!destination.addresses.empty() && destination.addresses.front().family() != AF_UNIX) {
    if (open_ != nullptr) open_->add();
}

void Connection::close() {
    state_ = State::closed;
    if (open_ != nullptr) open_->add(-1);
    deadline_.cancel();
    dialer_.reset();
    stream_.reset();
}

void Connection::on_dialed(Descriptor socket, int error) {
    dialer_.reset();
    if (!socket)
        return fail(net::is_local_shortage(error) ? Kind::shortage : Kind::unreachable, errno_text(error));
    stream_ = net::make_owned<net::Stream>(loop(), std::move(socket), static_cast<Reader&>(*this));
    state_ = tls_ ? State::handshaking : State::idle;
    if (tls_) return stream_->connect_tls(tls_);
    user_->on_connected(*this);
}

void Connection::on_secured() {
    if (const auto distrust = stream_->tls()->distrust()) {
        certs::Fault fault = certs::server_fault(distrust->error, distrust->path);
        return fail(Kind::untrusted, std::move(fault.why), std::move(fault.fix));
    }
    state_ = State::idle;
    user_->on_connected(*this);
}

void Connection::begin_call(bool is_head, bool is_upgrade) {
    parser_.set_answering_upgrade(is_upgrade);
    parser_.set_answering_head(is_head);
    sent_before_call_ = stream_->sent();
    stream_->note_drained();
    ++calls_;
    interim_replies_ = 0;
    state_ = State::busy;
    deadline_.cancel();
    reply_begun_ = false;
    stream_->resume();
}

Buffer Connection::begin_tunnel(net::Stream::Reader& reader) {
    state_ = State::tunnel;
    deadline_.cancel();
    reusable_ = false;
    stream_->set_reader(reader);
    stream_->resume();
    return std::exchange(after_upgrade_, {});
}

void Connection::say_goodbye() {
    state_ = State::closing;
    stream_->finish();
}

bool Connection::may_be_unseen() const {
    if (reply_begun_) return false;
    return !has_sent() || (is_tcp_ && stream_->acknowledged() <= sent_before_call_);
}

size_t Connection::room() {
    if (state_ != State::busy) return tls::record_size;
    // Nothing is known of a reply before its head, so its first read is a modest one.
    return reply_begun_ ? user_->reply_room() : std::min(user_->reply_room(), 2 * tls::record_size);
}

void Connection::on_room() {
    if (state_ != State::closed) user_->on_request_room();
}

void Connection::on_data(std::string_view bytes) {
    using Outcome = http::Parser::Outcome;
    if (state_ == State::closed) return;
    if (state_ != State::busy || !has_sent()) {
        sent_strays_ = true;
        return fail(state_ == State::busy ? Kind::unseen : Kind::garbage,
                    "it sent bytes that answer no request");
    }
    reply_begun_ = true;
    while (!bytes.empty()) {
        const Outcome outcome = parser_.parse(bytes, reply_limits);
        if (state_ == State::closed || outcome == Outcome::incomplete) return;
        if (outcome != Outcome::complete) {
            return fail(Kind::garbage, "its reply is not valid HTTP: " + std::string(parser_.fault()));
        }
        if (!is_interim_) return end_reply(bytes);
        if (++interim_replies_ > most_interim_replies)
            return fail(Kind::garbage, "it sent too many interim replies");
    }
}

void Connection::on_head(const http::Head& head) {
    has_upgraded_ = head.status == 101;
    is_interim_ = head.status < 200 && !has_upgraded_;
    reply_body_ = head.body;
    reusable_ = head.keep_alive;
    user_->on_reply_head(head);
}

void Connection::on_body(std::string_view bytes) {
    if (state_ != State::closed) user_->on_reply_body(bytes);
}

void Connection::end_reply(std::string_view strays) {
    state_ = State::idle;
    if (has_upgraded_) {
        after_upgrade_.append(strays);
    } else if (!strays.empty()) {
        sent_strays_ = true;
        reusable_ = false;
        // A stray line end, or a body where none belongs, is a common slip that takes nothing from the reply.
        if (reply_body_ == http::Body::sized && !trim(strays).empty()) {
            return fail(Kind::garbage, "its reply is longer than its Content-Length");
        }
    }
    user_->on_reply_end();
}

void Connection::on_end(net::Stream::End end) {
    if (state_ == State::closed) return;
    reusable_ = false;
    const bool is_handshaking = state_ == State::handshaking;
    if (end == net::Stream::End::tls_fault) {
        return fail(is_handshaking ? Kind::handshake : Kind::closed, stream_->tls()->fault().reason);
    }
    if (is_handshaking) return fail(Kind::handshake, "it closed the connection");
    if (state_ == State::busy && end == net::Stream::End::closed && parser_.finish()) return end_reply({});

    // A FIN acknowledges all that its sender had received. A bare reset proves nothing.
    const bool unseen =
        state_ == State::busy && (!has_sent() || stream_->peer_closed_in_order()) && may_be_unseen();
    fail(unseen ? Kind::unseen : Kind::closed, reply_begun_ ? "it closed the connection in mid-reply"
                                                            : "it closed the connection without replying");
}

void Connection::fail(Kind kind, std::string why, std::string fix) {
    state_ = State::closed;
    deadline_.cancel();
    reusable_ = false;
    user_->on_failure(*this, {kind, std::move(why), std::move(fix)});
}

}  // namespace hookgate::upstream
