#pragma once

#include <vector>

#include "hookgate/net/resolver.h"

namespace hookgate::upstream {

/// Follows the addresses of a backend's host name, on the supervisor's loop.
class HostWatch {
public:
    HostWatch(net::Loop& loop, const config::Url& url, net::Callback on_change);

    /// Whether the first look-up is over.
    bool has_answered() const { return has_answered_; }
    /// Of the last look-up that succeeded, in a fixed order.
    const std::vector<Ip>& addresses() const { return addresses_; }

private:
    void on_answer();

    net::Callback on_change_;
    bool has_answered_ = false;
    std::vector<Ip> addresses_;
    net::Resolver resolver_;
    net::Timer next_look_up_;
};

}  // namespace hookgate::upstream
