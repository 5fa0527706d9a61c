#include "hookgate/downstream/acceptor.h"

#include "support/catch.h"
#include "support/loop.h"
#include "support/port.h"

using namespace hookgate;

namespace {

struct FullProxy : test::ManualLoop {
    /// Five callers, and room for two.
    FullProxy() {
        manager.set_capacity({.connections = 2, .handshakes = 2});
        acceptor.set_port(port.socket);
        for (int count = 0; count < 5; ++count) callers.push_back(port.dial());
        REQUIRE(until([&] { return manager.callers_are_waiting(); }));
    }

    test::Port port;
    overload::Usage usage;
    overload::Manager manager{loop, usage};
    std::vector<Descriptor> callers;
    std::vector<Descriptor> accepted;
    downstream::Acceptor acceptor{
        loop, manager, [this](Descriptor socket, const Ip&) { accepted.push_back(std::move(socket)); }};
};

}  // namespace

TEST_CASE_METHOD(FullProxy, "callers past the limit wait in the backlog, and come in as others leave") {
    CHECK(accepted.size() == 2);
    usage.connections.add(-1);
    CHECK(until([&] { return accepted.size() == 3; }));
    CHECK(usage.connections.value() == 2);
}

TEST_CASE_METHOD(FullProxy, "callers in the backlog of a port that closes are still served") {
    acceptor.set_port(nullptr);
    port.socket.reset();
    CHECK(usage.queued_connections.value() == 3);
    for (size_t count = 3; count <= 5; ++count) {
        usage.connections.add(-1);
        CHECK(until([&] { return accepted.size() == count; }));
    }
    CHECK(usage.queued_connections.value() == 0);
}
