#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include "hookgate/base/budget.h"
#include "hookgate/net/deadline.h"
#include "hookgate/net/listener.h"

namespace hookgate::app {

/// The plain HTTP server of the probe port. It answers one request on each connection, and when it is full
/// the oldest connection is evicted, so that nobody can keep a probe out.
class ProbeServer {
public:
    struct Page {
        int status = 200;
        std::string body;
        std::string_view type = "text/plain; charset=utf-8";
    };
    /// `is_local` says that the caller is on loopback, and is not forwarding for another.
    using Pages = std::function<Page(std::string_view path, bool is_local)>;

    /// Whether a peer may start with a PROXY header. It need not, since monitoring often shares its network.
    using IsBalancer = std::function<bool(const Ip&)>;

    ProbeServer(net::Loop& loop, Pages pages, IsBalancer is_balancer);
    ~ProbeServer();
    ProbeServer(const ProbeServer&) = delete;
    ProbeServer& operator=(const ProbeServer&) = delete;

    /// An empty socket stops it accepting.
    void listen(Descriptor socket);
    const Descriptor& socket() const { return socket_; }
    bool is_idle() const { return clients_.empty(); }

private:
    class Client;

    net::Loop& loop_;
    Descriptor socket_;
    Pages pages_;
    IsBalancer is_balancer_;
    Budget unsent_;
    net::Deadlines deadlines_;
    std::list<net::Owned<Client>> clients_;
    std::optional<net::Listener> listener_;
};

}  // namespace hookgate::app
