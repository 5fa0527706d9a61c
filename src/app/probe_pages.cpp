#include "hookgate/app/probe_pages.h"

#include "hookgate/base/text.h"

namespace hookgate::app {

bool shows_components(std::string_view path) {
    return path == "/status" || path == "/metrics";
}

ProbeServer::Page probe_page(std::string_view path, Paths paths, const ProbeSubject& subject) {
    const State& state = subject.state;
    if (path == "/livez" || path == "/healthz") {
        return subject.workers.all_responsive() ? ProbeServer::Page{200, "ok\n"}
                                                : ProbeServer::Page{503, "a worker is stuck\n"};
    }
    if (path == "/livez/backend") {
        const bool frozen = std::any_of(state.sites.begin(), state.sites.end(),
                                        [](const auto& site) { return site->has_frozen_backend(); });
        return frozen ? ProbeServer::Page{503, "a backend accepts connections, but answers nothing\n"}
                      : ProbeServer::Page{200, "ok\n"};
    }
    if (path == "/servingz") {
        if (state.listening && !state.stopping) return {200, "ok\n"};
        return {503, state.stopping ? "stopping\n" : "the port is closed\n"};
    }
    if (path == "/startupz") {
        const bool exported = std::all_of(state.sites.begin(), state.sites.end(), [](const auto& site) {
            return site->certificate_source().has_exported();
        });
        return exported ? ProbeServer::Page{200, "ok\n"}
                        : ProbeServer::Page{503, "cert-export has not been written yet\n"};
    }
    if (path == "/status") return {200, status_json(state, paths), "application/json"};
    if (path == "/metrics")
        return {200, metrics_text(state, subject.totals, paths), "text/plain; version=0.0.4; charset=utf-8"};

    const SiteController* only = nullptr;
    if (constexpr std::string_view prefix = "/readyz/"; path.starts_with(prefix)) {
        const std::string_view name = path.substr(prefix.size());
        const std::optional<size_t> index =
            name == state.sites.front()->settings().label ? 0 : subject.names.find(name);
        if (!index) return {404, "no site has that name\n"};
        only = state.sites[*index].get();
    } else if (path != "/readyz") {
        return {404, "try /livez, /livez/backend, /readyz, /servingz, /startupz, /status or /metrics\n"};
    }
    const std::vector<std::string> unmet = unmet_lines(state, paths, only);
    return unmet.empty() ? ProbeServer::Page{200, "ready\n"}
                         : ProbeServer::Page{503, join(unmet, "\n") + "\n"};
}

}  // namespace hookgate::app
