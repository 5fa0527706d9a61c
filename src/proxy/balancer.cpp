#include "hookgate/proxy/balancer.h"

#include <tuple>

namespace hookgate::proxy {

const std::shared_ptr<upstream::Backend>& choose_backend(const VirtualHost::Path& path,
                                                         upstream::Route::Id route,
                                                         const upstream::Backend* waits_at) {
    // Less is better. Equals take turns, or calls that come one at a time would all go to the first.
    const auto rank = [&](const std::shared_ptr<upstream::Backend>& backend) {
        return std::tuple(
            backend->readiness(route), backend->view->is_silent || backend->pool->is_slow_to_connect(),
            backend.get() != waits_at, backend->pool->in_flight(), backend->pool->last_acquired());
    };
    return *std::min_element(path.backends.begin(), path.backends.end(),
                             [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
}

}  // namespace hookgate::proxy
