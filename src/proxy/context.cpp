#include "hookgate/proxy/context.h"

#include <format>
#include <unordered_map>
#include <unordered_set>

#include "hookgate/http/target.h"

namespace hookgate::proxy {

using upstream::Backend;
using upstream::Pool;

namespace {

/// Well inside the few seconds that senders wait.
constexpr Duration longest_wait_before_spooling{1000};

/// A debt under one rate means nothing under another, so the rate is part of it.
uint64_t scope_of(const VirtualHost& site, const config::RateLimit& limit) {
    return std::hash<std::string>()(
        std::format("{} {} {} {}", site.settings().label, limit.scope, limit.calls, limit.period.count()));
}

void group_by_path(VirtualHost& site) {
    site.paths.clear();
    auto first = site.backends.begin();
    const std::vector<std::shared_ptr<spool::Queue>>& queues = site.view->queues;
    for (size_t index = 0; index < site.settings().paths.size(); ++index) {
        const config::Path& path = site.settings().paths[index];
        const auto end = std::find_if(first, site.backends.end(), [&](const auto& each) {
            return each->settings().prefix != path.prefix;
        });
        if (first == end) continue;
        for (auto member = first; member != end; ++member) (*member)->has_siblings = end - first > 1;
        site.paths.push_back({path,
                              {first, end},
                              path.rate_limit ? scope_of(site, *path.rate_limit) : 0,
                              index < queues.size() ? queues[index] : nullptr});
        first = end;
    }
}

}  // namespace

const VirtualHost::Path* VirtualHost::find_path(std::string_view prefix) const {
    const auto found = std::find_if(paths.begin(), paths.end(),
                                    [&](const Path& path) { return path.settings.prefix == prefix; });
    return found == paths.end() ? nullptr : &*found;
}

const VirtualHost::Path* VirtualHost::path_for(std::string_view path) const {
    for (const Path& each : paths) {
        if (http::is_under(path, each.settings.prefix)) return &each;
    }
    return nullptr;
}

Context::Context(net::Loop& its_loop, Totals& shared_totals, std::shared_ptr<const Snapshot> snapshot)
    : loop(its_loop),
      totals(shared_totals),
      overload(loop, totals.usage),
      upstream(loop, overload),
      body_timeouts(loop, {}),
      gathering_timeouts(loop, net::longest_gathering),
      waits_before_spooling(loop, longest_wait_before_spooling),
      mailbox(loop) {
    apply(std::move(snapshot));
}

void Context::apply(std::shared_ptr<const Snapshot> snapshot) {
    snapshot_ = std::move(snapshot);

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
    for (const std::shared_ptr<const SiteView>& site_view : snapshot_->sites) {
        std::shared_ptr<VirtualHost>& site = known_sites[site_view->stats.get()];
        if (!site) site = std::make_shared<VirtualHost>();
        site->view = site_view;
        site->backends.clear();
        for (const std::shared_ptr<const upstream::BackendView>& view : site_view->backends) {
            std::shared_ptr<Pool>& pool = known_pools[view->endpoint->feedback.get()];
            if (!pool) pool = std::make_shared<Pool>(upstream, view->endpoint);
            pool->update(view->endpoint);
            if (pools_in_use.insert(pool.get()).second) pools_.push_back(pool);

            std::shared_ptr<Backend>& backend = known_backends[view->feedback.get()];
            if (!backend) backend = std::make_shared<Backend>();
            *backend = {view, pool};
            site->backends.push_back(backend);
            backends_.push_back(backend);
        }
        group_by_path(*site);
        sites_.push_back(site);
    }

    set_limits();

    // Last, since calls must find the sites in order.
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): no pool depends on another.
    for (const auto& [feedback, pool] : known_pools) pool->notify_waiters();
}

void Context::set_limits() {
    const overload::Capacity& capacity = snapshot_->capacity;
    overload.set_capacity(capacity);
    body_timeouts.set_length(settings().timeouts.body);
    upstream.progress_timeouts.set_length(settings().timeouts.backend);
    upstream.streams_for_each_pool = capacity.backend_connections / 4 / snapshot_->workers;
    upstream.longest_stream_silence = settings().timeouts.idle;
    upstream.has_several_pools = pools_.size() > 1;
    upstream.some_backend_is_ready = std::any_of(backends_.begin(), backends_.end(), [](const auto& backend) {
        return backend->view->readiness == upstream::Readiness::ready;
    });

    // A call that was sent cannot be turned away, so one backend's may not take all the room that others
    // share.
    const size_t limit = settings().limits.backend_connections;
    upstream.connections_for_each_pool =
        upstream.has_several_pools
            ? std::clamp<size_t>(capacity.connections / snapshot_->workers / 2, 1, limit)
            : limit;
}

std::shared_ptr<VirtualHost> Context::site_for(std::string_view server_name) const {
    if (sites_.size() == 1 || server_name.empty()) return sites_.front();
    const std::optional<size_t> index = snapshot_->names->find(server_name);
    return index ? sites_[*index] : nullptr;
}

}  // namespace hookgate::proxy
