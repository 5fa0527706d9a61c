#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hookgate/net/mailbox.h"
#include "hookgate/proxy/request_id.h"
#include "hookgate/proxy/snapshot.h"
#include "hookgate/upstream/pool.h"

namespace hookgate::proxy {

/// A site as one worker has it. Connections keep it, and so follow its changes.
struct VirtualHost {
    /// It lasts until the next snapshot.
    struct Path {
        const config::Path& settings;
        std::span<const std::shared_ptr<upstream::Backend>> backends;  ///< Never empty.
        uint64_t rate_scope = 0;
        std::shared_ptr<spool::Queue> queue;  ///< Null unless it has a spool that can be used.
    };

    std::shared_ptr<const SiteView> view;
    std::vector<std::shared_ptr<upstream::Backend>> backends;  ///< In the order of the view's.
    std::vector<Path> paths;  ///< Longest prefix first. Empty until the backends are known.

    /// Null if it has none with that prefix.
    const Path* find_path(std::string_view prefix) const;
    /// The one that gets calls to `path`, or null.
    const Path* path_for(std::string_view path) const;
    const config::Site& settings() const { return *view->settings; }
    SiteStats& stats() const { return *view->stats; }
};

/// A caller earns another `body-timeout` by sending or taking this much, so that a trickle earns none.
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

    void hit(overload::Limit limit) { totals.usage.hit(limit); }

    net::Loop& loop;
    Totals& totals;
    overload::Manager overload;
    upstream::Environment upstream;
    net::Deadlines body_timeouts;
    net::Deadlines gathering_timeouts;
    net::Deadlines waits_before_spooling;
    net::Mailbox mailbox;
    RequestIds request_ids;

private:
    void set_limits();

    std::shared_ptr<const Snapshot> snapshot_;
    std::vector<std::shared_ptr<VirtualHost>> sites_;
    std::vector<std::shared_ptr<upstream::Backend>> backends_;
    std::vector<std::shared_ptr<upstream::Pool>> pools_;
};

}  // namespace hookgate::proxy
