#include "hookgate/app/report.h"

#include <unistd.h>

#include "hookgate/app/commands.h"
#include "hookgate/app/report_json.h"
#include "hookgate/base/text.h"

namespace hookgate::app {
namespace {

using app::json_of;

Problem as_shown(Problem problem, Paths paths) {
    if (paths == Paths::hidden && !problem.why_without_paths.empty())
        problem.why = problem.why_without_paths + " (the log, and callers on loopback, get the details)";
    return problem;
}

std::vector<std::string> lines_of(const Reasons& reasons, Paths paths) {
    std::vector<std::string> lines;
    lines.reserve(reasons.size());
    for (const Reason& reason : reasons)
        lines.push_back(Reason{reason.condition, as_shown(reason.problem, paths)}.text());
    return lines;
}

Json json_of(const certs::CertificateReloader::State& certificate) {
    const certs::SharedIdentity& served = certificate.served;
    return {{"served", served ? json_of(served->summary) : nullptr},
            {"on_disk", certificate.on_disk ? json_of(*certificate.on_disk) : nullptr},
            {"differs_on_disk", served && certificate.problem},
            {"ends_soon", served && served->summary.ends_soon(today())},
            {"problem", json_of(certificate.problem)}};
}

Json json_of(const kube::Watch& watch, const std::optional<Problem>& problem) {
    return {{"object", watch.object().text()},
            {"read", watch.state().object != nullptr},
            {"watching", watch.state().watching()},
            {"problem", json_of(problem)}};
}

Json json_of(const issuer::Issuer* issuer) {
    Json authorities = Json::array();
    if (issuer == nullptr || issuer->record() == nullptr) return authorities;
    for (const issuer::Authority& authority : issuer->record()->authorities) {
        authorities.push_back({{"role", name(authority.role)},
                               {"subject", authority.credential.subject},
                               {"not_after", date_text(authority.credential.not_after)}});
    }
    return authorities;
}

Json json_of(const SiteController& site, size_t index, const upstream::HealthChecker& backend, Paths paths) {
    std::vector<std::string> routes;
    for (const upstream::RouteView& view : backend.view()->routes) {
        if (paths == Paths::shown || !view.route.review.empty()) routes.push_back(view.route.path);
    }
    const std::vector<Problem>& problems = backend.problems();
    return {{"prefix", prefix_text(site, index, paths)},
            {"url", backend.settings().text()},
            {"state", gate::name(backend.view()->availability)},
            {"routes", routes},
            {"problem", problems.empty() ? nullptr : json_of(as_shown(problems.front(), paths))}};
}

Json spools_json(const SiteController& site, Paths paths) {
    Json spools = Json::array();
    for (size_t index = 0; index < site.groups().size(); ++index) {
        const std::shared_ptr<spool::Queue>& queue = site.queues()[index];
        if (!queue) continue;
        const spool::Store::Counts counts = queue->counts();
        spools.push_back({{"prefix", prefix_text(site, index, paths)},
                          {"folder", queue->spool.folder()},
                          {"usable", site.can_spool(index)},
                          {"waiting", counts.waiting},
                          {"parked", counts.parked},
                          {"oldest_age_seconds", counts.oldest_age().count()},
                          {"bytes", queue->spool.size()},
                          {"problem", json_of(queue->spool.status().problem)}});
    }
    return spools;
}

Json json_of(const SiteController& site, Paths paths) {
    Json backends = Json::array();
    for (size_t index = 0; index < site.groups().size(); ++index) {
        for (const auto& backend : site.groups()[index].members())
            backends.push_back(json_of(site, index, *backend, paths));
    }
    Json cluster = Json::array();
    for (const SiteController::Source& source : site.sources())
        cluster.push_back(json_of(*source.watch, source.problem()));
    if (const kube::Watch* const secret = site.certificate_source().secret())
        cluster.push_back(json_of(*secret, secret->state().problem));
    return {{"name", site.settings().label},
            {"state", gate::name(site.view()->state)},
            {"ready", site.ready()},
            {"reasons", lines_of(site.reasons(), paths)},
            {"warnings", lines_of(site.warnings(), paths)},
            {"certificate", json_of(site.certificate())},
            {"authorities", json_of(site.certificate_source().issuer())},
            {"backends", backends},
            {"spools", spools_json(site, paths)},
            {"cluster", cluster}};
}

}  // namespace

std::string prefix_text(const SiteController& site, size_t group, Paths paths) {
    const config::Backend& settings = site.groups()[group].settings();
    if (settings.prefix.empty()) return "/";
    return paths == Paths::shown || settings.admission ? settings.prefix : "#" + std::to_string(group + 1);
}

std::vector<std::string> unmet_lines(const State& state, Paths paths, const SiteController* only) {
    std::vector<std::string> lines = lines_of(state.reasons, paths);
    for (const std::shared_ptr<SiteController>& site : state.sites) {
        if (only != nullptr && site.get() != only) continue;
        for (const std::string& line : lines_of(site->reasons(), paths))
            lines.push_back(state.sites.size() > 1 ? site->settings().label + ": " + line : line);
    }
    return lines;
}

std::string status_json(const State& state, Paths paths) {
    Reasons warnings = state.warnings;
    if (state.upgrade_problem) warnings.push_back({"upgrade", *state.upgrade_problem});
    Json status = {{"version", version()},
                   {"pid", getpid()},
                   {"state", state.stopping ? "stopping"
                             : state.ready  ? "ready"
                                            : "unready"},
                   {"ready", state.ready},
                   {"listening", state.listening},
                   {"reasons", unmet_lines(state, paths)},
                   {"warnings", lines_of(warnings, paths)},
                   {"sites", Json::array()}};
    for (const std::shared_ptr<SiteController>& site : state.sites)
        status["sites"].push_back(json_of(*site, paths));
    return dump(status);
}

std::string findings_json(const std::vector<Finding>& findings, const Sites& sites, bool ok) {
    Json report = {{"ok", ok}, {"findings", Json::array()}, {"sites", Json::array()}};
    for (const Finding& finding : findings) {
        report["findings"].push_back({{"site", finding.site},
                                      {"condition", finding.condition},
                                      {"result", name(finding.result)},
                                      {"detail", finding.problem ? finding.problem->text() : finding.detail},
                                      {"problem", json_of(finding.problem)}});
    }
    for (const std::shared_ptr<SiteController>& site : sites) {
        report["sites"].push_back(
            {{"name", site->settings().label}, {"certificate", json_of(site->certificate())}});
    }
    return dump(report);
}

}  // namespace hookgate::app
