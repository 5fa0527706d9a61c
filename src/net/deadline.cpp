#include "hookgate/net/deadline.h"

namespace hookgate::net {

Deadlines::Deadlines(Loop& loop, Duration length)
    : loop_(loop), length_(length), timer_(loop, [this] {
          while (expire_oldest(length_)) {
          }
          schedule();
      }) {}

void Deadlines::set_length(Duration length) {
    length_ = length;
    schedule();
}

bool Deadlines::expire_oldest(Duration age) {
    if (waiting_.empty() || loop_.now() - waiting_.front().started_ < age) return false;
    waiting_.pop_front().on_expiry_();
    return true;
}

// The timer is left running when its deadline is cancelled. It then fires early, and is set again.
void Deadlines::schedule() {
    if (!waiting_.empty()) timer_.start(waiting_.front().started_ + length_ - loop_.now());
}

}  // namespace hookgate::net
