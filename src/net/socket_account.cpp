#include "hookgate/net/socket_account.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "hookgate/net/sockets.h"

namespace hookgate::net {
namespace {

constexpr size_t least_segments = 3;

}  // namespace

SocketAccount::SocketAccount(Loop& loop, int socket)
    : socket_(socket),
      first_receive_size_(loop.sockets().receive_buffer.value_or(SocketPolicy::usual_receive_buffer)),
      receive_share_(*loop.sockets().budget),
      send_share_(*loop.sockets().budget),
      timer_(loop, [this] { on_second(); }) {}

void SocketAccount::check_receive_buffer() {
    const size_t actual = socket_memory(socket_).receive_buffer;
    if (actual > receive_size()) receive_share_.reserve_up_to(actual - first_receive_size_);
    if (actual > receive_size()) {
        charge_for_least_size(actual);
        set_receive_buffer(socket_, receive_size());
        locked_ = true;
    }
    update_lock();
}

size_t SocketAccount::allow_receive_buffer(size_t wanted) {
    const size_t before = receive_size();
    if (wanted > before) receive_share_.reserve_up_to(wanted - first_receive_size_);
    update_lock();
    // The kernel will not enlarge a locked buffer, even to what is reserved for it.
    if (locked_ && receive_size() > before && socket_memory(socket_).receive_buffer < receive_size()) {
        set_receive_buffer(socket_, receive_size());
        set_option(socket_, IPPROTO_TCP, TCP_WINDOW_CLAMP, static_cast<int>(receive_size() / 8 * 5));
    }
    return receive_size();
}

/// A peer that has seen a large window sends whole segments, and waits 200 ms whenever one does not fit. On
/// loopback a segment is 64 KiB, so a buffer that has grown cannot shrink all the way.
void SocketAccount::charge_for_least_size(size_t actual) {
    const size_t least = std::min(actual, least_segments * tcp_state(socket_).tcpi_advmss);
    if (least > receive_size()) receive_share_.force(least - first_receive_size_);
}

/// The kernel may double the buffer at a time, and a window that it has offered cannot be taken back.
void SocketAccount::update_lock() {
    const bool lock = receive_share_.fair_size() < 2 * receive_size();
    if (std::exchange(locked_, lock) != lock) lock_receive_buffer(socket_, lock);
    note_activity();
}

void SocketAccount::add_sent(size_t count) {
    set_sent(send_share_.size() + count);
}

void SocketAccount::set_sent(size_t held) {
    send_share_.force(held);
    note_activity();
}

void SocketAccount::note_activity() {
    was_active_ = true;
    if (!timer_.running()) timer_.repeat(Duration{1000});
}

/// A socket that has fallen quiet gives back what it does not use.
void SocketAccount::on_second() {
    if (std::exchange(was_active_, false)) return;
    const SocketMemory memory = socket_memory(socket_);
    send_share_.force(std::min(send_share_.size(), memory.sent));
    if (const size_t before = receive_share_.size(); memory.received == 0 && before > 0) {
        receive_share_.force(0);
        charge_for_least_size(memory.receive_buffer);
        if (start_receive_buffer(socket_, receive_size())) {
            locked_ = false;
        } else {
            receive_share_.force(before);
        }
    }
    if (memory.received == 0 && send_share_.size() == 0) timer_.stop();
}

void SocketAccount::close() {
    timer_.stop();
    receive_share_.force(0);
    send_share_.force(0);
}

}  // namespace hookgate::net
