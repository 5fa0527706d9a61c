#include "hookgate/kubectl/check.h"

#include <cstdio>
#include <format>
#include <nlohmann/json.hpp>
#include <utility>

#include "hookgate/app/report_json.h"
#include "hookgate/base/text.h"
#include "hookgate/certs/validation.h"
#include "hookgate/kubectl/check_cluster.h"

namespace hookgate::kubectl {
namespace {

/// From the best to the worst.
enum class Outcome { ok, skipped, warning, unknown, failed };
constexpr std::array<std::string_view, 5> outcome_names = {"ok", "skipped", "warning", "unknown", "failed"};

/// Of one pod for one webhook, or of the webhook where it has no pod to ask.
struct Finding {
    std::string pod;
    std::optional<certs::Summary> certificate;
    std::optional<Problem> problem;

    Outcome outcome() const {
        if (!problem) return Outcome::ok;
        if (problem->code == "external") return Outcome::skipped;
        if (problem->code == "ends_soon") return Outcome::warning;
        return problem->code == "kubectl_failed" || problem->code == "not_found" ? Outcome::unknown
                                                                                 : Outcome::failed;
    }
};

struct WebhookReport {
    const ListedWebhook& listed;
    const ServiceState* service;  ///< Null for a URL.
    std::vector<Finding> findings;

