#pragma once

#include "hookgate/app/handover.h"
#include "hookgate/net/channel.h"

namespace hookgate::app {

/// The new process's side of an upgrade in place.
class Predecessor {
public:
    /// Of the old process.
    enum class State {
        none,          ///< This is no upgrade, or it is over.
        serving,       ///< It has the ports, so this one must open nothing.
        handing_over,  ///< It has sent the ports, but has not told systemd yet.
        gone,          ///< It went away before it sent the ports.
    };

    struct Ports {
        Descriptor probes;
        Descriptor listener;  ///< Empty if the gate was shut.
    };

    /// Call before any thread starts. Returns the channel if this process was started for an upgrade. It then
    /// goes on as a grandchild of the old one, which makes it a child of systemd, so that its exit is
    /// noticed.
    static Descriptor connect();
    /// A number that this process shares with those that it replaced, and with no other. Call connect()
    /// first.
    static uint32_t lineage();
    /// Tells the old process why this one will not serve.
    static void refuse(const Descriptor& channel, const Problem& problem);

    /// `channel` may be empty.
    Predecessor(net::Loop& loop, Descriptor channel, std::function<void(Ports)> on_ports,
                net::Callback on_change);

    /// Says what this process would serve, if that has changed.
    void report(ServiceReport report);

    State state() const { return state_; }

private:
    void on_message(net::Channel::Message message);

    std::function<void(Ports)> on_ports_;
    net::Callback on_change_;
    State state_ = State::none;
    std::optional<ServiceReport> reported_;
    net::Channel channel_;
};

}  // namespace hookgate::app
