#pragma once

#include "hookgate/net/events.h"

namespace hookgate::net {

/// Charges one busy socket's kernel buffers to its loop's budget.
///
/// The kernel enlarges a receive buffer while its reader keeps up, and the peer fills it once the reader
/// stalls. So the whole buffer is reserved as it grows, and it is held at what the budget can spare. Sent
/// bytes are charged as they are written.
class SocketAccount {
public:
    /// The loop must have a budget.
    SocketAccount(Loop& loop, int socket);

    /// Call after reading, which is when the kernel enlarges the buffer.
    void check_receive_buffer();
    /// Lets the receive buffer grow towards `wanted`, and says what size it may have.
    size_t allow_receive_buffer(size_t wanted);

    void add_sent(size_t count);
    /// Says how much of all that was written is still held.
    void set_sent(size_t held);

    /// Call before closing the socket.
    void close();

private:
    void charge_for_least_size(size_t actual);
    void update_lock();
    void on_second();
    void note_activity();
    size_t receive_size() const { return first_receive_size_ + receive_share_.size(); }

    int socket_;
    size_t first_receive_size_;
    Budget::Share receive_share_;
    Budget::Share send_share_;
    Timer timer_;
    bool locked_ = false;
    bool was_active_ = false;
};

}  // namespace hookgate::net
