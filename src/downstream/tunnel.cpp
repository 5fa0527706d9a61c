#include "hookgate/downstream/tunnel.h"

#include "hookgate/base/log.h"

namespace hookgate::downstream {
namespace {

/// The longest that the API server waits for a webhook.
constexpr Duration longest_call{30'000};

}  // namespace

Tunnel::Tunnel(Connection& connection, const proxy::VirtualHost& site, const proxy::Origin& origin,
               net::Owned<upstream::Connection> backend)
    : Session(connection.context()),
      connection_(connection),
      caller_(connection.stream()),
      site_(site),
      origin_(origin),
      began_(loop().now()),
      backend_(std::move(backend)),
      deadline_([this] { caller_.delivered() ? connection_.drop() : abort(); }),
      evictable_([this](const overload::Shortage& shortage) { return evict(shortage); }) {
    site.stats().tunnels.add();
    const Buffer first_bytes = backend_->begin_tunnel(replies_);
    caller_.output().append(first_bytes.view());
    sent_ = first_bytes.size();
    note_progress(backend_->has_upgraded() ? State::backend_spoke : State::opening);
}

void Tunnel::close() {
    backend_.reset();
    deadline_.cancel();
    evictable_.unlink();
    if (!connection_.context().settings().access_log) return;
    log::info("tunnel", {{"site", site_.settings().label},
                         {"caller", origin_.address_text},
                         {"received", std::to_string(received_)},
                         {"sent", std::to_string(sent_)},
                         {"ms", std::to_string((loop().now() - began_).count())}});
}

// Relaying

void Tunnel::on_data(std::string_view bytes) {
    received_ += bytes.size();
    backend().write(bytes);
    note_progress(state_ == State::opening ? state_ : State::caller_spoke);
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
    backend().half_close();
}

void Tunnel::on_hangup(bool broken) {
    if (broken) abort();
}

/// Even after a reset, what the backend sent is delivered. TLS and WebSocket both tell the caller whether
/// that is whole.
void Tunnel::Replies::on_end(net::Stream::End /*end*/) {
    tunnel_.connection_.finish(tunnel_.caller_has_closed_);
}

void Tunnel::on_drain() {
    if (connection_.site_is_gone() && backend_->has_upgraded()) connection_.finish();
}

void Tunnel::abort() {
    backend().abort();
    connection_.abort();
}

size_t Tunnel::evict(const overload::Shortage& shortage) {
    using Of = overload::Shortage::Of;
    // No pool counts its connection, so it is in the way only when the whole process is short.
    const bool helps = shortage.resource == Of::connections ||
                       (shortage.resource == Of::backend_connections &&
                        !connection_.context().overload.has_room_for_backend_connection());
    if (!helps) return 0;
    if (state_ == State::caller_spoke && loop().now() - evictable_.since() < longest_call) return 0;
    if (!caller_.delivered() && caller_.peer_is_reading(evictable_.since())) return 0;
    // A loop that is short of CPU has yet to see what the caller has sent.
    if (caller_.has_unread_input() && backend().room() > 0) return 0;
    caller_.delivered() ? connection_.drop() : abort();
    return 1;
}

}  // namespace hookgate::downstream
