#pragma once

#include <map>

#include "hookgate/spool/queue.h"

/// What a spool does unasked: it parks what cannot be delivered, and frees what is done with.
namespace hookgate::spool {

/// A path in the settings that uses the spool.
struct Destination {
    const Queue* queue;
    Duration max_age;
    /// Each label under which its site may have been stored before a change of settings.
    std::vector<std::string> site_names;

    bool operator==(const Destination&) const = default;
};

/// Of each site, the longest prefix first.
using Destinations = std::vector<Destination>;
using QueuesById = std::map<int64_t, Queue*>;

/// One transaction's worth of work, or an empty function if none is due. With no `destinations`, it does
/// nothing that depends on the settings.
std::function<void()> due_upkeep(Store& store, const QueuesById& queues,
                                 const std::optional<Destinations>& destinations);

}  // namespace hookgate::spool
