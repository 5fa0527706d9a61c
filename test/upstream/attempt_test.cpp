#include "hookgate/upstream/attempt.h"

#include <list>

#include "support/catch.h"
#include "support/loop.h"
#include "support/port.h"

using namespace hookgate;
using namespace std::chrono_literals;
using upstream::Attempt;
using Fault = Attempt::Fault;
using State = Attempt::State;

namespace {

/// Writes a head once it has a connection, and notes what it hears.
struct Call final : Attempt::Owner {
    Call(upstream::Environment& environment, bool its_body_ends)
        : attempt(environment, *this), body_ends(its_body_ends) {}

    void on_connected() override {
        http::Head head;
        head.method = "POST";
        attempt.begin_request(head);
        attempt.connection().stream().write("POST /hook HTTP/1.1\r\n\r\n");
        if (body_ends) attempt.end_request();
    }
    void on_health_change() override {}
    void on_request_room() override {}
    void on_interim(const http::Head& /*head*/) override {}
    void on_reply(const http::Head& head) override { status = head.status; }
    void on_reply_body(std::string_view /*bytes*/) override {}
    void on_reply_end() override {}
    void on_fault(Fault which) override { fault = which; }
    size_t reply_room() override { return 64 * KiB; }
    bool waits_for_caller() const override { return false; }
    bool holds_memory() const override { return false; }

    Attempt attempt;
    bool body_ends;
    int status = 0;
    std::optional<Fault> fault;
};

/// One pool of one connection, and a server that says only what the test has it say.
struct OneBackend : test::ManualLoop {
    OneBackend() {
        manager.set_capacity({.backend_connections = 8, .backend_queue = 2});
        environment.progress_timeouts.set_length(1h);
        environment.idle_timeouts.set_length(1h);
        endpoint->destination.addresses = {port.address};
    }
    ~OneBackend() {
        for (Call& call : calls) call.attempt.cancel();
    }

    Call& start(bool body_ends = true) {
        Call& call = calls.emplace_back(environment, body_ends);
        call.attempt.set_target(backend, route.id());
        call.attempt.start(body_ends);
        if (call.attempt.state() == State::sending) call.on_connected();
        return call;
    }

    /// Waits for the next request, and answers it.
    void answer(std::string_view reply) {
        REQUIRE(until([&] { return server || (server = port.accept()); }));
        std::array<char, 256> request{};
        REQUIRE(until([&] { return recv(server.get(), request.data(), request.size(), 0) > 0; }));
        REQUIRE(send(server.get(), reply.data(), reply.size(), 0) == static_cast<ssize_t>(reply.size()));
    }

    void report_check(bool route_is_missing) {
        auto view = std::make_shared<upstream::BackendView>(*backend->view);
        view->routes[0].checked = view->feedback->take_requests().sequence;
        view->routes[0].times_missing += route_is_missing ? 1 : 0;
        backend->view = view;
        backend->pool->notify_waiters();
    }

    test::Port port;
    Descriptor server;
    overload::Usage usage;
    overload::Manager manager{loop, usage};
    upstream::Environment environment{loop, manager};
    upstream::Route route{"/hook"};
    std::shared_ptr<upstream::EndpointView> endpoint = std::make_shared<upstream::EndpointView>(
        upstream::EndpointView{.feedback = std::make_shared<upstream::Feedback>([] {})});
    std::shared_ptr<upstream::Backend> backend = std::make_shared<upstream::Backend>(
        upstream::Backend{.view = std::make_shared<upstream::BackendView>(upstream::BackendView{
                              .feedback = std::make_shared<upstream::Feedback>([] {}),
                              .settings = std::make_shared<config::Backend>(),
                              .routes = {{route, route.id(), upstream::Readiness::ready, true}}}),
                          .pool = std::make_shared<upstream::Pool>(environment, endpoint)});
    std::list<Call> calls;
};

constexpr std::string_view success = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
constexpr std::string_view not_found = "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";

}  // namespace

TEST_CASE_METHOD(OneBackend, "each state in which an attempt has a connection times out") {
    const auto [state, body_ends, reply] = GENERATE(table<State, bool, std::string_view>({
        {State::sending, false, ""},
        {State::awaiting_headers, true, ""},
        {State::verifying_404, true, not_found},
        {State::receiving, true, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart"},
        {State::finishing, false, success},
    }));
    CAPTURE(static_cast<int>(state));
    Call& call = start(body_ends);
    answer(reply);
    REQUIRE(until([&, awaited = state] { return call.attempt.state() == awaited; }));
    environment.progress_timeouts.set_length(1ms);
    CHECK(until([&] { return call.fault == Fault::timed_out; }));
}

TEST_CASE_METHOD(OneBackend, "a queued attempt times out as one that was never sent") {
    start();
    const Call& queued = start();
    answer("");
    REQUIRE(queued.attempt.state() == State::queued);
    environment.progress_timeouts.set_length(1ms);
    CHECK(until([&] { return queued.fault == Fault::never_connected; }));
}

TEST_CASE_METHOD(OneBackend, "a handshake that stalls times out, and another is begun") {
    endpoint->destination.tls = std::make_shared<tls::ClientContext>(nullptr, "backend");
    environment.dial_timeouts.set_length(10ms);
    const Call& call = start();
    REQUIRE(until([&] { return server || (server = port.accept()); }));
    Descriptor second;
    CHECK(until([&] { return second || (second = port.accept()); }));
    CHECK(call.attempt.state() == State::queued);
}

TEST_CASE_METHOD(OneBackend, "queued calls share a connection, which times out once it is idle") {
    const Call& first = start();
    const Call& second = start();
    answer(success);
    answer(success);
    CHECK(until([&] { return first.status == 200 && second.attempt.state() == State::done; }));
    CHECK(usage.backend_connections.value() == 1);
    environment.idle_timeouts.set_length(1ms);
    CHECK(until([&] { return usage.backend_connections.value() == 0; }));
}

TEST_CASE_METHOD(OneBackend, "a full queue turns away a slow sender before a whole call") {
    start();
    answer("");
    const Call& slow = start(false);
    const Call& whole = start();
    const Call& newest = start();
    CHECK(slow.fault == Fault::queue_full);
    CHECK((whole.attempt.is_waiting() && newest.attempt.is_waiting()));
}

TEST_CASE_METHOD(OneBackend, "a 404 passes only once a check has found the route") {
    const bool route_is_missing = GENERATE(false, true);
    const Call& call = start();
    answer(not_found);
    REQUIRE(until([&] { return call.attempt.state() == State::verifying_404; }));
    CHECK(call.status == 0);
    report_check(route_is_missing);
    CHECK(call.status == (route_is_missing ? 0 : 404));
    CHECK((call.fault == Fault::not_delivered) == route_is_missing);
}

TEST_CASE_METHOD(OneBackend, "a call that the server has read is never taken for undelivered") {
    const Call& call = start();
    answer("");
    server = Descriptor();
    CHECK(until([&] { return call.fault == Fault::backend_failed; }));
}
