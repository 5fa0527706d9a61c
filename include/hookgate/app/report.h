#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/app/site_controller.h"

/// The process's state, in the words of the probe port.
namespace hookgate::app {

struct State {
    Sites sites;
    Reasons reasons;   ///< Those of no one site.
    Reasons warnings;  ///< Likewise.
    std::optional<Problem> upgrade_problem;
    bool ready = false;
    bool listening = false;
    bool stopping = false;
    size_t max_connections = 0;
    uint64_t reloads_applied = 0;
    uint64_t reloads_refused = 0;
};

/// Many receivers' paths are their password, so only callers on loopback see those that are not for
/// admission.
enum class Paths { shown, hidden };

/// What stands for a path's prefix. A hidden one is numbered by its place among the site's.
std::string prefix_text(const SiteController& site, size_t group, Paths paths);

/// One line for each unmet condition of every site, or of `only`.
std::vector<std::string> unmet_lines(const State& state, Paths paths, const SiteController* only = nullptr);

std::string status_json(const State& state, Paths paths);
std::string metrics_text(const State& state, const proxy::Totals& totals, Paths paths);

/// One line of `hookgate check`.
struct Finding {
    enum class Result { ok, warning, failed };

    std::string site;
    std::string_view condition;
    Result result = Result::ok;
    std::string detail;  ///< When there is no problem.
    std::optional<Problem> problem;
};

inline std::string_view name(Finding::Result result) {
    return result == Finding::Result::ok ? "ok" : result == Finding::Result::warning ? "warning" : "failed";
}

std::string findings_json(const std::vector<Finding>& findings, const Sites& sites, bool ok);

}  // namespace hookgate::app
