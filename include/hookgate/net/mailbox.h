#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "hookgate/net/events.h"

namespace hookgate::net {

/// Lets other threads have callbacks run on the loop, in the order in which they were sent.
class Mailbox {
public:
    /// It may outlive the mailbox, and then drops what it is given.
    class Address {
    public:
        void send(Callback callback);

    private:
        friend class Mailbox;

        std::mutex mutex_;
        std::vector<Callback> callbacks_;
        Wakeup* wakeup_ = nullptr;
    };

    explicit Mailbox(Loop& loop);
    ~Mailbox();

    const std::shared_ptr<Address>& address() const { return address_; }

private:
    std::vector<Callback> take();

    std::shared_ptr<Address> address_ = std::make_shared<Address>();
    Wakeup wakeup_;
};

}  // namespace hookgate::net
