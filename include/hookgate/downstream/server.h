#pragma once

#include <atomic>
#include <list>

#include "hookgate/downstream/turnstile.h"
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

    /// Takes an accepted socket, which the totals already count. Past the limit, one connection gives way.
    /// If none can, the socket comes back.
    [[nodiscard]] Descriptor adopt(Descriptor socket, const Ip& peer);

    /// Call after the context has taken a new snapshot.
    void on_snapshot();

    /// Any thread may ask.
    size_t size() const { return size_; }

    proxy::Context& context;
    Turnstile handshakes;
    net::Deadlines opening_waits;  ///< For a handshake or a head.
    net::Deadlines idle_waits;
    net::Deadlines parting_waits;  ///< Idle and unwanted, but a call may be on its way.
    net::Deadlines closing_waits;  ///< For the caller to close too.

private:
    friend class Connection;

    bool make_room();

    std::list<net::Owned<Connection>> connections_;
    std::atomic<size_t> size_ = 0;
    proxy::Snapshot seen_;
};

}  // namespace hookgate::downstream
