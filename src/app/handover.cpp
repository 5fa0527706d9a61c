#include "hookgate/app/handover.h"

#include <set>

#include "hookgate/app/report_json.h"

namespace hookgate::app {

ServiceReport ServiceReport::of(const config::Settings& settings, const Sites& sites) {
    ServiceReport report{settings.listen.text(), settings.probe_listen.text()};
    for (const std::shared_ptr<SiteController>& site : sites) {
        const std::vector<config::Path>& paths = site->settings().paths;
        for (size_t index = 0; index < paths.size(); ++index) {
            const BackendGroup* const group = site->view()->identity ? &site->groups()[index] : nullptr;
            std::string& reason = report.paths[site->settings().label + " " + paths[index].prefix];
            if (const auto& queue = site->queues()[index]; queue && group != nullptr) {
                const Reasons faults = site->can_spool(index) ? Reasons() : spool_warnings(*queue);
                report.paths[site->settings().label + " " + paths[index].prefix + " spool"] =
                    faults.empty() ? "" : faults.front().text();
            }
            if (group != nullptr &&
                (group->availability() != gate::Availability::down || site->can_spool(index)))
                continue;
            reason = "site " + site->settings().label + ": " +
                     (group != nullptr ? group->reasons() : site->reasons()).front().text();
        }
    }
    return report;
}

std::optional<std::string> ServiceReport::regression_from(const ServiceReport& running) const {
    const auto is_served = [](const auto& path) { return path.second.empty(); };
    const auto prefix_of = [](const auto& path) { return path.first.substr(path.first.find(' ')); };
    std::set<std::string> moved;  // Served under a site's name that is gone.
    for (const auto& path : running.paths) {
        if (is_served(path) && !paths.contains(path.first)) moved.insert(prefix_of(path));
    }
    for (const auto& path : paths) {
        const auto before = running.paths.find(path.first);
        const bool was_served =
            before != running.paths.end() ? is_served(*before) : moved.contains(prefix_of(path));
        if (was_served && !is_served(path)) return path.second;
    }
    // Its paths may all be new.
    if (std::any_of(running.paths.begin(), running.paths.end(), is_served) &&
        std::none_of(paths.begin(), paths.end(), is_served))
        return paths.empty() ? "it has no site" : paths.begin()->second;
    return std::nullopt;
}

std::string HandoverMessage::text() const {
    const nlohmann::json json = {{"step", step},
                                 {"pid", pid},
                                 {"reason", reason},
                                 {"listen", report.listen},
                                 {"probe_listen", report.probe_listen},
                                 {"paths", report.paths}};
    return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

HandoverMessage HandoverMessage::parse(std::string_view text) try {
    const nlohmann::json json = nlohmann::json::parse(text);
    return {json.at("step"),
            json.at("pid"),
            json.at("reason"),
            {json.at("listen"), json.at("probe_listen"), json.at("paths")}};
} catch (const nlohmann::json::exception&) {
    return {};
}

}  // namespace hookgate::app
