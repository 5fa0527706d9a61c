#pragma once

#include <map>
#include <memory>
#include <vector>

#include "hookgate/app/spools.h"
#include "hookgate/certs/certificate_reloader.h"
#include "hookgate/certs/exporter.h"
#include "hookgate/issuer/issuer.h"
#include "hookgate/kube/watch.h"
#include "hookgate/upstream/health_checker.h"
#include "hookgate/upstream/host_watch.h"

namespace hookgate::app {

class SiteController;
using Sites = std::vector<std::shared_ptr<SiteController>>;

/// Makes sites and what they consist of. Equal settings get the same part for as long as anyone holds it,
/// which is how a reload leaves alone whatever it does not change.
class ComponentCache {
public:
    /// `on_change` comes at the end of each turn in which any part changed, or a little later if it is slow.
    /// In a dry run, no part writes anything.
    ComponentCache(net::Loop& loop, issuer::Issuer::Mode mode, net::Callback on_change);

    /// Each carries on from the `running` site that shares a name with it, or is that site if nothing
    /// differs.
    Sites sites(const config::Settings& settings, const Sites& running = {});
    std::shared_ptr<certs::CertificateReloader> certificate(const config::Site& site,
                                                            const certs::CertificateReloader* predecessor);
    std::shared_ptr<certs::BundleReloader> client_trust(const std::string& path);
    std::shared_ptr<upstream::HealthChecker> health_checker(const config::Site& site,
                                                            const config::Backend& backend);
    std::shared_ptr<upstream::HostWatch> host_watch(const config::Url& url);
    std::shared_ptr<kube::Watch> watch(const config::Site& site, const config::KubeObject& object,
                                       const config::Cluster& cluster);
    /// These two are null unless the settings ask for them.
    std::shared_ptr<certs::Exporter> exporter(const config::Certificate& settings);
    std::unique_ptr<issuer::Issuer> issuer(const config::Site& site, const config::Cluster& cluster);
    /// Null if the path has no spool, and in a dry run.
    std::shared_ptr<spool::Queue> queue(const config::Site& site, const config::Path& path);

    /// Calls `on_change` now, if a change is waiting to be reported.
    void flush();

    Spools& spools() { return spools_; }
    issuer::Issuer::Mode mode() const { return mode_; }
    void rescan_files() { files_.rescan(); }

private:
    /// Entries are found by a name first, so that thousands of sites do not each compare with all the others.
    template <class Key, class Component>
    struct Cache {
        template <class Make>
        std::shared_ptr<Component> get(const std::string& name, const Key& key, const Make& make);
        std::shared_ptr<Component> add(const std::string& name, const Key& key,
                                       std::shared_ptr<Component> component);

        std::multimap<std::string, std::pair<Key, std::weak_ptr<Component>>> entries;
        size_t size_after_sweep = 0;
    };

    net::Callback note_change();
    void schedule_report();
    void attend_checks();
    std::shared_ptr<upstream::Endpoint> endpoint(const config::Backend& backend);

    net::Loop& loop_;
    issuer::Issuer::Mode mode_;
    net::Callback on_change_;
    net::EndOfTurn changed_;
    net::Timer pause_;
    bool has_unreported_change_ = false;
    net::Wakeup check_requests_;
    net::ListenerLookup listeners_;
    certs::FileWatch files_;
    Spools spools_;
    Cache<config::Certificate, certs::CertificateReloader> certificates_;
    Cache<std::monostate, upstream::HostWatch> host_watches_;
    Cache<config::Backend, upstream::Endpoint> endpoints_;
    Cache<config::Backend, upstream::HealthChecker> health_checkers_;
    Cache<std::tuple<config::KubeObject, config::Cluster, kube::Access>, kube::Watch> watches_;
    Cache<std::optional<config::KubeObject>, certs::Exporter> exporters_;
};

}  // namespace hookgate::app