    Outcome outcome() const {
        Outcome worst = Outcome::ok;
        for (const Finding& finding : findings) worst = std::max(worst, finding.outcome());
        return worst;
    }
};

// Validating

Finding validate_pod(const ServingPod& pod, const ListedWebhook& listed) {
    if (!pod.chain) return {pod.name, {}, pod.chain.problem()};
    const kube::Webhook& webhook = listed.webhook;
    const std::string where = std::format("pod {}/{}", pod.kube_namespace, pod.name);
    const certs::OnDisk chain = certs::load_chain(*pod.chain, where);
    if (!chain.pair) return {pod.name, chain.summary, chain.pair.problem()};
    if (!webhook.bundle) return {pod.name, chain.summary, webhook.bundle_problem};

    const certs::Verdict verdict = certs::validate(**chain.pair, {{webhook.host}, {webhook.bundle}}, today());
    if (!verdict.identity) {
        Problem problem = verdict.identity.problem();
        if (problem.code == "untrusted") {
            if (!webhook.has_ca_bundle)
                problem.why += ", which stand in for the empty caBundle of " + listed.object;
            problem.fix =
                "put that CA in the caBundle or, if it is the certificate that is out of date, restart the "
                "pod";
        }
        return {pod.name, chain.summary, problem};
    }
    const certs::Summary& summary = (*verdict.identity)->summary;
    return {pod.name, summary, certs::ending_problem(summary, where, today())};
}

WebhookReport report_on(const ListedWebhook& listed, const ClusterState& cluster) {
    const kube::Webhook& webhook = listed.webhook;
    if (!webhook.service) {
        return {listed,
                nullptr,
                {{.problem = Problem{"external", webhook.host, "it is called by URL, so no pod is known",
                                     "run hookgate check --backend on it, from the API server's network"}}}};
    }
    WebhookReport report{listed, &cluster.services.at(*webhook.service)};
    if (report.service->problem) report.findings.push_back({.problem = report.service->problem});
    for (const ServingPod& pod : report.service->ready) report.findings.push_back(validate_pod(pod, listed));
    return report;
}

// Printing

std::string target_text(const kube::Webhook& webhook) {
    const std::optional<kube::ServicePort>& service = webhook.service;
    return service ? std::format("{}/{}:{}", service->kube_namespace, service->name, service->port)
                   : webhook.host;
}

std::string aligned(const std::vector<std::vector<std::string>>& rows) {
    std::vector<size_t> widths(rows.front().size());
    for (const auto& row : rows) {
        for (size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], printable(row[column]).size());
    }
    std::string text;
    for (const auto& row : rows) {
        std::string line;
        for (size_t column = 0; column < row.size(); ++column)
            line += std::format("{:{}}", printable(row[column]), widths[column] + 2);
        text.append(trim(line)).append("\n");
    }
    return text;
}

/// One row for each webhook shows its worst pod. Dozens may share a fault, so each is told once, below.
std::string table_of(const std::vector<WebhookReport>& reports) {
    std::vector<std::vector<std::string>> rows = {
        {"RESULT", "OBJECT", "WEBHOOK", "SERVICE", "READY", "CERTIFICATE", "ENDS", "FIX"}};
    std::vector<std::string> notes;
    for (const WebhookReport& report : reports) {
        std::vector<std::string> numbers;
        std::optional<Date> end;
        size_t good = 0;
        for (const Finding& finding : report.findings) {
            if (finding.certificate)
                end = std::min(end.value_or(Date::max()), finding.certificate->not_after);
            good += finding.certificate && finding.outcome() <= Outcome::warning ? 1 : 0;
            if (!finding.problem) continue;
            add_once(notes, finding.problem->text());
            add_once(numbers,
                     std::format("[{}]", std::find(notes.begin(), notes.end(), finding.problem->text()) -
                                             notes.begin() + 1));
        }
        const kube::Webhook& webhook = report.listed.webhook;
        const bool is_counted = report.service != nullptr &&
                                (!report.service->problem || report.service->problem->code == "no_endpoints");
        rows.push_back(
            {std::string(outcome_names.at(std::to_underlying(report.outcome()))), report.listed.object,
             webhook.name.empty() ? "(conversion)" : webhook.name, target_text(webhook),
             is_counted ? std::format("{}/{}", report.service->ready.size(), report.service->endpoints) : "-",
             end ? std::format("{}/{} good", good, report.findings.size()) : "-",
             end ? date_text(*end).substr(0, 10) : "-", join(numbers, " ")});
    }
    std::string text = aligned(rows) + (notes.empty() ? "" : "\n");
    for (size_t index = 0; index < notes.size(); ++index)
        text += std::format("[{}] {}\n", index + 1, notes[index]);
    return text;
}

app::Json json_of_report(const WebhookReport& report) {
    const kube::Webhook& webhook = report.listed.webhook;
    app::Json json = {{"object", report.listed.object},
                      {"name", webhook.name},
                      {"target", target_text(webhook)},
                      {"failure_policy", webhook.optional ? "Ignore" : "Fail"},
                      {"result", outcome_names.at(std::to_underlying(report.outcome()))},
                      {"endpoints", report.service != nullptr ? report.service->endpoints : 0},
                      {"ready_endpoints", report.service != nullptr ? report.service->ready.size() : 0},
                      {"problem", nullptr},
                      {"pods", app::Json::array()}};
    for (const Finding& finding : report.findings) {
        if (json["problem"].is_null() && finding.outcome() == report.outcome())
            json["problem"] = app::json_of(finding.problem);
        if (finding.pod.empty()) continue;
        json["pods"].push_back(
            {{"name", finding.pod},
             {"certificate", finding.certificate ? app::json_of(*finding.certificate) : nullptr},
             {"problem", app::json_of(finding.problem)}});
    }
    return json;
}

}  // namespace

int check(const CheckOptions& options) {
    tls::initialise();
    const Result<ClusterState> cluster = read_cluster(options.kubectl_flags);
    const std::vector<Problem> problems = cluster ? cluster->problems : std::vector{cluster.problem()};
    for (const Problem& problem : problems)
        write_text(std::format("kubectl-hookgate: {}\n", problem.text()), stderr);
    if (!cluster) return 1;

    std::vector<WebhookReport> reports;
    reports.reserve(cluster->webhooks.size());
    for (const ListedWebhook& listed : cluster->webhooks) reports.push_back(report_on(listed, *cluster));
    const bool ok =
        problems.empty() && std::all_of(reports.begin(), reports.end(), [](const WebhookReport& report) {
            return report.outcome() < Outcome::unknown;
        });
    if (options.json) {
        app::Json json = {{"ok", ok}, {"webhooks", app::Json::array()}};
        for (const WebhookReport& report : reports) json["webhooks"].push_back(json_of_report(report));
        write_text(app::dump(json));
    } else {
        write_text(reports.empty() ? "No webhooks were found.\n" : table_of(reports));
    }
    return ok ? 0 : 1;
}

}  // namespace hookgate::kubectl
