#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "hookgate/base/units.h"

/// When to serve, as pure functions of events and time.
namespace hookgate::gate {

enum class Check {
    passed,
    pending,  ///< The backend accepts connections, but has yet to give the answers that would decide.
    failed,   ///< The backend refused, or gave a wrong answer.
};

enum class Availability {
    up,
    holding,  ///< Lost a moment ago: calls wait for it.
    down,
};

/// One backend's availability, from its checks. Slowness never loses a backend, and one that returns within
/// its hold stays held for as long as its first answers take.
class Backend {
public:
    explicit Backend(Duration hold) : hold_(hold) {}

    void record(Check check, Instant now);
    /// If neither is up, this one's hold runs from when the other was lost. True if that changes it.
    bool inherit_loss(const Backend& predecessor);

    Availability availability(Instant now) const;
    /// When holding ends, unless an answer is pending then.
    Instant hold_until() const { return lost_at_ + hold_; }

private:
    Duration hold_;
    Instant lost_at_ = Instant::min();
    bool up_ = false;
    bool awaits_answer_ = false;
};

/// Tells a backend that is frozen or overloaded from one that was slow once. Assign a new one at each answer.
class Silence {
public:
    static constexpr Duration lasts{9000};

    /// A check that `began` then has timed out. `last_answer` is the backend's to anybody.
    void on_timeout(Instant began, Instant last_answer, Instant now);
    bool lasting() const { return lasting_; }

private:
    std::optional<Instant> since_;
    bool lasting_ = false;
};

enum class SiteState { open, holding, closed };

/// `credentials` says whether every condition other than the backends is met. One backend that is up keeps
/// a site open, so that a broken receiver does not take its neighbours down.
SiteState site_state(bool credentials, std::span<const Availability> backends);

std::string_view name(Availability availability);
std::string_view name(SiteState state);

/// The process's life, from waiting to exit.
class Gate {
public:
    enum class Phase {
        running,
        draining,   ///< Unready but still accepting, while callers learn to go elsewhere.
        finishing,  ///< The port is closed, and calls in flight are ending.
        stopped,
        gave_up,
    };

    static constexpr Duration time_after_handover = std::chrono::minutes(10);

    struct Timing {
        Duration drain_delay{};
        Duration drain_timeout{};
        std::optional<Duration> give_up_after;
    };

    struct Facts {
        bool any_site_serves = false;
        bool all_sites_ready = false;
        bool listening = false;
        bool idle = false;  ///< No connection is open, and none can still be accepted.
    };

    Gate(Timing timing, Instant now) : timing_(timing), started_(now) {}

    void set_timing(Timing timing) { timing_ = timing; }

    /// Begins to stop. `at_once` skips the delay, or what is left of it.
    void stop(bool at_once, Instant now);

    /// Another process has taken the port. Nobody waits for this one, so its calls get longer to finish.
    void hand_over(Instant now);

    /// Call when a fact has changed, and at next_change().
    void update(const Facts& facts, Instant now);

    Phase phase() const { return phase_; }
    /// Whether calls may go on waiting for a lost backend.
    bool holds_calls() const { return phase_ == Phase::running || is_handed_over_; }
    bool wants_port() const;
    bool ready() const;
    std::optional<Instant> next_change() const;

private:
    void enter(Phase phase, Instant until);

    Timing timing_;
    Instant started_;
    Instant phase_ends_;
    Phase phase_ = Phase::running;
    Facts facts_;
    bool is_handed_over_ = false;
    bool has_listened_ = false;
    bool has_been_ready_ = false;
};

}  // namespace hookgate::gate
