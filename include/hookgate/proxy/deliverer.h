#pragma once

#include <map>
#include <memory>

#include "hookgate/proxy/replay.h"

namespace hookgate::proxy {

/// Sends one queue's deliveries to its path's backends, in order and one at a time. Each is marked as being
/// sent, on disk, before its first byte goes out, so that no crash can lead to a second sending.
class Deliverer final : private Replay::Source {
public:
    Deliverer(Context& context, std::shared_ptr<spool::Queue> queue);
    ~Deliverer();
    Deliverer(const Deliverer&) = delete;
    Deliverer& operator=(const Deliverer&) = delete;

    /// Call for each snapshot. `site` is null once the queue's path has left the settings.
    void follow(std::shared_ptr<const VirtualHost> site);
    /// The queue has changed.
    void wake();
    /// Whether it has left the settings, and may be destroyed.
    bool is_done() const { return !site_ && state_ <= State::pausing && !is_reading_; }

private:
    enum class State : uint8_t {
        idle,
        pausing,
        choosing,    ///< The spool is asked whose turn it is.
        connecting,  ///< Before the claim, so that a receiver that is away never costs a parked delivery.
        claiming,
        sending,
    };

    struct Pace {
        Instant since;
        int64_t waiting;
    };

    void on_connected() override;
    void on_body_wanted() override;
    void on_outcome(const Replay::Outcome& outcome) override;

    /// Null unless a delivery may start now.
    const VirtualHost::Path* open_path() const;
    void choose();
    void on_chosen(const Result<std::optional<spool::Store::Next>>& next);
    bool reroute_if_moved();
    void wait_for_route(const upstream::Backend& backend, upstream::Route::Id route);
    void on_claimed(Result<std::optional<spool::Store::Content>> content);
    void record(const Replay::Outcome& outcome);
    void check_pace();
    void log_delivery() const;
    void pause(Duration time);
    void enter(State state);

    Context& context_;
    std::shared_ptr<spool::Queue> queue_;
    std::shared_ptr<const VirtualHost> site_;
    State state_ = State::idle;
    bool was_woken_ = false;
    bool is_reading_ = false;  ///< A read from the spool can outlast its replay.
    spool::Store::Next delivery_{};
    spool::Claim claim_;
    net::Owned<Replay> replay_;
    Duration backoff_{};
    std::optional<Pace> pace_;
    std::map<upstream::Route::Id, Instant> missing_since_;  ///< Routes that a backend which is up lacks.
    net::Timer pause_timer_;
};

/// A deliverer for each queue in the settings. One worker has them.
class Deliverers {
public:
    explicit Deliverers(Context& context) : context_(context) {}

    /// Call for each snapshot.
    void follow();
    /// Call now and then, so that a spool which has left the settings can be closed.
    void drop_finished();

private:
    Context& context_;
    std::map<const spool::Queue*, Deliverer> deliverers_;
};

}  // namespace hookgate::proxy
