#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hookgate/kubectl/certificate_plan.h"
#include "hookgate/kubectl/target.h"

namespace hookgate::kubectl {

/// What the sidecar of an earlier run tells about the pod as it was before.
struct EarlierSidecar {
    int tls_port = 0;
    int webhook_port = 0;
};

std::optional<EarlierSidecar> earlier_sidecar(const Node& pod_spec);

/// Whether the pod has a container called hookgate that did not come from `inject`.
bool has_other_hookgate(const Node& pod_spec);

/// Takes out an earlier run's sidecar and the probe that asks it, and gives the pod its Secret volume back,
/// so that all is chosen afresh.
void remove_earlier_sidecar(Object& workload);

/// Adds the container and its volumes, and fits the webhook's container to it. Throws a Refusal.
void add_sidecar(Target& target, const CertificatePlan& certificate, const std::string& image);

}  // namespace hookgate::kubectl
