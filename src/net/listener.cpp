#include "hookgate/net/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "hookgate/base/log.h"
#include "hookgate/base/text.h"
#include "hookgate/net/address.h"
#include "hookgate/net/sockets.h"

namespace hookgate::net {
namespace {

constexpr int backlog = 4096;
/// A handshake takes as long as dozens of calls, and all that is ready waits for it. So a turn accepts one
/// connection, and more only when the turn is long anyway.
constexpr size_t ready_sockets_for_each_accept = 8;
constexpr size_t most_accepts_in_one_turn = 16;
constexpr Duration pause_when_short{50};

Problem cannot_listen(const std::optional<Ip>& ip, uint16_t port, int error) {
    const std::string host = !ip ? "" : ip->is_v4() ? ip->text() : "[" + ip->text() + "]";
    return {"cannot_listen", host + ":" + std::to_string(port), "cannot listen: " + errno_text(error),
            error == EADDRINUSE ? "stop the process that has the port, or choose another"
            : error == EACCES   ? "choose a port above 1023, or grant CAP_NET_BIND_SERVICE"
                                : "choose an address that this host has"};
}

Descriptor bind_to(const Address& address) {
    Descriptor socket = open_socket(address.family());
    if (!socket) return socket;
    // Never SO_REUSEPORT: with it, a second process would share the port silently.
    set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.family() == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(socket.get(), address.get(), address.size) != 0) return {};
    return socket;
}

}  // namespace

Result<Descriptor> bind_port(const std::optional<Ip>& ip, uint16_t port) {
    Descriptor socket = bind_to(Address::of(ip.value_or(Ip{}), port));
    if (!socket && !ip && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL)) {
        const in_addr any{};
        socket = bind_to(Address::of(Ip::from_v4(&any), port));
    }
    if (!socket) return cannot_listen(ip, port, errno);
    return socket;
}

Result<Descriptor> listen_on(const std::optional<Ip>& ip, uint16_t port) {
    Result<Descriptor> socket = bind_port(ip, port);
    if (socket && listen(socket->get(), backlog) != 0) return cannot_listen(ip, port, errno);
    return socket;
}

Listener::Listener(Loop& loop, int fd, OnAccept on_accept, std::function<bool()> has_room)
    : loop_(loop),
      fd_(fd),
      on_accept_(std::move(on_accept)),
      has_room_(std::move(has_room)),
      poll_(loop, *this),
      pause_(loop, [this] { poll_.want(fd_, UV_READABLE); }) {
    poll_.want(fd_, UV_READABLE);
}

void Listener::accept_queued() {
    for (int count = 0; count < backlog && accept_one(); ++count) {
    }
}

void Listener::on_ready(int /*events*/, bool /*has_error*/) {
    const size_t most =
        std::min(1 + loop_.ready_last_turn() / ready_sockets_for_each_accept, most_accepts_in_one_turn);
    for (size_t count = 0; count < most; ++count) {
        if (!has_room_()) return pause(pause_when_full);
        if (!accept_one()) return;
    }
}

void Listener::pause(Duration time) {
    poll_.want(fd_, 0);
    pause_.start(time);
}

size_t Listener::backlog_length() const {
    const tcp_info info = tcp_state(fd_);
    // A listening socket reports its queue in this member. Where the kernel will not say, one may be waiting.
    return info.tcpi_sacked == 0 ? 1 : info.tcpi_unacked;
}

bool Listener::accept_one() {
    Address peer;
    Descriptor socket(accept4(fd_, peer.get(), &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket) {
        on_accept_(std::move(socket), peer.ip().value_or(Ip{}));
        return true;
    }
    const int error = errno;
    if (is_local_shortage(error)) {
        log::repeating(
            "accept", "cannot accept connections for the moment",
            {{"cause", errno_text(error)}, {"fix", "raise the descriptor limit, or lower max-connections"}});
        pause(pause_when_short);
    }
    return error == ECONNABORTED;
}

}  // namespace hookgate::net
