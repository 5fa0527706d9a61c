#include "hookgate/net/mailbox.h"

#include <utility>

namespace hookgate::net {

void Mailbox::Address::send(Callback callback) {
    const std::lock_guard lock(mutex_);
    if (wakeup_ == nullptr) return;
    callbacks_.push_back(std::move(callback));
    wakeup_->wake();
}

Mailbox::Mailbox(Loop& loop)
    : wakeup_(loop, [this] {
          for (const Callback& callback : take()) callback();
      }) {
    address_->wakeup_ = &wakeup_;
}

Mailbox::~Mailbox() {
    {
        const std::lock_guard lock(address_->mutex_);
        address_->wakeup_ = nullptr;
    }
    take();
}

std::vector<Callback> Mailbox::take() {
    const std::lock_guard lock(address_->mutex_);
    return std::exchange(address_->callbacks_, {});
}

}  // namespace hookgate::net
