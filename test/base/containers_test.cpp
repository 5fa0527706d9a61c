#include <random>
#include <string>
#include <thread>

#include "hookgate/base/budget.h"
#include "hookgate/base/buffer.h"
#include "hookgate/base/counters.h"
#include "hookgate/base/list.h"
#include "support/catch.h"

using namespace hookgate;

TEST_CASE("a buffer holds what a string would, through any appends and removals") {
    std::minstd_rand random(1);
    Buffer buffer;
    std::string model;
    for (int step = 0; step < 2000; ++step) {
        const std::string piece(random() % (size_t{1} << random() % 16), static_cast<char>(random()));
        buffer.append(piece, "|");
        model += piece + "|";
        const size_t taken = random() % 4 == 0 ? model.size() : random() % model.size();
        buffer.consume(taken);
        model.erase(0, taken);
        if (buffer.view() != model) FAIL("they differ at step " << step);
    }
    CHECK(buffer.size() == model.size());
}

TEST_CASE("a share grows only within the budget, and can always shrink") {
    Budget budget;
    budget.set_limit(10);
    Budget::Share kept(budget);
    REQUIRE(kept.resize(4));
    {
        Budget::Share other(budget);
        CHECK_FALSE(other.resize(7));
        CHECK(other.resize(6));
        budget.set_limit(1);
        CHECK(other.resize(5));
    }
    CHECK(budget.used() == 4);
}

TEST_CASE("a list can change while it is visited") {
    struct Item : Link {
        int visits = 0;
    };
    List<Item> list;
    Item first;
    Item removed;
    Item added;
    list.push_back(first);
    list.push_back(removed);
    list.for_each([&](Item& item) {
        ++item.visits;
        removed.unlink();
        list.push_back(added);
    });
    CHECK(first.visits == 1);
    CHECK(removed.visits + added.visits == 0);
    CHECK(&list.back() == &added);
}

TEST_CASE("sparse counters lose nothing when threads begin a group together") {
    constexpr size_t count = 601;
    SparseCounters<count> counters;
    const auto add_to_even_ones = [&] {
        for (size_t index = 0; index < count; index += 2) counters.add(index);
    };
    CHECK(counters.value(count - 1) == 0);
    std::thread other(add_to_even_ones);
    add_to_even_ones();
    other.join();
    for (size_t index = 0; index < count; ++index) CHECK(counters.value(index) == (index % 2 == 0 ? 2 : 0));
}
