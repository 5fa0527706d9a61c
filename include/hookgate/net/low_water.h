#pragma once

#include "hookgate/net/events.h"

namespace hookgate::net {

/// The longest that bytes wait for those that should follow them.
inline constexpr Duration longest_gathering{3};

/// Large bodies set SO_RCVLOWAT, so the loop wakes less often. Waking for each segment, and waking the next
/// hop in turn, costs more than decrypting it.
class LowWater {
public:
    /// A little less than one read can take, since more arrives while the loop wakes.
    static constexpr size_t highest_mark = 200 * KiB;

    /// `on_overdue` should read the socket, since what was due has not come in time.
    LowWater(Loop& loop, int socket, Callback on_overdue);

    /// Call after each read. `due` bytes will come without the peer needing to hear from this side.
    void expect(size_t due);
    bool raised() const { return mark_ > 1; }
    /// Call before closing the socket.
    void stop() { patience_.stop(); }

private:
    int socket_;
    int mark_ = 1;
    Timer patience_;
};

}  // namespace hookgate::net
