#pragma once

#include <memory>
#include <vector>

#include "hookgate/certs/keeper.h"
#include "hookgate/cluster/watch.h"
#include "hookgate/upstream/health_checker.h"

namespace hookgate::app {

class Site;
using Sites = std::vector<std::shared_ptr<Site>>;

/// Makes sites and what they consist of. Equal settings get the same part for as long as anyone holds it,
/// which is how a reload leaves alone whatever it does not change.
class Parts {
public:
    /// `on_change` comes at the end of each turn in which any part changed.
    Parts(net::Loop& loop, net::Callback on_change);

    /// Each carries on from the `running` site that shares a name with it, or is that site if nothing
    /// differs.
    Sites sites(const config::Settings& settings, const Sites& running = {});
    std::shared_ptr<certs::Keeper> certificate(const config::Site& site, const certs::Keeper* predecessor);
    std::shared_ptr<certs::BundleKeeper> client_trust(const std::string& path);
    std::shared_ptr<upstream::HealthChecker> health_checker(const config::Site& site,
                                                            const config::Backend& backend);
    std::shared_ptr<cluster::Watch> watch(const config::WebhookConfig& object,
                                          const config::Cluster& cluster);

    void rescan_files() { files_.rescan(); }

private:
    template <class Key, class Part>
    struct Shelf {
        template <class Make>
        std::shared_ptr<Part> get(const Key& key, const Make& make);
        std::shared_ptr<Part> add(const Key& key, std::shared_ptr<Part> part);

        std::vector<std::pair<Key, std::weak_ptr<Part>>> entries;
    };

    net::Callback note_change();
    void attend_checks();
    std::shared_ptr<upstream::Endpoint> endpoint(const config::Backend& backend);

    net::Loop& loop_;
    net::EndOfTurn changed_;
    net::Wakeup check_requests_;
    net::ListenerLookup listeners_;
    certs::FileWatch files_;
    Shelf<std::pair<std::string, config::Certificate>, certs::Keeper> certificates_;
    Shelf<config::Backend, upstream::Endpoint> endpoints_;
    Shelf<std::pair<std::string, config::Backend>, upstream::HealthChecker> health_checkers_;
    Shelf<std::pair<config::WebhookConfig, config::Cluster>, cluster::Watch> watches_;
};

}  // namespace hookgate::app
