#pragma once

#include <map>

#include "hookgate/spool/queue.h"

namespace hookgate::spool {

/// A site in the settings, some of whose paths use the spool.
struct SiteRoutes {
    struct Path {
        std::string prefix;
        const Queue* queue;  ///< Null if the path has another spool, or none.
        Duration max_age;
    };

    /// Each label under which the site may have been stored before a change of settings.
    std::vector<std::string> names;
    std::vector<Path> paths;  ///< Longest prefix first.
};

using Routes = std::shared_ptr<const std::vector<SiteRoutes>>;
using QueuesById = std::map<int64_t, Queue*>;

/// What a spool does unasked: it parks what cannot be delivered, frees what is done with, and after a change
/// of settings moves each delivery to where a new call for its target would go.
class Upkeep {
public:
    /// One transaction's worth. `commit` follows if that succeeds.
    struct Step {
        std::function<void()> work;
        std::function<void()> commit = [] {};
    };

    /// Begins to reroute. With no `routes`, it does nothing that depends on the settings.
    void set_routes(Routes routes);
    /// Whether some deliveries may yet move. Until they have, the order of a queue is not known.
    bool is_rerouting() const { return routes_ && !has_rerouted_; }

    std::optional<Step> next_step(Store& store, const QueuesById& queues);

private:
    const SiteRoutes* site_of(const Queue& queue) const;
    std::optional<Step> reroute_some(Store& store, const Queue& queue);

    Routes routes_;
    std::map<std::string_view, const SiteRoutes*> sites_;
    std::map<int64_t, int64_t> rerouted_up_to_;  ///< For each queue, a delivery's id.
    bool has_rerouted_ = false;
};

}  // namespace hookgate::spool
