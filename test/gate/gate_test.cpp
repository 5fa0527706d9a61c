#include "hookgate/gate/gate.h"

#include <array>
#include <string>

#include "support/catch.h"

using namespace hookgate;
using namespace std::chrono_literals;
using gate::Availability;
using gate::Check;
using Phase = gate::Gate::Phase;

namespace {

constexpr Duration hold = 3s;
constexpr gate::Gate::Timing gate_timing{.drain_delay = 5s, .drain_timeout = 4s, .give_up_after = 7s};

/// One site, driven as the supervisor drives it, beside a plain record of what has happened.
struct World {
    static constexpr std::string_view events = "cpfwtTisb";

    Instant now;
    gate::Backend backend{hold};
    gate::Gate gate{gate_timing, now};
    bool credentials = false;
    bool port_is_taken = false;
    bool listening = false;
    bool busy = false;

    bool has_passed = false;
    bool awaits_answer = false;
    std::optional<Instant> lost_at;
    std::optional<Instant> stopped_at;
    bool has_been_ready = false;

    void check(Check result) {
        backend.record(result, now);
        has_passed = has_passed || result == Check::passed;
        if (result == Check::passed) lost_at.reset();
        if (has_passed && !lost_at && result == Check::failed) lost_at = now;
        awaits_answer = result == Check::pending && is_held();
    }

    bool is_held() const { return lost_at && (now < *lost_at + hold || awaits_answer); }

    void apply(char event) {
        switch (event) {
            case 'c': credentials = !credentials; break;
            case 'p': check(Check::passed); break;
            case 'f': check(Check::failed); break;
            case 'w': check(Check::pending); break;
            case 'b': port_is_taken = !port_is_taken; break;
            case 't':
            case 'T':
                // The supervisor wakes at each change that falls due on the way.
                for (int step = 0; step < (event == 't' ? 2 : 5); ++step, settle()) now += 1s;
                break;
            default: gate.stop(event == 'i', now); stopped_at = stopped_at.value_or(now);
        }
        settle();
    }

    void settle() {
        const std::array availability = {backend.availability(now)};
        const gate::SiteState state = gate::site_state(credentials, availability);
        for (int pass = 0; pass < 2; ++pass) {
            gate.update({state != gate::SiteState::closed, state == gate::SiteState::open, listening, !busy},
                        now);
            listening = gate.wants_port() && (listening || !port_is_taken);
        }
        busy = busy || listening;  // A call that never ends.
        has_been_ready = has_been_ready || gate.ready();
    }

    /// The invariant that is broken, if any.
    std::string_view fault() const {
        const bool up = has_passed && !lost_at;
        const bool serves = credentials && (up || is_held());
        const bool ended = gate.phase() == Phase::stopped || gate.phase() == Phase::gave_up;
        if (listening && !serves) return "the port is open with no certificate, or no backend in sight";
        if (gate.ready() && !listening) return "ready but not listening";
        if (gate.ready() && (!up || stopped_at)) return "ready with a lost backend, or while stopping";
        if (!ended && !stopped_at && !port_is_taken && serves && !listening)
            return "the port is shut for no reason";
        if (!stopped_at && listening && up && !gate.ready()) return "unready for no reason";
        if (listening && stopped_at && now >= *stopped_at + gate_timing.drain_delay)
            return "accepting after the delay";
        if (!ended && stopped_at && now >= *stopped_at + 9s) return "still running after the timeout";
        if (gate.phase() == Phase::stopped && !stopped_at) return "stopped unasked";
        if (gate.phase() == Phase::gave_up && has_been_ready) return "gave up after being ready";
        if (!ended && !stopped_at && !has_been_ready && now >= Instant(7s)) return "did not give up";
        return {};
    }
};

size_t explore(const World& world, std::string& history, size_t depth) {
    if (!world.fault().empty()) FAIL(history << ": " << world.fault());
    if (history.size() == depth) return 1;
    size_t sequences = 0;
    for (const char event : World::events) {
        World next = world;
        next.apply(event);
        history.push_back(event);
        sequences += explore(next, history, depth);
        history.pop_back();
    }
    return sequences;
}

World after(std::string_view events) {
    World world;
    for (const char event : events) world.apply(event);
    return world;
}

}  // namespace

TEST_CASE("the gate keeps its invariants through every sequence of events") {
    std::string history;
    CHECK(explore(World(), history, 5) == 59'049);
    CHECK(explore(after("cp"), history, 5) == 59'049);
}

TEST_CASE("SIGTERM keeps the port open for the delay, and SIGINT does not") {
    CHECK(after("cpstt").listening);
    CHECK(after("cpsT").gate.phase() == Phase::finishing);
    CHECK_FALSE(after("cpi").listening);
    CHECK_FALSE(after("cpsi").listening);
}

TEST_CASE("a gate that never opened stops at once") {
    CHECK(after("cs").gate.phase() == Phase::stopped);
}

TEST_CASE("a hold of nothing closes at once") {
    gate::Backend backend(0s);
    backend.record(Check::passed, {});
    backend.record(Check::failed, {});
    CHECK(backend.availability({}) == Availability::down);
}

TEST_CASE("one backend that is up keeps its site open") {
    const std::array mixed = {Availability::down, Availability::up};
    CHECK(gate::site_state(true, mixed) == gate::SiteState::open);
    CHECK(gate::site_state(false, mixed) == gate::SiteState::closed);
    CHECK(gate::site_state(true, {}) == gate::SiteState::closed);
}

TEST_CASE("a backend that returns within its hold keeps the port for as long as it takes to answer") {
    CHECK(after("cpftwTT").listening);
    CHECK_FALSE(after("cpftwTTf").listening);
    CHECK_FALSE(after("cpfTw").listening);
}

TEST_CASE("silence lasts only while nobody gets an answer") {
    const auto at = [](int seconds) { return Instant(std::chrono::seconds(seconds)); };
    gate::Silence silence;
    silence.on_timeout(at(10), at(5), at(13));
    CHECK_FALSE(silence.lasting());
    silence.on_timeout(at(13), at(5), at(19));
    CHECK(silence.lasting());
    silence.on_timeout(at(19), at(30), at(31));
    CHECK_FALSE(silence.lasting());
}
