#pragma once

#include "hookgate/app/handover.h"
#include "hookgate/net/channel.h"

namespace hookgate::app {

/// The old process's side of an upgrade in place. Until the new process says that it serves, nothing is given
/// up.
class Upgrader {
public:
    enum class State {
        idle,
        checking,      ///< The new process starts, and checks its certificates and backends. It has 20 s.
        handing_over,  ///< It has been sent the ports, so they must stay as they are. It has 5 s.
        taken_over,    ///< It serves.
    };

    /// `command` is this process's own. `on_change` should lead to update().
    Upgrader(net::Loop& loop, std::vector<std::string> command, net::Callback on_change);

    void begin();
    /// Ends the new process, unless it has taken over.
    void cancel(const std::string& why);
    /// Sends the ports if the new process can serve all that this one does. `listener` may be null.
    void update(const ServiceReport& own, const Descriptor& probe_socket, const Descriptor* listener);
    /// Tells the new process that it may now speak to systemd. A second call does nothing.
    void finish();

    State state() const { return state_; }
    pid_t successor() const { return successor_; }
    /// Why the last upgrade did not happen.
    const std::optional<Problem>& problem() const { return problem_; }

private:
    void on_message(const HandoverMessage& message);
    void on_end();
    void fail(std::string why, std::string fix = "mend that, and send SIGUSR2 again");
    std::optional<int> reap_child();

    std::vector<std::string> command_;
    net::Callback on_change_;
    State state_ = State::idle;
    pid_t child_ = 0;  ///< It forks the successor, and exits.
    pid_t successor_ = 0;
    std::optional<ServiceReport> report_;
    std::optional<std::string> awaited_;
    std::optional<Problem> problem_;

    net::Channel channel_;
    net::Timer deadline_;
};

}  // namespace hookgate::app
