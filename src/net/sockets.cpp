#include "hookgate/net/sockets.h"

#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

namespace hookgate::net {

Descriptor open_socket(int family) {
    Descriptor made(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!made || family == AF_UNIX) return made;
    set_option(made.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    // Many hosts lower this by sysctl. The kernel would then refuse bytes that it says it has room for.
    set_option(made.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
    return made;
}

void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

void turn_off_pacing(int socket) {
    constexpr std::string_view always_allowed = "reno";
    setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, always_allowed.data(), always_allowed.size());
}

SocketMemory socket_memory(int socket) {
    std::array<uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    getsockopt(socket, SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
    return {memory[SK_MEMINFO_RMEM_ALLOC], memory[SK_MEMINFO_RCVBUF],
            std::max(memory[SK_MEMINFO_WMEM_QUEUED], memory[SK_MEMINFO_WMEM_ALLOC]),
            memory[SK_MEMINFO_SNDBUF]};
}

void set_receive_buffer(int socket, size_t size) {
    set_option(socket, SOL_SOCKET, SO_RCVBUF, static_cast<int>(size / 2));  // The kernel doubles it.
}

bool start_receive_buffer(int socket, size_t size) {
    const int unlocked = 0;
    if (setsockopt(socket, SOL_SOCKET, SO_BUF_LOCK, &unlocked, sizeof unlocked) != 0) return false;
    set_receive_buffer(socket, size);
    lock_receive_buffer(socket, false);
    return true;
}

void lock_receive_buffer(int socket, bool locked) {
    constexpr int receive_lock = 2;  // SOCK_RCVBUF_LOCK, whose header clashes with the C library's.
    set_option(socket, SOL_SOCKET, SO_BUF_LOCK, locked ? receive_lock : 0);
}

bool is_local_shortage(int error) {
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

tcp_info tcp_state(int socket) {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

}  // namespace hookgate::net
