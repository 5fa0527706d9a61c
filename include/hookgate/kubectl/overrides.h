#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookgate/kubectl/manifest.h"

namespace hookgate::kubectl {

/// Where the sidecar's certificate comes from, or `skip` for no sidecar.
enum class Mode { automatic, secret, passthrough, issue, skip };

struct SidecarPorts {
    int tls = 0;
    int probe = 0;

    bool operator==(const SidecarPorts&) const = default;
};

/// One `--set [WORKLOAD:]KEY=VALUE`.
struct Assignment {
    std::string workload;  ///< Empty for all of them.
    std::string key;
    std::string value;
};

/// Throws a Refusal.
Assignment parse_assignment(std::string_view text);

/// What the user has chosen for one workload.
struct Overrides {
    Mode mode = Mode::automatic;
    bool mode_is_its_own = false;  ///< Chosen for this workload, and not for all.
    std::string cert_secret;
    std::string container;
    int webhook_port = 0;
    std::optional<SidecarPorts> ports;
    std::vector<std::string> options;
};

/// Reads the annotations under hookgate/ on the pod template, then those on the workload, then `assignments`.
/// The later wins. Throws a Refusal.
Overrides overrides_of(const Object& workload, const std::vector<Assignment>& assignments);

/// Writes the workload's assignments as annotations, so that a run on the output makes the same choices.
void record_assignments(Object& workload, const std::vector<Assignment>& assignments);
/// Writes the mode skip, unless an annotation already has it.
void record_skip(Object& workload);

/// How a message tells the user to override something: "--set NAME:mode=skip".
std::string set_flag(const Object& workload, std::string_view assignment);

}  // namespace hookgate::kubectl
