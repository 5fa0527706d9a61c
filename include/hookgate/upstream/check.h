#pragma once

#include <functional>
#include <map>
#include <optional>

#include "hookgate/config/settings.h"
#include "hookgate/upstream/fetch.h"
#include "hookgate/upstream/route.h"

namespace hookgate::upstream {

/// One question to a backend: for its health path, or for a route. Every request that hookgate sends to a
/// backend on its own behalf is made here.
///
/// A route's answer counts only if a made-up path beside it gets another, since CORS, an auth layer or a
/// catch-all answers alike for routes that are not there.
class Check final : public net::Closable {
public:
    enum class Outcome {
        passed,
        failed,        ///< The answer says that the route is missing, or the backend unhealthy.
        inconclusive,  ///< The server answers, but nothing shows whether it has the route.
        unanswered,    ///< See `failure`.
    };

    struct Result {
        Outcome outcome;
        int status = 0;
        std::optional<Failure> failure;
        Problem problem;  ///< Set if it failed or is inconclusive.
    };

    /// What earlier comparisons have shown, so that they need not be made again.
    struct Comparisons {
        std::map<std::string, int> route_statuses;  ///< For each route, an answer that proved to be its own.
        std::map<std::string, int> made_up_statuses;
    };

    /// The references must outlive the check.
    struct Target {
        const config::Backend& backend;
        Comparisons& comparisons;
        Destination destination;
        std::string host;
        Duration timeout;
    };

    /// Whether there is a request for this route that is known to be harmless.
    static bool can_ask(const config::Backend& backend, const Route& route);

    /// With no `route`, asks for the health path. A route that `is_known` to be there is only busy if it
    /// does not answer in time.
    Check(net::Loop& loop, Target target, std::optional<Route> route, bool is_known,
          std::function<void(Result)> on_done);

private:
    void close() override { fetch_.reset(); }

    void ask(const std::string& path, void (Check::*on_reply)(const Fetch::Reply&));
    void on_health(const Fetch::Reply& reply);
    void on_route(const Fetch::Reply& reply);
    void on_made_up_path(const Fetch::Reply& reply);
    void conclude(Outcome outcome, std::string code = {}, std::string why = {}, std::string fix = {});
    std::string method() const;

    Target target_;
    std::optional<Route> route_;
    bool is_known_;
    std::function<void(Result)> on_done_;
    std::string uid_;  ///< Of the review, if one is sent.
    Result result_{};
    net::Owned<Fetch> fetch_;
};

}  // namespace hookgate::upstream
