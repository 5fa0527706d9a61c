#include "hookgate/app/site_controller.h"

#include <algorithm>

#include "hookgate/base/text.h"
#include "hookgate/config/addresses.h"
#include "hookgate/http/target.h"
#include "hookgate/kube/webhook_selector.h"

namespace hookgate::app {
namespace {

template <class Range, class Predicate>
bool all(const Range& range, Predicate predicate) {
    return std::all_of(range.begin(), range.end(), predicate);
}

Problem or_pending(const std::optional<Problem>& problem, const std::string& where) {
    return problem.value_or(pending(where));
}

/// Visits each of `later` with the one of `earlier` that has its prefix.
template <class Groups, class Visit>
void for_each_successor(Groups& later, const std::vector<BackendGroup>& earlier, const Visit& visit) {
    for (auto& successor : later) {
        for (const BackendGroup& old : earlier) {
            if (old.prefix() == successor.prefix()) visit(successor, old);
        }
    }
}

std::string label_of(const kube::Webhook& webhook, const SiteController::Source& source) {
    return (webhook.name.empty() ? source.watch->object().text() : webhook.name) +
           (webhook.has_ca_bundle ? "" : " (whose caBundle is empty)");
}

/// A path is optional only if everything that names it is.
void add_learned(std::vector<upstream::Route>& routes, const kube::Webhook& webhook) {
    auto route = std::find_if(routes.begin(), routes.end(),
                              [&](const auto& each) { return each.path == webhook.path; });
    if (route == routes.end()) route = routes.insert(route, {.path = webhook.path, .optional = true});
    route->review = webhook.review;
    route->optional = route->optional && webhook.optional;
}

}  // namespace

SiteController::SiteController(ComponentCache& components, config::Site settings, config::Cluster cluster,
                               const std::shared_ptr<const SiteController>& predecessor)
    : components_(components),
      settings_(std::make_shared<const config::Site>(std::move(settings))),
      cluster_(std::move(cluster)),
      predecessor_(predecessor),
      stats_(predecessor ? predecessor->stats_ : std::make_shared<proxy::SiteStats>()),
      certificate_source_(components, *settings_, cluster_),
      client_trust_(settings_->client_ca.empty() ? nullptr : components.client_trust(settings_->client_ca)),
      knows_demands_(settings_->webhook_configs.empty()) {
    // Files that are newly named must hold a good certificate themselves.
    const auto files = [](const config::Certificate& each) {
        return std::tie(each.cert, each.key, each.passphrase_file);
    };
    const bool same_files =
        predecessor && files(predecessor->settings_->certificate) == files(settings_->certificate);
    certificate_ = components.certificate(*settings_, same_files ? predecessor->certificate_.get() : nullptr);

    for (const config::KubeObject& object : settings_->webhook_configs)
        sources_.push_back({components.watch(*settings_, object, cluster_)});
    for (const config::Path& path : settings_->paths) queues_.push_back(components.queue(*settings_, path));
    if (predecessor) inherit_webhooks(*predecessor);
    if (knows_demands_) certificate_->demand({});
    refresh();
}

// The cluster

void SiteController::inherit_webhooks(const SiteController& predecessor) {
    const std::vector<std::string>& names = settings_->certificate.names;
    const std::vector<std::string>& old_names = predecessor.settings_->certificate.names;
    if (!std::is_permutation(names.begin(), names.end(), old_names.begin(), old_names.end())) return;
    for (Source& source : sources_) {
        for (const Source& earlier : predecessor.sources_) {
            if (earlier.watch == source.watch) source = earlier;
        }
    }
}

void SiteController::select_webhooks(Source& source) const {
    const std::shared_ptr<const kube::Object>& listed = source.watch->state().object;
    if (!listed) return;
    kube::WebhookSelector selector{settings_->certificate.names, source.hosts_served};
    if (const std::optional<certs::Summary>& on_disk = certificate().on_disk)
        selector.covered = on_disk->names;

    Result<kube::Webhooks> selected = selector.select(listed->webhooks, source.watch->object().text());
    source.selection_problem = selected ? std::nullopt : std::optional(selected.problem());
    if (selected) source.selected = std::move(*selected);
    // A guess that no certificate has borne out is not worth keeping.
    if (!selected && source.hosts_served.empty()) source.selected.clear();
}

std::vector<const kube::Watch*> SiteController::watches() const {
    std::vector<const kube::Watch*> watches;
    for (const Source& source : sources_) watches.push_back(source.watch.get());
    if (const kube::Watch* const secret = certificate_source_.secret()) watches.push_back(secret);
    return watches;
}

/// Empty until some webhook of each object has been selected.
std::vector<std::string> SiteController::selected_hosts() const {
    std::vector<std::string> hosts;
    for (const Source& source : sources_) {
        if (source.selected.empty()) return {};
        for (const kube::Webhook& webhook : source.selected) add_once(hosts, webhook.host);
    }
    return hosts;
}

void SiteController::follow_cluster() {
    degradations_.clear();
    cluster_reasons_.clear();
    certificate_source_.update(selected_hosts(), *certificate_);
    // A caBundle that the issuer is mending must not close the port for the moment that this takes.
    if (!certificate_source_.is_issuing() || !certificate().served || !meets_first_demands_) {
        for (Source& source : sources_) select_webhooks(source);
    }
    const std::vector<std::string> hosts = selected_hosts();
    certificate_source_.update(hosts, *certificate_);
    if (hosts.empty()) return;

    certs::Webhooks webhooks;
    Reasons unusable;
    // An object that calls us no more gets no new CA, and must not keep the others on the old certificate.
    const auto has_left = [](const Source& source) {
        return source.watch->state().absent() || source.selection_problem;
    };
    for (Source& source : sources_) {
        if (has_left(source) && !all(sources_, has_left)) continue;
        for (const kube::Webhook& webhook : source.selected) {
            webhooks.push_back({label_of(webhook, source), webhook.host, webhook.bundle, webhook.optional});
            if (webhook.bundle) continue;
            Problem problem = or_pending(webhook.bundle_problem, {});
            problem.why = "calls to " + webhooks.back().name + " will fail: " + problem.why;
            unusable.push_back({"cluster", std::move(problem)});
        }
    }
    report_faults(unusable, unusable.size() == webhooks.size());
    certificate_->demand(std::move(webhooks));
    knows_demands_ = true;
    for (Source& source : sources_) {
        if (certificate().checked && certificate().served)
            add_once(source.hosts_served, source.selected.front().host);
        if (source.selection_problem) degradations_.push_back({"cluster", *source.selection_problem});
    }
}

/// Faults of single webhooks shut the gate only if they leave none to serve, and some webhook is required.
void SiteController::report_faults(const Reasons& faults, bool leave_none) {
    const bool all_optional = all(sources_, [](const Source& source) {
        return all(source.selected, [](const kube::Webhook& webhook) { return webhook.optional; });
    });
    Reasons& list = leave_none && !all_optional ? cluster_reasons_ : degradations_;
    list.insert(list.end(), faults.begin(), faults.end());
}

// Backends

/// The name that callers dial, as far as it is known. Of a wildcard, any name under it.
std::string SiteController::host_for_checks() const {
    std::vector<std::string> names;
    for (const Source& source : sources_) {
        if (!source.selected.empty()) names.push_back(source.selected.front().host);
    }
    names.insert(names.end(), settings_->certificate.names.begin(), settings_->certificate.names.end());
    if (names.empty() && certificate().served) names = certificate().served->summary.names;
    if (const auto& on_disk = certificate().on_disk; names.empty() && on_disk) names = on_disk->names;
    // A certificate's names are text from outside.
    std::erase_if(names, [](const std::string& name) { return !config::parse_site_name(name); });
    if (names.empty() && !has_certificate()) return settings_->backends.front().url.authority();
    if (names.empty()) return certificate().served ? "localhost" : "";

    const auto exact =
        std::find_if(names.begin(), names.end(), [](const auto& name) { return name[0] != '*'; });
    if (exact == names.end()) return "hookgate" + names.front().substr(1);
    return exact->contains(':') ? "[" + *exact + "]" : *exact;
}

void SiteController::configure_backends() {
    const std::vector<config::Path>& settings = settings_->paths;
    if (!knows_demands_ || settings.empty()) return;
    while (groups_.size() < settings.size())
        groups_.emplace_back(components_, *settings_, settings[groups_.size()].prefix);
    const std::string host = host_for_checks();
    if (host.empty() && !has_checked_certificate()) return;

    std::vector<std::vector<upstream::Route>> routes(settings.size());
    for (size_t index = 0; index < settings.size(); ++index) {
        const config::Backend& backend = groups_[index].settings();
        const std::string review(backend.admission ? upstream::admission_review : "");
        for (const std::string& path : backend.routes) routes[index].push_back({path, review});
    }
    unserved_routes_.clear();
    Reasons unserved;
    for (const Source& source : sources_) {
        for (const kube::Webhook& webhook : source.selected) {
            const auto owner = std::find_if(settings.begin(), settings.end(), [&](const config::Path& path) {
                return http::is_under(webhook.path, path.prefix);
            });
            add_learned(owner == settings.end() ? unserved_routes_ : routes[owner - settings.begin()],
                        webhook);
            if (owner != settings.end()) continue;
            unserved.push_back({"cluster",
                                {"path_unserved", source.watch->object().text(),
                                 "it calls " + webhook.path + ", which lies under no prefix",
                                 "give that path a backend, or correct it"}});
        }
    }
    report_faults(unserved, all(routes, [](const auto& of_backend) { return of_backend.empty(); }));

    for (size_t index = 0; index < settings.size(); ++index) groups_[index].update(host, routes[index]);
    if (const std::shared_ptr<const SiteController> predecessor = predecessor_.lock())
        for_each_successor(groups_, predecessor->groups_,
                           [](auto& successor, const auto& old) { successor.inherit(old); });
}

bool SiteController::has_frozen_backend() const {
    // A webhook that listens before it has its certificate may not accept connections yet.
    return !all(groups_,
                [&](const BackendGroup& group) { return !group.is_frozen(certificate().served != nullptr); });
}

// The verdict

Reasons SiteController::unmet_credentials() const {
    Reasons reasons;
    for (const Source& source : sources_) {
        if (source.selected.empty())
            reasons.push_back({"cluster", or_pending(source.problem(), source.watch->object().text())});
    }
    reasons.insert(reasons.end(), cluster_reasons_.begin(), cluster_reasons_.end());
    if (has_certificate() && (!certificate().served || (knows_demands_ && !meets_first_demands_))) {
        const std::optional<Problem> progress = certificate_source_.progress(*certificate_);
        reasons.push_back({"certificate", or_pending(progress ? progress : certificate().problem,
                                                     settings_->certificate.cert)});
    }
    if (client_trust_ && !client_trust_->state().bundle) {
        reasons.push_back({"client-ca", or_pending(client_trust_->state().problem, settings_->client_ca)});
    }
    return reasons;
}

void SiteController::follow_spools(proxy::SiteView& view) {
    has_checked_spools_ = true;
    std::vector<const spool::Spool*> seen;
    for (const std::shared_ptr<spool::Queue>& queue : queues_) {
        view.queues.push_back(queue && queue->id() != 0 ? queue : nullptr);
        if (!queue) continue;
        // Until the spool is open, nobody knows whether a call would overtake a delivery that waits.
        if (!view.queues.back() && !queue->spool.status().problem &&
            std::exchange(has_checked_spools_, false))
            reasons_.push_back({"spool", pending(queue->spool.folder())});
        if (std::ranges::contains(seen, &queue->spool)) continue;
        seen.push_back(&queue->spool);
        for (Reason& reason : spool_warnings(*queue)) degradations_.push_back(std::move(reason));
    }
}

void SiteController::refresh() {
    follow_cluster();
    meets_first_demands_ = meets_first_demands_ || (knows_demands_ && certificate().checked);
    configure_backends();
    certificate_source_.follow_backend(
        groups_.empty() ? nullptr : &groups_.front().members().front()->endpoint(), *certificate_);

    reasons_ = unmet_credentials();
    const bool has_credentials = reasons_.empty();
    proxy::SiteView view{.settings = settings_, .stats = stats_, .unserved_routes = unserved_routes_};
    if (has_credentials && has_certificate()) {
        view.identity = certificate().served;
        view.session_scope = view_ && view_->identity == view.identity
                                 ? view_->session_scope
                                 : std::hash<std::string>()(settings_->label + ' ' + settings_->client_ca +
                                                            ' ' + view.identity->summary.fingerprint);
    }
    if (client_trust_) view.client_trust = client_trust_->state().bundle;

    follow_spools(view);
    std::vector<gate::Availability> availability;
    for (size_t index = 0; index < groups_.size(); ++index) {
        const BackendGroup& group = groups_[index];
        for (const auto& backend : group.members()) view.backends.push_back(backend->view());
        // A path with a spool takes calls while its receiver is away.
        const bool spools = view.queues[index] != nullptr;
        availability.push_back(spools ? gate::Availability::up : group.availability());
        for (Reason& reason : group.reasons())
            (spools ? degradations_ : reasons_).push_back(std::move(reason));
        for (Reason& reason : group.degradations()) degradations_.push_back(std::move(reason));
    }
    for (const Problem& problem : certificate().rejections) degradations_.push_back({"certificate", problem});
    // While the site is unready, these are the likeliest cause.
    const Reasons faults = certificate_source_.faults();
    Reasons& list = reasons_.empty() ? degradations_ : reasons_;
    list.insert(list.begin(), faults.begin(), faults.end());
    const std::shared_ptr<const SiteController> predecessor = predecessor_.lock();
    view.keep_review_stats(predecessor ? predecessor->view_.get() : view_.get());
    view.state = gate::site_state(has_credentials && has_checked_spools_, availability);
    if (!view_ || *view_ != view) view_ = std::make_shared<const proxy::SiteView>(std::move(view));
}

bool SiteController::has_checked_certificate() const {
    if (!has_certificate()) return true;
    return certificate().checked && certificate_source_.checked(*certificate_);
}

bool SiteController::checked() const {
    return has_checked_certificate() && has_checked_spools_ &&
           (!client_trust_ || client_trust_->state().checked) &&
           all(groups_, [](const BackendGroup& group) { return group.checked(); }) &&
           all(sources_, [](const Source& source) { return source.watch->state().checked(); });
}

std::optional<Reason> SiteController::regression() const {
    const std::shared_ptr<const SiteController> predecessor = predecessor_.lock();
    // A spool that is newly named must work. One that is already broken must not block other changes.
    for (size_t index = 0; index < queues_.size(); ++index) {
        const std::shared_ptr<spool::Queue>& queue = queues_[index];
        if (!queue || can_spool(index) || components_.spools().is_followed(queue->spool)) continue;
        if (const std::optional<Problem> problem = queue->spool.status().problem)
            return Reason{"spool", *problem};
    }
    if (!predecessor || predecessor->view_->state == gate::SiteState::closed) return std::nullopt;
    if (!view_->identity) return reasons_.front();
    std::optional<Reason> reason;
    for_each_successor(groups_, predecessor->groups_, [&](const auto& successor, const auto& old) {
        if (old.is_up() && !successor.is_up() && !can_spool(&successor - groups_.data()))
            reason = successor.reasons().front();
    });
    return reason;
}

Reasons SiteController::warnings() const {
    Reasons warnings = degradations_;
    const auto add = [&](std::string_view condition, bool is_served, const std::optional<Problem>& problem) {
        if (is_served && problem) warnings.push_back({condition, *problem});
    };
    const certs::SharedIdentity& served = certificate().served;
    add("certificate", served != nullptr, certificate().problem);
    if (served)
        add("certificate", true,
            certs::ending_problem(served->summary, settings_->certificate.cert, today()));
    const auto add_trust = [&](std::string_view condition, const certs::BundleReloader* trust) {
        if (trust != nullptr) add(condition, trust->state().bundle != nullptr, trust->state().problem);
    };
    add_trust("certificate", certificate_->trust());
    add_trust("client-ca", client_trust_.get());
    for (const Source& source : sources_)
        add("cluster", !source.selected.empty(), source.watch->state().problem);
    add("issuer", true, certificate_source_.notice());
    if (const kube::Watch* const secret = certificate_source_.secret())
        add("cluster", secret->state().object != nullptr, secret->state().problem);
    for (const BackendGroup& group : groups_)
        add_trust("backend", group.members().front()->endpoint().trust());
    return warnings;
}

}  // namespace hookgate::app
