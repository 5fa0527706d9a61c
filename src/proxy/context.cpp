#include "hookgate/proxy/context.h"

#include <unordered_map>

#include "hookgate/proxy/pool.h"

namespace hookgate::proxy {

Context::Context(net::Loop& its_loop, Totals& shared_totals, std::shared_ptr<const Snapshot> snapshot)
    : loop(its_loop),
      totals(shared_totals),
      backend_waits(loop, {}),
      caller_waits(loop, {}),
      collecting_waits(loop, {}),
      head_waits(loop, net::longest_gathering) {
    apply(std::move(snapshot));
}

void Context::apply(std::shared_ptr<const Snapshot> snapshot) {
    snapshot_ = std::move(snapshot);
    backend_waits.set_length(settings().timeouts.backend);
    caller_waits.set_length(settings().timeouts.body);
    collecting_waits.set_length(settings().timeouts.body);

    // A site is known by its counters, which outlast changes to it. Sites with equal backends share a pool.
    struct Known {
        std::shared_ptr<Pool> pool;
        std::shared_ptr<const BackendView> view;
        bool dropped = false;  ///< By some site.
    };
    std::unordered_map<const SiteStats*, std::shared_ptr<Site>> known_sites;
    std::unordered_map<const BackendLink*, Known> known_pools;
    for (const std::shared_ptr<Site>& site : std::exchange(sites_, {})) known_sites[&site->stats()] = site;
    for (const std::shared_ptr<Pool>& pool : std::exchange(pools_, {}))
        known_pools[pool->view().link.get()].pool = pool;

    for (const std::shared_ptr<const SiteView>& view : snapshot_->sites) {
        std::shared_ptr<Site>& site = known_sites[view->stats.get()];
        if (!site) site = std::make_shared<Site>();
        site->view = view;
        const std::vector<std::shared_ptr<Pool>> earlier = std::exchange(site->pools, {});
        for (const std::shared_ptr<const BackendView>& backend : view->backends) {
            Known& known = known_pools[backend->link.get()];
            if (!known.pool) known.pool = std::make_shared<Pool>(*this, backend);
            if (!std::exchange(known.view, backend)) pools_.push_back(known.pool);
            site->pools.push_back(known.pool);
        }
        if (site->pools != earlier) {
            for (const std::shared_ptr<Pool>& pool : earlier)
                known_pools[pool->view().link.get()].dropped = true;
        }
        sites_.push_back(site);
    }

    // Last, since pools call back into calls, which must find the sites in order.
    for (auto& [link, known] : known_pools) {
        if (known.view) known.pool->update(known.view);
    }
    for (auto& [link, known] : known_pools) {
        if (known.dropped) known.pool->hand_over();
        if (!known.view) known.pool->retire();
    }
}

std::shared_ptr<Site> Context::site_for(std::string_view server_name) const {
    if (sites_.size() == 1 || server_name.empty()) return sites_.front();
    const std::optional<size_t> index = snapshot_->names->find(server_name);
    return index ? sites_[*index] : nullptr;
}

bool Context::shorten_longest_queue(Limit limit, const Pool* needy) {
    if (!has_several_backends()) return false;
    size_t most = needy != nullptr ? needy->waiting() : 0;
    Pool* longest = nullptr;
    Pool::Call* loser = nullptr;
    for (const std::shared_ptr<Pool>& pool : pools_) {
        if (pool->waiting() <= most || !pool->congested()) continue;
        if (Pool::Call* const call = pool->newest_waiting(limit)) {
            most = pool->waiting();
            longest = pool.get();
            loser = call;
        }
    }
    if (loser != nullptr) longest->turn_away(*loser);
    return loser != nullptr;
}

bool Context::free_memory() {
    if (hoards.empty() || !hoards.front().stalled())
        return collecting_waits.expire_oldest(patience_under_pressure);
    hoards.front().give_way();
    return true;
}

void Context::answer_shortage() {
    const int64_t shortages = totals.limit_hits[static_cast<size_t>(Limit::buffer_memory)].value();
    if (std::exchange(shortages_seen_, shortages) == shortages) return;
    while (totals.buffer_memory.used() > totals.buffer_memory.limit() / 2 && free_memory()) {
    }
}

}  // namespace hookgate::proxy
