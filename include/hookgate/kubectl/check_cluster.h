#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hookgate/kube/object.h"

/// What `check` reads of a cluster, all through kubectl.
namespace hookgate::kubectl {

struct ListedWebhook {
    std::string object;  ///< Such as "validating/NAME".
    kube::Webhook webhook;
};

/// A ready endpoint of a Service.
struct ServingPod {
    std::string kube_namespace;
    std::string name;  ///< Its address, if it is no pod.
    int port = 0;
    /// What it presents to the API server, as DER end to end. The problem "tls_failed" is the pod's own
    /// fault.
    Result<std::string> chain = std::string();
};

struct ServiceState {
    std::optional<Problem> problem;  ///< Why it has no ready endpoint, or why that is not known.
    size_t endpoints = 0;            ///< Ready or not.
    std::vector<ServingPod> ready;
};

struct ClusterState {
    std::vector<ListedWebhook> webhooks;
    std::map<kube::ServicePort, ServiceState> services;
    std::vector<Problem> problems;  ///< Of objects that could not be read.
};

/// It sends a pod nothing but a TLS handshake.
Result<ClusterState> read_cluster(const std::vector<std::string>& kubectl_flags);

}  // namespace hookgate::kubectl
