#include "hookgate/net/poll.h"

namespace hookgate::net {

void Poll::change(int fd, int events) {
    if (!handle_) {
        handle_.reset(new uv_poll_t{.data = this});
        ensure(uv_poll_init(loop_.uv(), handle_.get(), fd) == 0, "a socket that can be polled");
    }
    events_ = events;
    uv_poll_start(handle_.get(), events, [](uv_poll_t* handle, int status, int ready) {
        Poll& poll = *static_cast<Poll*>(handle->data);
        ++poll.loop_.ready_this_turn_;
        if (status < 0) {
            poll.events_ = 0;
            ready = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
        }
        poll.watcher_.on_ready(ready, status < 0);
    });
}

}  // namespace hookgate::net
