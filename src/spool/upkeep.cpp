#include "hookgate/spool/upkeep.h"

#include <algorithm>

#include "hookgate/http/target.h"
#include "hookgate/spool/parts.h"

namespace hookgate::spool {
namespace {

template <class Predicate>
const SiteRoutes::Path* first_path(const SiteRoutes* site, const Predicate& predicate) {
    if (site == nullptr) return nullptr;
    const auto found = std::find_if(site->paths.begin(), site->paths.end(), predicate);
    return found == site->paths.end() ? nullptr : &*found;
}

const SiteRoutes::Path* own_path(const SiteRoutes* site, const Queue& queue) {
    return first_path(site, [&](const SiteRoutes::Path& path) { return path.queue == &queue; });
}

/// Whether some of the queue's targets may belong to another path.
bool may_be_split(const SiteRoutes* site, const Queue& queue) {
    return own_path(site, queue) == nullptr ||
           first_path(site, [&](const SiteRoutes::Path& path) {
               return path.queue != &queue && http::is_under(path.prefix, queue.prefix);
           }) != nullptr;
}

}  // namespace

void Upkeep::set_routes(Routes routes) {
    sites_.clear();
    routes_ = std::move(routes);
    rerouted_up_to_.clear();
    has_rerouted_ = false;
    if (!routes_) return;
    for (const SiteRoutes& site : *routes_) {
        for (const std::string& name : site.names) sites_.emplace(name, &site);
    }
}

const SiteRoutes* Upkeep::site_of(const Queue& queue) const {
    const auto found = sites_.find(queue.site);
    return found == sites_.end() ? nullptr : found->second;
}

std::optional<Upkeep::Step> Upkeep::next_step(Store& store, const QueuesById& queues) {
    if (const std::vector<HolderId> lost = store.lost_holders(); !lost.empty())
        return Step{[&store, holder = lost.front()] { store.recover_from(holder); }};
    if (store.has_removed()) return Step{[&store] { purge_some(store.database().sql()); }};
    if (!routes_) return std::nullopt;

    for (const auto& entry : queues) {
        const Queue& queue = *entry.second;
        const std::optional<Timestamp> oldest = queue.counts().oldest;
        if (!oldest) continue;
        const SiteRoutes::Path* const own = own_path(site_of(queue), queue);
        // A queue with no path gets more when a call that began before the change ends, or from a retry.
        if (own == nullptr) rerouted_up_to_.erase(queue.id());
        if (own == nullptr || (!has_rerouted_ && may_be_split(site_of(queue), queue))) {
            if (std::optional<Step> step = reroute_some(store, queue)) return step;
        }
        if (own != nullptr && *oldest < timestamp_now() - own->max_age)
            return Step{[&store, &queue, own] { store.park_expired(queue.id(), own->max_age); }};
    }
    has_rerouted_ = true;
    return std::nullopt;
}

std::optional<Upkeep::Step> Upkeep::reroute_some(Store& store, const Queue& queue) {
    int64_t& done = rerouted_up_to_[queue.id()];
    const std::vector<Store::Target> targets = store.some_targets(queue.id(), done);
    if (targets.empty()) return std::nullopt;
    const auto work = [&store, &queue, targets, site = site_of(queue)] {
        for (const Store::Target& each : targets) {
            const SiteRoutes::Path* const path = first_path(site, [&](const SiteRoutes::Path& candidate) {
                return http::is_under(http::path_of(each.target), candidate.prefix);
            });
            if (path == nullptr || path->queue == nullptr) {
                store.park_waiting(each.id, Cause::unrouted,
                                   "no path in the settings has this spool for its site and target");
            } else if (path->queue != &queue) {
                store.move(each.id, store.queue_id(path->queue->site, path->queue->prefix));
            }
        }
    };
    return Step{work, [&done, last = targets.back().id] { done = last; }};
}

}  // namespace hookgate::spool
