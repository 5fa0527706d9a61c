#pragma once

#include "hookgate/base/file.h"

namespace hookgate::net {

/// A socket that never blocks, with the options that a Stream relies on. Those that it accepts inherit them.
/// Empty, with errno set, if there is none to be had.
Descriptor open_socket(int family);

void set_option(int socket, int level, int name, int value);

/// Whether an errno tells of this process's own descriptors or memory, and not of a peer.
bool is_local_shortage(int error);

}  // namespace hookgate::net
