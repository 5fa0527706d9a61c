#pragma once

#include <list>

#include "hookgate/proxy/context.h"

namespace hookgate::downstream {

class Connection;

/// One worker's connections from callers.
class Server {
public:
    explicit Server(proxy::Context& its_context);
    ~Server();
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;

    /// Takes an accepted socket, which the usage already counts.
    void adopt(Descriptor socket, const Ip& peer);

    /// Call after the context has taken a new snapshot.
    void on_snapshot();

    proxy::Context& context;
    net::Deadlines head_timeouts;  ///< For a handshake too.
    net::Deadlines idle_timeouts;
    net::Deadlines parting_timeouts;  ///< Idle and unwanted, but a call may be on its way.
    net::Deadlines notice_timeouts;   ///< For the caller to confirm that it has heard of a drain.
    net::Deadlines linger_timeouts;   ///< For the caller to close too.

private:
    friend class Connection;

    std::list<net::Owned<Connection>> connections_;
    proxy::Snapshot seen_;
};

}  // namespace hookgate::downstream
