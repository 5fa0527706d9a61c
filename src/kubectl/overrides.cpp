#include "hookgate/kubectl/overrides.h"

#include <algorithm>
#include <format>
#include <iterator>
#include <sstream>

#include "hookgate/base/text.h"
#include "hookgate/config/spelling.h"
#include "hookgate/config/values.h"
#include "hookgate/kubectl/refusal.h"
#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {
namespace {

constexpr std::string_view annotation_prefix = "hookgate/";

int port_from(std::string_view text, size_t least, const std::string& where) {
    const Result<size_t> port = config::parse_count(trim(text), least, 65535);
    if (!port) refuse(where, port.problem().why, port.problem().fix);
    return static_cast<int>(*port);
}

Mode mode_from(std::string_view text, const std::string& where) {
    if (text == "auto") return Mode::automatic;
    if (text == "secret") return Mode::secret;
    if (text == "passthrough") return Mode::passthrough;
    if (text == "issue") return Mode::issue;
    if (text == "skip") return Mode::skip;
    refuse(where, config::in_quotes(text) + " is not a mode",
           "write auto, secret, passthrough, issue or skip");
}

SidecarPorts ports_from(std::string_view text, const std::string& where) {
    const std::string_view first = take_until(text, ',');
    if (text.empty() || trim(first) == trim(text))
        refuse(where, "it takes two different ports, for TLS and for probes", "write them as 7443,7080");
    // The sidecar is not root.
    return {port_from(first, 1024, where), port_from(text, 1024, where)};
}

void assign(Overrides& overrides, std::string_view key, std::string_view value, const std::string& where) {
    if (key == "mode") {
        overrides.mode = mode_from(value, where);
    } else if (key == "cert-secret") {
        if (value.contains('/') || !config::parse_secret_name(value))
            refuse(where, config::in_quotes(value) + " is not a Secret's name",
                   "name one in the pod's namespace");
        overrides.cert_secret = value;
    } else if (key == "container") {
        overrides.container = value;
    } else if (key == "webhook-port") {
        overrides.webhook_port = port_from(value, 1, where);
    } else if (key == "ports") {
        overrides.ports = ports_from(value, where);
    } else if (key == "options") {
        std::istringstream words{std::string(value)};
        overrides.options.assign(std::istream_iterator<std::string>(words), {});
    } else {
        const std::vector<std::string_view> keys = {"mode",         "cert-secret", "container",
                                                    "webhook-port", "ports",       "options"};
        const std::string_view meant = config::nearest(key, keys);
        refuse(where, "there is no such override",
               meant.empty() ? "use one of " + join({keys.begin(), keys.end()})
                             : std::format("write {}", meant));
    }
}

/// An assignment that names the workload comes last, so that it wins over one for all.
std::vector<Assignment> assignments_for(const Object& workload, const std::vector<Assignment>& assignments) {
    std::vector<Assignment> own;
    std::ranges::copy_if(assignments, std::back_inserter(own), [&](const Assignment& each) {
        return each.workload.empty() || each.workload == workload.name;
    });
    std::stable_partition(own.begin(), own.end(),
                          [](const Assignment& each) { return each.workload.empty(); });
    return own;
}

}  // namespace

Assignment parse_assignment(std::string_view text) {
    const std::string where = std::format("--set {}", text);
    if (!text.contains('=')) refuse(where, "the value is missing", "write KEY=VALUE or WORKLOAD:KEY=VALUE");
    std::string_view key = take_until(text, '=');
    const std::string_view workload = key.contains(':') ? take_until(key, ':') : "";
    if (key.starts_with(annotation_prefix)) key.remove_prefix(annotation_prefix.size());
    Overrides trial;
    assign(trial, key, text, where);
    return {std::string(workload), std::string(key), std::string(text)};
}

Overrides overrides_of(const Object& workload, const std::vector<Assignment>& assignments) {
    Overrides overrides;
    for (const Node* holder : {&pod_of(workload), &workload.root()}) {
        for (const auto& [key, value] : (*holder)["metadata"]["annotations"].entries()) {
            if (!key.text().starts_with(annotation_prefix)) continue;
            assign(overrides, key.text().substr(annotation_prefix.size()), value.text(),
                   std::format("{}: {}", workload.where(), key.text()));
        }
    }
    // A flag for all workloads does not bring back one that is marked to be skipped.
    const bool is_skipped = overrides.mode == Mode::skip;
    overrides.mode_is_its_own = overrides.mode == Mode::issue;
    for (const Assignment& each : assignments_for(workload, assignments)) {
        if (each.key == "mode" && !each.workload.empty()) overrides.mode_is_its_own = true;
        if (!is_skipped || !each.workload.empty()) assign(overrides, each.key, each.value, "--set");
    }
    return overrides;
}

void record_assignments(Object& workload, const std::vector<Assignment>& assignments) {
    for (const Assignment& each : assignments_for(workload, assignments)) {
        Node& annotations = workload.edit().edit("metadata").edit("annotations");
        annotations.edit(std::string(annotation_prefix) + each.key) = each.value;
    }
}

void record_skip(Object& workload) {
    if (overrides_of(workload, {}).mode != Mode::skip)
        record_assignments(workload, {{.key = "mode", .value = "skip"}});
}

std::string set_flag(const Object& workload, std::string_view assignment) {
    return std::format("--set {}:{}", workload.name, assignment);
}

}  // namespace hookgate::kubectl
