#include "hookgate/downstream/tunnel.h"

#include "hookgate/base/log.h"

namespace hookgate::downstream {
namespace {

using upstream::Attempt;
using upstream::Readiness;

/// The longest that the API server waits for a webhook.
constexpr Duration longest_call{30'000};

}  // namespace

Tunnel::Tunnel(Connection& connection, const proxy::VirtualHost& site, const proxy::Origin& origin)
    : Session(connection.context()),
      connection_(connection),
      caller_(connection.stream()),
      site_(site),
      origin_(origin),
      began_(loop().now()),
      attempt_(connection.context().upstream, *this),
      deadline_([this] { caller_.delivered() ? connection_.drop() : abort(); }),
      give_up_(loop(), [this] { abort(); }),
      evictable_([this](const overload::Shortage& shortage) { return evict(shortage); }) {
    site.stats().tunnels.add();
}

void Tunnel::close() {
    attempt_.cancel();
    deadline_.cancel();
    give_up_.cancel();
    evictable_.unlink();
    if (!connection_.context().settings().access_log) return;
    log::info("tunnel", {{"site", site_.settings().label},
                         {"caller", origin_.address_text},
                         {"received", std::to_string(received_)},
                         {"sent", std::to_string(sent_)},
                         {"ms", std::to_string((loop().now() - began_).count())}});
}

// Finding the backend

void Tunnel::dispatch() {
    // After a reload, the site may not know its backend yet.
    if (site_.backends.empty()) return give_up_.schedule();
    attempt_.set_target(site_.backends.front(), upstream::Route::none);
    attempt_.readiness() == Readiness::ready ? attempt_.start(true) : attempt_.hold();
    if (attempt_.state() == Attempt::State::sending) on_connected();
}

void Tunnel::on_health_change() {
    const Readiness readiness = attempt_.readiness();
    const bool is_held = attempt_.state() == Attempt::State::held;
    if (attempt_.backend().retired || is_held != (readiness != Readiness::ready)) return dispatch();
    if (!is_held) return;
    if (loop().now() - began_ >=
        proxy::longest_wait(readiness, attempt_.backend().settings(), connection_.context().snapshot()))
        return give_up_.schedule();
    if (readiness != Readiness::checking) attempt_.request_check();
}

void Tunnel::on_connected() {
    attempt_.begin_tunnel(replies_);
    backend().output().append(first_bytes_.view());
    first_bytes_.clear();
    if (caller_has_closed_) backend().half_close();
    note_progress(State::opening);
    caller_.resume();
}

// Relaying

void Tunnel::on_data(std::string_view bytes) {
    received_ += bytes.size();
    if (state_ != State::waiting) {
        backend().write(bytes);
        return note_progress(state_ == State::opening ? state_ : State::caller_spoke);
    }
    first_bytes_.append(bytes);
    if (attempt_.state() == Attempt::State::unstarted) dispatch();
}

void Tunnel::on_room() {
    if (state_ != State::waiting) backend().resume();
}

void Tunnel::Replies::on_data(std::string_view bytes) {
    tunnel_.sent_ += bytes.size();
    tunnel_.caller_.write(bytes);
    tunnel_.note_progress(State::backend_spoke);
}

void Tunnel::note_progress(State state) {
    using Kind = overload::Evictable::Kind;
    state_ = state;
    connection_.server().idle_timeouts.start(deadline_);
    connection_.context().overload.track(evictable_,
                                         state == State::opening ? Kind::opening : Kind::transfer);
}

// Ending

void Tunnel::on_end(net::Stream::End end) {
    if (end != net::Stream::End::closed) return abort();
    caller_has_closed_ = true;
    if (state_ != State::waiting) backend().half_close();
}

void Tunnel::on_hangup(bool broken) {
    if (broken || state_ == State::waiting) abort();
}

/// Even after a reset, what the backend sent is delivered. TLS itself tells the caller whether that is whole.
void Tunnel::Replies::on_end(net::Stream::End end) {
    if (end != net::Stream::End::closed) tunnel_.attempt_.request_check();
    tunnel_.connection_.finish(tunnel_.caller_has_closed_);
}

void Tunnel::abort() {
    if (state_ != State::waiting) backend().abort();
    connection_.abort();
}

size_t Tunnel::evict(const overload::Shortage& shortage) {
    using Of = overload::Shortage::Of;
    if (shortage.resource != Of::connections && shortage.resource != Of::backend_connections) return 0;
    if (state_ == State::caller_spoke && loop().now() - evictable_.since() < longest_call) return 0;
    if (!caller_.delivered() && caller_.peer_is_reading(evictable_.since())) return 0;
    // A loop that is short of CPU has yet to see what the caller has sent.
    if (caller_.has_unread_input() && backend().room() > 0) return 0;
    caller_.delivered() ? connection_.drop() : abort();
    return 1;
}

}  // namespace hookgate::downstream
