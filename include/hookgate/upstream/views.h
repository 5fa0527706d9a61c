#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "hookgate/config/settings.h"
#include "hookgate/gate/gate.h"
#include "hookgate/net/listener_lookup.h"
#include "hookgate/upstream/connection.h"
#include "hookgate/upstream/route.h"

/// What the supervisor's checks tell workers about backends, and what workers tell the checks.
/// A view is immutable once published. It holds counts and not flags, because a worker may skip views.
namespace hookgate::upstream {

/// The way from workers to one checker. Any thread may use it.
class Feedback {
public:
    struct Requests {
        uint64_t sequence = 0;  ///< That of the last one.
        std::set<Route::Id> routes;
    };

    /// `wake` must lead the checker to take_requests().
    explicit Feedback(std::function<void()> wake) : wake_(std::move(wake)) {}

    /// Returns a sequence number. A check that begins afterwards puts it, or a later one, in its view.
    uint64_t request_check(Route::Id route = Route::none);
    Requests take_requests();

    /// That generation of the server may have ended. Follow it with request_check().
    void suspect(uint64_t generation) {
        for (uint64_t known = suspected_;
             known < generation && !suspected_.compare_exchange_weak(known, generation);) {
        }
    }
    uint64_t suspected() const { return suspected_; }

    /// The backend has answered something, so it is not frozen.
    void note_answer(Instant now) {
        if (last_answer() < now) last_answer_.store(now, std::memory_order_relaxed);
    }
    Instant last_answer() const { return last_answer_.load(std::memory_order_relaxed); }

private:
    std::function<void()> wake_;
    std::mutex mutex_;
    Requests requests_;
    std::atomic<uint64_t> suspected_ = 0;
    std::atomic<Instant> last_answer_ = Instant::min();
};

/// One server. Every site and path that names it shares this.
struct EndpointView {
    std::shared_ptr<Feedback> feedback;  ///< Also identifies the endpoint from one view to the next.
    std::string url;
    Destination destination;
    bool passthrough = false;  ///< Workers dial it without TLS, since callers bring their own.
    std::shared_ptr<const std::string> chain;  ///< With `passthrough`, the last that it presented, or null.
    net::ListenerLookup::Id listener;
    uint64_t generation = 0;  ///< Grows whenever the server is lost, or may be another process than before.
    uint64_t checked = 0;     ///< The last sequence number that a check has answered.
    uint64_t timeouts = 0;    ///< Of checks.

    bool operator==(const EndpointView&) const = default;
};

/// What becomes of a call.
enum class Readiness : uint8_t {
    ready,     ///< It is sent.
    checking,  ///< It waits for a check, since the server may well be able to serve it.
    lost,      ///< It is held.
    absent,    ///< It is refused, since what it calls has never been there.
};

struct RouteView {
    Route route;
    Route::Id id = Route::none;
    Readiness readiness = Readiness::absent;
    bool verifies_404 = false;  ///< A check can tell whether the route is there.
    uint64_t checked = 0;
    uint64_t times_missing = 0;    ///< Checks that got 404.
    uint64_t times_undecided = 0;  ///< Checks that got neither 404 nor a sign of the route.

    bool operator==(const RouteView&) const = default;
};

/// The backend of one site or path.
struct BackendView {
    std::shared_ptr<Feedback> feedback;  ///< Also identifies the backend from one view to the next.
    std::shared_ptr<const config::Backend> settings;
    std::shared_ptr<const EndpointView> endpoint;
    gate::Availability availability = gate::Availability::down;
    Readiness readiness = Readiness::absent;  ///< For paths that are no route.
    bool is_silent = false;                   ///< It has answered nothing for a long time.
    std::vector<RouteView> routes;

    /// The next two give null if there is no such route. An exact route wins over a pattern.
    const RouteView* route_for(std::string_view path) const;
    const RouteView* find_route(Route::Id id) const;

    bool operator==(const BackendView&) const = default;
};

}  // namespace hookgate::upstream
