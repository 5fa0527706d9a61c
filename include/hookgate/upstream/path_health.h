#pragma once

#include <optional>

#include "hookgate/upstream/check.h"
#include "hookgate/upstream/views.h"

namespace hookgate::upstream {

/// How long hookgate waits for a route before it serves without one, or without proof of one.
inline constexpr Duration route_patience{10'000};

/// What checks have shown of one route or of the health path, and when to ask again.
struct PathHealth {
    enum class State {
        unknown,  ///< No check has had an answer since the server appeared.
        passing,
        failing,
        inconclusive,  ///< The server answers, but nothing shows whether it has the route.
        assumed,       ///< It cannot be asked for, or stayed inconclusive. Calls are sent all the same.
    };

    static constexpr Instant never = Instant::max();

    /// What is known was about another process.
    void forget(Instant now);
    /// A call has met trouble, or is waiting.
    void request_check(Instant soonest);
    /// Takes a check's result, unless the server could not be reached at all. `problem` explains it.
    void record(const Check::Result& result, const Problem& problem, Instant now);

    bool is_served() const { return state == State::passing || state == State::assumed; }
    /// For a call, if nothing else is wrong with the backend.
    Readiness readiness() const;

    RouteView view;
    bool is_asked = true;
    State state = State::unknown;
    Instant state_since;
    std::optional<Problem> finding;  ///< Why it is not passing.
    bool was_served = false;         ///< At any time.
    bool was_unverifiable = false;   ///< Inconclusive answers have already been waited out.
    bool is_excused = false;         ///< The backend is up without it, even at start.

    Instant next_check;
    Instant check_began = Instant::min();
    uint64_t sequence_in_check = 0;
    unsigned timeouts_in_a_row = 0;
    unsigned drops_in_a_row = 0;
    net::Owned<Check> check;

private:
    void enter(State next, Instant now);
};

}  // namespace hookgate::upstream
