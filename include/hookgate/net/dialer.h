#pragma once

#include <functional>
#include <vector>

#include "hookgate/net/address.h"
#include "hookgate/net/events.h"
#include "hookgate/net/poll.h"

namespace hookgate::net {

/// Connects to the first address that takes the call. It gives up when every address has refused, and keeps
/// trying while any is only slow, so its owner sets the time limit.
class Dialer final : public Closable, private Poll::Watcher, private Deferred {
public:
    /// `error` is an errno when there is no socket. Never called from the constructor.
    using OnDone = std::function<void(Descriptor socket, int error)>;

    Dialer(Loop& loop, std::vector<Address> addresses, OnDone on_done);

private:
    void close() override;
    void run_deferred() override;
    void on_ready(int events, bool has_error) override;

    void try_address();
    void conclude(int error);
    void lose_patience();

    std::vector<Address> addresses_;  ///< Those still in the running, the current one first.
    OnDone on_done_;
    Descriptor socket_;
    Poll poll_;
    std::optional<Timer> patience_;
    unsigned slow_tries_ = 0;
    int error_ = 0;
};

}  // namespace hookgate::net
