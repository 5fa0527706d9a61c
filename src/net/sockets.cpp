#include "hookgate/net/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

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

bool is_local_shortage(int error) {
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

}  // namespace hookgate::net
