#include "hookgate/issuer/cluster_issuer.h"

#include <algorithm>
#include <format>

#include "hookgate/base/text.h"
#include "hookgate/config/addresses.h"

namespace hookgate::issuer {
namespace {

constexpr Duration cluster_tick{1000};

/// Whether the watch shows the object as it is now, or that there is none.
bool is_current(const kube::Watch::State& state) {
    return state.watching() || state.absent();
}

}  // namespace

ClusterIssuer::ClusterIssuer(net::Loop& loop, const config::Certificate& settings, SharedWatch secret,
                             const std::vector<SharedWatch>& webhook_configs, Mode mode,
                             net::Callback on_change)
    : loop_(loop),
      names_(settings.names),
      mode_(mode),
      on_change_(std::move(on_change)),
      planner_(secret->object().text(), settings.issue_lifetime, true),
      secret_(loop, std::move(secret), [this] { on_patcher(); }),
      tick_(loop, [this] {
          observe_changes(hosts_);
          reconcile();
      }) {
    for (const SharedWatch& watch : webhook_configs)
        configs_.emplace_back(loop, watch, [this] { on_patcher(); });
    tick_.repeat(cluster_tick);
}

void ClusterIssuer::update(const std::vector<std::string>& hosts) {
    if (observe_changes(hosts)) reconcile();
}

void ClusterIssuer::on_patcher() {
    observe_changes(hosts_);
    reconcile();
    on_change_();
}

/// It must come before each `reconcile`, since a patch names the version that its watch shows at that moment.
bool ClusterIssuer::observe_changes(const std::vector<std::string>& hosts) {
    bool has_changed = hosts_ != hosts;
    const auto take_state = [&](Target& target) {
        has_changed = has_changed || target.seen != target.watch->state();
        target.seen = target.watch->state();
    };
    take_state(secret_);
    std::for_each(configs_.begin(), configs_.end(), take_state);
    if (!has_changed) return false;
    hosts_ = hosts;
    observe();
    return true;
}

std::vector<Problem> ClusterIssuer::problems() const {
    std::vector<Problem> problems;
    const auto add = [&](const Target& target) {
        if (const auto& problem = target.refusal ? target.refusal : target.patcher.problem())
            problems.push_back(*problem);
        if (!target.is_throttled || !target.seen.object) return;
        problems.push_back({"write_limit", target.watch->object().text(),
                            "hookgate has had to write it again and again, and is slowing down",
                            "see what undoes its writes, such as a tool that syncs manifests, and whether "
                            "the replicas' clocks agree"});
    };
    add(secret_);
    std::for_each(configs_.begin(), configs_.end(), add);
    for (const std::optional<Problem>& problem : {bad_request_, clock_problem_}) {
        if (problem) problems.push_back(*problem);
    }
    return problems;
}

// Observing

void ClusterIssuer::observe() {
    Planner::Observation observation = observe_secret();
    if (!configs_.empty()) observation.bundles.emplace();
    if (configs_.empty() || !hosts_.empty()) {
        observation.names = names_;
        // A host is text from outside, and a wildcard in `name` may cover it already.
        for (const std::string& host : hosts_) {
            const Result<std::string> name = config::parse_host(host);
            if (name && !is_covered(*name, observation.names)) observation.names.push_back(*name);
        }
    }
    for (Target& target : configs_) {
        observe_bundles(target);
        look_for_rival(target);
        observation.bundles_are_current = observation.bundles_are_current && is_current(target.seen);
        for (const auto& [index, anchors] : target.bundles) {
            // One that is left alone holds up a change of CA only if its calls would fail by that.
            if (!target.refusal || has_own_ca(*anchors)) add_once(*observation.bundles, *anchors);
        }
    }
    planner_.observe(std::move(observation), loop_.now());
    secret_.refusal =
        secret_.seen.object && !secret_.seen.absent() ? secret_refusal(*secret_.seen.object) : std::nullopt;
}

Planner::Observation ClusterIssuer::observe_secret() {
    Planner::Observation observation;
    bad_request_.reset();
    if (!secret_.seen.object || secret_.seen.absent()) return observation;
    const kube::Object& secret = *secret_.seen.object;
    for (const std::string& name : stored_files) {
        if (const auto found = secret.data.find(name); found != secret.data.end())
            observation.files.insert(*found);
    }
    const auto request = secret.annotations.find(kube::renew_annotation);
    if (request == secret.annotations.end()) return observation;
    if (request->second == "certificate") {
        observation.request = Planner::Request::certificate;
    } else if (request->second == "ca") {
        observation.request = Planner::Request::authority;
    } else {
        bad_request_ = {"bad_annotation", secret_.watch->object().text(),
                        std::format("the annotation {} has the unknown value \"{:.40}\"",
                                    kube::renew_annotation, request->second),
                        "set it to certificate or ca"};
    }
    return observation;
}

std::optional<Problem> ClusterIssuer::secret_refusal(const kube::Object& secret) const {
    const std::string where = secret_.watch->object().text();
    if (const std::optional<std::string> claimant = claimant_of(secret)) {
        return Problem{"other_issuer", where, "it belongs to " + *claimant + ", so hookgate leaves it alone",
                       "remove the option issue to use that certificate, or name another Secret"};
    }
    std::optional<Problem> problem = planner_.problem();
    const auto filled = std::find_if(secret.data.begin(), secret.data.end(),
                                     [](const auto& entry) { return !trim(entry.second).empty(); });
    if (!problem && !planner_.has_record() && filled != secret.data.end()) {
        problem = {"other_issuer", where,
                   "it already holds " + filled->first + ", so hookgate leaves it alone",
                   "name a Secret that is empty, or does not exist"};
    }
    const std::optional<std::string> writers = other_writers_of(secret);
    if (problem && problem->code == "other_issuer" && writers)
        problem->why += "; tls.crt was written by " + *writers;
    return problem;
}

void ClusterIssuer::observe_bundles(Target& target) const {
    target.bundles.clear();
    if (!target.seen.object || target.seen.absent()) return;
    std::map<const certs::Bundle*, std::shared_ptr<const Anchors>> distinct;
    for (const kube::Webhook& webhook : target.seen.object->webhooks) {
        if (!std::ranges::contains(hosts_, webhook.host)) continue;
        std::shared_ptr<const Anchors>& anchors = distinct[webhook.bundle.get()];
        if (!anchors)
            anchors =
                std::make_shared<const Anchors>(webhook.bundle ? anchors_in(*webhook.bundle) : Anchors());
        target.bundles[webhook.index] = anchors;
    }
}

bool ClusterIssuer::has_own_ca(const Anchors& bundle) const {
    return std::any_of(bundle.begin(), bundle.end(),
                       [owner = secret_.watch->object().text()](const Credential& anchor) {
                           return anchor.belongs_to(owner);
                       });
}

void ClusterIssuer::look_for_rival(Target& target) const {
    target.refusal.reset();
    if (target.bundles.empty()) return;
    const kube::Object& object = *target.seen.object;
    const Credential* foreign_ca = nullptr;
    for (const auto& [index, anchors] : target.bundles) {
        if (!anchors->empty() && !has_own_ca(*anchors)) foreign_ca = &anchors->front();
    }
    target.rivals.observe(foreign_ca != nullptr, target.patcher.patches(), loop_.now());

    std::optional<std::string> rival = claimant_of(object);
    if (!rival && foreign_ca != nullptr && target.rivals.has_found_rival()) {
        rival = std::format("{}, which keeps putting {} in place of our CA",
                            other_writers_of(object).value_or("another issuer"), foreign_ca->subject);
    }
    if (!rival) return;
    target.refusal = {
        "other_issuer", target.watch->object().text(),
        "its caBundle is kept by " + *rival + ", so hookgate leaves it alone",
        "stop that issuer, remove its annotation and empty the caBundle, or else remove the option issue"};
}

// Writing

void ClusterIssuer::reconcile() {
    const auto was_read = [](const Target& target) { return target.seen.checked(); };
    if (!was_read(secret_) || !std::all_of(configs_.begin(), configs_.end(), was_read)) return;

    bool is_writing = false;
    const auto account_for = [&](Target& target, bool is_due) {
        if (std::exchange(target.is_throttled, target.patcher.is_throttled()) != target.is_throttled)
            on_change_();
        if (!is_due && target.patcher.problem()) {
            target.patcher.clear_problem();
            on_change_();
        }
        // A change that is held back by the limit on writes may take long, so nobody should wait for it.
        const bool is_under_way = mode_ == Mode::dry_run || target.patcher.is_pending();
        is_writing = is_writing || (is_due && is_under_way && !target.patcher.problem());
    };
    const bool may_write = is_current(secret_.seen) && !secret_.refusal;
    account_for(secret_, may_write && write_secret());
    for (Target& target : configs_) account_for(target, may_write && write_bundles(target));

    if (std::exchange(clock_problem_, planner_.clock_problem(today())) != clock_problem_) on_change_();
    const bool is_waiting = may_write && planner_.awaits_first_leaf(loop_.now());
    const Activity activity = is_writing   ? Activity::writing
                              : is_waiting ? Activity::waiting
                                           : Activity::idle;
    if (std::exchange(activity_, activity) != activity) on_change_();
}

/// Returns whether a change is due.
bool ClusterIssuer::write_secret() {
    if (secret_.patcher.is_pending()) return true;
    std::optional<Planner::Write> write = planner_.next_write(loop_.now(), today());
    if (!write || !may_send(secret_)) return write.has_value();
    if (secret_.seen.absent()) {
        secret_.patcher.create_empty_secret();
    } else {
        secret_.patcher.set_data(write->files, std::move(write->summary));
    }
    return true;
}

/// Returns whether a change is due.
bool ClusterIssuer::write_bundles(Target& target) {
    if (target.refusal || !target.seen.watching()) return false;
    std::map<size_t, std::string> changes;
    std::map<const Anchors*, std::string> distinct;
    for (const auto& [index, present] : target.bundles) {
        const auto [change, is_new] = distinct.try_emplace(present.get());
        if (is_new) {
            const Anchors wanted = planner_.next_bundle(*present, loop_.now(), today());
            if (wanted != *present) change->second = pem_of(wanted);
        }
        if (!change->second.empty()) changes[index] = change->second;
    }
    if (!changes.empty() && may_send(target))
        target.patcher.set_ca_bundles(changes,
                                      std::format("set the caBundle of {} of its webhooks", changes.size()));
    return !changes.empty();
}

}  // namespace hookgate::issuer
