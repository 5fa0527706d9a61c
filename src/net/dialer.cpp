#include "hookgate/net/dialer.h"

#include <algorithm>

#include "hookgate/net/sockets.h"

namespace hookgate::net {
namespace {

/// A local connect is slow only when the server's backlog is full. The kernel would then wait a whole second
/// before asking again.
constexpr Duration local_patience{5};
constexpr Duration remote_patience{500};
constexpr unsigned most_doublings = 4;

}  // namespace

Dialer::Dialer(Loop& loop, std::vector<Address> addresses, OnDone on_done)
    : Closable(loop), addresses_(std::move(addresses)), on_done_(std::move(on_done)), poll_(loop, *this) {
    ensure(!addresses_.empty(), "an address to dial");
    loop.defer(*this);
}

void Dialer::close() {
    unlink();
    poll_.reset();
    socket_ = Descriptor();
    if (patience_) patience_->stop();
}

void Dialer::run_deferred() {
    try_address();
}

void Dialer::try_address() {
    const Address& address = addresses_.front();
    socket_ = open_socket(address.family());
    if (!socket_) return conclude(errno);
    if (const std::optional<size_t> size = loop().sockets().receive_buffer)
        start_receive_buffer(socket_.get(), *size);

    if (address.is_local() && address.family() != AF_UNIX) turn_off_pacing(socket_.get());

    const auto attempt = [&] { return connect(socket_.get(), address.get(), address.size) == 0 ? 0 : errno; };
    int error = attempt();
    // On loopback the handshake is already over, and asking again is cheaper than polling.
    if (error == EINPROGRESS && address.is_local()) error = attempt();
    if (error != EINPROGRESS && error != EALREADY && error != EAGAIN) return conclude(error);

    // EAGAIN is a Unix socket's full backlog, which cannot be polled for.
    if (error != EAGAIN) poll_.want(socket_.get(), UV_WRITABLE);
    if (!patience_) patience_.emplace(loop(), [this] { lose_patience(); });
    patience_->start((address.is_local() ? local_patience : remote_patience) *
                     (1U << std::min(slow_tries_, most_doublings)));
}

void Dialer::on_ready(int /*events*/, bool /*has_error*/) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    conclude(error);
}

void Dialer::conclude(int error) {
    Descriptor socket = std::move(socket_);
    close();
    if (error == 0) return on_done_(std::move(socket), 0);

    // A refusal tells more than the failure of an address family that this host lacks.
    if (error_ != ECONNREFUSED) error_ = error;
    addresses_.erase(addresses_.begin());
    if (addresses_.empty()) return on_done_({}, error_);
    loop().defer(*this);
}

void Dialer::lose_patience() {
    // A busy loop can run this timer before it sees that the connection was made.
    Address peer;
    if (getpeername(socket_.get(), peer.get(), &peer.size) == 0) return conclude(0);
    close();
    ++slow_tries_;
    std::rotate(addresses_.begin(), addresses_.begin() + 1, addresses_.end());
    try_address();
}

}  // namespace hookgate::net
