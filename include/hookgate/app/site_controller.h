#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "hookgate/app/backend_group.h"
#include "hookgate/app/certificate_source.h"
#include "hookgate/proxy/snapshot.h"

namespace hookgate::app {

/// One site's conditions, as the supervisor and `hookgate check` both see them.
class SiteController {
public:
    /// One `webhook-config`.
    struct Source {
        std::shared_ptr<kube::Watch> watch;
        kube::Webhooks selected;  ///< The last that could be told apart.
        std::vector<std::string> hosts_served;
        std::optional<Problem> selection_problem;

        /// Why `selected` is empty or may be out of date.
        std::optional<Problem> problem() const {
            return watch->state().problem ? watch->state().problem : selection_problem;
        }
    };

    /// What files and the cluster cannot tell again, it takes from its `predecessor`, if it has one.
    SiteController(ComponentCache& components, config::Site settings, config::Cluster cluster,
                   const std::shared_ptr<const SiteController>& predecessor);

    bool follows(const config::Site& settings, const config::Cluster& cluster) const {
        return settings == *settings_ && cluster == cluster_;
    }

    /// Takes in what its parts have found.
    void refresh();

    /// Whether every component has made its first check.
    bool checked() const;
    bool ready() const { return reasons_.empty(); }
    const Reasons& reasons() const { return reasons_; }
    /// Trouble that does not shut the gate yet.
    Reasons warnings() const;
    /// Those warnings that say which part of the site is not served as it should be.
    const Reasons& degradations() const { return degradations_; }
    /// Why it cannot serve what its predecessor is serving.
    std::optional<Reason> regression() const;
    const std::shared_ptr<const proxy::SiteView>& view() const { return view_; }

    const config::Site& settings() const { return *settings_; }
    const certs::CertificateReloader::State& certificate() const { return certificate_->state(); }
    const CertificateSource& certificate_source() const { return certificate_source_; }
    const certs::BundleReloader* client_trust() const { return client_trust_.get(); }
    const std::vector<Source>& sources() const { return sources_; }
    /// Those of its sources, and of its Secret.
    std::vector<const kube::Watch*> watches() const;
    /// One for each path. Empty until the routes are known.
    const std::vector<BackendGroup>& groups() const { return groups_; }
    /// One for each path. Null where it has no spool.
    const std::vector<std::shared_ptr<spool::Queue>>& queues() const { return queues_; }
    /// Whether calls to the path are taken while its receiver is away.
    bool can_spool(size_t path) const { return view_->queues[path] != nullptr; }
    /// Whether some backend has stopped answering, and is not merely waiting for a certificate.
    bool has_frozen_backend() const;

private:
    void inherit_webhooks(const SiteController& predecessor);
    void follow_cluster();
    std::vector<std::string> selected_hosts() const;
    void select_webhooks(Source& source) const;
    void report_faults(const Reasons& faults, bool leave_none);
    std::string host_for_checks() const;
    void configure_backends();
    /// False where `hookgate check` is asked about a backend alone.
    bool has_certificate() const { return !settings_->certificate.cert.empty(); }
    bool has_checked_certificate() const;
    Reasons unmet_credentials() const;
    void follow_spools(proxy::SiteView& view);

    ComponentCache& components_;
    std::shared_ptr<const config::Site> settings_;
    config::Cluster cluster_;
    std::weak_ptr<const SiteController> predecessor_;  ///< It lasts until this site has replaced it.
    std::shared_ptr<proxy::SiteStats> stats_;
    std::shared_ptr<certs::CertificateReloader> certificate_;
    CertificateSource certificate_source_;
    std::shared_ptr<certs::BundleReloader> client_trust_;
    std::vector<Source> sources_;
    std::vector<BackendGroup> groups_;
    std::vector<std::shared_ptr<spool::Queue>> queues_;
    std::vector<upstream::Route> unserved_routes_;  ///< Learned ones that lie under no prefix.
    Reasons cluster_reasons_;                       ///< Faults that leave no webhook to serve.
    bool knows_demands_;
    bool meets_first_demands_ = false;
    bool has_checked_spools_ = false;

    Reasons reasons_;
    Reasons degradations_;
    std::shared_ptr<const proxy::SiteView> view_;
};

}  // namespace hookgate::app
