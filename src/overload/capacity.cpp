#include "hookgate/overload/capacity.h"

#include <algorithm>

#include "hookgate/net/socket_policy.h"

namespace hookgate::overload {
namespace {

constexpr size_t usual_connections = 4096;
constexpr size_t fewest_connections = 16;
/// One under way takes three times the memory of a finished one.
constexpr size_t most_handshakes = 1024;
/// Kept for the probe port, files, checks and the loops themselves.
constexpr size_t spare_descriptors = 128;

constexpr size_t memory_at_rest = 2 * MiB;
constexpr size_t memory_for_worker = 1 * MiB;
/// Enough to collect one body of the largest size.
constexpr size_t least_buffer_memory = 9 * MiB;
constexpr size_t most_buffer_memory = 16 * MiB;
constexpr size_t most_window_memory = 32 * MiB;
/// Its TLS state, and the unsent bytes that every socket may have. Its receive buffer comes on top.
constexpr size_t memory_for_connection = 20 * KiB + net::SocketPolicy::least_send_limit;
constexpr size_t least_receive_buffer = 24 * KiB;
constexpr size_t first_http2_window = 65'535;

size_t less(size_t whole, size_t part) {
    return whole - std::min(whole, part);
}

}  // namespace

Capacity Capacity::plan(const config::Limits& limits, std::optional<size_t> memory, size_t descriptors,
                        size_t workers) {
    const size_t total = memory.value_or(SIZE_MAX);
    Capacity plan;
    plan.buffer_memory =
        limits.buffer_memory.value_or(std::clamp(total / 10 * 3, least_buffer_memory, most_buffer_memory));
    plan.window_memory = std::min(total / 10, most_window_memory);
    plan.http2_connection_window = std::clamp(total / 512, first_http2_window, 16 * MiB);

    const size_t for_connections =
        less(total, memory_at_rest + workers * memory_for_worker + plan.buffer_memory + plan.window_memory);
    const size_t by_memory =
        std::max(for_connections / (memory_for_connection + least_receive_buffer), fewest_connections);
    const size_t sockets = std::max(less(descriptors, spare_descriptors), 2 * fewest_connections);
    if (limits.connections) {
        const size_t for_backends = std::min(sockets / 2, limits.backend_connections * workers);
        plan.connections = std::min(*limits.connections, sockets - for_backends);
    } else {
        plan.connections = std::min({by_memory, sockets / 2, usual_connections});
    }
    plan.handshakes = std::min(plan.connections, most_handshakes);
    plan.backend_connections = std::min(sockets - plan.connections, std::max(by_memory, plan.connections));
    plan.backend_queue = limits.backend_queue.value_or(std::max(plan.connections, usual_connections));

    const size_t receive_buffer = less(for_connections / plan.connections, memory_for_connection);
    if (receive_buffer < net::SocketPolicy::usual_receive_buffer)
        plan.receive_buffer = std::max(receive_buffer, least_receive_buffer);
    return plan;
}

}  // namespace hookgate::overload
