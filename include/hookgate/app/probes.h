#pragma once

#include <functional>
#include <list>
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

    ProbeServer(net::Loop& loop, Descriptor socket, Pages pages);
    ~ProbeServer();
    ProbeServer(const ProbeServer&) = delete;
    ProbeServer& operator=(const ProbeServer&) = delete;

private:
    class Client;

    net::Loop& loop_;
    Descriptor socket_;
    Pages pages_;
    Budget unsent_;
    net::Deadlines deadlines_;
    std::list<net::Owned<Client>> clients_;
    net::Listener listener_;
};

}  // namespace hookgate::app
