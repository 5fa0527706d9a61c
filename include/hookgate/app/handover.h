#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "hookgate/app/site_controller.h"

/// What an old process and a new one say to each other in an upgrade. They may be of any two versions, so
/// members may be added, but never changed.
///
///     new: started        old: (waits)
///     new: report, ...    old: ports, once the new one can serve all that it serves itself
///     new: serving        old: tells systemd, says main, and drains
namespace hookgate::app {

/// Tells the new process which of its descriptors is the channel.
inline constexpr const char* handover_variable = "HOOKGATE_UPGRADE_FD";
/// Passes from each process to the next, so that they know each other in a spool's folder.
inline constexpr const char* lineage_variable = "HOOKGATE_LINEAGE";

/// What a process would serve.
struct ServiceReport {
    std::string listen;
    std::string probe_listen;
    /// For each site and prefix, why it is not served, or nothing if it is.
    std::map<std::string, std::string> paths;

    static ServiceReport of(const config::Settings& settings, const Sites& sites);

    /// Why this process must not yet take the place of one that reports `running`.
    std::optional<std::string> regression_from(const ServiceReport& running) const;

    bool operator==(const ServiceReport&) const = default;
};

struct HandoverMessage {
    /// "started", "refused", "report" or "serving" from the new process; "ports" or "main" from the old.
    /// With "ports" come the probe port, and the TLS port if it is open.
    std::string step;
    pid_t pid = 0;       ///< With "started".
    std::string reason;  ///< With "refused".
    ServiceReport report;

    std::string text() const;
    /// Its step is empty if the text is no message.
    static HandoverMessage parse(std::string_view text);
};

}  // namespace hookgate::app
