#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "hookgate/app/component_cache.h"
#include "hookgate/app/reason.h"

namespace hookgate::app {

/// What stands behind a site's certificate besides plain files: a Secret, its export, the issuer, or the
/// backend.
class CertificateSource {
public:
    CertificateSource(ComponentCache& components, const config::Site& site, const config::Cluster& cluster);

    /// Passes on what the watches have found. `hosts` are those of the site's webhooks, once they are known.
    void update(const std::vector<std::string>& hosts, certs::CertificateReloader& reloader);

    /// For `passthrough`. `backend` is null until its routes are known.
    void follow_backend(upstream::Endpoint* backend, certs::CertificateReloader& reloader);

    /// Whether nothing that it has begun is still to reach the reloader, or to be evaluated there.
    bool checked(const certs::CertificateReloader& reloader) const;
    /// Whether the issuer is about to change the certificate or a caBundle.
    bool is_issuing() const { return issuer_ && issuer_->activity() == issuer::Issuer::Activity::writing; }
    /// Whether a backend that needs `cert-export` may start.
    bool has_exported() const { return !exporter_ || exporter_->state().has_exported; }

    /// Why there is no certificate to serve, where the issuer knows better than the reloader.
    std::optional<Problem> progress(const certs::CertificateReloader& reloader) const;
    /// That callers need a new ca.crt, where hookgate cannot give it to them.
    std::optional<Problem> notice() const;
    /// Of the issuer and the export. None shuts the gate by itself.
    Reasons faults() const;

    /// Each is null unless its option is set.
    const kube::Watch* secret() const { return secret_.get(); }
    const issuer::Issuer* issuer() const { return issuer_.get(); }

private:
    void offer_secret(const std::vector<std::string>& hosts, certs::CertificateReloader& reloader);

    config::Certificate settings_;
    bool is_dry_run_;
    bool keeps_bundles_;
    std::shared_ptr<kube::Watch> secret_;
    std::shared_ptr<certs::Exporter> exporter_;
    std::unique_ptr<issuer::Issuer> issuer_;

    // What was last passed on.
    std::shared_ptr<const kube::Object> offered_;
    std::shared_ptr<const std::string> offered_chain_;
    std::optional<Problem> offered_problem_;
    std::vector<std::string> offered_hosts_;
};

}  // namespace hookgate::app
