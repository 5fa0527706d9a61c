#include "hookgate/overload/capacity.h"

#include "hookgate/net/socket_policy.h"
#include "support/catch.h"

using namespace hookgate;
using overload::Capacity;

namespace {

constexpr size_t many_descriptors = 1'000'000;

}  // namespace

TEST_CASE("with no limits, the plan is the documented one") {
    const Capacity plan = Capacity::plan({}, std::nullopt, many_descriptors, 8);
    CHECK(plan.connections == 4096);
    CHECK(plan.buffer_memory == 16 * MiB);
    CHECK_FALSE(plan.receive_buffer);
}

TEST_CASE("budgets and full sockets together fit the memory limit") {
    for (size_t memory = 20 * MiB; memory < 4096 * MiB; memory += memory / 7) {
        const Capacity plan = Capacity::plan({}, memory, many_descriptors, 2);
        const size_t socket = plan.receive_buffer.value_or(net::SocketPolicy::usual_receive_buffer) +
                              net::SocketPolicy::least_send_limit;
        CAPTURE(memory);
        CHECK(plan.buffer_memory + plan.window_memory + plan.connections * socket < memory);
        CHECK(plan.buffer_memory > 8 * MiB);
    }
}

TEST_CASE("callers and backends together leave descriptors for the probes") {
    for (const std::optional<size_t> wanted : {std::optional<size_t>(), {100}, {100'000}}) {
        const Capacity plan = Capacity::plan({.connections = wanted}, std::nullopt, 1024, 2);
        CHECK(plan.connections + plan.backend_connections <= 1024 - 128);
        CHECK(plan.connections == std::min<size_t>(wanted.value_or(448), 448));
    }
}

TEST_CASE("settings win over the memory limit") {
    const Capacity plan = Capacity::plan({.connections = 1000, .buffer_memory = MiB, .backend_queue = 7},
                                         30 * MiB, many_descriptors, 1);
    CHECK(plan.connections == 1000);
    CHECK(plan.buffer_memory == MiB);
    CHECK(plan.backend_queue == 7);
}
