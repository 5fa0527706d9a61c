#include "hookgate/app/certificate_source.h"

#include "hookgate/base/text.h"

namespace hookgate::app {

namespace {

using Activity = issuer::Issuer::Activity;

void offer(certs::CertificateReloader& reloader, std::vector<Result<std::string>> files) {
    reloader.offer(std::make_shared<const certs::Contents>(certs::Contents{std::move(files), true}));
}

}  // namespace

CertificateSource::CertificateSource(ComponentCache& components, const config::Site& site,
                                     const config::Cluster& cluster)
    : settings_(site.certificate),
      is_dry_run_(components.mode() == issuer::Issuer::Mode::dry_run),
      keeps_bundles_(!site.webhook_configs.empty()),
      secret_(settings_.secret ? components.watch(site, *settings_.secret, cluster) : nullptr),
      exporter_(components.exporter(settings_)),
      issuer_(components.issuer(site, cluster)) {}

void CertificateSource::update(const std::vector<std::string>& hosts, certs::CertificateReloader& reloader) {
    if (secret_) offer_secret(hosts, reloader);
    if (issuer_) issuer_->update(hosts);
}

/// Once the Secret has been read, its last state stands through any trouble, and even if it is deleted.
void CertificateSource::offer_secret(const std::vector<std::string>& hosts,
                                     certs::CertificateReloader& reloader) {
    const kube::Watch::State& state = secret_->state();
    if (!state.object) {
        if (std::exchange(offered_problem_, state.problem) != state.problem && state.problem)
            offer(reloader, {*state.problem, *state.problem});
        return;
    }
    const std::shared_ptr<const kube::Object> before = std::exchange(offered_, state.object);
    const bool has_changed = !before || (before != offered_ && before->data != offered_->data);
    if (has_changed) offer(reloader, certs::pair_in(offered_->data, secret_->object().text()));
    if (!exporter_ || (std::exchange(offered_hosts_, hosts) == hosts && !has_changed)) return;

    const Files& files = offered_->data;
    std::vector<std::string> names = settings_.names;
    for (const std::string& host : hosts) add_once(names, host);
    // With `issue`, an empty Secret is about to be filled, and the backend's start should wait for that.
    if (!issuer_ || (files.contains("tls.crt") && !trim(files.at("tls.crt")).empty()))
        exporter_->offer(files, std::move(names));
}

/// While the backend is away, its last chain stands, so that the port is held open as for any restart.
void CertificateSource::follow_backend(upstream::Endpoint* backend, certs::CertificateReloader& reloader) {
    if (!settings_.passthrough) return;
    const std::shared_ptr<const std::string> chain = backend != nullptr ? backend->view()->chain : nullptr;
    if (chain && std::exchange(offered_chain_, chain) != chain) offer(reloader, {*chain});
    if (!chain && !offered_problem_) {
        offered_problem_ = {"pending", settings_.cert, "it has presented no certificate yet",
                            "see the other conditions"};
        offer(reloader, {*offered_problem_});
    }
    if (backend != nullptr) backend->await_certificate(!reloader.state().served || !reloader.state().checked);
}

bool CertificateSource::checked(const certs::CertificateReloader& reloader) const {
    if (!issuer_ && settings_.is_in_files()) return true;
    const bool issuer_is_done = !issuer_ || issuer_->activity() == Activity::idle ||
                                (is_dry_run_ && issuer_->activity() != Activity::starting);
    return issuer_is_done && (!secret_ || secret_->state().checked()) && !reloader.is_evaluating();
}

std::optional<Problem> CertificateSource::progress(const certs::CertificateReloader& reloader) const {
    const bool cannot_read = secret_ && secret_->state().problem && !secret_->state().absent();
    if (!issuer_ || cannot_read) return std::nullopt;
    if (!issuer_->problems().empty()) {
        std::optional<Problem> problem = reloader.state().problem;
        if (problem) problem->fix = "mend the issuer's fault";
        return problem;
    }
    const issuer::Record* const record = issuer_->record();
    if (record != nullptr && !record->leaf) {
        return Problem{"pending", settings_.cert,
                       "it will be issued once the API servers have had time to see its CA",
                       "wait " + duration_text(issuer::propagation_time)};
    }
    if (record != nullptr && issuer_->activity() == Activity::idle && !reloader.is_evaluating())
        return std::nullopt;
    return Problem{"pending", settings_.cert, "it is being issued", "ask again in a moment"};
}

std::optional<Problem> CertificateSource::notice() const {
    const issuer::Record* const record = issuer_ && !keeps_bundles_ ? issuer_->record() : nullptr;
    const issuer::Credential* const current =
        record != nullptr ? record->find(issuer::Role::current) : nullptr;
    if (current == nullptr || record->find(issuer::Role::next) == nullptr || record->is_change_requested)
        return std::nullopt;
    return Problem{"new_ca", settings_.cert,
                   "a new CA takes over at " + date_text(issuer::scheduled_switch(*current)),
                   "give callers the present ca.crt before then"};
}

Reasons CertificateSource::faults() const {
    Reasons faults;
    if (exporter_ && exporter_->state().problem)
        faults.push_back({"cert-export", *exporter_->state().problem});
    for (Problem& problem : issuer_ ? issuer_->problems() : std::vector<Problem>())
        faults.push_back({"issuer", std::move(problem)});
    return faults;
}

}  // namespace hookgate::app
