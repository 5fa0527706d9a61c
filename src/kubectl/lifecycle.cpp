#include "hookgate/kubectl/lifecycle.h"

#include <climits>
#include <format>

#include "hookgate/kubectl/workload.h"

namespace hookgate::kubectl {
namespace {

/// For the calls that arrive at the end of the drain delay.
constexpr int last_calls_seconds = 2;
constexpr int default_grace_seconds = 30;
/// A startup probe that asks hookgate for this only marks the end of its own initial delay.
constexpr auto always_passing_path = "/livez";
constexpr auto liveness_note = "liveness: a startupProbe waits for the webhook's port, without limit";

Node& edit_webhook(Target& target) {
    return edit_pod_spec(*target.workload).edit("containers").edit_items()[target.container];
}

int whole_seconds(Duration duration) {
    return static_cast<int>(std::chrono::ceil<std::chrono::seconds>(duration).count());
}

bool is_endless(const Node& probe) {
    return probe["failureThreshold"].number() == INT_MAX;
}

void keep_startup_probe(Target& target, bool may_be_killed) {
    if (probes_port(target.webhook()["startupProbe"], target.webhook(), target.webhook_port)) {
        edit_webhook(target).edit("startupProbe").edit("failureThreshold") = INT_MAX;
        target.notes.emplace_back(liveness_note);
    } else if (may_be_killed) {
        target.notes.emplace_back(
            "warning: the webhook's own startupProbe is kept. Once it passes, the livenessProbe can kill a "
            "webhook that still waits");
    }
}

}  // namespace

Node http_probe(const char* path, int port) {
    return Node::mapping({{"httpGet", Node::mapping({{"path", path}, {"port", port}})}});
}

Node endless_probe(Node probe) {
    probe.erase("initialDelaySeconds");
    probe.edit("periodSeconds") = 1;
    probe.edit("failureThreshold") = INT_MAX;
    return probe;
}

void fit_startup_probe(Target& target) {
    const Node& webhook = target.webhook();
    const bool may_be_killed = probes_port(webhook["livenessProbe"], webhook, target.webhook_port);
    if (!webhook["startupProbe"].is_null()) return keep_startup_probe(target, may_be_killed);

    const int delay = webhook["readinessProbe"]["initialDelaySeconds"].number().value_or(0);
    if (!may_be_killed && delay <= 0) return;
    Node probe = endless_probe(may_be_killed ? webhook["livenessProbe"]
                                             : http_probe(always_passing_path, target.ports.probe));
    if (may_be_killed) target.notes.emplace_back(liveness_note);
    if (delay > 0) {
        probe.edit("initialDelaySeconds") = delay;
        target.notes.push_back(std::format(
            "readiness: a new startupProbe makes the kubelet check it when its {} s delay ends", delay));
    }
    // It goes last even if the key was there with no value, so that a second run writes the same text.
    edit_webhook(target).erase("startupProbe");
    edit_webhook(target).edit("startupProbe") = std::move(probe);
}

void remove_delay_probe(Node& container, int probe_port) {
    const Node& probe = container["startupProbe"];
    if (is_endless(probe) && probe["httpGet"]["path"].text() == always_passing_path &&
        probes_port(probe, container, probe_port))
        container.erase("startupProbe");
}

void drop_readiness_delay(Target& target) {
    const Node& probe = target.webhook()["readinessProbe"];
    if (probe["initialDelaySeconds"].is_null() || !probes_port(probe, target.webhook(), target.webhook_port))
        return;
    // An earlier run may have given its startup probe the same delay.
    const Node& startup = target.webhook()["startupProbe"];
    if (is_endless(startup) && startup["initialDelaySeconds"] == probe["initialDelaySeconds"])
        edit_webhook(target).edit("startupProbe").erase("initialDelaySeconds");
    edit_webhook(target).edit("readinessProbe").erase("initialDelaySeconds");
    target.notes.emplace_back("readiness: no initialDelaySeconds, since hookgate checks that port");
}

std::string_view why_not_to_drain(const Object& workload, const CertificatePlan& certificate) {
    const Node& spec = workload["spec"];
    const std::string_view surge = spec["strategy"]["rollingUpdate"]["maxSurge"].text();
    const bool has_no_surge = workload.kind == "StatefulSet" || surge == "0" || surge == "0%";
    if (spec["strategy"]["type"].text() == "Recreate" ||
        (has_no_surge && spec["replicas"].number().value_or(1) == 1))
        return "the old pod must stop before a new one starts";
    return certificate.may_have_own_ca ? "an old pod might write its own CA over the new one's" : "";
}

void order_stopping(Target& target, Duration drain_delay, Duration drain_timeout) {
    const Node& hook = target.webhook()["lifecycle"]["preStop"];
    const int needed = whole_seconds(drain_delay) + last_calls_seconds;
    int added = 0;
    if (hook.entries().empty() || !hook["sleep"].is_null()) {
        const int before = std::max(hook["sleep"]["seconds"].number().value_or(0), 0);
        added = std::max(needed - before, 0);
        edit_webhook(target).edit("lifecycle").edit("preStop").edit("sleep").edit("seconds") = before + added;
        target.notes.push_back(
            std::format("stopping: the webhook serves for {} s more, while hookgate drains", before + added));
    } else {
        target.notes.push_back(std::format(
            "warning: the webhook's own preStop hook is kept. It should last {} s, while hookgate drains",
            needed));
    }

    // The webhook keeps the time that it had for stopping.
    const int before =
        target.pod_spec()["terminationGracePeriodSeconds"].number().value_or(default_grace_seconds);
    const int grace =
        std::max(std::min(before, INT_MAX - added) + added, whole_seconds(drain_delay + drain_timeout));
    if (grace == before) return;
    edit_pod_spec(*target.workload).edit("terminationGracePeriodSeconds") = grace;
    target.notes.push_back(std::format("grace period: {} s, up from {} s", grace, before));
}

}  // namespace hookgate::kubectl
