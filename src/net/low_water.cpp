#include "hookgate/net/low_water.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "hookgate/net/sockets.h"

namespace hookgate::net {

LowWater::LowWater(Loop& loop, int socket, Callback on_overdue)
    : socket_(socket), patience_(loop, [this, on_overdue = std::move(on_overdue)] {
          expect(0);
          on_overdue();
      }) {}

void LowWater::expect(size_t due) {
    const int mark = static_cast<int>(std::clamp<size_t>(due, 1, highest_mark));
    if (std::exchange(mark_, mark) != mark) set_option(socket_, SOL_SOCKET, SO_RCVLOWAT, mark);
    raised() ? patience_.start(longest_gathering) : patience_.stop();
}

}  // namespace hookgate::net
