#pragma once

#include <set>
#include <string>
#include <vector>

#include "hookgate/kubectl/manifest.h"
#include "hookgate/kubectl/overrides.h"

namespace hookgate::kubectl {

/// One port of a Service that webhooks are called on.
struct ServicePort {
    Object* service = nullptr;
    size_t index = 0;  ///< In spec.ports.

    const Node& port() const { return (*service)["spec"]["ports"].items()[index]; }
    bool operator==(const ServicePort&) const = default;
};

/// A webhook configuration, or a CRD with a conversion webhook.
struct Caller {
    const Object* object = nullptr;
    std::string reference;         ///< As --webhook-config takes it.
    std::set<std::string> routes;  ///< Those that lead to the target.
    std::string why_unwatched;     ///< Empty if the sidecar can follow this object in the cluster.
};

/// A workload that gets the sidecar.
struct Target {
    Object* workload = nullptr;
    std::string kube_namespace;
    Overrides overrides;
    size_t container = 0;  ///< The webhook's place in spec.containers.
    int webhook_port = 0;
    std::vector<ServicePort> services;
    std::vector<std::string> hosts;  ///< SERVICE.NAMESPACE.svc
    std::vector<Caller> callers;
    SidecarPorts ports;
    std::vector<std::string> notes;  ///< The choices made, for the user.

    const Node& pod_spec() const;
    const Node& webhook() const { return pod_spec()["containers"].items()[container]; }
};

struct Discovery {
    std::vector<Target> targets;
    std::vector<Object*> skipped;         ///< The workloads whose mode is skip.
    std::vector<std::string> left_alone;  ///< Each webhook that gets no sidecar, and why.
};

/// Follows each webhook to its Service, workload, container and port. Throws a Refusal.
/// `kube_namespace` is that of the objects that name none. If empty, the webhooks' references tell it.
Discovery find_targets(const Manifest& manifest, const std::vector<Assignment>& assignments,
                       const std::string& kube_namespace);

}  // namespace hookgate::kubectl
