
#include <cstdlib>
#include <format>

#include "hookgate/base/file.h"
#include "hookgate/config/addresses.h"
#include "hookgate/config/command_line.h"
#include "hookgate/config/document.h"
#include "hookgate/config/sites.h"
#include "hookgate/config/values.h"

namespace hookgate::config {
namespace {

constexpr size_t largest_file = 4 * MiB;

std::optional<Problem> lay_flags_over(Document& document, const Invocation& invocation) {
    const auto& flags = invocation.flags;
    Section& site = document.sites.front();
    // A flag for one source of the certificate replaces the file's other sources.
    const bool names_files = flags.contains("cert") || flags.contains("key");
    if (flags.contains("cert-dir") || flags.contains("cert-secret")) {
        site.remove("cert");
        site.remove("key");
    }
    if (names_files || flags.contains("cert-secret")) site.remove("cert-dir");
    if (names_files || flags.contains("cert-dir")) site.remove("cert-secret");

    for (const auto& [name, values] : flags) {
        const Option* const option = find_option(name);
        ensure(option != nullptr, "every flag to be an option");
        if (!is_process_wide(option->scope) && document.sites.size() > 1) {
            return located("--" + name, wrong(std::format("this flag is for one site, but {} has {}",
                                                          invocation.file, document.sites.size()),
                                              "set the option under its [[site]] in the file"));
        }
        Section& section = is_process_wide(option->scope) ? document.process : site;
        section.remove(name);
        section.entries.push_back({option, values, "--" + name});
    }
    return std::nullopt;
}

/// The API server that the kubelet names to every container.
std::optional<Url> pods_own_api() {
    const char* const host = secure_getenv("KUBERNETES_SERVICE_HOST");
    const char* const port = secure_getenv("KUBERNETES_SERVICE_PORT");
    if (host == nullptr || port == nullptr) return std::nullopt;
    const Result<size_t> number = parse_count(port, 1, 65535);
    if (!number || !parse_host(host)) return std::nullopt;
    return Url{Url::Scheme::https, host, static_cast<uint16_t>(*number)};
}

Result<Settings> build_settings(Document document, const Invocation& invocation) {
    if (auto problem = lay_flags_over(document, invocation)) return *problem;
    const Section& process = document.process;
    Result<Draft> draft = process.apply_to({});
    if (!draft) return draft.problem();
    Settings settings = std::move(draft->settings);
    if (invocation.command == Command::status || invocation.command == Command::drain) return settings;

    if (settings.listen.overlaps(settings.probe_listen)) {
        return process.blame(process.find("probe-listen") != nullptr ? "probe-listen" : "listen",
                             std::format("{} and {} both use port {}", process.spell("listen"),
                                         process.spell("probe-listen"), settings.listen.port),
                             "give each a port of its own");
    }
    if (!settings.cluster.api) settings.cluster.api = pods_own_api();

    Result<std::vector<Site>> sites = build_sites(document.sites, settings, invocation.command);
    if (!sites) return sites.problem();
    settings.sites = std::move(*sites);
    return settings;
}

}  // namespace

Result<Settings> load_settings(const Invocation& invocation) {
    if (invocation.file.empty()) return build_settings({}, invocation);
    const Result<std::string> toml = read_file(invocation.file, largest_file);
    if (!toml) return toml.problem();
    return load_settings(invocation, *toml);
}

Result<Settings> load_settings(const Invocation& invocation, std::string_view toml) {
    Result<Document> document = parse_toml(toml, invocation.file);
    if (!document) return document.problem();
    return build_settings(std::move(*document), invocation);
}

}  // namespace hookgate::config
