#pragma once

#include <memory>
#include <vector>

#include "hookgate/net/deadline.h"
#include "hookgate/proxy/hoard.h"
#include "hookgate/proxy/snapshot.h"

namespace hookgate::proxy {

class Pool;

/// The backend of a site or path, as one worker has it. Calls keep it, and so follow its changes.
struct Backend {
    std::shared_ptr<const upstream::BackendView> view;
    std::shared_ptr<Pool> pool;
    bool retired = false;  ///< It has left the settings, so nobody checks it any more.

    const config::Backend& settings() const { return *view->settings; }
};

/// A site as one worker has it. Connections keep it, and so follow its changes.
struct VirtualHost {
    std::shared_ptr<const SiteView> view;
    std::vector<std::shared_ptr<Backend>> backends;  ///< In the order of the view's.

    const config::Site& settings() const { return *view->settings; }
    SiteStats& stats() const { return *view->stats; }
};

/// Under pressure, a caller who has kept hookgate waiting this long gives way to others.
inline constexpr Duration patience_under_pressure{1000};
/// A caller earns more time by sending or taking this much, so that a trickle earns none.
inline constexpr size_t progress_step = 16 * KiB;

/// What the calls of one worker share.
class Context {
public:
    Context(net::Loop& its_loop, Totals& shared_totals, std::shared_ptr<const Snapshot> snapshot);

    void apply(std::shared_ptr<const Snapshot> snapshot);

    const Snapshot& snapshot() const { return *snapshot_; }
    const config::Settings& settings() const { return *snapshot_->settings; }
    const std::vector<std::shared_ptr<VirtualHost>>& sites() const { return sites_; }

    /// The site for an SNI name, or null.
    std::shared_ptr<VirtualHost> site_for(std::string_view server_name) const;

    bool has_several_backends() const { return pools_.size() > 1; }

    /// Eases `limit` by turning away the newest waiting call of the backend that has the most. That must be
    /// more than `own_queue`, the length of the one in which the call that is short of room waits.
    bool shorten_longest_queue(Limit limit, size_t own_queue = 0);
    /// Takes memory back from one caller that has stalled. False if none has.
    bool free_memory();
    /// Takes back up to half of the budget from such callers if it has run out lately, perhaps on another
    /// worker.
    void answer_shortage();

    net::Loop& loop;
    Totals& totals;
    const net::ListenerLookup listeners;
    net::Deadlines backend_waits;
    net::Deadlines caller_waits;
    net::Deadlines collecting_waits;  ///< On callers whose bodies are filling the memory budget.
    net::Deadlines head_waits;        ///< Of heads that wait a moment for the start of their bodies.
    List<Hoard> hoards;               ///< The longest without progress first.

private:
    std::shared_ptr<const Snapshot> snapshot_;
    std::vector<std::shared_ptr<VirtualHost>> sites_;
    std::vector<std::shared_ptr<Backend>> backends_;
    std::vector<std::shared_ptr<Pool>> pools_;
    bool some_backend_is_up_ = false;
    int64_t shortages_seen_ = 0;
};

}  // namespace hookgate::proxy
