#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "hookgate/upstream/check.h"
#include "hookgate/upstream/endpoint.h"
#include "hookgate/upstream/path_health.h"

namespace hookgate::upstream {

/// Checks the backend of one site or path, on the supervisor's loop.
///
/// The health path is asked for each second. A route is asked for when its server appears, after a call has
/// met trouble, and while it is missing.
class HealthChecker final : private Endpoint::Watcher {
public:
    /// `wake` must lead to attend(), from any thread.
    HealthChecker(net::Loop& loop, config::Backend settings, std::shared_ptr<Endpoint> endpoint,
                  net::Callback on_change, net::Callback wake);

    /// Says which routes to look for, and the host that checks carry. No request is sent without a host.
    void configure(const std::string& host, const std::vector<Route>& routes);
    /// Carries on from the checker that this one is to replace. It does not wait for routes that were already
    /// missing and, if neither has found its backend up, its hold runs from when the other's was lost.
    void inherit(const HealthChecker& predecessor);
    /// Acts on workers' requests.
    void attend();

    const config::Backend& settings() const { return *view_->settings; }
    Endpoint& endpoint() const { return *endpoint_; }
    const std::shared_ptr<const BackendView>& view() const { return view_; }

    /// Whether each first check is over.
    bool has_checked() const { return has_checked_; }
    bool is_up() const { return view_->availability == gate::Availability::up; }
    bool has_been_up() const { return has_been_up_; }
    /// Whether the backend accepts connections, but has answered nothing for a long time.
    bool silent() const { return silence_.lasting() || endpoint_->silent(); }
    /// Why the backend is silent or not up. Empty if it is neither, or has yet to be checked.
    const std::vector<Problem>& problems() const { return problems_; }
    /// What is wrong with single routes, while the backend is up.
    const std::vector<Problem>& warnings() const { return warnings_; }

private:
    void on_endpoint_change() override { update(); }

    void update();
    void start_due_checks();
    void start_check(PathHealth& path);
    void on_result(PathHealth& path, const Check::Result& result);
    void on_timeout(PathHealth& path);
    Duration health_interval() const;
    void forget_routes(const PathHealth* except = nullptr);
    void recheck_a_route(const PathHealth* except = nullptr);

    Readiness readiness() const;
    bool awaits_first_route() const;
    Readiness unasked_readiness() const;
    gate::Check verdict() const;
    std::vector<Problem> find_problems() const;
    bool first_checks_are_over() const;
    void publish();

    net::Loop& loop_;
    std::shared_ptr<Endpoint> endpoint_;
    net::Callback on_change_;
    net::Timer timer_;

    std::optional<std::string> host_;  ///< None until configure().
    std::optional<PathHealth> health_;
    std::list<PathHealth> routes_;
    Check::Comparisons comparisons_;
    uint64_t generation_ = 0;  ///< Of the server that the findings are about.
    uint64_t requested_ = 0;   ///< The last sequence number from a worker.

    gate::Backend gate_;
    gate::Silence silence_;
    Instant last_route_came_;
    bool has_a_route_ = false;  ///< A check has shown one, since all were last forgotten.
    bool has_been_up_ = false;
    bool has_checked_ = false;
    std::vector<Problem> problems_;
    std::vector<Problem> warnings_;
    std::shared_ptr<const BackendView> view_;
};

}  // namespace hookgate::upstream
