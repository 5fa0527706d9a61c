#pragma once

#include <netinet/tcp.h>

#include "hookgate/base/file.h"

namespace hookgate::net {

/// A socket that never blocks, with the options that a Stream relies on. Those that it accepts inherit them.
/// Empty, with errno set, if there is none to be had.
Descriptor open_socket(int family);

void set_option(int socket, int level, int name, int value);
/// For loopback, which has no congestion. Where the host uses BBR, its timers add a quarter to a large body's
/// cost.
void turn_off_pacing(int socket);

/// What a socket holds in the kernel, with the kernel's own overhead. All 0 where it will not say.
struct SocketMemory {
    size_t received = 0;
    size_t receive_buffer = 0;
    size_t sent = 0;
    size_t send_buffer = 0;
};
SocketMemory socket_memory(int socket);

/// Sets the size, and keeps the kernel from changing it.
void set_receive_buffer(int socket, size_t size);
/// Sets the size, and lets the kernel enlarge it as usual. The next two need Linux 5.14, and do nothing
/// before.
bool start_receive_buffer(int socket, size_t size);
void lock_receive_buffer(int socket, bool locked);

/// Whether an errno tells of this process's own descriptors or memory, and not of a peer.
bool is_local_shortage(int error);

/// All 0 if the socket is not TCP, or the kernel will not say.
tcp_info tcp_state(int socket);

}  // namespace hookgate::net
