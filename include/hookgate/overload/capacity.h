#pragma once

#include <optional>

#include "hookgate/config/settings.h"

namespace hookgate::overload {

/// How much of each scarce thing the process may use. Together the amounts fit its memory and descriptor
/// limits, even when every connection is in mid-upload.
struct Capacity {
    /// Works out each setting that is `auto`, and lowers `max-connections` to what the descriptors allow.
    static Capacity plan(const config::Limits& limits, std::optional<size_t> memory, size_t descriptors,
                         size_t workers);

    size_t connections = 0;
    size_t handshakes = 0;
    size_t backend_connections = 0;  ///< To all backends together.
    size_t backend_queue = 0;        ///< For each backend and worker.
    size_t buffer_memory = 0;
    /// For socket buffers and HTTP/2 windows, beyond the small ones that every connection has.
    size_t window_memory = 0;
    /// What each socket's receive buffer starts with. None leaves that to the kernel.
    std::optional<size_t> receive_buffer;
    size_t http2_connection_window = 0;

    bool operator==(const Capacity&) const = default;
};

}  // namespace hookgate::overload
