#include "hookgate/spool/upkeep.h"

#include <algorithm>

#include "hookgate/spool/parts.h"

namespace hookgate::spool {
namespace {

/// The queue's path has left the settings. Each delivery goes where a new call for its target would.
void reroute(Store& store, const Queue& queue, const Destinations& destinations) {
    for (const Destination& destination : destinations) {
        const std::vector<std::string>& names = destination.site_names;
        if (std::find(names.begin(), names.end(), queue.site) != names.end())
            store.move_waiting(queue.id(), destination.queue->id(), destination.queue->prefix);
    }
    store.park_unrouted(queue.id());
}

}  // namespace

std::function<void()> due_upkeep(Store& store, const QueuesById& queues,
                                 const std::optional<Destinations>& destinations) {
    if (const std::vector<HolderId> lost = store.lost_holders(); !lost.empty())
        return [&store, holder = lost.front()] { store.recover_from(holder); };
    if (store.has_removed()) return [&store] { purge_some(store.database().sql()); };
    const auto has_no_id = [](const Destination& each) { return each.queue->id() == 0; };
    if (!destinations || std::any_of(destinations->begin(), destinations->end(), has_no_id)) return {};

    for (const auto& entry : queues) {
        const Queue& queue = *entry.second;
        const std::optional<Timestamp> oldest = queue.counts().oldest;
        if (!oldest) continue;
        const auto own = std::find_if(destinations->begin(), destinations->end(),
                                      [&](const Destination& each) { return each.queue == &queue; });
        if (own == destinations->end()) return [&] { reroute(store, queue, *destinations); };
        if (*oldest < timestamp_now() - own->max_age)
            return [&store, &queue, own] { store.park_expired(queue.id(), own->max_age); };
    }
    return {};
}

}  // namespace hookgate::spool
