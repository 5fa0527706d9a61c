#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hookgate/base/file.h"
#include "hookgate/net/address.h"
#include "hookgate/net/events.h"

namespace hookgate::app {

/// Tells systemd the state, when $NOTIFY_SOCKET says that it is listening.
class Systemd {
public:
    Systemd(net::Loop& loop, std::function<bool()> is_alive);

    /// Readiness is said once, since it cannot be taken back. `status` goes on telling the truth.
    void show(bool ready, const std::string& status);
    void reloading();
    void reloaded();
    void stopping();
    /// It says nothing until unmuted. In an upgrade, only one of the two processes is systemd's.
    void set_muted(bool muted) { is_muted_ = muted; }
    /// Names another process as the service's main one, and is muted from then on.
    void hand_over(pid_t successor);
    bool has_sent_all() const { return unsent_.empty(); }

private:
    void on_tick();
    void send(std::string message);
    void flush();

    std::function<bool()> is_alive_;
    Descriptor socket_;
    net::Address address_;
    net::Timer tick_;
    std::vector<std::string> unsent_;
    std::string status_;
    bool is_muted_ = false;
    bool has_watchdog_ = false;
    bool said_ready_ = false;
};

}  // namespace hookgate::app
