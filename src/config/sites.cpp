#include "hookgate/config/sites.h"

#include <algorithm>
#include <format>
#include <map>

#include "hookgate/config/certificate.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

std::optional<Problem> check_cluster(const Section& section, const Site& site, const Cluster& cluster) {
    if (cluster.api || (site.webhook_configs.empty() && !site.certificate.secret)) return std::nullopt;
    return section.blame(
        site.certificate.secret ? "cert-secret" : "webhook-config",
        "no API server is known: KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT do not name one",
        std::format("run in a pod, or add {} and {}", section.spell("kube-api"),
                    section.spell("kube-credentials")));
}

std::optional<Problem> check_callers(const Section& section, const Site& site) {
    if (auto problem = check_not_empty(section, "allow-client")) return problem;
    if (!site.allowed_clients.empty() && site.client_ca.empty()) {
        return section.blame("allow-client", "clients cannot be identified without a CA",
                             std::format("add {}, the bundle that their certificates verify against",
                                         section.spell("client-ca")));
    }
    return std::nullopt;
}

bool serves_api_server(const Draft& draft) {
    const Site& site = draft.site;
    return draft.backend.admission || !site.webhook_configs.empty() ||
           std::any_of(site.backends.begin(), site.backends.end(),
                       [](const Backend& each) { return each.admission; });
}

Result<Site> build_site(const Section& section, const Settings& process, Command command) {
    Result<Draft> draft = section.apply_to({.settings = process});
    if (!draft) return draft.problem();
    Site& site = draft->site;
    if (auto problem = check_cluster(section, site, process.cluster)) return *problem;
    if (auto problem = complete_certificate(section, *draft, process.cluster,
                                            command == Command::check && section.where.empty()))
        return *problem;
    if (auto problem = check_callers(section, site)) return *problem;

    if (auto problem = build_paths(section, *draft, process, command)) return *problem;
    if (site.certificate.legacy_callers && serves_api_server(*draft)) {
        return section.blame(
            "legacy-callers",
            "the site has admission routes, and the API server refuses what this option allows",
            "remove it, or give the old senders a site of their own");
    }
    remove_repeats(site.certificate.names);
    site.label = site.certificate.names.empty() ? "default" : site.certificate.names.front();
    return std::move(site);
}

}  // namespace

std::optional<Problem> check_not_empty(const Section& section, std::string_view name) {
    const Entry* const entry = section.find(name);
    if (entry == nullptr || !entry->values.empty()) return std::nullopt;
    return section.blame(name, "an empty list could mean nobody or everybody",
                         "list those who may call, or remove the option to allow all");
}

Result<std::vector<Site>> build_sites(const std::vector<Section>& sections, const Settings& process,
                                      Command command) {
    std::vector<Site> sites;
    sites.reserve(sections.size());
    std::map<std::string, const Section*> owners;
    for (const Section& section : sections) {
        Result<Site> site = build_site(section, process, command);
        if (!site) return site.problem();
        if (site->certificate.passthrough && sections.size() > 1) {
            return section.blame("passthrough", "such a site takes the whole port, and there are others",
                                 "run a hookgate of its own for it");
        }
        const std::vector<std::string>& names = site->certificate.names;
        if (names.empty() && !sites.empty()) {
            return section.blame("name",
                                 "no caller can reach this site, since it has no name and is not the first",
                                 R"(add name = "HOST", the name that its callers use)");
        }
        const auto is_address = [](const std::string& name) { return Ip::parse(name).has_value(); };
        if (!sites.empty() && std::all_of(names.begin(), names.end(), is_address)) {
            return section.blame(
                "name", "no caller can reach this site, since one that dials an address sends no name",
                "make it the first site, or add a host name");
        }
        if (names.empty() && !site->webhook_configs.empty() && sections.size() > 1) {
            return section.blame(
                "webhook-config",
                "the API server cannot reach this site, since only name selects among several",
                R"(add name = "SERVICE.NAMESPACE.svc", or the host of the webhook's URL)");
        }
        owners.emplace(site->label, &section);
        for (const std::string& name : names) {
            const Section* const owner = owners.emplace(name, &section).first->second;
            if (owner == &section) continue;
            return section.blame(
                "name", std::format("{} already names the site at {}", in_quotes(name), owner->where),
                "give each name to one site; [[site.path]] adds backends to a site");
        }
        const Certificate& certificate = site->certificate;
        const auto overwrites = [&](const Site& other) {
            return other.certificate.export_folder == certificate.export_folder &&
                   other.certificate.secret != certificate.secret;
        };
        if (!certificate.export_folder.empty() && std::any_of(sites.begin(), sites.end(), overwrites)) {
            return section.blame("cert-export", "an earlier site exports another Secret to this folder",
                                 "give each Secret a folder of its own");
        }
        sites.push_back(std::move(*site));
    }
    return sites;
}

}  // namespace hookgate::config
