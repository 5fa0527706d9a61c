#include "hookgate/downstream/turnstile.h"

namespace hookgate::downstream {
namespace {

constexpr size_t usual_under_way = 32;
constexpr size_t crowd = 128;
constexpr size_t most_overdue_in_one_tick = 32;
constexpr Duration tick{20};
/// Ticks and not time, so that callers are not blamed for a loop that is short of CPU.
constexpr uint64_t ticks_until_stalled = 6;

}  // namespace

Turnstile::Turnstile(net::Loop& loop) : loop_(loop), ticker_(loop, [this] { on_tick(); }) {}

bool Turnstile::Turn::take() {
    if (linked()) return under_way_;
    arrived_ = turnstile_.loop_.now();
    turnstile_.waiting_.push_back(*this);
    if (turnstile_.under_way_ < usual_under_way) {
        turnstile_.admit_next();
    } else if (!turnstile_.ticker_.running()) {
        turnstile_.ticker_.repeat(tick);
    }
    return under_way_;
}

void Turnstile::Turn::end() {
    unlink();
    if (std::exchange(under_way_, false) && --turnstile_.under_way_ < usual_under_way)
        turnstile_.admit_next();
}

void Turnstile::on_tick() {
    ++ticks_;
    while (under_way_ > crowd && ticks_ >= admitted_.front().admitted_at_tick_ + ticks_until_stalled)
        admitted_.front().give_way_();
    admit_next();
    for (size_t count = 0; count < most_overdue_in_one_tick && next_is_overdue(); ++count) admit_next();
    if (waiting_.empty() && under_way_ <= crowd) ticker_.stop();
}

bool Turnstile::next_is_overdue() const {
    return !waiting_.empty() && loop_.now() - waiting_.front().arrived_ >= longest_wait_;
}

void Turnstile::admit_next() {
    if (waiting_.empty()) return;
    Turn& turn = waiting_.front();
    admitted_.push_back(turn);
    ++under_way_;
    turn.under_way_ = true;
    turn.admitted_at_tick_ = ticks_;
    turn.stream_.resume();
}

}  // namespace hookgate::downstream
