#pragma once

#include <functional>
#include <optional>

#include "hookgate/base/file.h"
#include "hookgate/base/ip.h"
#include "hookgate/base/result.h"
#include "hookgate/net/events.h"
#include "hookgate/net/poll.h"

namespace hookgate::net {

/// A socket that is bound but does not listen, so that the kernel still refuses callers.
/// With no `ip`, it takes IPv6 and IPv4, or IPv4 where there is no IPv6.
Result<Descriptor> bind_port(const std::optional<Ip>& ip, uint16_t port);

Result<Descriptor> listen_on(const std::optional<Ip>& ip, uint16_t port);

/// Accepts connections from a listening socket, which it does not own.
class Listener final : private Poll::Watcher {
public:
    using OnAccept = std::function<void(Descriptor socket, const Ip& peer)>;

    static constexpr Duration pause_when_full{5};

    /// While `has_room` is false, connections stay in the backlog, and it is asked again after each pause.
    Listener(Loop& loop, int fd, OnAccept on_accept, std::function<bool()> has_room = [] { return true; });

    /// How many connections wait to be accepted.
    size_t backlog_length() const;

    /// Takes all that the kernel has queued, since closing the socket would reset it.
    void accept_queued();

private:
    void on_ready(int events, bool has_error) override;
    bool accept_one();
    void pause(Duration time);

    Loop& loop_;
    int fd_;
    OnAccept on_accept_;
    std::function<bool()> has_room_;
    Poll poll_;
    Timer pause_;
};

}  // namespace hookgate::net
