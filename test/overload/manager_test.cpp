#include "hookgate/overload/manager.h"

#include <list>
#include <string>

#include "hookgate/overload/buffer_account.h"
#include "support/catch.h"
#include "support/loop.h"

using namespace hookgate;
using namespace std::chrono_literals;
using overload::BufferAccount;
using overload::Shortage;
using Kind = overload::Evictable::Kind;

namespace {

struct Worker : test::ManualLoop {
    Worker() { manager.set_capacity({.connections = 2, .handshakes = 1, .buffer_memory = 9 * MiB}); }

    overload::Evictable& add(char name, Kind kind, Duration stalled_for, bool helps = true) {
        const size_t index = candidates.size();
        overload::Evictable& added = candidates.emplace_back([=, this](const Shortage&) -> size_t {
            if (!helps) return 0;
            evicted += name;
            std::next(candidates.begin(), static_cast<long>(index))->unlink();
            return 1;
        });
        manager.track(added, kind, stalled_for);
        return added;
    }

    overload::Usage usage;
    overload::Manager manager{loop, usage};
    std::list<overload::Evictable> candidates;
    std::string evicted;
};

}  // namespace

TEST_CASE_METHOD(Worker, "only those who have stalled are evicted, and those who lose least go first") {
    add('t', Kind::transfer, 4s);
    add('i', Kind::idle, 4s);
    add('c', Kind::closing, 2s);
    add('w', Kind::idle, 2s);
    add('x', Kind::transfer, 2s);
    add('y', Kind::closing, 0s);
    manager.track(add('z', Kind::transfer, 4s), Kind::transfer);
    CHECK(manager.evict({Shortage::Of::connections}) == 3);
    CHECK(evicted == "cit");
}

TEST_CASE_METHOD(Worker, "no more are evicted than are wanted, and one that would not help is passed over") {
    add('a', Kind::idle, 4s);
    add('b', Kind::idle, 5s);
    const overload::Evictable& useless = add('x', Kind::idle, 6s, false);
    CHECK(manager.evict({Shortage::Of::connections, 1}) == 1);
    CHECK(evicted == "b");
    CHECK(useless.linked());
}

TEST_CASE_METHOD(Worker, "callers who wait at one worker have another make room") {
    overload::Manager other(loop, usage);
    add('a', Kind::idle, 4s);
    usage.connections.add(2);
    REQUIRE_FALSE(manager.has_room_for_connection());
    other.report_waiting_callers(1);
    CHECK(until([&] { return evicted == "a"; }));
}

TEST_CASE_METHOD(Worker, "one connection closes after its reply for each caller who waits") {
    usage.connections.add(2);
    CHECK_FALSE(manager.should_yield_connection());
    manager.report_waiting_callers(1);
    CHECK(manager.should_yield_connection());
    CHECK_FALSE(manager.should_yield_connection());
}

TEST_CASE_METHOD(Worker, "one body at a time can grow to its end, however much the others hold") {
    BufferAccount first(manager);
    BufferAccount second(manager);
    REQUIRE(first.try_resize(MiB / 2));
    CHECK_FALSE(second.try_resize(MiB / 2));
    CHECK(BufferAccount(manager).try_resize(64 * KiB));

    REQUIRE(second.claim_reserve());
    CHECK_FALSE(first.claim_reserve());
    CHECK(second.try_resize(8 * MiB));
    CHECK_FALSE(first.try_resize(2 * MiB));

    second.close();
    CHECK(first.claim_reserve());
    CHECK(usage.buffer_memory.used() == MiB / 2);
}

TEST_CASE_METHOD(Worker, "an account that waits for memory has the stalled evicted, and asks until it fits") {
    BufferAccount holder(manager);
    REQUIRE(holder.try_resize(MiB / 2));
    add('h', Kind::transfer, 4s);
    BufferAccount waiter(manager, [&] {
        if (!waiter.try_resize(MiB / 2)) waiter.wait();
    });
    waiter.wait();
    CHECK(until([&] { return evicted == "h"; }));
    holder.close();
    CHECK(until([&] { return waiter.size() == MiB / 2; }));
}

TEST_CASE_METHOD(Worker, "bytes that are here already may overdraw the budget by an eighth") {
    BufferAccount account(manager);
    CHECK(account.resize(10 * MiB));
    CHECK(manager.is_short_of_memory());
    CHECK_FALSE(account.resize(11 * MiB));
}

TEST_CASE_METHOD(Worker, "late handshakes are spared until they hold an eighth of the room") {
    manager.set_capacity({.connections = 16, .handshakes = 16});
    add('a', Kind::opening, 4s);
    add('b', Kind::opening, 4s);
    CHECK(manager.evict({Shortage::Of::connections}) == 0);
    add('c', Kind::opening, 4s);
    CHECK(manager.evict({Shortage::Of::connections}) == 3);
}

TEST_CASE_METHOD(Worker, "while handshakes finish slowly, newcomers wait longer for all but the closing") {
    add('c', Kind::closing, 2s);
    add('x', Kind::idle, 4s);
    add('i', Kind::idle, 9s);
    add('y', Kind::opening, 4s);
    add('o', Kind::opening, 9s);
    add('z', Kind::transfer, 4s);
    manager.note_handshake(2s);
    manager.evict({Shortage::Of::connections});
    CHECK(evicted == "cio");
    manager.evict({Shortage::Of::memory});
    CHECK(evicted == "cioxyz");
}
