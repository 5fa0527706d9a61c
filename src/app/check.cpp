#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <format>

#include "hookgate/app/commands.h"
#include "hookgate/app/report.h"
#include "hookgate/base/text.h"
#include "hookgate/spool/inspector.h"

namespace hookgate::app {
namespace {

using Outcome = Finding::Result;

constexpr Duration time_for_watches{3000};

/// A role may allow the get and not the watch.
bool has_tried_watches(const SiteController& site) {
    const std::vector<const kube::Watch*> watches = site.watches();
    return std::all_of(watches.begin(), watches.end(), [](const kube::Watch* watch) {
        return watch->state().has_watched || watch->state().problem;
    });
}

std::string describe(const certs::Summary& certificate) {
    std::string text =
        std::format("{} for {}, issued by {}, good until {}", certificate.key, join(certificate.names),
                    certificate.issuer, date_text(certificate.not_after));
    if (certificate.unchecked_issuer.empty()) return text;
    return text + "; trust not checked (no ca): the chain ends at " + certificate.unchecked_issuer;
}

/// It claims only what a check has shown.
std::string describe(const upstream::HealthChecker& backend) {
    std::vector<std::string> found;
    std::vector<std::string> unasked;
    for (const upstream::RouteView& view : backend.view()->routes) {
        if (!view.verifies_404) {
            unasked.push_back(view.route.path);
        } else if (view.readiness == upstream::Readiness::ready) {
            found.push_back(view.route.path);
        }
    }
    const bool has_health_path = !backend.settings().health_path.empty();
    std::string text =
        backend.settings().text() + (found.empty() && !has_health_path ? " accepts connections" : " answers");
    if (!found.empty()) text += ", has " + join(found);
    if (has_health_path) text += ", and is healthy";
    if (!unasked.empty()) text += "; not asked for " + join(unasked);
    return text;
}

std::string describe(const SiteController::Source& source) {
    std::vector<std::string> calls;
    for (const kube::Webhook& webhook : source.selected) add_once(calls, webhook.host + webhook.path);
    return source.watch->object().text() + " calls " + join(calls);
}

Finding inspect_spool(const std::string& site, const std::string& folder) try {
    const auto [waiting, parked] = spool::Inspector(folder).totals();
    return {site, "spool", Outcome::ok,
            std::format("{} has {} waiting and {} parked", folder, waiting, parked)};
} catch (const spool::Error& error) {
    const std::string& code = error.problem.code;
    if (code == "spool_missing")
        return {site, "spool", Outcome::ok, folder + " has no spool yet; check makes none"};
    // The proxy may run as another user.
    return {site, "spool", code == "spool_unwritable" ? Outcome::warning : Outcome::failed, "",
            error.problem};
}

void add_findings(std::vector<Finding>& findings, const SiteController& site) {
    // What the issuer will put right as soon as hookgate serves is no fault.
    const bool will_issue = site.certificate_source().is_issuing();
    const Reasons warnings = site.warnings();
    const auto add = [&](std::string_view condition, const std::vector<std::string>& passed) {
        const std::string& label = site.settings().label;
        for (const std::string& detail : passed) findings.push_back({label, condition, Outcome::ok, detail});
        for (const auto& [reasons, outcome] :
             {std::pair(&site.reasons(), Outcome::failed), {&warnings, Outcome::warning}}) {
            for (const Reason& reason : *reasons) {
                if (reason.condition == condition && !(will_issue && reason.problem.code == "pending"))
                    findings.push_back({label, condition, outcome, "", reason.problem});
            }
        }
    };

    std::vector<std::string> objects;
    for (const SiteController::Source& source : site.sources()) {
        if (!source.selected.empty()) objects.push_back(describe(source));
    }
    add("cluster", objects);

    std::vector<std::string> certificates;
    if (const certs::SharedIdentity& served = site.certificate().served) {
        const bool lacks_key = !served->key && !site.settings().certificate.passthrough;
        certificates.push_back(describe(served->summary) +
                               (lacks_key ? "; key not checked (none was given)" : ""));
    }
    add("certificate", certificates);

    std::vector<std::string> plans;
    if (will_issue)
        plans.emplace_back(
            "has changes to write, which hookgate does when it serves; check writes nothing, so it cannot "
            "tell whether that is allowed");
    add("issuer", plans);

    std::vector<std::string> bundles;
    if (site.view()->client_trust) bundles.push_back(site.settings().client_ca);
    add("client-ca", bundles);

    std::vector<std::string> backends;
    for (const BackendGroup& group : site.groups()) {
        for (const auto& backend : group.members()) {
            if (backend->is_up()) backends.push_back(describe(*backend));
        }
    }
    add("backend", backends);

    std::vector<std::string> spools;
    for (const config::Path& path : site.settings().paths) {
        if (!path.spool.empty()) add_once(spools, path.spool);
    }
    for (const std::string& folder : spools) findings.push_back(inspect_spool(site.settings().label, folder));
}

std::string findings_text(const std::vector<Finding>& findings, bool names_sites) {
    const bool colour = isatty(STDOUT_FILENO) == 1 && std::getenv("NO_COLOR") == nullptr;
    std::string text;
    std::string_view site;
    for (const Finding& finding : findings) {
        if (names_sites && std::exchange(site, finding.site) != finding.site)
            text += std::format("\n{}\n", site);
        std::string result = std::format("{:7}", name(finding.result));
        const int green_yellow_or_red = finding.result == Outcome::ok        ? 32
                                        : finding.result == Outcome::warning ? 33
                                                                             : 31;
        if (colour) result = std::format("\x1b[{}m{}\x1b[0m", green_yellow_or_red, result);

        Problem shown = finding.problem.value_or(Problem{.why = finding.detail});
        const std::string fix = std::exchange(shown.fix, {});
        text += std::format("{} {:12} {}\n", result, finding.condition, shown.text());
        if (!fix.empty()) text += std::format("{:20} Fix: {}\n", "", printable(fix));
    }
    return text;
}

/// `check` takes settings that serving would not, such as ones with no backend. Of a file, that is worth
/// saying.
Finding validate_settings(config::Invocation invocation) {
    if (invocation.file.empty()) return {"", "settings", Outcome::ok, "flags"};
    invocation.command = config::Command::serve;
    const Result<config::Settings> settings = config::load_settings(invocation);
    if (settings) return {"", "settings", Outcome::ok, invocation.file};
    return {"", "settings", Outcome::warning, "", settings.problem()};
}

}  // namespace

Exit check(const config::Invocation& invocation, const config::Settings& settings) {
    net::Loop loop;
    ComponentCache components(loop, issuer::Issuer::Mode::dry_run, [&] { loop.stop(); });
    const Sites sites = components.sites(settings);
    net::Timer patience(loop, [&] { loop.stop(); });
    patience.start(time_for_watches);
    const auto is_done = [&](const std::shared_ptr<SiteController>& site) {
        return site->checked() && (has_tried_watches(*site) || !patience.running());
    };
    do {
        loop.run();
        for (const std::shared_ptr<SiteController>& site : sites) site->refresh();
    } while (!std::all_of(sites.begin(), sites.end(), is_done));

    std::vector<Finding> findings = {validate_settings(invocation)};
    for (const std::shared_ptr<SiteController>& site : sites) add_findings(findings, *site);
    const bool ok = std::none_of(findings.begin(), findings.end(),
                                 [](const Finding& each) { return each.result == Outcome::failed; });
    write_text(invocation.json ? findings_json(findings, sites, ok)
                               : findings_text(findings, sites.size() > 1));
    return ok ? Exit::fine : Exit::failed;
}

}  // namespace hookgate::app
