#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "hookgate/base/file.h"
#include "hookgate/certs/bundle.h"
#include "hookgate/certs/identity.h"
#include "hookgate/config/settings.h"
#include "hookgate/gate/gate.h"
#include "hookgate/overload/capacity.h"
#include "hookgate/proxy/stats.h"
#include "hookgate/spool/queue.h"
#include "hookgate/upstream/views.h"

/// What the supervisor tells workers. All of it is immutable once published, but for counters.
namespace hookgate::proxy {

struct SiteView {
    std::shared_ptr<const config::Site> settings;
    std::shared_ptr<SiteStats> stats;
    gate::SiteState state = gate::SiteState::closed;
    certs::SharedIdentity identity;  ///< Null while any condition other than the backends is unmet.
    certs::SharedBundle client_trust;
    uint64_t session_scope = 0;
    std::vector<std::shared_ptr<const upstream::BackendView>> backends;  ///< Longest prefix first.
    /// In the order of the paths' settings. Null for a path with no spool, or whose spool cannot be used.
    std::vector<std::shared_ptr<spool::Queue>> queues;
    std::vector<upstream::Route> unserved_routes;  ///< The cluster calls them, but they lie under no prefix.
    /// For each admission route, and under Route::none for an admission backend's other paths.
    std::map<upstream::Route::Id, std::shared_ptr<ReviewStats>> reviews;

    /// Fills `reviews` from `backends`. Routes that `earlier` has, if it is not null, go on counting there.
    void keep_review_stats(const SiteView* earlier);

    bool operator==(const SiteView&) const = default;
};

/// Finds sites by name.
class SiteNames {
public:
    explicit SiteNames(const std::vector<config::Site>& sites);

    /// The index of the site that has this name, or else a wildcard for it.
    std::optional<size_t> find(std::string_view name) const;

private:
    std::unordered_map<std::string, size_t> sites_;
};

struct Snapshot {
    std::shared_ptr<const config::Settings> settings;
    std::shared_ptr<const SiteNames> names;
    std::vector<std::shared_ptr<const SiteView>> sites;  ///< In the order of the settings.
    std::shared_ptr<const tls::ServerContext> tls;
    std::shared_ptr<const Descriptor>
        listener;  ///< The port closes when the last snapshot with it is dropped.
    gate::Gate::Phase phase = gate::Gate::Phase::running;
    bool holds_calls = true;
    bool delivers_spooled = false;
    overload::Capacity capacity;
    size_t workers = 1;

    bool operator==(const Snapshot&) const = default;
};

}  // namespace hookgate::proxy
