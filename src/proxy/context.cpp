#include "hookgate/proxy/context.h"

#include <unordered_map>
#include <unordered_set>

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

    // A site is known by its counters, and the rest by their feedback. Both outlast changes to the views.
    std::unordered_map<const SiteStats*, std::shared_ptr<VirtualHost>> known_sites;
    std::unordered_map<const upstream::Feedback*, std::shared_ptr<Backend>> known_backends;
    std::unordered_map<const upstream::Feedback*, std::shared_ptr<Pool>> known_pools;
    for (const std::shared_ptr<VirtualHost>& site : std::exchange(sites_, {}))
        known_sites[&site->stats()] = site;
    for (const std::shared_ptr<Backend>& backend : std::exchange(backends_, {})) {
        backend->retired = true;
        known_backends[backend->view->feedback.get()] = backend;
    }
    for (const std::shared_ptr<Pool>& pool : std::exchange(pools_, {}))
        known_pools[pool->view().feedback.get()] = pool;

    std::unordered_set<const Pool*> pools_in_use;
    some_backend_is_up_ = false;
    for (const std::shared_ptr<const SiteView>& site_view : snapshot_->sites) {
        std::shared_ptr<VirtualHost>& site = known_sites[site_view->stats.get()];
        if (!site) site = std::make_shared<VirtualHost>();
        site->view = site_view;
        site->backends.clear();
        for (const std::shared_ptr<const upstream::BackendView>& view : site_view->backends) {
            std::shared_ptr<Pool>& pool = known_pools[view->endpoint->feedback.get()];
            if (!pool) pool = std::make_shared<Pool>(*this, view->endpoint);
            pool->update(view->endpoint);
            if (pools_in_use.insert(pool.get()).second) pools_.push_back(pool);

            std::shared_ptr<Backend>& backend = known_backends[view->feedback.get()];
            if (!backend) backend = std::make_shared<Backend>();
            *backend = {view, pool};
            site->backends.push_back(backend);
            backends_.push_back(backend);
            some_backend_is_up_ = some_backend_is_up_ || view->readiness == upstream::Readiness::ready;
        }
        sites_.push_back(site);
    }

    // Last, since calls must find the sites in order.
    for (const auto& [feedback, pool] : known_pools) pool->notify_calls();
}

std::shared_ptr<VirtualHost> Context::site_for(std::string_view server_name) const {
    if (sites_.size() == 1 || server_name.empty()) return sites_.front();
    const std::optional<size_t> index = snapshot_->names->find(server_name);
    return index ? sites_[*index] : nullptr;
}

bool Context::shorten_longest_queue(Limit limit, size_t own_queue) {
    size_t most = own_queue;
    Pool* longest = nullptr;
    Pool::Call* loser = nullptr;
    for (const std::shared_ptr<Pool>& pool : pools_) {
        // It is worth a call only if the room can go to one that need not wait in the same way.
        const bool has_held = pool->waiting() > pool->queued();
        const bool crowds_others = has_several_backends()
                                       ? has_held || pool->congested()
                                       : has_held && some_backend_is_up_ && !pool->needs_recheck();
        if (pool->waiting() <= most || !crowds_others) continue;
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
