#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "hookgate/net/listener.h"
#include "hookgate/overload/manager.h"

namespace hookgate::downstream {

/// Accepts callers while there is room for them. The rest wait in the kernel's backlog, where they cost
/// nothing.
class Acceptor {
public:
    /// `on_accept` gets each connection once the usage counts it.
    Acceptor(net::Loop& loop, overload::Manager& overload, net::Listener::OnAccept on_accept);

    /// Null closes the port. Those in its backlog are still served, as room is found for them.
    void set_port(std::shared_ptr<const Descriptor> port);

private:
    struct Arrival {
        Descriptor socket;
        Ip peer;
    };

    bool has_room();
    void admit_queued();

    net::Loop& loop_;
    overload::Manager& overload_;
    net::Listener::OnAccept on_accept_;
    std::shared_ptr<const Descriptor> port_;
    std::optional<net::Listener> listener_;
    std::deque<Arrival> queue_;
    net::Timer retry_;
};

}  // namespace hookgate::downstream
