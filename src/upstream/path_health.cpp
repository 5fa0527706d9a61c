#include "hookgate/upstream/path_health.h"

#include "hookgate/upstream/pacing.h"

namespace hookgate::upstream {
namespace {

using Outcome = Check::Outcome;

/// A busy server that drops one connection is no more gone than one that is slow.
constexpr unsigned drops_to_fail = 3;
constexpr Duration interval_after_drop{250};
/// Each question is a line in the backend's log. A call for the route has it asked for sooner.
constexpr Duration longest_route_interval{5000};

}  // namespace

void PathHealth::forget(Instant now) {
    check.reset();
    finding.reset();
    timeouts_in_a_row = drops_in_a_row = 0;
    state = is_asked ? State::unknown : State::assumed;
    state_since = now;
    next_check = is_asked ? now : never;
}

void PathHealth::request_check(Instant soonest) {
    if (state == State::assumed) return;
    // A 404 waits for the check of a route that was there, so that one does not wait its turn.
    next_check =
        std::min(next_check, state == State::passing ? soonest : check_began + shortest_check_interval);
}

void PathHealth::record(const Check::Result& result, const Problem& problem, Instant now) {
    const bool timed_out = result.failure && result.failure->kind == Failure::Kind::timeout;
    const bool is_own_fault = result.failure && result.failure->kind == Failure::Kind::shortage;
    const bool dropped = result.outcome == Outcome::unanswered && !timed_out && !is_own_fault;
    timeouts_in_a_row = timed_out ? timeouts_in_a_row + 1 : 0;
    drops_in_a_row = dropped ? drops_in_a_row + 1 : 0;
    // A slow answer may yet decide, so a 404 that waits for this check waits for the next.
    if (!timed_out || result.outcome != Outcome::unanswered) {
        view.checked = sequence_in_check;
        if (result.outcome == Outcome::failed && result.status == 404) {
            ++view.times_missing;
        } else if (result.outcome != Outcome::passed) {
            ++view.times_undecided;
        }
    }

    if (result.outcome == Outcome::passed) {
        enter(State::passing, now);
        was_unverifiable = false;
    } else if (result.outcome == Outcome::inconclusive && !is_served()) {
        enter(State::inconclusive, now);
        was_unverifiable = was_unverifiable || now - state_since >= route_patience;
        if (was_unverifiable) enter(State::assumed, now);
    } else if (result.outcome == Outcome::failed ||
               (dropped && (!is_served() || drops_in_a_row >= drops_to_fail))) {
        enter(State::failing, now);
    }
    finding = result.outcome == Outcome::passed ? std::nullopt : std::optional(problem);

    Instant next = never;
    if (state == State::assumed) {
        // The answers may have been those of a passing fault. The wait doubles, so that they stay few.
        next = now + std::max(now - state_since, route_patience);
    } else if (state == State::inconclusive) {
        next = std::max(std::min(now + (now - state_since), state_since + route_patience),
                        now + shortest_check_interval);
    } else if (state == State::failing) {
        next = now + backoff_interval(now - state_since, longest_route_interval);
    } else if (result.outcome == Outcome::unanswered) {
        next = timed_out ? now : now + interval_after_drop;
    }
    next_check = std::min(next_check, next);
}

void PathHealth::enter(State next, Instant now) {
    if (std::exchange(state, next) != next) state_since = now;
}

Readiness PathHealth::readiness() const {
    if (is_served()) return Readiness::ready;
    return state == State::failing ? Readiness::lost : Readiness::checking;
}

}  // namespace hookgate::upstream
